"""Gives a plane that lags behind the others fewer packets."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ..lib.bits import assign, count_ones, index_bits, look_up, minus, saturate
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from ..lib.table import Table
from ..serial import AGE_BITS
from ..tables import HostTables, opening_layout
from .evs import EvTables, usable_ports
from .messages import Fate, report_layout, usage_layout

OCTAVE_BITS = 5
OCTAVE = 1 << OCTAVE_BITS
"""Levels that halve a plane's share."""
LEVEL_BITS = 8
SMALL_CUT, LARGE_CUT = OCTAVE // 4, OCTAVE // 2
EASE_ROUNDS = 24
"""Rounds for each level that is given back. Feedback takes 30 to 60, in which a share then grows by 5 %."""

_ROUND = OCTAVE
"""The time in which each whole plane takes one packet, in the unit of the waits."""
_WAIT = signed(OCTAVE_BITS + (1 << LEVEL_BITS - OCTAVE_BITS) + 2)
_LANE = data.StructLayout(  # of one port of one peer context
    {
        "run": 2,  # reports in a row that have lagged; it stops at 3
        "cut_at": AGE_BITS,
        "lag": AGE_BITS,  # at that cut; 0 once a packet has been in time
    }
)


class Balancer(Block):
    """Each plane of a peer context has a *level*. At 0 it is *whole*, and takes its turn in every round.
    At level n it waits 2^(n/32) rounds between packets, where a round is a packet on each whole plane.

    A packet *lags* if it was trimmed or lost, or if one that left on another plane half a base RTT later was
    answered first. Healthy planes seldom overtake each other that far, however long their queues are, so they
    stay whole and equal. A plane is cut when the lag lasts: after two late packets in a row, or four of any
    kind. It is cut once in a round trip, and not while its lag is falling. Levels fall slowly with the
    traffic, and at once to 0 when a port goes down. If no plane is whole, all fall fast until one is.

    A plane that has been cut by more than 30 % is `limited`. Resends avoid it, and its delays and losses do
    not shrink the window that the other planes need.

    Each `report` goes on to `verdict`, which is `slow` if any path has overtaken it by a quarter of a base
    RTT. Cycles: 2 for a report, and 2 for each `usage`, which goes first.
    """

    now: Signal
    port_up: Signal
    opening: stream.Interface
    usage: stream.Interface
    report: stream.Interface
    verdict: stream.Interface

    def __init__(self, host: HostTables, evs: EvTables) -> None:
        self._config = config = host.config
        self._evs = evs
        self._route, self._settings = host.routes.reader(), host.settings.reader()
        self._tunables, self._summary = host.congestion.reader(), evs.summaries.reader()
        state = {
            "levels": data.ArrayLayout(LEVEL_BITS, config.ports),
            "waits": data.ArrayLayout(_WAIT, config.ports),
            "clock": range((EASE_ROUNDS + 1) * _ROUND),
            "newest": AGE_BITS,  # the latest sending time of all packets that have been answered
            "newest_port": index_bits(config.ports),
        }
        self._states = Table(data.StructLayout(state), config.qps, collisions=False)
        self._lanes = Table(_LANE, config.qps << index_bits(config.ports), collisions=False)
        self._own, self._lane = self._states.reader(), self._lanes.reader()
        super().__init__(
            {
                "now": In(AGE_BITS),
                "port_up": In(config.ports),
                "opening": sink(opening_layout(config)),
                "usage": sink(usage_layout(config)),
                "report": sink(report_layout(config)),
                "verdict": source(report_layout(config)),
            }
        )

    def build(self, m: Module) -> None:
        states, planes = self.add(m, "states", self._states), self._evs.planes
        lanes = self.add(m, "lanes", self._lanes)
        verdict, report, usage = Outbox(m, self.verdict), self.report.payload, self.usage.payload
        context, port = Signal.like(usage.context), Signal.like(usage.port)
        row = states.row
        m.d.comb += [row.eq(self._own.row), lanes.row.eq(self._lane.row)]
        m.d.comb += assign(
            planes.row,
            limited=Cat(level > LARGE_CUT for level in row.levels),
            resting=Cat(wait > 0 for wait in row.waits),
        )

        def take(about: Any, some_port: Any, then: str) -> None:
            m.d.comb += [reader.fetch(about.qp) for reader in (self._route, self._settings, self._tunables)]
            m.d.comb += [reader.fetch(about.context) for reader in (self._own, self._summary)]
            m.d.sync += [context.eq(about.context), port.eq(some_port)]
            m.next = then

        def store() -> None:
            m.d.comb += [states.store(context), planes.store(context)]
            m.next = "IDLE"

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    take(self.opening.payload, 0, "OPEN")
                with m.Elif(self.usage.valid):
                    m.d.comb += self.usage.ready.eq(1)
                    take(usage, usage.port, "USED")
                with m.Elif(self.report.valid & verdict.free):
                    m.d.comb += self._lane.fetch(Cat(report.ev.port, report.context))
                    take(report, report.ev.port, "REPORT")
            with m.State("OPEN"):
                m.d.comb += [row.eq(0), row.newest.eq(self.now), lanes.store(Cat(port, context))]
                m.d.comb += assign(lanes.row, run=0, cut_at=self.now, lag=0)
                m.d.sync += port.eq(port + 1)
                with m.If(port.all()):
                    m.d.comb += self.opening.ready.eq(1)
                    store()
            with m.State("USED"):
                self._count(m, port)
                store()
            with m.State("REPORT"):
                self._learn(m, port, verdict)
                m.d.comb += [self.report.ready.eq(1), lanes.store(Cat(port, context))]
                store()
        self.busy_while(~fsm.ongoing("IDLE"))

    def _count(self, m: Module, port: Value) -> None:
        old, new = self._own.row, self._states.row
        usable, _ = usable_ports(m, self._summary.row, self.port_up)
        up = self.port_up & self._summary.row.peer_up
        whole = usable & Cat(level == 0 for level in old.levels)
        shares = {count: round(_ROUND / count) for count in range(1, self._config.ports + 1)}
        step = Mux(whole.bit_select(port, 1), look_up(count_ones(whole), shares), 0)
        level = Signal(LEVEL_BITS)
        gap = Cat(level[:OCTAVE_BITS], Const(1)) << level[OCTAVE_BITS:]
        eases = (old.clock >= EASE_ROUNDS * _ROUND) | ~whole.any()
        m.d.comb += [level.eq(old.levels[port]), new.clock.eq(Mux(eases, 0, old.clock) + step)]
        for index, (each, wait) in enumerate(zip(old.levels, old.waits, strict=True)):
            # Credit and debt both stop at a round: a packet may be a little late, or a resend out of turn.
            later = wait - Mux(wait < -_ROUND, 0, step) + Mux((port == index) & (wait <= _ROUND), gap, 0)
            is_cut = up[index] & (each != 0)
            m.d.comb += new.levels[index].eq(Mux(is_cut, each - eases, 0))
            m.d.comb += new.waits[index].eq(Mux(is_cut, later, 0))

    def _learn(self, m: Module, port: Value, verdict: Outbox) -> None:
        old, new, lane, report = self._own.row, self._states.row, self._lane.row, self.report.payload
        base = self._tunables.row.base_rtt
        answered = (report.fate == Fate.DELIVERED) | (report.fate == Fate.MARKED)
        lag = Signal(AGE_BITS)
        m.d.comb += lag.eq(minus(report.age, (self.now - old.newest)[:AGE_BITS]))
        late = answered & (lag > base >> 1) & (port != old.newest_port)
        lags = late | report.slow | (report.fate == Fate.LOST)
        verdict.post(report, slow=report.slow | (lag > base >> 2))

        with m.If(~report.probe & (answered | lags)):
            m.d.comb += self._lanes.row.run.eq(Mux(lags, lane.run + ~lane.run.all(), 0))
            with m.If(~lags):
                m.d.comb += self._lanes.row.lag.eq(0)
            with m.If(answered & (lag == 0)):
                m.d.comb += assign(new, newest=self.now - report.age, newest_port=port)
            lasts = Mux(late, lane.run.any() & (lag > lane.lag), lags & lane.run.all())
            # What was sent before the last cut tells nothing of its effect.
            is_news = (self.now - lane.cut_at)[:AGE_BITS] >= report.age
            with m.If(self._settings.row.balanced & (self._route.row.ports != 1) & lasts & is_news):
                cut = Mux(late & (lag <= base), SMALL_CUT, LARGE_CUT)
                m.d.comb += new.levels[port].eq(saturate(old.levels[port] + cut, LEVEL_BITS))
                m.d.comb += assign(self._lanes.row, cut_at=self.now, lag=lag)
