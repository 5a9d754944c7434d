"""A circuit as one Verilog module."""

from collections.abc import Iterable, Iterator, Sequence

from .circuit import Circuit, Instance, Write
from .dialects import Verilog
from .graph import Node
from .linear import table, table_name
from .netlist import CLOCK
from .odds import Odds
from .procedure import Assignment, Procedure
from .shadows import Shadows


def verilog(circuit: Circuit, name: str) -> str:
    return "".join(f"{line}\n" for line in _Module(circuit).lines(name))


class _Module:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self._odds = Odds(circuit.registers)
        self._shadows = Shadows(circuit, self._odds)
        self._tables: dict[str, Node] = {}

    def lines(self, name: str) -> Iterator[str]:
        circuit = self._circuit
        outputs = [Assignment(None, port, f"{port} = {{}};", (v,)) for port, v in circuit.outputs.items()]
        writes = [self._assignment(write) for write in circuit.writes if not write.condition.equals(0)]
        logic = [
            *(line for instance in circuit.instances for line in self._instance(instance)),
            *self._always("*", "outputs", outputs),
            *self._always(f"(posedge {CLOCK})", "state", writes, self._shadows.copies()),
        ]
        ports = [f"input {_logic(width)} {port}" for port, width in circuit.inputs.items()]
        ports += [f"output {_logic(value.width)} {port}" for port, value in circuit.outputs.items()]
        yield f"module {name}({', '.join(ports)});"
        for own, lookup in self._tables.items():
            entries = table(lookup)
            listed = ", ".join(f"{lookup.width}'h{entry:x}" for entry in entries)
            yield f"localparam {_logic(lookup.width)} {own} [0:{len(entries) - 1}] = '{{{listed}}};"
        for memory, (width, depth) in circuit.memories.items():
            yield f"{_logic(width)} {memory} [0:{depth - 1}];"
        yield from self._shadows.declarations()
        for instance in circuit.instances:
            yield from (f"{_logic(wire.width)} {wire.detail};" for wire in instance.outputs.values())
        yield from logic
        yield "endmodule"

    def _always(
        self, event: str, label: str, assignments: Sequence[Assignment], ending: Iterable[str] = ()
    ) -> list[str]:
        procedure = Procedure(assignments, self._odds, Verilog())
        self._tables.update((table_name(lookup), lookup) for lookup in procedure.lookups)
        return [
            f"always @{event} begin : {label}",
            *procedure.declarations.values(),
            *procedure.statements(),
            *ending,
            "end",
        ]

    def _assignment(self, write: Write) -> Assignment:
        target, value = write.target, write.value
        width = self._circuit.memories[target][0] if write.address else self._circuit.registers[target].width
        bits = "" if value.width == width else f"[{write.low + value.width - 1}:{write.low}]"
        if write.address:
            return Assignment(
                write.condition, target, f"{target}[{{}}]{bits} <= {{}};", (write.address, value)
            )
        return Assignment(write.condition, target, self._shadows.write(target, bits), (value,))

    def _instance(self, instance: Instance) -> Iterator[str]:
        """Each input has a block of its own, since it may depend on an output that depends on another."""
        wires = {port: node.detail for port, node in instance.outputs.items()}
        for port, value in instance.inputs.items():
            wire = wires[port] = value.detail if value.op == "name" else f"{instance.name}_{port}"
            if value.op == "const":  # nothing would trigger its block
                yield f"wire [{value.width - 1}:0] {wire} = {value.width}'h{value.detail:x};"
            elif value.op != "name":
                yield f"{_logic(value.width)} {wire};"
                yield from self._always(
                    "*", f"{wire}_driver", [Assignment(None, wire, f"{wire} = {{}};", (value,))]
                )
        parameters = ", ".join(f".{key}({value})" for key, value in instance.parameters.items())
        connections = ", ".join(f".\\{port} ({wire})" for port, wire in wires.items())
        yield f"\\{instance.module} #({parameters}) {instance.name}({connections});"


def _logic(width: int) -> str:
    return f"logic [{width - 1}:0]"
