"""What stands between two blocks. In none of these does a signal pass from one side to the other."""

from itertools import pairwise
from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import Out

from .bits import index_bits
from .block import Block
from .streams import Outbox, moves, sink, source
from .table import Table


class Registers(Block):
    """A row of registers, which need no logic. Latency: a cycle for each. Throughput: every other cycle."""

    i: stream.Interface
    o: stream.Interface

    def __init__(self, shape: Any, depth: int = 1) -> None:
        super().__init__({"i": sink(shape), "o": source(shape)})
        self._depth = depth

    def build(self, m: Module) -> None:
        signature = stream.Signature(self.i.payload.shape())
        inner = [signature.create(path=(f"held{each}",)) for each in range(self._depth - 1)]
        for upstream, downstream in pairwise([self.i, *inner, self.o]):
            register = Outbox(m, downstream)
            m.d.comb += upstream.ready.eq(register.free)
            with m.If(moves(upstream)):
                register.post(upstream.payload)
            self.busy_while(downstream.valid)


class SkidBuffer(Block):
    """A second register takes the transfer that comes while `ready` is falling.

    Latency: 1 cycle. Throughput: every cycle.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, shape: Any) -> None:
        super().__init__({"i": sink(shape), "o": source(shape)})

    def build(self, m: Module) -> None:
        out = Outbox(m, self.o, full_rate=True)
        skid, empty = Signal(self.i.payload.shape(), reset_less=True), Signal(init=1)
        m.d.comb += self.i.ready.eq(empty)
        with m.If(out.free):
            m.d.sync += empty.eq(1)
            with m.If(self.i.valid | ~empty):
                out.post(Mux(empty, self.i.payload, skid))
        with m.Elif(moves(self.i)):
            m.d.sync += [empty.eq(0), skid.eq(self.i.payload)]


class Fifo(Block):
    """In RAM, whose read register is the output and holds one entry more than `depth`, a power of two.

    `level` counts the others. Latency: 2 cycles. Throughput: every cycle.
    """

    i: stream.Interface
    o: stream.Interface
    level: Signal

    def __init__(self, shape: Any, depth: int, *, block: bool = False) -> None:
        if depth < 2 or depth & (depth - 1):
            raise ValueError(f"a FIFO's depth must be a power of two, not {depth}")
        super().__init__({"i": sink(shape), "o": source(shape), "level": Out(range(depth + 1))})
        self._entries = Table("entries", shape, depth, collisions=False, block=block)

    def build(self, m: Module) -> None:
        entries, oldest = self._entries, self.read(m, self._entries)
        head, tail = (Signal(index_bits(entries.depth), name=name) for name in ("head", "tail"))
        m.d.comb += [self.i.ready.eq(~self.level[-1]), entries.row.eq(self.i.payload)]
        m.d.comb += [self.o.payload.eq(oldest.row), entries.index.eq(tail), oldest.index.eq(head)]
        m.d.comb += entries.storing.eq(moves(self.i))
        m.d.comb += oldest.fetching.eq(self.level.any() & (~self.o.valid | self.o.ready))
        with m.If(entries.storing):
            m.d.sync += tail.eq(tail + 1)
        with m.If(oldest.fetching):
            m.d.sync += [head.eq(head + 1), self.o.valid.eq(1)]
        with m.Elif(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(entries.storing != oldest.fetching):
            m.d.sync += self.level.eq(self.level + Mux(oldest.fetching, -1, 1))
        self.busy_while(self.level.any())
