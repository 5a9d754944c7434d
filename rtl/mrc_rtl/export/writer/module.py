"""The text of a module."""

import inspect
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from amaranth.lib import wiring

from ..words import Node
from .model import Assign, Body, Case, Design, If, Instance, Process, Task, Unit, Variable, assignments
from .names import Names, literal, verbatim
from .ports import shared_depth
from .printer import Printer, bits

_STEP = "  "
_COLUMNS = 110


def module_text(unit: Unit, design: Design) -> str:
    """Also fills in the unit's `port_names`."""
    return "".join(f"{line}\n" for line in _Module(unit, design).lines())


class _Module:
    def __init__(self, unit: Unit, design: Design) -> None:
        self._unit = unit
        children = [child for child in unit.children if not child.is_empty]
        passed = Counter(variable for child in children for variable in child.ports)
        # What only goes into one child needs no name here.
        self._handed = {
            variable: value
            for variable, value in unit.assigns.items()
            if passed[variable] == 1
            and not (variable in unit.reads or variable in unit.ports or variable.attributes)
        }
        self._assigns = {v: value for v, value in unit.assigns.items() if v not in self._handed}
        present = {*unit.ports, *unit.variables, *passed} - self._handed.keys()
        self._variables = sorted(
            present, key=lambda v: (v.home not in ((), unit.path), v.home != (), v.home, v.order)
        )

        # The top's ports keep their names.
        fixed = {} if unit.path else {port: port.name for port in unit.ports}
        # Verilator warns of a signal that has the name of the instance which it is in.
        self._scope = Names([*fixed.values(), unit.path[-1] if unit.path else unit.name])
        self._children = {self._scope.new(child.path[-1]): child for child in children}
        self._instances = {self._scope.new(each.name): each for each in unit.instances}
        self._names = {v: verbatim(fixed[v]) if v in fixed else self._new(v) for v in self._variables}
        unit.port_names = {v: self._names[v] for v in self._variables if v in unit.ports}

        assigned = {value: variable for variable, value in reversed(self._assigns.items())}
        self._printer = Printer(design.words, self._scope, self._names, [*unit.expressions()], assigned)

    def _new(self, variable: Variable) -> str:
        way = variable.home[shared_depth(variable.home, self._unit.path) :]
        return self._scope.new("_".join([*way, variable.name]))

    def lines(self) -> Iterator[str]:
        unit, printer = self._unit, self._printer
        enumerations = dict(self._enumerations())
        listed = set(printer.labels)
        ports = [self._declaration(variable, unit.ports[variable]) for variable in unit.port_names]
        declarations = [
            f"{self._declaration(variable, kind=enumerations.get(variable, ('',))[0])};"
            for variable in self._variables
            if variable not in unit.ports
        ]
        declarations += [f"{_logic(node.width)} {name};" for node, name in printer.wires.items()]
        wires = [f"assign {name} = {printer.definition(node)};" for node, name in printer.wires.items()]
        assigns = [f"assign {self._names[v]} = {printer.assigned(v, n)};" for v, n in self._assigns.items()]
        logic = [
            [line for each in wires for line in _wrapped(each)],
            [line for each in assigns for line in _wrapped(each)],
            *([*self._process(process)] for process in unit.processes if process.body),
            *([*self._child(name, child)] for name, child in self._children.items()),
            *([*self._instance(name, instance)] for name, instance in self._instances.items()),
        ]
        constants = [
            f"localparam {_logic(key[2])} {name} = {printer.constant(key[1], key[2], None)};"
            for key, name in printer.labels.items()
            if key not in listed
        ]

        yield from _comment(unit.origin)
        yield from _listed(f"module {unit.name} (", ports, ");")
        for paragraph in (*(lines for _, lines in enumerations.values()), constants, declarations, *logic):
            if paragraph:
                yield ""
                yield from (_STEP + line if line else "" for line in paragraph)
        yield ""
        yield "endmodule"

    def _enumerations(self) -> Iterator[tuple[Variable, tuple[str, list[str]]]]:
        """A type for each state machine's state, from which a waveform takes the names.

        A port cannot have a type of the module's own, and only a state can be assigned to such a variable.
        """
        writes = [each for process in self._unit.processes for each in assignments(process.body)]
        for variable in self._variables:
            if not variable.is_state or variable in self._unit.ports or variable.driver != self._unit.path:
                continue
            values = [each.value for each in writes if each.target is variable]
            if not all(
                n.op == "const" and n.width == variable.width and n.detail in variable.labels for n in values
            ):
                continue
            kind = self._scope.new(f"{self._names[variable]}_t")
            members = [
                f"{self._printer.constant(code, variable.width, variable)} = "
                + self._printer.constant(code, variable.width, None)
                for code in variable.labels
            ]
            yield (
                variable,
                (kind, [*_listed(f"typedef enum logic [{variable.width - 1}:0] {{", members, f"}} {kind};")]),
            )

    def _declaration(self, variable: Variable, direction: str = "", kind: str = "") -> str:
        own = variable.driver == self._unit.path
        net = _logic(variable.width, "wire " if direction == "input" else "logic")
        text = f"{direction:6} {net} " if direction else f"{kind or net} "
        text += self._names[variable]
        if variable.depth:
            text += f" [0:{variable.depth - 1}]"
        if own and variable.domain not in (None, "comb"):
            text += f" = {self._printer.constant(variable.init, variable.width, variable if kind else None)}"
        return _attributes(variable.attributes if own else {}) + text

    def _process(self, process: Process) -> Iterator[str]:
        events = " or ".join(f"{edge} {self._printer.text(signal)}" for edge, signal in process.edges)
        yield f"{process.keyword} @({events}) begin" if events else f"{process.keyword} begin"
        yield from self._body(process.body, "<=" if events else "=")
        yield "end"

    def _body(self, body: Body, operator: str) -> list[str]:
        return [_STEP + line for line in self._statements(body, operator)]

    def _statements(self, body: Body, operator: str) -> Iterator[str]:
        text = self._printer.text
        for statement in body:
            match statement:
                case Assign(target, low, value, address):
                    row = self._names[target] + (f"[{text(address)}]" if address else "")
                    yield from _wrapped(
                        f"{bits(row, target.width, low, value.width)} {operator} {text(value, target)};"
                    )
                case Task(template, arguments):
                    yield template.format(*map(text, arguments))
                case If([(condition, [Assign() as only])]) if (
                    len(line := f"if ({text(condition)}) {' '.join(self._statements([only], operator))}")
                    < _COLUMNS - 20
                ):
                    yield line
                case If(arms):
                    for index, (condition, arm) in enumerate(arms):
                        test = "" if index and condition.equals(1) else f"if ({text(condition)}) "
                        yield from _wrapped(f"{'end else ' if index else ''}{test}begin")
                        yield from self._body(arm, operator)
                    yield "end"
                case Case():
                    yield from _wrapped(f"case ({text(statement.test)})")
                    yield from (_STEP + line for line in self._cases(statement, operator))
                    yield "endcase"

    def _cases(self, case: Case, operator: str) -> Iterator[str]:
        test = case.test
        like = test.detail if test.op == "name" else None
        arms = [
            (", ".join(self._printer.constant(value, test.width, like) for value in values), arm)
            for values, arm in case.arms
        ]
        if sum(len(values) for values, _ in case.arms) < 1 << test.width:
            arms.append(("default", case.default))
        for label, arm in arms:
            lines = [*self._statements(arm, operator)]
            if len(lines) < 2:
                yield f"{label}: {''.join(lines) or ';'}"
            else:
                yield from (f"{label}: begin", *(_STEP + line for line in lines), "end")

    def _child(self, name: str, child: Unit) -> Iterator[str]:
        def joined(variable: Variable) -> str:
            value: Node | None = self._handed.get(variable)
            return self._printer.text(value, variable) if value else self._names[variable]

        connections = [f".{port}({joined(variable)})" for variable, port in child.port_names.items()]
        return _listed(f"{child.name} {name} (", connections, ");", wrap=True)

    def _instance(self, name: str, instance: Instance) -> Iterator[str]:
        wires = {port: self._printer.text(value) for port, value in instance.inputs.items()}
        wires |= {port: self._names[variable] for port, variable in instance.outputs.items()}
        parameters = ", ".join(
            f".{verbatim(key)}({literal(each)})" for key, each in instance.parameters.items()
        )
        start = (
            _attributes(instance.attributes)
            + verbatim(instance.module)
            + f" #({parameters})" * bool(parameters)
        )
        return _listed(
            f"{start} {name} (", [f".{verbatim(port)}({wire})" for port, wire in wires.items()], ");"
        )


