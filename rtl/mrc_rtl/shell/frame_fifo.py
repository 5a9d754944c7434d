"""A store-and-forward queue."""

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.streams import moves, sink, source
from ..lib.table import Reader, Table
from .chunks import chunk_layout


class FrameFifo(wiring.Component):
    """A frame comes out only when all of it is in, and then without a pause. A `bad` one never does.

    When it is full, its input waits, so no frame may be longer than `depth` beats. If it is `lossy`, it drops
    the frame instead, and `overflowed` is high with the last beat. `abandon` forgets a frame that was begun.

    Latency: 2 cycles from the last beat. Throughput: a beat per cycle, with none lost between frames.
    """

    i: stream.Interface
    o: stream.Interface
    abandon: Signal
    level: Signal
    overflowed: Signal

    def __init__(self, lanes: int, depth: int, *, lossy: bool) -> None:
        if depth < 2 or depth & (depth - 1):
            raise ValueError(f"depth must be a power of two from 2, not {depth}")
        self._lossy = lossy
        beat = chunk_layout(lanes)
        self._beats = Table("beats", beat, depth, collisions=False)
        super().__init__(
            {
                "i": sink(beat),
                "o": source(beat),
                "abandon": In(1),
                "level": Out(range(depth + 1)),
                "overflowed": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beats = self._beats
        m.submodules.beats_ram = oldest = Reader(beats)
        head, committed, tail = (Signal.like(self.level, name=name) for name in ("head", "committed", "tail"))
        m.d.comb += self.level.eq(head - tail)
        full = self.level[-1]

        beat, cut_short = self.i.payload, Signal()
        lost = (full | cut_short) & self._lossy
        m.d.comb += [self.i.ready.eq(~full | self._lossy), beats.row.eq(beat)]
        with m.If(self.abandon):
            m.d.sync += [head.eq(committed), cut_short.eq(0)]
        with m.Elif(moves(self.i)):
            m.d.sync += cut_short.eq(lost & ~beat.last)
            with m.If(lost | (beat.last & beat.bad)):
                m.d.comb += self.overflowed.eq(beat.last & ~beat.bad)
                m.d.sync += head.eq(committed)
            with m.Else():
                m.d.comb += beats.store(head)
                m.d.sync += head.eq(head + 1)
                with m.If(beat.last):
                    m.d.sync += committed.eq(head + 1)

        m.d.comb += self.o.payload.eq(oldest.row)
        with m.If(~self.o.valid | self.o.ready):
            m.d.sync += self.o.valid.eq(tail != committed)
            with m.If(tail != committed):
                m.d.comb += oldest.fetch(tail)
                m.d.sync += tail.eq(tail + 1)
        return m
