"""Reads Amaranth's netlist. Only what an output depends on is kept."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise, product
from typing import Any

from mrc_rtl.amaranth_private import netlist_of, nir
from mrc_rtl.export import flat_ports

from .changes import may_change
from .circuit import Circuit, Instance, Register, Write
from .graph import Node
from .linear import tabulated

CLOCK = "clk"
_STATE_BITS = 5
"""A register that is no wider, and is compared with constants, is taken for a state machine's."""
_UNCOVERED = {"FlipFlop": "an asynchronous reset", "Part": "a variable slice of a signed value"}
_CELL_SHIFT = 16
"""A net is its cell's number and its bit's, in one integer. 0 and 1 are the constants."""


class UnsupportedError(Exception):
    """The design has something that this form does not cover."""

    def __init__(self, construct: str, cell: Any) -> None:
        super().__init__("{} at {}:{}".format(construct, *cell.src_loc) if cell.src_loc else construct)


def read(design: Any, *, for_cpp: bool = False) -> Circuit:
    """As in `export.convert`, RAMs get no contents."""
    return _Reader(netlist_of(design, flat_ports(design)), for_cpp).read()


class _Reader:
    def __init__(self, netlist: Any, for_cpp: bool) -> None:
        self._netlist, self._cells, self._for_cpp = netlist, netlist.cells, for_cpp
        self._circuit = Circuit()
        self._graph = self._circuit.graph
        self._known: dict[tuple[int, int, int], Node] = {}
        self._state: dict[int, Node] = {}
        self._to_read: deque[Callable[[], None]] = deque()
        """What drives state. It is put off, since it may depend on that state."""
        self._signal_names = {
            value[0]: signal.name for signal, value in reversed(list(netlist.signals.items())) if value
        }
        self._used_bits: dict[int, int] = defaultdict(int)
        for net in set().union(*(cell.input_nets() for cell in self._cells)):
            index, bit = divmod(net, 1 << _CELL_SHIFT)
            self._used_bits[index] = max(self._used_bits[index], bit + 1)

    def read(self) -> Circuit:
        top = self._netlist.top
        self._circuit.inputs = {name: width for name, (_, width) in top.ports_i.items()}
        self._circuit.outputs = {name: self._value(nets) for name, nets in top.ports_o.items()}
        for index, cell in enumerate(self._cells):
            if isinstance(cell, nir.Instance):
                self._instance(index, cell)
            elif isinstance(cell, nir.AsyncPrint | nir.SyncPrint | nir.AsyncProperty | nir.SyncProperty):
                raise UnsupportedError("a Print or an Assert", cell)
        while self._to_read:
            self._to_read.popleft()()
        self._circuit.writes.sort(key=lambda write: write.order)
        return self._circuit

    def _value(self, nets: Sequence[int]) -> Node:
        parts = []
        for _, run in groupby(enumerate(nets), lambda each: each[1] - each[0] if each[1] > 1 else None):
            bits = [int(net) for _, net in run]
            if bits[0] > 1:
                parts.append(self._bits(*divmod(bits[0], 1 << _CELL_SHIFT), len(bits)))
            else:
                parts.append(self._graph.const(sum(bit << at for at, bit in enumerate(bits)), len(bits)))
        return tabulated(self._graph, self._graph.cat(parts), folds=self._for_cpp)

    def _bits(self, index: int, low: int, width: int) -> Node:
        key = (index, low, width)
        if key not in self._known:
            self._known[key] = self._output(index, self._cells[index], low, width)
        return self._known[key]

    def _output(self, index: int, cell: Any, low: int, width: int) -> Node:
        """Where bits are independent, only these are made: one field then does not cost a whole structure."""
        graph, bits = self._graph, slice(low, low + width)
        match cell:
            case nir.Top():
                ports = sorted((start, size, name) for name, (start, size) in cell.ports_i.items())
                wires = [graph.node("name", size, detail=name) for _, size, name in ports if size]
                return graph.slice(graph.cat(wires), low - 2, width)
            case nir.AssignmentList():
                return self._assigned(cell, low, low + width)
            case nir.PriorityMatch():
                return graph.cat(self._case(cell, case) for case in range(low, low + width))
            case nir.Operator(operator="~"):
                return graph.invert(self._value(cell.inputs[0][bits]))
            case nir.Operator(operator="&" | "|" | "^"):
                return graph.binary(cell.operator, *(self._value(each[bits]) for each in cell.inputs))
            case nir.Operator(operator="m"):
                condition, *arms = cell.inputs
                return graph.mux(self._value(condition), *(self._value(arm[bits]) for arm in arms))
        if index not in self._state:
            self._state[index] = self._whole(index, cell)
        return graph.slice(self._state[index], low, width)

    def _whole(self, index: int, cell: Any) -> Node:
        graph = self._graph
        match cell:
            case nir.Operator():
                return self._operator(cell, self._used_bits[index])
            case nir.Matches():
                return graph.any(self._matches(cell.value, pattern) for pattern in cell.patterns)
            case nir.Part() if not cell.value_signed:
                value = graph.resized(self._value(cell.value), max(len(cell.value), cell.width))
                size = len(cell.offset) + cell.stride.bit_length()
                offset = graph.resized(self._value(cell.offset), size)
                return graph.shift(">>", value, graph.binary("*", offset, graph.const(cell.stride, size)))
            case nir.FlipFlop() if cell.arst == 0:
                return self._register(index, cell, Register(len(cell.data), cell.init), self._flip_flop)
            case nir.SyncReadPort():
                return self._register(index, cell, Register(cell.width, 0), self._read_port)
            case nir.AsyncReadPort():
                return self._row(cell)
            case nir.Instance():
                return graph.cat(self._instance_outputs(index, cell).values())
        raise UnsupportedError(_UNCOVERED.get(kind := type(cell).__name__, f"a cell of kind {kind}"), cell)

    def _operator(self, cell: Any, used: int) -> Node:
        graph, op, inputs = self._graph, cell.operator, cell.inputs
        if op in ("+", "-", "*", "<<"):  # high bits do not reach low ones
            inputs = [inputs[0][:used], *(each if op == "<<" else each[:used] for each in inputs[1:])]
        values = [self._value(each) for each in inputs]
        a, b = values[0], values[-1]
        match op, len(values):
            case "b" | "r|", _:
                return graph.invert(graph.equal(a, graph.const(0, a.width)))
            case "r&", _:
                return graph.equal(a, graph.const(-1, a.width)) if inputs[0] else graph.const(1, 1)
            case "r^", _:
                return graph.node("parity", 1, a)
            case "-", 1:
                return graph.binary("-", graph.const(0, a.width), a)
            case "+" | "-" | "*", 2:
                return graph.binary(op, a, b)
            case "<<" | "u>>" | "s>>", _:
                return graph.shift({"u>>": ">>", "s>>": ">>>"}.get(op, op), a, b)
            case "==" | "!=", _:
                equal = self._equal(*graph.narrowed(a, b))
                return equal if op == "==" else graph.invert(equal)
        if op[1:] not in ("<", ">", "<=", ">="):
            raise UnsupportedError(f"the operator {op.lstrip('us')}", cell)
        if op[1:] in (">", "<="):
            a, b = b, a
        less = graph.less(a, b) if op[0] == "u" else graph.node("signed<", 1, a, b)
        return graph.invert(less) if op.endswith("=") else less

    def _case(self, switch: Any, case: int) -> Node:
        graph, own = self._graph, switch.inputs[case]
        earlier = [net for net in switch.inputs[:case] if not self._exclusive(net, own)]
        missed = [graph.invert(self._value([net])) for net in earlier]
        return graph.all([self._value([switch.en]), *missed, self._value([own])])

    def _exclusive(self, *nets: int) -> bool:
        a, b = (self._cells[net >> _CELL_SHIFT] for net in nets)
        if not (isinstance(a, nir.Matches) and isinstance(b, nir.Matches) and a.value == b.value):
            return False
        pairs = product(a.patterns, b.patterns)
        return all(any(x + y in ("01", "10") for x, y in zip(*pair, strict=True)) for pair in pairs)

    def _equal(self, a: Node, b: Node) -> Node:
        """That a register is in some state implies that it has left its first, which is one test for all."""
        graph = self._graph
        register = self._circuit.registers.get(a.detail) if a.op == "name" and b.op == "const" else None
        if register is None or a.width > _STATE_BITS or b.equals(register.init):
            return graph.equal(a, b)
        return graph.all(
            [graph.invert(graph.equal(a, graph.const(register.init, a.width))), graph.equal(a, b)]
        )

    def _matches(self, nets: Sequence[int], pattern: str) -> Node:
        cared = [(net, int(digit)) for net, digit in zip(nets, pattern[::-1], strict=True) if digit != "-"]
        return self._equal(self._value([net for net, _ in cared]), self._value([bit for _, bit in cared]))

    def _assigned(self, cell: Any, low: int, high: int) -> Node:
        edges = {edge for each in cell.assignments for edge in (each.start, each.start + len(each.value))}
        parts = []
        for start, stop in pairwise([low, *sorted(edge for edge in edges if low < edge < high), high]):
            live = [each for each in cell.assignments if each.start <= start < each.start + len(each.value)]
            value = self._value(cell.default[start:stop])
            for each in live:
                new = self._value(each.value[start - each.start : stop - each.start])
                value = self._graph.mux(self._value([each.cond]), new, value)
            parts.append(value)
        return self._graph.cat(parts)

    def _register(self, index: int, cell: Any, register: Register, drive: Callable[..., Any]) -> Node:
        self._check_clock(cell)
        name = self._name(index, self._signal_names.get(index << _CELL_SHIFT, "register"))
        self._circuit.registers[name], self._circuit.paths[name] = register, self._path(index)
        self._to_read.append(lambda: self._circuit.writes.extend(drive(index, cell, name)))
        return self._graph.node("name", register.width, detail=name)

    def _flip_flop(self, index: int, cell: Any, name: str) -> Iterator[Write]:
        graph, own = self._graph, self._state[index]
        source = cell.data[0] >> _CELL_SHIFT
        driver = self._cells[source]
        if isinstance(driver, nir.AssignmentList) and list(cell.data) == sorted(driver.output_nets(source)):
            default, assignments = driver.default, driver.assignments
        else:
            default, assignments = cell.data, ()
        steps = [(1, 0, default), *((each.cond, each.start, each.value) for each in assignments)]
        order, written = 0, 0
        for net, low, nets in steps:
            condition, value = self._value([net]), self._value(nets)
            bits = (1 << len(nets)) - 1 << low
            if bits and not bits & written:
                condition = graph.all([may_change(graph, graph.slice(own, low, len(nets)), value), condition])
            if bits and not condition.equals(0):
                order, written = max(order, int(net)), written | bits
                yield Write(condition, name, low, value, order=order)

    def _read_port(self, _: int, cell: Any, name: str) -> Iterator[Write]:
        graph, enabled = self._graph, self._value([cell.en])
        yield Write(enabled, name, 0, self._row(cell))
        for port in cell.transparent_for:
            for write in self._write_port(self._cells[port], name):
                assert write.address
                same = graph.equal(write.address, self._value(cell.addr))
                yield Write(graph.all([enabled, write.condition, same]), name, write.low, write.value)

    def _row(self, port: Any) -> Node:
        memory = self._cells[port.memory]
        name = self._name(port.memory, memory.name)
        if name not in self._circuit.memories:
            self._circuit.memories[name] = (memory.width, memory.depth)
            self._circuit.paths[name] = self._path(port.memory)
            self._to_read.append(partial(self._memory, port.memory, name))
        return self._graph.node("read", memory.width, self._value(port.addr), detail=name)

    def _memory(self, index: int, name: str) -> None:
        for cell in self._cells:
            if isinstance(cell, nir.SyncWritePort) and cell.memory == index:
                self._check_clock(cell)
                self._circuit.writes.extend(self._write_port(cell, name))

    def _write_port(self, cell: Any, name: str) -> Iterator[Write]:
        low = 0
        for enable, run in groupby(cell.en):
            high = low + len(list(run))
            value = self._value(cell.data[low:high])
            yield Write(self._value([enable]), name, low, value, self._value(cell.addr))
            low = high

    def _instance(self, index: int, cell: Any) -> None:
        if cell.ports_io or not all(isinstance(value, int) for value in cell.parameters.values()):
            raise UnsupportedError("an instance with an inout, or with a parameter that is no integer", cell)
        inputs = {port: self._value(nets) for port, nets in cell.ports_i.items() if nets}
        outputs = self._instance_outputs(index, cell)
        name = self._name(index, cell.name)
        self._circuit.instances.append(
            Instance(
                cell.type, name, {key: int(value) for key, value in cell.parameters.items()}, inputs, outputs
            )
        )

    def _instance_outputs(self, index: int, cell: Any) -> dict[str, Node]:
        ports = sorted((start, width, port) for port, (start, width) in cell.ports_o.items() if width)
        return {
            port: self._graph.node("name", width, detail=self._name(index, port)) for _, width, port in ports
        }

    def _check_clock(self, cell: Any) -> None:
        if self._value([cell.clk]).detail != CLOCK or cell.clk_edge != "pos":
            raise UnsupportedError("a second clock or a falling edge", cell)

    def _name(self, index: int, own: str) -> str:
        return re.sub(r"[\W_]+", "_", "_".join([*self._path(index), own, str(index)]))

    def _path(self, index: int) -> tuple[str, ...]:
        return tuple(self._netlist.modules[self._cells[index].module_idx].name[1:])
