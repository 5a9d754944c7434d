"""A queue of the QPs that a block should look at."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring

from .bits import index_bits
from .block import Block
from .buffers import Fifo
from .streams import Outbox, moves, sink, source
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
        self._size = size

    def build(self, m: Module) -> None:
        order = self.add(m, "order", Fifo(self.o.payload.shape(), self._size))
        waiting = Table("waiting", 1, self._size)
        lookup = self.read(m, waiting)
        wiring.connect(m, order.o, wiring.flipped(self.o))

        checking = Signal()
        index = Signal.like(self.o.payload)
        self.busy_while(checking)

        with m.If(checking):
            pass
        for port in self.wake:
            with m.Elif(port.valid):
                m.d.comb += [port.ready.eq(1), lookup.fetch(port.payload)]
                m.d.sync += [checking.eq(1), index.eq(port.payload)]

        m.d.comb += order.i.payload.eq(index)
        with m.If(moves(self.o)):
            m.d.comb += waiting.store(self.o.payload)
        with m.Elif(checking):
            m.d.sync += checking.eq(0)
            with m.If(~lookup.row):
                m.d.comb += [waiting.row.eq(1), waiting.store(index), order.i.valid.eq(1)]
        self.wipe(m, waiting)


def wake_layout(size: int) -> data.StructLayout:
    return data.StructLayout({"index": index_bits(size), "forced": 1})


class WakeFilter(Block):
    """Passes on a wake only if it is `forced`, or if that row of `waiting` is set. Most would find no work.

    No wake is missed if the waker stores its news before it wakes, and the sleeper sets its row and then
    looks for news once more. Throughput: a wake every 2 cycles, the first input first.
    """

    wake: list[stream.Interface]
    o: stream.Interface

    def __init__(self, waiting: Table, inputs: int) -> None:
        self._waiting = waiting
        wakes = sink(wake_layout(waiting.depth)).array(inputs)
        super().__init__({"wake": wakes, "o": source(index_bits(waiting.depth))})

    def build(self, m: Module) -> None:
        waits, out = self.read(m, self._waiting), Outbox(m, self.o)
        checking = Signal()
        wake: Any = Signal(wake_layout(self._waiting.depth))
        self.busy_while(checking)
        with m.If(checking):
            with m.If(out.free):
                m.d.sync += checking.eq(0)
                with m.If(wake.forced | waits.row):
                    out.post(wake.index)
        for port in self.wake:
            with m.Elif(port.valid):
                m.d.comb += [port.ready.eq(1), waits.fetch(port.payload.index)]
                m.d.sync += [checking.eq(1), wake.eq(port.payload)]
