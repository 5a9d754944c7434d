"""Decides which EVs are GOOD, ASSUMED_BAD and DENIED (9.3.1)."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..events import notice_layout
from ..layouts.registers import Counter, EventKind
from ..lib.bits import assign, copy, count_ones, latched, minus, ones_below
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from ..lib.table import Table
from ..serial import AGE_BITS
from ..tables import HostTables, is_roce, opening_layout
from .evs import EvTables
from .messages import Fate, order_layout, peer_status_layout, report_layout


class Health(Block):
    """An EV is judged by the last packet sent on it whose fate is known. A path keeps its packets in order,
    so if that one got through, any earlier loss was an accident; and if it did not, the path may be dead.

    One loss thus takes a dead path out of use, while a busy path with random loss stays in. An answered
    probe is a delivery like any other. Each `report` goes on to `verdict`.

    Cycles: 3 for a report; when an EV changes state, 2 more and 2 for each of the context's words.
    """

    now: Signal
    opening: stream.Interface
    order: stream.Interface
    peer_status: stream.Interface
    report: stream.Interface
    verdict: stream.Interface
    notice: stream.Interface
    events: Signal

    def __init__(self, host: HostTables, evs: EvTables) -> None:
        self._host, self._evs, config = host, evs, host.config
        # When that last packet was sent. A stale or unwritten time can only excuse one loss by chance.
        self._witnesses = Table(
            "witnesses", AGE_BITS, config.peer_contexts * config.evs, collisions=False, block=True
        )
        self._context = Signal(range(config.peer_contexts), name="context")
        self._tally: Any = Signal(evs.summaries.row.shape(), name="tally")
        super().__init__(
            {
                "now": In(AGE_BITS),
                "opening": sink(opening_layout(config)),
                "order": sink(order_layout(config)),
                "peer_status": sink(peer_status_layout(config)),
                "report": sink(report_layout(config)),
                "verdict": source(report_layout(config)),
                "notice": source(notice_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        self._route = self.read(m, self._host.routes, "ports", "log_ports", "paths", "roce")
        self._settings = self.read(m, self._host.settings, "min_active", "report_good", "report_bad")
        self._summary, self._word = self.read(m, self._evs.summaries), self.read(m, self._evs.words)
        self._witness = self.read(m, self._witnesses)
        evs, context, summary, word = self._evs, self._context, self._summary.row, self._word.row
        verdict, notice = Outbox(m, self.verdict), Outbox(m, self.notice)
        order, report = self.order.payload, self.report.payload
        row = Signal(evs.row_bits)
        caller = Signal(2)  # who waits for the recount: the opening, or an order

        def take(about: Any, state: str) -> None:
            m.d.comb += [self._route.fetch(about.qp), self._settings.fetch(about.qp)]
            m.d.comb += self._summary.fetch(about.context)
            m.d.sync += context.eq(about.context)
            m.next = state

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.sync += caller.eq(0)
                with m.If(self.opening.valid):
                    m.d.sync += caller.eq(0b01)
                    take(self.opening.payload, "OPEN")
                with m.Elif(self.order.valid):
                    m.d.comb += self._word.fetch(evs.row(order.context, order.ev.port, order.ev.path))
                    m.d.sync += caller.eq(0b10)
                    take(order, "ORDER")
                with m.Elif(self.peer_status.valid):
                    take(self.peer_status.payload, "PEER")
                with m.Elif(self.report.valid):
                    m.d.comb += self._word.fetch(evs.row(report.context, report.ev.port, report.ev.path))
                    m.d.comb += self._witness.fetch(evs.slot(report.context, report.ev.port, report.ev.path))
                    take(report, "LOOK")

            with m.State("OPEN"):
                port, first = evs.locate(row, self._route.row)
                route = self._route.row
                has_port = Mux(is_roce(evs.config, route), port + 1 == route.ports, port < route.ports)
                paths = Mux(has_port, minus(route.paths, first), 0)
                exists = ones_below(paths.as_unsigned(), evs.width)
                m.d.comb += [evs.words.row.denied.eq(~exists), evs.words.store(Cat(row, context))]
                m.d.sync += [row.eq(row + 1), self._tally.peer_up.eq(-1)]
                with m.If(row.all()):
                    m.next = "RECOUNT"

            with m.State("ORDER"):
                bit = evs.bit(order.ev.path)
                denied = Mux(order.deny, word.denied | bit, word.denied & ~bit)
                m.d.comb += assign(evs.words.row, bad=word.bad & ~bit, denied=denied)
                m.d.comb += evs.words.store(evs.row(context, order.ev.port, order.ev.path))
                m.d.sync += copy(self._tally, summary, "peer_up")
                m.next = "RECOUNT"

            with m.State("PEER"):
                m.d.comb += [evs.summaries.row.eq(summary), evs.summaries.store(context)]
                # RoCE has one port to use in any case, and cannot probe it.
                with m.If(~is_roce(evs.config, self._route.row)):
                    m.d.comb += evs.summaries.row.peer_up.eq(self.peer_status.payload.ports)
                m.d.comb += self.peer_status.ready.eq(1)
                m.next = "IDLE"

            with m.State("LOOK"):
                # A probe's EV is whatever the peer has echoed. One beyond the route would pass for another.
                route, bit = self._route.row, evs.bit(report.ev.path)
                exists = latched(m, "exists", (report.ev.port < route.ports) & (report.ev.path < route.paths))
                self._since = latched(m, "since_witness", (self.now - self._witness.row)[:AGE_BITS])
                self._is_bad = latched(m, "is_bad", (word.bad & bit).any())
                may_go = ~(word.denied & bit).any() & (summary.active > self._settings.row.min_active)
                self._may_go = latched(m, "may_go", may_go)
                m.next = "REPORT"

            with m.State("REPORT"), m.If(verdict.free & notice.free):
                with m.If(exists):
                    self._judge(m, verdict, notice)
                with m.Else():
                    m.d.comb += self.report.ready.eq(1)
                    m.next = "IDLE"

            self._recount(m, row)
            with m.State("SUMMARY"):
                m.d.comb += [evs.summaries.row.eq(self._tally), evs.summaries.store(context)]
                m.d.comb += Cat(self.opening.ready, self.order.ready).eq(caller)
                m.next = "IDLE"

        self.busy_while(~fsm.ongoing("IDLE"))

    def _judge(self, m: Module, verdict: Outbox, notice: Outbox) -> None:
        evs, context, report = self._evs, self._context, self.report.payload
        summary, word, settings = self._summary.row, self._word.row, self._settings.row
        ev, bit = report.ev, evs.bit(report.ev.path)

        failed = (report.fate == Fate.LOST) | (report.fate == Fate.CONDEMNED)
        # An answered probe's age is only the peer's word, so its answer counts as news of this moment.
        age = Mux((report.fate == Fate.CONDEMNED) | (report.probe & ~failed), 0, report.age)
        superseded = (self._since < age) & ~age.all()
        condemns, restores = Signal(), Signal()
        m.d.comb += [
            condemns.eq(~superseded & failed & ~self._is_bad & self._may_go),
            restores.eq(~superseded & ~failed & self._is_bad),
            self.events[Counter.EVS_ASSUMED_BAD].eq(condemns),
            self.events[Counter.EVS_RESTORED].eq(restores),
            self.report.ready.eq(1),
        ]
        with m.If(~superseded):
            m.d.comb += self._witnesses.row.eq(self.now - age)
            m.d.comb += self._witnesses.store(evs.slot(context, ev.port, ev.path))
        verdict.post(report, restores=restores)

        # The update that told of a port's return may have been lost. A probe that got through tells it too.
        peer_up = summary.peer_up | (report.probe & ~failed) << ev.port
        m.d.comb += [evs.summaries.row.eq(summary), evs.summaries.row.peer_up.eq(peer_up)]
        m.d.comb += evs.summaries.store(context)
        m.next = "IDLE"
        with m.If(condemns | restores):
            m.d.comb += assign(evs.words.row, bad=word.bad ^ bit, denied=word.denied)
            m.d.comb += evs.words.store(evs.row(context, ev.port, ev.path))
            m.d.sync += self._tally.peer_up.eq(peer_up)
            m.next = "RECOUNT"
        with m.If((condemns & settings.report_bad) | (restores & settings.report_good)):
            kind = Mux(condemns, EventKind.EV_ASSUMED_BAD, EventKind.EV_GOOD)
            notice.post(kind=kind, port=ev.port, index=report.qp, value=ev.path)

    def _recount(self, m: Module, row: Signal) -> None:
        tally, word = self._tally, self._word.row
        with m.State("RECOUNT"):
            m.d.comb += self._word.fetch(Cat(row, self._context))
            m.d.sync += assign(tally, allowed=0, live=0, active=0, any_bad=0)
            m.next = "MASK"

        with m.State("MASK"):
            active = latched(m, "active", ~word.denied & ~word.bad)
            m.next = "COUNT"

        with m.State("COUNT"):
            port, _ = self._evs.locate(row, self._route.row)
            m.d.comb += self._word.fetch(Cat((row + 1)[: len(row)], self._context))
            m.d.sync += row.eq(row + 1)
            m.d.sync += assign(
                tally,
                allowed=tally.allowed | ~word.denied.all() << port,
                live=tally.live | active.any() << port,
                active=tally.active + count_ones(active),
                any_bad=tally.any_bad | word.bad.any(),
            )
            m.next = "MASK"
            with m.If(row.all()):
                m.next = "SUMMARY"
