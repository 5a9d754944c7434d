"""Rows of state in synchronous RAM, so that more QPs cost memory and not logic."""

from collections.abc import Callable
from functools import partial
from typing import Any

from amaranth import Module, Signal
from amaranth.lib.memory import Memory

from .block import Block

_READERS_PER_COPY = 6
"""Synthesis copies a RAM for each reader anyway, but the time that Yosys takes is exponential in them."""


class Reader:
    """A read port. `row` changes in the cycle after `fetch` and holds until the next one."""

    def __init__(self, memory: Memory) -> None:
        self._port = memory.read_port()
        self.wanted = Signal(name="wanted")
        self.row: Any = self._port.data

    def fetch(self, index: Any) -> list[Any]:
        return [self._port.addr.eq(index), self.wanted.eq(1)]

    def gate(self) -> Any:
        """Amaranth's read ports are enabled unless told otherwise."""
        return self._port.en.eq(self.wanted)


class Table(Block):
    """One writer, which sets `row` and calls `store`, and any number of readers.

    A fetch in the cycle of a store to that row sees the old row. Block RAM needs extra logic for that,
    so a table whose users never look at such a fetch says `collisions=False`.

    Reset does not reach RAM, so a table whose rows are read before they are first written asks for `wipe`:
    it is then busy for `depth` cycles after reset. `wipe` may name the one field that needs it, which saves a
    LUT for each other bit. Readers must be made in constructors, before elaboration.
    """

    def __init__(self, shape: Any, depth: int, *, wipe: bool | str = False, collisions: bool = True) -> None:
        super().__init__({})
        attrs: dict[str, Any] = {} if collisions else {"no_rw_check": 1}
        self._new_copy: Callable[[], Memory] = partial(Memory, shape=shape, depth=depth, init=[], attrs=attrs)
        self.memory: Memory = self._new_copy()
        self._copies: list[Memory] = [self.memory]
        self.row: Any = Signal(shape, name="row")
        self._index = Signal(range(depth), name="index")
        self._storing = Signal(name="storing")
        self._readers: list[Reader] = []
        self._wipe = wipe

    def reader(self) -> Reader:
        if len(self._readers) == _READERS_PER_COPY * len(self._copies):
            self._copies.append(self._new_copy())
        self._readers.append(Reader(self._copies[-1]))
        return self._readers[-1]

    def store(self, index: Any) -> list[Any]:
        return [self._index.eq(index), self._storing.eq(1)]

    def build(self, m: Module) -> None:
        m.d.comb += [reader.gate() for reader in self._readers]
        wiped = Signal(range(self.memory.depth + 1))
        wiping = wiped != self.memory.depth
        for number, copy in enumerate(self._copies):
            m.submodules[f"memory{number or ''}"] = copy
            port = copy.write_port()
            m.d.comb += [port.addr.eq(self._index), port.data.eq(self.row), port.en.eq(self._storing)]
            if self._wipe:
                cleared = port.data[self._wipe] if isinstance(self._wipe, str) else port.data
                with m.If(wiping):
                    m.d.comb += [port.addr.eq(wiped), cleared.eq(0), port.en.eq(1)]
        if self._wipe:
            m.d.sync += wiped.eq(wiped + wiping)
            self.busy_while(wiping)
