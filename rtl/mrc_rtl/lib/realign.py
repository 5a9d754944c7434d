"""Moves a run of bytes from one position in the beats of a stream to another."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from .bits import index_bits
from .block import Block
from .streams import Outbox, moves, sink, source


def beats_spanned(offset: Value | int, length: Value, lanes: int) -> Value:
    """How many beats hold `length` bytes that start in lane `offset`."""
    return Mux(length == 0, 0, (length + offset + (lanes - 1))[index_bits(lanes) :])


def move_layout(lanes: int, longest: int) -> data.StructLayout:
    return data.StructLayout(
        {"from_lane": range(lanes), "to_lane": range(lanes), "length": range(longest + 1)}
    )


def aligned_layout(lanes: int) -> data.StructLayout:
    """Lanes `start` to `end` - 1 hold bytes of the run. The others hold junk."""
    return data.StructLayout({"data": 8 * lanes, "start": range(lanes), "end": range(lanes + 1), "last": 1})


class Realigner(Block):
    """For each `move` (of at least one byte), takes exactly the beats that hold the run, and emits it moved.

    Latency: 1 cycle. Throughput: a beat per cycle, and at most one cycle more for each run.
    """

    move: stream.Interface
    i: stream.Interface
    o: stream.Interface

    def __init__(self, lanes: int, longest: int) -> None:
        super().__init__(
            {
                "move": sink(move_layout(lanes, longest)),
                "i": sink(8 * lanes),
                "o": source(aligned_layout(lanes)),
            }
        )
        self._lanes = lanes
        self._longest = longest

    def build(self, m: Module) -> None:
        lanes, move = self._lanes, self.move.payload
        out = Outbox(m, self.o, full_rate=True)

        previous = Signal(8 * lanes)
        shift = Signal(range(lanes))
        start = Signal(range(lanes))
        to_take = Signal(range(self._longest // lanes + 2))
        to_give = Signal(range(self._longest + lanes))  # counted from lane 0 of the next beat

        def take() -> None:
            m.d.comb += self.i.ready.eq(1)
            m.d.sync += [previous.eq(self.i.payload), to_take.eq(to_take - 1)]

        def begin() -> None:
            with m.If(~self.move.valid):
                m.next = "IDLE"
            with m.Elif(move.from_lane > move.to_lane):
                m.next = "PRIME"
            with m.Else():
                m.next = "RUN"

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.comb += self.move.ready.eq(1)
                begin()

            # Bytes that move to a lower lane leave room in the first beat for some of the second.
            with m.State("PRIME"), m.If(self.i.valid):
                take()
                m.next = "RUN"

            with m.State("RUN"), m.If(out.free & (self.i.valid | (to_take == 0))):
                last = to_give <= lanes
                pair = Cat(previous[8:], self.i.payload)
                out.post(
                    data=pair >> Cat(Const(0, 3), shift),
                    start=start,
                    end=Mux(last, to_give, lanes),
                    last=last,
                )
                m.d.sync += [start.eq(0), to_give.eq(to_give - lanes)]
                with m.If(to_take != 0):
                    take()
                with m.If(last):
                    m.d.comb += self.move.ready.eq(1)
                    begin()

        with m.If(moves(self.move)):
            m.d.sync += [
                shift.eq(move.from_lane - move.to_lane - 1),
                start.eq(move.to_lane),
                to_take.eq(beats_spanned(move.from_lane, move.length, lanes)),
                to_give.eq(move.to_lane + move.length),
            ]
        self.busy_while(~fsm.ongoing("IDLE"))
