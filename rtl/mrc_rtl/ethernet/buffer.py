"""Holds each payload until its iCRC and its right to be placed are known."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream

from ..config import NicConfig
from ..lib.block import Block
from ..lib.streams import moves, sink, source
from ..lib.table import Table
from .packets import stored_beats


def release_layout(config: NicConfig) -> data.StructLayout:
    """Of the oldest packet's `stored` beats, emit the first `wanted` and free them all."""
    return data.StructLayout({"stored": stored_beats(config), "wanted": stored_beats(config)})


class ReceiveBuffer(Block):
    """A ring of beats, emptied in the order of arrival. It is no reorder buffer: nothing waits for a PSN.

    Throughput: a beat per cycle in and out, and a cycle for a packet of which none is wanted.
    """

    i: stream.Interface
    release: stream.Interface
    o: stream.Interface

    def __init__(self, config: NicConfig) -> None:
        super().__init__(
            {"i": sink(config.width), "release": sink(release_layout(config)), "o": source(config.width)}
        )
        self._depth = config.rx_buffer // config.beat_bytes
        self._ring = Table("beats", config.width, self._depth, collisions=False, block=True)

    def build(self, m: Module) -> None:
        ring, oldest = self._ring, self.read(m, self._ring)
        release = self.release.payload
        head = Signal(range(2 * self._depth))
        tail = Signal.like(head)
        emitted = Signal.like(release.wanted)

        m.d.comb += [self.i.ready.eq((head ^ tail) != self._depth), ring.row.eq(self.i.payload)]
        with m.If(moves(self.i)):
            m.d.comb += ring.store(head)
            m.d.sync += head.eq(head + 1)

        m.d.comb += self.o.payload.eq(oldest.row)
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        is_last = emitted + 1 >= release.wanted
        with m.If(self.release.valid & (~self.o.valid | self.o.ready)):
            m.d.comb += self.release.ready.eq(is_last)
            m.d.sync += [
                tail.eq(tail + Mux(is_last, release.stored - emitted, 1)[: len(emitted)]),
                emitted.eq(Mux(is_last, 0, emitted + 1)),
            ]
            with m.If(release.wanted.any()):
                m.d.comb += oldest.fetch(tail)
                m.d.sync += self.o.valid.eq(1)