def _logic(width: int, kind: str = "logic") -> str:
    return f"{kind} [{width - 1}:0]" if width > 1 else kind


def _attributes(attributes: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{verbatim(name)} = {literal(value)}" for name, value in attributes.items())
    return f"(* {listed} *) " if listed else ""


def _listed(start: str, items: Iterable[str], end: str, wrap: bool = False) -> Iterator[str]:
    yield start
    for item in ",\n".join(items).splitlines():
        yield from (_STEP + line for line in (_wrapped(item) if wrap else [item]))
    yield end


def _wrapped(line: str) -> list[str]:
    if len(line) <= _COLUMNS:
        return [line]
    return textwrap.wrap(
        line, _COLUMNS, subsequent_indent=2 * _STEP, break_long_words=False, break_on_hyphens=False
    )


def _comment(origin: Any) -> list[str]:
    """A block's docstring. After a //, a tool could take a line's first word for a directive."""
    kind = type(origin)
    if not isinstance(origin, wiring.Component) or kind.__module__.startswith("amaranth."):
        return []
    text = f"{inspect.cleandoc(kind.__doc__ or '')}\n\nSource: {kind.__module__}.{kind.__name__}".strip()
    lines = text.replace("*/", "* /").replace("/*", "/ *").splitlines()
    return ["/*", *(f" * {line}".rstrip() for line in lines), " */"]
