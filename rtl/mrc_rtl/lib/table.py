"""Rows of state in synchronous RAM, so that more QPs cost memory and not logic."""

from collections.abc import Mapping
from typing import Any

from amaranth import Cat, Elaboratable, Module, Signal, Value
from amaranth.lib import data
from amaranth.lib.memory import Memory

_LUT_RAM_ROWS, _LUT_RAM_BITS = 64, 2048
"""A RAM that is no deeper than the first, or no larger than the second, would waste most of a block RAM."""


class Table:
    """The write port of a RAM. Its one writer sets `row` and calls `store`; each reader has its own copy.

    A fetch in the cycle of a store to that row sees the old row. Block RAM needs extra logic for that, so a
    table whose users never look at such a fetch says `collisions=False`. `block` asks for block RAM however
    shallow the table is.
    """

    def __init__(
        self, name: str, shape: Any, depth: int, *, collisions: bool = True, block: bool = False
    ) -> None:
        self.name, self.shape, self.depth = name, shape, depth
        self.collisions, self.block = collisions, block
        self.row: Any = Signal(shape, name=f"{name}_write_data")
        self.index = Signal(range(depth), name=f"{name}_write_address")
        self.storing = Signal(name=f"{name}_write_enable")
        self.readers: list[Reader] = []

    def store(self, index: Any) -> list[Any]:
        return [self.index.eq(index), self.storing.eq(1)]

    def preset(self, simulation: Any, index: int, row: Mapping[str, Any] | int) -> None:
        """In Amaranth's simulator, set a row of every copy. Fields that `row` lacks stay as they are."""
        for reader in self.readers:
            cell = reader.memory.data[index]
            if isinstance(row, Mapping):
                for name in row.keys() & set(reader.fields):
                    simulation.set(cell[name], row[name])
            else:
                simulation.set(cell, row)


class Reader(Elaboratable):
    """A RAM with one write port and one read port, which holds just the `fields` that its owner needs.

    `row` changes in the cycle after `fetch`, and holds until the next one.
    """

    def __init__(self, table: Table, *fields: str) -> None:
        self._table = table
        shape = (
            data.StructLayout({name: table.shape[name].shape for name in fields}) if fields else table.shape
        )
        self.fields = tuple(getattr(shape, "members", ()))
        self.row: Any = Signal(shape, name=f"{table.name}_read_data")
        self.index = Signal(range(table.depth), name=f"{table.name}_read_address")
        self.fetching = Signal(name=f"{table.name}_read_enable")
        small = table.depth <= _LUT_RAM_ROWS or table.depth * len(Value.cast(self.row)) <= _LUT_RAM_BITS
        hints: dict[str, Any] = {"ram_style": "distributed" if small and not table.block else "block"}
        hints |= {} if table.collisions else {"no_rw_check": 1}
        self.memory: Memory = Memory(shape=shape, depth=table.depth, init=[], attrs=hints)
        table.readers.append(self)

    def fetch(self, index: Any) -> list[Any]:
        return [self.index.eq(index), self.fetching.eq(1)]

    def elaborate(self, platform: object) -> Module:
        m, table = Module(), self._table
        m.submodules.memory = self.memory
        write, read = self.memory.write_port(), self.memory.read_port()
        kept = Cat(table.row[name] for name in self.fields) if self.fields else table.row
        m.d.comb += [write.addr.eq(table.index), Value.cast(write.data).eq(kept), write.en.eq(table.storing)]
        m.d.comb += [read.addr.eq(self.index), read.en.eq(self.fetching), self.row.eq(read.data)]
        return m
