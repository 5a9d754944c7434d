"""Gives a plane that lags behind the others fewer packets."""

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ..lib.bits import assign, count_ones, index_bits, latched, look_up, minus, saturate
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from ..lib.table import Table
from ..serial import AGE_BITS
from ..tables import HostTables, opening_layout
from .evs import PORT_FIELDS, EvTables, usable_ports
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
        "newest": AGE_BITS,  # the latest sending time of its packets that have been answered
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
    RTT, and `queued` if a path of the same port has by a whole one.
    Cycles: 4 for a report, and 4 for each `usage`, which goes first; 2 if the route has one port.
    """

    now: Signal
    port_up: Signal
    opening: stream.Interface
    usage: stream.Interface
    report: stream.Interface
    verdict: stream.Interface

    def __init__(self, host: HostTables, evs: EvTables) -> None:
        self._host, self._evs, config = host, evs, host.config
        state = {
            "levels": data.ArrayLayout(LEVEL_BITS, config.ports),
            "waits": data.ArrayLayout(_WAIT, config.ports),
            "clock": range((EASE_ROUNDS + 1) * _ROUND),
            "newest": AGE_BITS,  # the latest sending time of all packets that have been answered
            "newest_port": index_bits(config.ports),
        }
        contexts = config.peer_contexts
        self._states = Table("shares", data.StructLayout(state), contexts, collisions=False)
        self._lanes = Table(
            "lanes", _LANE, contexts << index_bits(config.ports), collisions=False, block=True
        )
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
        host, states, lanes, planes = self._host, self._states, self._lanes, self._evs.planes
        self._route, self._settings = (
            self.read(m, host.routes, "ports"),
            self.read(m, host.settings, "balanced"),
        )
        self._tunables = self.read(m, host.congestion, "base_rtt")
        self._summary = self.read(m, self._evs.summaries, *PORT_FIELDS)
        self._own, self._lane = self.read(m, states), self.read(m, lanes)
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
                    take(usage, usage.port, "SURVEY")
                with m.Elif(self.report.valid):
                    m.d.comb += self._lane.fetch(Cat(report.ev.port, report.context))
                    take(report, report.ev.port, "LAG")
            with m.State("OPEN"):
                m.d.comb += [row.eq(0), row.newest.eq(self.now), lanes.store(Cat(port, context))]
                m.d.comb += assign(lanes.row, run=0, cut_at=self.now, lag=0, newest=self.now)
                m.d.sync += port.eq(port + 1)
                with m.If(port.all()):
                    m.d.comb += self.opening.ready.eq(1)
                    store()
            self._count(m, port, store)
            self._learn(m, port, verdict, store)
        with m.If(self.report.ready):
            m.d.comb += lanes.store(Cat(port, context))
        self.busy_while(~fsm.ongoing("IDLE"))

    def _count(self, m: Module, port: Value, store: Callable[[], None]) -> None:
        old, new, summary = self._own.row, self._states.row, self._summary.row

        with m.State("SURVEY"):
            usable, _ = usable_ports(m, summary, self.port_up)
            is_whole = Cat(level == 0 for level in old.levels)
            whole = latched(m, "whole", usable & is_whole)
            is_cut = latched(m, "is_cut", self.port_up & summary.peer_up & ~is_whole)
            level = latched(m, "level", old.levels[port])
            m.next = "STEP"
            with m.If(self._route.row.ports == 1):
                m.next = "IDLE"

        with m.State("STEP"):
            shares = {count: round(_ROUND / count) for count in range(1, len(whole) + 1)}
            step = latched(m, "step", Mux(whole.bit_select(port, 1), look_up(count_ones(whole), shares), 0))
            gap = latched(m, "gap", Cat(level[:OCTAVE_BITS], Const(1)) << level[OCTAVE_BITS:])
            eases = latched(m, "eases", (old.clock >= EASE_ROUNDS * _ROUND) | ~whole.any())
            # Credit and debt both stop at a round: a packet may be a little late, or a resend out of turn.
            earns = latched(m, "earns", Cat(wait >= -_ROUND for wait in old.waits))
            pays = latched(
                m, "pays", Cat((port == index) & (wait <= _ROUND) for index, wait in enumerate(old.waits))
            )
            m.next = "USED"

        with m.State("USED"):
            m.d.comb += new.clock.eq(Mux(eases, 0, old.clock) + step)
            for index, (each, wait) in enumerate(zip(old.levels, old.waits, strict=True)):
                later = wait - Mux(earns[index], step, 0) + Mux(pays[index], gap, 0)
                m.d.comb += new.levels[index].eq(Mux(is_cut[index], each - eases, 0))
                m.d.comb += new.waits[index].eq(Mux(is_cut[index], later, 0))
            store()

    def _learn(self, m: Module, port: Value, verdict: Outbox, store: Callable[[], None]) -> None:
        old, new, lane, report = self._own.row, self._states.row, self._lane.row, self.report.payload
        base, new_lane = self._tunables.row.base_rtt, self._lanes.row
        answered = (report.fate == Fate.DELIVERED) | (report.fate == Fate.MARKED)

        with m.State("LAG"):
            ages = {"newest": old.newest, "lane_newest": lane.newest, "cut": lane.cut_at}
            since = {
                name: latched(m, f"since_{name}", (self.now - time)[:AGE_BITS]) for name, time in ages.items()
            }
            sent = latched(m, "sent", (self.now - report.age)[:AGE_BITS])
            m.next = "COMPARE"

        with m.State("COMPARE"):
            lag, own_lag = (minus(report.age, since[name]) for name in ("newest", "lane_newest"))
            late = latched(m, "late", answered & (lag > base >> 1) & (port != old.newest_port))
            rises, is_large = latched(m, "rises", lag > lane.lag), latched(m, "is_large", lag > base)
            overtaken = latched(m, "overtaken", lag > base >> 2)
            lag, own_lag = latched(m, "lag", lag), latched(m, "own_lag", own_lag)
            # What was sent before the last cut tells nothing of its effect.
            may_cut = (
                self._settings.row.balanced & (self._route.row.ports != 1) & (since["cut"] >= report.age)
            )
            may_cut = latched(m, "may_cut", may_cut)
            m.next = "REPORT"

        with m.State("REPORT"), m.If(verdict.free):
            lags = late | report.slow | (report.fate == Fate.LOST)
            queued = answered & ~report.probe & (own_lag > base)
            verdict.post(report, slow=report.slow | overtaken, queued=queued)
            with m.If(~report.probe & (answered | lags)):
                m.d.comb += new_lane.run.eq(Mux(lags, lane.run + ~lane.run.all(), 0))
                with m.If(~lags):
                    m.d.comb += new_lane.lag.eq(0)
                with m.If(answered & (lag == 0)):
                    m.d.comb += assign(new, newest=sent, newest_port=port)
                with m.If(answered & (own_lag == 0)):
                    m.d.comb += new_lane.newest.eq(sent)
                with m.If(may_cut & Mux(late, lane.run.any() & rises, lags & lane.run.all())):
                    cut = Mux(late & ~is_large, SMALL_CUT, LARGE_CUT)
                    m.d.comb += new.levels[port].eq(saturate(old.levels[port] + cut, LEVEL_BITS))
                    m.d.comb += assign(new_lane, cut_at=self.now, lag=lag)
            m.d.comb += self.report.ready.eq(1)
            store()
