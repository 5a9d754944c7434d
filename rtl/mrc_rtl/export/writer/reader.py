"""Reads an elaborated design: its hierarchy, registers, RAMs and instances."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from amaranth import Fragment, Signal, Value
from amaranth import Instance as AmaranthInstance
from amaranth.hdl import ValueCastable
from amaranth.lib import wiring

from ...amaranth_private import Ram, RamPort, elaborated, is_only_a_check, ram_of, syntax
from .. import flat_ports
from ..words import Node
from .expressions import Expressions
from .lowering import Lowering
from .model import (
    Assign,
    Body,
    Design,
    If,
    Instance,
    Path,
    Process,
    Unit,
    Variable,
    assignments,
    choice,
    only,
)
from .signals import Signals, is_state


def read(component: Any) -> Design:
    fragment, domains = elaborated(component)
    words, units = Expressions(), dict[Path, Unit]()
    signals = Signals(words, units)
    readers = list(_readers(fragment, (), words, signals, units))
    clocks = [signal for domain in domains for signal in (domain.clk, domain.rst)]
    ports = [(signal.name, signal) for signal in clocks]
    ports += [(name, Value.cast(value)) for name, value, _ in flat_ports(component)]

    for name, signal in ports:
        signals.claim(signal, (), name)
    for reader in readers:
        reader.claim_ports()
    for reader in reversed(readers):
        reader.claim_attributes()
        reader.note_drivers()
    made = [signals.port(signal, name) for name, signal in ports if len(signal)]
    for reader in readers:
        reader.read()

    trimmed = words.trimmed([node for unit in units.values() for node in unit.expressions()])
    for unit in units.values():
        unit.rewrite(trimmed.__getitem__)
    inputs, outputs = ([port for port, is_input in made if is_input is wanted] for wanted in (True, False))
    return Design(fragment, words, units, inputs, outputs, signals.value)


def _readers(
    fragment: Any, path: Path, words: Expressions, signals: Signals, units: dict[Path, Unit]
) -> Iterator["_Reader"]:
    # What a `DomainRenamer` or the like has wrapped comes after its wrapper.
    origins = fragment.origins or [None]
    unit = units[path] = Unit(path, next((o for o in origins if isinstance(o, wiring.Component)), origins[0]))
    reader = _Reader(fragment, signals, Lowering(words, signals, unit, fragment.domains))
    yield reader
    for number, (child, name, _) in enumerate(fragment.subfragments):
        name = name or f"unnamed{number}"
        if ram := ram_of(child):
            reader.rams[name] = ram
        elif isinstance(child, AmaranthInstance):
            reader.instances[name] = child
        elif type(child) is Fragment:
            yield from _readers(child, (*path, name), words, signals, units)
            unit.children.append(units[*path, name])
        elif not is_only_a_check(child):
            raise NotImplementedError(
                f"{'.'.join((*path, name))} is an I/O buffer, which belongs in a board's top"
            )


class _Reader:
    """Of one module."""

    def __init__(self, fragment: Any, signals: Signals, lowering: Lowering) -> None:
        self.rams: dict[str, Ram] = {}
        self.instances: dict[str, Any] = {}
        self._fragment, self._signals, self._lowering = fragment, signals, lowering
        self._words, self._unit = lowering.words, lowering.unit

    def claim_ports(self) -> None:
        claim, origin, home = self._signals.claim, self._unit.origin, self._unit.path
        for domain in self._fragment.domains.values():
            for signal in domain.clk, domain.rst:
                claim(signal, home, getattr(signal, "name", ""))
        if isinstance(origin, wiring.Component):
            for path, _, value in origin.signature.flatten(origin):
                claim(Value.cast(value), home, "_".join(map(str, path)))
        for name, ram in self.rams.items():
            for stem, port in (
                *_numbered(f"{name}_write", ram.writes),
                *_numbered(f"{name}_read", ram.reads),
            ):
                for member in "addr", "data", "en":
                    claim(getattr(port, member), home, f"{stem}_{member}")

    def claim_attributes(self) -> None:
        """A block may offer signals that are not in its signature."""
        for name, value in getattr(self._unit.origin, "__dict__", {}).items():
            signal = Value.cast(value) if isinstance(value, ValueCastable) else value
            if isinstance(signal, Signal) and signal.name.lstrip("_") == name.lstrip("_"):
                self._signals.claim(signal, self._unit.path, name)

    def note_drivers(self) -> None:
        for each in self._fragment.statements.get("comb", ()):
            match each:  # `m.FSM()` makes a nameless signal for each state's `ongoing`
                case syntax.Assign(lhs=syntax.Signal(name=""), rhs=syntax.Operator(operands=[state, _])):
                    if is_state(state):
                        self._signals.aliases[id(each.lhs)] = each.rhs
        for domain, statements in self._fragment.statements.items():
            self._lowering.note_drivers(statements, domain)
        for ram in self.rams.values():
            for port in ram.reads:
                self._lowering.note_driver(port.data, "comb")
        for name, instance in self.instances.items():
            for value, direction in instance.ports.values():
                if not isinstance(value, Value):
                    raise NotImplementedError(f"{name} is joined to a pin, which belongs in a board's top")
                if direction == "o":
                    self._lowering.note_driver(value, "comb")

    def read(self) -> None:
        for domain, statements in self._fragment.statements.items():
            body = self._lowering.body(statements)
            if domain == "comb":
                self._unit.comb += body
            else:
                self._registers(domain, body)
        for name, ram in self.rams.items():
            if ram.width:
                self._ram(name, ram)
        for name, instance in self.instances.items():
            self._instance(name, instance)

    def _edge(self, domain: str) -> tuple[str, Node]:
        clocking = self._fragment.domains[domain]
        return f"{clocking.clk_edge}edge", self._lowering.value(clocking.clk)

    def _registers(self, domain: str, body: Body) -> None:
        words, clocking, edge = self._words, self._fragment.domains[domain], self._edge(domain)
        written: dict[Variable, int] = defaultdict(int)
        for each in assignments(body):
            written[each.target] |= (1 << each.value.width) - 1 << each.low
        registers = sorted((v for v in self._unit.variables if v.domain == domain), key=lambda v: v.order)
        reset = words.const(0, 1) if clocking.rst is None else self._lowering.value(clocking.rst)
        cleared = [] if reset.equals(0) else [each for each in registers if each.resettable]
        # Synthesis would take a bit that no statement assigns for undriven, and not for its initial value.
        partial = [v for v in registers if written[v].bit_count() < v.width and v not in cleared]
        body = [*(Assign(each, 0, words.name(each)) for each in partial), *body]
        clearing: Body = [Assign(each, 0, words.const(each.init, each.width)) for each in cleared]
        if clocking.async_reset and cleared:
            own = only(words, body, lambda leaf: isinstance(leaf, Assign) and leaf.target in cleared)
            body = only(words, body, lambda leaf: not (isinstance(leaf, Assign) and leaf.target in cleared))
            guarded: Body = [If([(reset, clearing), (words.const(1, 1), own)])]
            self._unit.processes.append(Process("always_ff", [edge, ("posedge", reset)], guarded))
        else:
            body += choice(words, [(reset, clearing)])
        if body:
            self._unit.processes.append(Process("always_ff", [edge], body))

    def _ram(self, name: str, ram: Ram) -> None:
        """In the templates from which synthesis infers a RAM: a process for each port, and no reset."""
        words, lowering, unit = self._words, self._lowering, self._unit
        rows = lowering.variable(name, ram.width, depth=ram.depth, attributes=ram.attributes)

        def address(port: RamPort) -> Node:
            return words.extended(lowering.value(port.addr), max(1, len(port.addr)), False)

        def lanes(port: RamPort) -> Iterator[tuple[Node, int, Node]]:
            enables, data = lowering.value(port.en), lowering.value(port.data)
            size = ram.width // enables.width
            for lane in range(enables.width):
                yield words.slice(enables, lane, 1), lane * size, words.slice(data, lane * size, size)

        for port in ram.writes:
            arms = [(enable, Assign(rows, low, data, address(port))) for enable, low, data in lanes(port)]
            body = [each for enable, write in arms for each in choice(words, [(enable, [write])])]
            unit.processes.append(Process("always", [self._edge(port.domain)], body))
        for stem, port in _numbered(f"{name}_q", ram.reads):
            row = lowering.variable(stem, ram.width, domain="comb" if port.domain == "comb" else None)
            unit.comb += lowering.assign(port.data, 0, words.name(row))
            body = [Assign(row, 0, words.node("read", ram.width, address(port), detail=rows))]
            if port.domain == "comb":
                unit.comb += body
                continue
            for write in (ram.writes[index] for index in port.transparent_for):
                same = words.compare("==", address(write), address(port))
                for enable, low, data in lanes(write):
                    body += choice(words, [(words.all([enable, same]), [Assign(row, low, data)])])
            body = choice(words, [(lowering.value(port.en), body)])
            unit.processes.append(Process("always", [self._edge(port.domain)], body))

    def _instance(self, name: str, source: Any) -> None:
        lowering = self._lowering
        instance = Instance(source.type, name, dict(source.parameters), dict(source.attrs), {}, {})
        for port, (value, direction) in source.ports.items():
            if len(value) and direction == "i":
                instance.inputs[port] = lowering.value(value)
            elif len(value):
                wire = instance.outputs[port] = lowering.variable(f"{name}_{port}", len(value))
                self._unit.comb += lowering.assign(value, 0, self._words.name(wire))
        self._unit.instances.append(instance)


def _numbered(stem: str, ports: list[RamPort]) -> list[tuple[str, RamPort]]:
    return [(f"{stem}{number if len(ports) > 1 else ''}", port) for number, port in enumerate(ports)]
