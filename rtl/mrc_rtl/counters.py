"""The NIC's event counters."""

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from .layouts.registers import Counter
from .lib.bits import index_bits, next_one
from .lib.block import Block
from .lib.streams import sink
from .lib.table import Table

EVENTS = len(Counter)
"""Width of an `events` port: a bit for each counter, high for one cycle to count."""


class Counters(Block):
    """Totals in RAM, behind a short tally for each, so that a counter costs a few LUTs and not fifty.

    The tallies are added to their totals in turn, 2 cycles each. `total` is valid while `query` is taken,
    and includes every event before that cycle.
    """

    events: Signal
    query: stream.Interface
    total: Signal

    def __init__(self) -> None:
        super().__init__({"events": In(EVENTS), "query": sink(index_bits(EVENTS)), "total": Out(32)})

    def build(self, m: Module) -> None:
        totals = Table("totals", 32, EVENTS, collisions=False, block=True)
        old = self.read(m, totals)

        # A tally waits longest when all the others are served first, each after a query.
        tallies = [Signal(range(4 * EVENTS + 1), name=counter.name.lower()) for counter in Counter]
        due = Cat(tally.any() for tally in tallies)
        index = Signal.like(self.query.payload)
        turn = Signal.like(index)
        adding = Signal()
        queried = Signal()
        self.busy_while(adding, due.any())

        m.d.comb += [self.total.eq(old.row + Array(tallies)[index]), totals.row.eq(self.total)]
        for number, tally in enumerate(tallies):
            # Cleared behind the adder, where the flip-flops' own reset does it.
            event = self.events[number]
            m.d.sync += tally.eq(Mux(adding & (index == number), event, tally + event))

        with m.If(adding):
            m.d.comb += [totals.store(index), self.query.ready.eq(queried)]
            m.d.sync += adding.eq(0)
        with m.Elif(self.query.valid | due.any()):
            answering = self.query.valid & ~(queried & due.any())
            chosen = Mux(answering, self.query.payload, next_one(due, turn))
            m.d.comb += old.fetch(chosen)
            m.d.sync += [adding.eq(1), index.eq(chosen), queried.eq(answering)]
            with m.If(~answering):
                m.d.sync += turn.eq(chosen + 1)
        self.wipe(m, totals)
