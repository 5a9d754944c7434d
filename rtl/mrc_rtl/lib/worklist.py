"""A queue of the QPs that a block should look at."""

from amaranth import Module, Signal
from amaranth.lib import stream, wiring

from .bits import index_bits
from .block import Block
from .streams import Fifo, moves, sink, source
from .table import Table


class Worklist(Block):
    """First in, first out, and an index that is already waiting is not queued again.

    It therefore never fills, and waking another block never waits for that block: this is what keeps the
    cycles between the blocks from locking up. Whoever stores a row and then wakes its index knows that the
    index will come out at `o` in a cycle in which the new row can be fetched.

    Throughput: a wake every 2 cycles, the first input first.
    """

    wake: list[stream.Interface]
    o: stream.Interface

    def __init__(self, size: int, inputs: int) -> None:
        bits = index_bits(size)
        super().__init__({"wake": sink(bits).array(inputs), "o": source(bits)})
        self._order = Fifo(bits, size)
        self._waiting = Table(1, size, wipe=True)
        self._lookup = self._waiting.reader()

    def build(self, m: Module) -> None:
        order = self.add(m, "order", self._order)
        waiting = self.add(m, "waiting", self._waiting)
        wiring.connect(m, order.o, wiring.flipped(self.o))

        checking = Signal()
        index = Signal.like(self.o.payload)
        self.busy_while(checking)

        with m.If(checking):
            pass
        for port in self.wake:
            with m.Elif(port.valid):
                m.d.comb += [port.ready.eq(1), self._lookup.fetch(port.payload)]
                m.d.sync += [checking.eq(1), index.eq(port.payload)]

        m.d.comb += order.i.payload.eq(index)
        with m.If(moves(self.o)):
            m.d.comb += waiting.store(self.o.payload)
        with m.Elif(checking):
            m.d.sync += checking.eq(0)
            with m.If(~self._lookup.row):
                m.d.comb += [waiting.row.eq(1), waiting.store(index), order.i.valid.eq(1)]
