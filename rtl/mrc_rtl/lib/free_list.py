"""The rows of a pool that nobody holds."""

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from .bits import index_bits
from .block import Block
from .table import Table


class FreeList(Block):
    """Hands out the rows from `first` up to `size`, and then those that were given back, oldest first.

    Raise `take` only while a `row` is `available`; the next is there 3 cycles later. `give` is always taken.
    """

    row: Signal
    available: Signal
    take: Signal
    give: Signal
    given: Signal

    def __init__(self, size: int, first: int = 0) -> None:
        self._size, self._first = size, first
        bits = index_bits(size)
        super().__init__(
            {"row": Out(bits), "available": Out(1), "take": In(1), "give": In(1), "given": In(bits)}
        )

    def build(self, m: Module) -> None:
        ring = Table("returned", len(self.row), 1 << len(self.row), collisions=False)
        oldest = self.read(m, ring)
        head, tail, reading = Signal.like(self.row), Signal.like(self.row), Signal()
        # Counting out the rows that were never used spares filling the ring after reset.
        unused = Signal(range(self._size + 1), init=self._first)
        has_unused, has_returned = unused != self._size, head != tail

        m.d.comb += [ring.row.eq(self.given), ring.index.eq(tail), ring.storing.eq(self.give)]
        m.d.comb += oldest.index.eq(head)
        with m.If(self.give):
            m.d.sync += tail.eq(tail + 1)
        with m.If(self.available):
            m.d.sync += self.available.eq(~self.take)
        with m.Elif(reading):
            m.d.sync += [self.row.eq(oldest.row), self.available.eq(1), reading.eq(0)]
        with m.Elif(has_unused):
            m.d.sync += [self.row.eq(unused), self.available.eq(1), unused.eq(unused + 1)]
        with m.Elif(has_returned):
            m.d.comb += oldest.fetching.eq(1)
            m.d.sync += [head.eq(head + 1), reading.eq(1)]
        self.busy_while(~self.available & (reading | has_unused | has_returned))
