"""Lets a congestion controller take longer over a signal than SACKs are apart."""

from amaranth import Module
from amaranth.lib import stream

from ...config import NicConfig
from ...lib.bits import saturate
from ...lib.block import Block
from ...lib.streams import Outbox, moves, sink, source
from .messages import signal_layout


class SignalMerger(Block):
    """While the controller is busy, SACKs of one context that follow each other become one signal, as if the
    responder had coalesced them. It has all their bytes, any of their marks, and otherwise what the last
    told. A loss is never merged. Latency: 2 cycles. Throughput: a signal per cycle while they merge.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, config: NicConfig) -> None:
        super().__init__({"i": sink(signal_layout(config)), "o": source(signal_layout(config))})

    def build(self, m: Module) -> None:
        held = stream.Signature(self.i.payload.shape()).create(path=("held",))
        register, out, old, new = Outbox(m, held), Outbox(m, self.o), held.payload, self.i.payload
        self.busy_while(held.valid)
        merges = ~out.free & (old.context == new.context) & ~old.lost.any() & ~new.lost.any()
        m.d.comb += [held.ready.eq(out.free), self.i.ready.eq(register.free | merges)]
        with m.If(moves(held)):
            out.post(old)
        with m.If(moves(self.i)):
            with m.If(register.free | new.sacked):
                register.post(new)
            m.d.sync += old.in_flight.eq(new.in_flight)
            with m.If(held.valid):
                m.d.sync += old.delivered.eq(saturate(old.delivered + new.delivered, len(old.delivered)))
                m.d.sync += old.marked.eq(old.marked | new.marked)
