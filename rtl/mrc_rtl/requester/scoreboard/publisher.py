"""The last stage: tells the rest of the requester what an event has changed."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ...events import notice_layout
from ...layouts.queues import Status
from ...layouts.registers import WINDOW_BITS, EventKind
from ...lib.bits import forward, index_bits, latched, saturate
from ...lib.block import Block
from ...lib.stage import Stage
from ...lib.streams import Outbox, chain, sink, source
from ...lib.worklist import wake_layout
from ...serial import earlier
from ...timers import timer_setting_layout
from ..congestion.messages import signal_layout
from ..messages import resend_layout
from ..state import BYTE_COUNT_BITS, RequesterTables
from .events import Kind, is_any, timed_layout


def output_ports(config: Any) -> dict[str, Any]:
    return {
        "resend": source(resend_layout(config)),
        "timer": source(timer_setting_layout(config.qps)),
        "signal": source(signal_layout(config)),
        "notice": source(notice_layout(config)),
        "wake_scheduler": source(wake_layout(config.qps)),
        "wake_completer": source(index_bits(config.qps)),
        "wake_responder": source(index_bits(config.qps)),
    }


class Publisher(Block):
    """Stores the rows that others read, and then wakes them. `retired` is then the kind of the event.

    The head of the context's line is woken by way of congestion control, which gets a `signal` for every SACK
    and loss, and whenever the bytes in flight have changed. After a trim the QP itself is not woken while
    congestion control `is_deciding`, or its resend would slip out before the cut or the pause.
    """

    i: stream.Interface
    resend: stream.Interface
    timer: stream.Interface
    signal: stream.Interface
    notice: stream.Interface
    wake_scheduler: stream.Interface
    wake_completer: stream.Interface
    wake_responder: stream.Interface
    is_deciding: Signal
    retired: Any

    def __init__(self, tables: RequesterTables) -> None:
        self._tables, config = tables, tables.config
        ports = {"i": sink(timed_layout(config)), "is_deciding": In(1), "retired": Out(Kind)}
        super().__init__({**ports, **output_ports(config)})

    def build(self, m: Module) -> None:
        tables, stage = self._tables, Stage(m, self, self.i, key="qp")
        own = self.read(m, tables.scoreboard, "released", "packets", "retransmits", "timeouts")
        all_released, all_charged = self.read(m, tables.released), self.read(m, tables.charged)
        event, old, row = stage.event, own.row, tables.scoreboard.row
        opens, departs = event.kind == Kind.OPENING, event.kind == Kind.DEPARTURE
        failed = event.failure != Status.SUCCESS
        with m.If(stage.accepted):
            m.d.comb += own.fetch(self.i.payload.qp)

        # With nothing outstanding nothing is in flight, whatever lost SACKs have left uncounted. And the
        # window must not stay full of the packets of one QP that gets no answer.
        m.d.comb += [forward(row, event), row.settled.eq(Mux(event.is_idle, event.charged, event.settled))]
        m.d.comb += row.released.eq(Mux(~opens & (event.backing_off | failed), event.charged, row.settled))
        with m.If(stage.during("LOOK")):
            change = latched(m, "change", Mux(opens, 0, row.released - old.released)[:BYTE_COUNT_BITS])
            probes_first = latched(
                m, "probes_first", event.may_probe & earlier(event.probe_at, event.deadline)
            )
            # A cycle late, so that they have the event before this one, of whichever QP.
            m.d.comb += [all_released.fetch(event.context), all_charged.fetch(event.context)]

        m.d.comb += tables.released.row.eq(Mux(opens & event.new_window, 0, all_released.row + change))
        for name, counts in (
            ("packets", departs & ~event.rtx),
            ("retransmits", departs & event.rtx),
            ("timeouts", event.timed_out),
        ):
            m.d.comb += row[name].eq(Mux(opens, 0, old[name] + counts))
        # After a NACK, the window is more likely full because the path is. Otherwise it may be full of
        # packets that only the answer to this resend will show to be lost.
        m.d.comb += row.must_resend.eq(event.reminds | (event.oldest_is_lost & ~event.nacked))
        m.d.comb += [row.has_resends.eq(event.has_resends | event.reminds), tables.failed.row.eq(failed)]
        for table, index in (
            (tables.scoreboard, event.qp),
            (tables.failed, event.qp),
            (tables.released, event.context),
        ):
            m.d.comb += [table.index.eq(index), table.storing.eq(stage.commits)]

        quiet = is_any(event.kind, Kind.OPENING, Kind.RESEND)
        has_news = event.signal.sacked | event.signal.lost.any() | change.any() | (event.kind == Kind.TIMEOUT)
        forced = failed | row.has_resends | event.floor_moved
        signal = stream.Signature(self.signal.payload.shape()).create(path=("unsaturated",))
        wake = stream.Signature(self.wake_scheduler.payload.shape()).create(path=("unheld_wake",))
        wake_at = Mux(probes_first, event.probe_at, event.deadline)
        posts = [
            (
                self.resend,
                event.kind == Kind.RESEND,
                {"found": event.found, "psn": event.subject, "slot": event.slot},
            ),
            (self.timer, 1, {"index": event.qp, "timer": Cat(~event.all_acked & ~failed, wake_at)}),
            (
                signal,
                ~quiet & has_news,
                {name: event.signal[name] for name in signal.payload.shape().members},
            ),
            (self.notice, event.lacks_mpr, {"kind": EventKind.NO_MPR, "index": event.qp}),
            (wake, ~quiet & (~departs | forced), {"index": event.qp, "forced": forced}),
        ]
        wakes = [(self.wake_completer, event.completes | failed), (self.wake_responder, failed)]
        boxes = {id(port): Outbox(m, port) for port, *_ in (*posts, *wakes)}
        m.d.comb += stage.done.eq(
            Cat(boxes[id(port)].free | (wanted == 0) for port, wanted, *_ in (*posts, *wakes)).all()
        )

        balance = Signal(BYTE_COUNT_BITS)
        with m.If(stage.commits):
            m.d.comb += self.retired.eq(event.kind)
            for port, wanted, fields in posts:
                with m.If(wanted):
                    boxes[id(port)].post(**fields)
            for port, wanted in wakes:
                with m.If(wanted):
                    boxes[id(port)].post(event.qp)
            with m.If(~quiet & has_news):
                m.d.sync += balance.eq(all_charged.row - all_released.row - change)
        awaits_cut = Signal()
        with m.If(~self.is_deciding & ~signal.valid):
            m.d.sync += awaits_cut.eq(0)
        with m.If(stage.commits & ~quiet & event.signal.trimmed & event.signal.lost.any()):
            m.d.sync += awaits_cut.eq(1)
        m.d.comb += self.wake_scheduler.payload.eq(wake.payload)
        with m.If(~awaits_cut):
            m.d.comb += [self.wake_scheduler.valid.eq(wake.valid), wake.ready.eq(self.wake_scheduler.ready)]
        self.busy_while(wake.valid)
        chain(m, (signal, self.signal))
        m.d.comb += self.signal.payload.in_flight.eq(Mux(balance[-1], 0, saturate(balance, WINDOW_BITS)))
