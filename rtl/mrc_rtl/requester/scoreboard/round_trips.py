"""The third stage: what became of one packet, in time and in bytes."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ...layouts.wire import Mark
from ...lib.bits import assign, copy, forward, latched, minus
from ...lib.block import Block
from ...lib.stage import Stage
from ...lib.streams import Outbox, sink, source
from ...lib.table import Table
from ...paths.evs import EvTables
from ...paths.messages import PROBE_ID, TAIL_PROBE_ID, Fate, report_layout
from ...serial import STAMP_BITS, TIMESTAMP_BITS, age
from ...tables import HostTables, mtu_bytes
from ..state import BYTE_COUNT_BITS, RTT_FRACTION_BITS, RequesterTables
from . import lateness
from .events import Kind, measured_layout, recovered_layout


class RoundTrips(Block):
    """Measures the round trip of a SACK's trigger, and gives a `report` of each packet's fate to the blocks
    that choose paths. It counts a QP's bytes as settled when a SACK has them, and while they wait for a
    resend.

    The delays and losses of a limited plane are the balancer's to answer, and are kept from the window.
    """

    now: Signal
    i: stream.Interface
    o: stream.Interface
    report: stream.Interface

    def __init__(self, host: HostTables, tables: RequesterTables, evs: EvTables) -> None:
        self._host, self._tables, self._evs, config = host, tables, evs, host.config
        self.settled = Table("settled", BYTE_COUNT_BITS, config.qps, collisions=False)
        ports = {"i": sink(recovered_layout(config)), "o": source(measured_layout(config))}
        super().__init__({"now": In(STAMP_BITS), "report": source(report_layout(config)), **ports})

    def build(self, m: Module) -> None:
        fields = ("timestamps", "service_time", "reorder", "timeout", "mtu", "sack_threshold")
        settings, planes = (
            self.read(m, self._host.settings, *fields),
            self.read(m, self._evs.planes, "limited"),
        )
        stage, report = Stage(m, self, self.i, key="qp"), Outbox(m, self.report)
        event, out, signal = stage.event, self.o.payload, self.o.payload.signal
        stage.hand_to(m, self.o, report.free)
        with m.If(stage.accepted):
            m.d.comb += [settings.fetch(self.i.payload.qp), planes.fetch(self.i.payload.context)]

        is_probe = (event.kind == Kind.SACK) & event.probe
        is_tail = is_probe & data.View(PROBE_ID, event.offset).tail
        with m.If(stage.during("LOOK")):
            # A responder need not echo a probe's timestamp (8.4), so a tail probe's identifier holds its
            # time.
            echo = Mux(
                is_tail, Cat(Const(0, 1), data.View(TAIL_PROBE_ID, event.offset).sent), event.timestamp
            )
            echoed = (self.now - echo)[:TIMESTAMP_BITS]
            trip = latched(m, "round_trip", Mux(is_probe, echoed, age(self.now, event.logged.sent)))
            echoed = latched(m, "echoed", echoed)
            counts = latched(m, "counts_for_window", ~planes.row.limited.bit_select(event.logged.ev.port, 1))
            # So much at once tells of several lost SACKs.
            most = latched(m, "most_at_once", settings.row.sack_threshold + 2 * mtu_bytes(settings.row) << 1)

        m.d.comb += [forward(out, event), out.sacks_were_lost.eq((event.delivered > most) & ~event.probe)]
        self._count_bytes(m, stage)
        self._follow_slowest(m, stage, settings.row, trip, is_tail)
        with m.If(stage.commits):
            self._report(m, report, event, trip, is_probe & ~is_tail)

        stored = minus(trip, Mux(settings.row.service_time, event.timestamp, 0))  # 7.5.5.8
        m.d.comb += [
            copy(signal, event, "qp", "context", "delivered"),
            signal.rtt.eq(Mux(settings.row.timestamps, echoed, stored)),
        ]
        with m.If(event.is_credible):
            m.d.comb += [copy(signal, event, "penalty", "restore"), signal.sacked.eq(1)]
            m.d.comb += signal.marked.eq((event.mark == Mark.SKIP_ONCE) & (counts | ~event.is_logged))
        with m.If(event.is_logged):
            m.d.comb += signal.has_rtt.eq((settings.row.timestamps | event.is_latest) & counts)
            m.d.comb += signal.full.eq(event.logged.size > mtu_bytes(settings.row))
        with m.If(event.lost & counts):
            m.d.comb += signal.lost.eq(event.logged.size)
            with m.If(event.is_nacked):
                m.d.comb += [copy(signal, event, "trimmed", "last_hop"), signal.resent.eq(event.rtx)]

    def _count_bytes(self, m: Module, stage: Stage) -> None:
        own, sent = self.read(m, self.settled), self.read(m, self._tables.scheduler, "next_psn", "charged")
        event, out, opens = stage.event, self.o.payload, stage.event.kind == Kind.OPENING
        with m.If(stage.accepted):
            m.d.comb += [each.fetch(self.i.payload.qp) for each in (own, sent)]
        with m.If(stage.during("LOOK")):
            # A packet that is taken is in flight again; or, if it has arrived, a SACK has settled it a second
            # time.
            size = event.logged.size
            change = Mux(event.taken, -size, Mux(event.lost, size, event.delivered))
            settled = latched(m, "settled", Mux(opens, 0, own.row + change)[:BYTE_COUNT_BITS])
            short = len(event.cack)
            is_idle = latched(m, "is_idle", ~opens & (sent.row.next_psn[:short] == (event.cack + 1)[:short]))

        # SACKs round their count up, and a peer may count otherwise. Once all is counted, none of that is
        # left.
        charged = sent.row.charged
        m.d.comb += self.settled.row.eq(Mux(is_idle & (event.counts_all | event.taken), charged, settled))
        m.d.comb += [self.settled.index.eq(event.qp), self.settled.storing.eq(stage.commits)]
        m.d.comb += assign(out, settled=settled, charged=charged, is_idle=is_idle)
        m.d.comb += out.has_none_in_flight.eq(is_idle | ~(settled - charged)[BYTE_COUNT_BITS - 1])

    def _follow_slowest(self, m: Module, stage: Stage, settings: Any, trip: Value, is_tail: Value) -> None:
        """It is fetched a cycle late, so that it has the event before this one, of whichever QP."""
        table, event = self._tables.slowest, stage.event
        old = self.read(m, table)
        with m.If(stage.during("LOOK")):
            m.d.comb += old.fetch(event.context)
        m.d.comb += [table.row.eq(old.row), table.index.eq(event.context), table.storing.eq(stage.commits)]
        with m.If(event.forgets | ((event.kind == Kind.OPENING) & event.new_window)):
            m.d.comb += table.row.eq(0)
        with m.Elif(event.is_latest | is_tail):
            m.d.comb += table.row.eq(lateness.after_round_trip(old.row, trip))
        with m.Elif(event.is_logged & event.logged.rtx & ~event.rtx):
            m.d.comb += table.row.eq(lateness.after_false_alarm(old.row, settings.reorder, settings.timeout))
        m.d.comb += self.o.payload.slowest.eq(table.row[RTT_FRACTION_BITS:])

    def _report(self, m: Module, report: Outbox, event: Any, trip: Value, of_probe: Value) -> None:
        """9.3.1."""
        news, probe = self.report.payload, data.View(PROBE_ID, event.offset)
        congested = Mux(event.mark == Mark.SKIP_ONCE, Fate.MARKED, Fate.DELIVERED)
        answered = Mux(event.mark == Mark.ALWAYS_SKIP, Fate.CONDEMNED, congested)
        # Every EV shares the last hop, so a trim there says nothing about this one.
        nacked = Mux(event.trimmed & ~event.last_hop, Fate.TRIMMED, Fate.REJECTED)
        fate = Mux(event.kind == Kind.SACK, answered, Mux(event.is_nacked, nacked, Fate.LOST))
        with m.If(of_probe | event.is_latest | event.lost | event.unanswered):
            report.post(
                qp=event.qp, context=event.context, ev=event.logged.ev, fate=fate, age=trip, probe=of_probe
            )
            m.d.sync += news.slow.eq(event.is_nacked & event.trimmed)
            with m.If(of_probe):
                m.d.sync += assign(news.ev, port=probe.port, path=probe.path)
                with m.If(event.timestamp == 0):
                    m.d.sync += news.age.eq(0)
