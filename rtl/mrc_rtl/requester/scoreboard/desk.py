"""What the scoreboard has before it while it handles one event of one QP."""

from typing import Any

from amaranth import Module, Signal, Value, signed
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ...ethernet.packets import ev_layout
from ...layouts.queues import Status
from ...layouts.wire import PSN_BITS
from ...lib.bits import assign, index_bits
from ...lib.block import Block
from ...lib.streams import Outbox, source
from ...lib.table import Table
from ...paths.evs import EvTables
from ...paths.messages import report_layout
from ...serial import AGE_BITS, STAMP_BITS, TICK_BITS, age, before, earlier, packet_row, psn
from ...tables import HostTables, context_of, is_roce
from .. import lateness
from ..congestion.messages import signal_layout
from ..marks import Marks, Op
from ..messages import nominal_sizes
from ..retries import out_of_retries
from ..state import BYTE_COUNT_BITS, SHARED, RequesterTables, last_in_range, scoreboard_layout, slot_bits


class Desk(Block):
    """The QP's row and settings, its packets' marks, and the log of each packet's latest transmission.

    The methods add statements to the caller's module, in the state from which they are called.
    """

    now: Signal
    report: stream.Interface

    def __init__(self, host: HostTables, tables: RequesterTables, evs: EvTables) -> None:
        self.config = config = host.config
        super().__init__({"now": In(TICK_BITS), "report": source(report_layout(config))})
        transmission = data.StructLayout(
            {
                "sent": STAMP_BITS,
                "rtx": 1,
                "again": 1,  # it is not the first resend
                "ev": ev_layout(config),
                "size": nominal_sizes(config),
                "slot": slot_bits(config),
            }
        )
        self.log = Table(transmission, config.qps * config.window, collisions=False)
        self._log_reader = self.log.reader()
        settings, self.sender_reader = host.settings.reader(), tables.sender.reader()
        route, self.planes = host.routes.reader(), evs.planes.reader()
        self._evs, self._word = evs, evs.words.reader()
        self.readers = [settings, self.sender_reader, route]
        """Of the rows that an event needs besides the scoreboard's own."""
        self.roce, self.context = is_roce(config, route.row), context_of(config, route.row)
        self.marks = Marks(config)

        self.qp = Signal(index_bits(config.qps))
        self.state: Any = Signal(scoreboard_layout(config))
        self.slowest = Signal(SHARED["slowest"].shape)
        """Of the QP's context."""
        self.settings = settings.row
        self.subject = Signal(PSN_BITS)
        self.logged = self._log_reader.row
        """The log's entry for the PSN `subject`."""
        self.oldest = Signal(PSN_BITS)
        """The PSN after the cumulative ACK."""
        self.newest = Signal(PSN_BITS)
        """The last PSN that has left."""
        self.limit = Signal(PSN_BITS)
        """The last that the responder would take."""
        self.balance = Signal(signed(BYTE_COUNT_BITS))
        """The QP's bytes in flight. SACKs round their count up, so it can be a little below nothing."""
        self.age = Signal(AGE_BITS)
        """Of `logged`, in ticks."""
        self.restart_timer = Signal()
        self.restart_retry = Signal()
        """`retry_due` is to be a timeout from now."""
        self.counts: Any = Signal(data.StructLayout(dict.fromkeys(("packets", "retransmits", "timeouts"), 1)))
        """What this event adds to those fields. Adding it on the way to RAM saves a LUT for each bit."""
        self.concerns_completer = Signal()
        self.signal: Any = Signal(signal_layout(config))
        """What this event has to tell congestion control, so far."""
        self.silent = Signal()
        """A tail probe is to be sent."""
        self.lacks_mpr = Signal()
        self.can_report = Signal()
        self._reporting = Signal(name="reporting")
        self._news: Any = Signal(report_layout(config), name="news")

    def build(self, m: Module) -> None:
        self.add(m, "log", self.log)
        self.add(m, "marks", self.marks)
        report = Outbox(m, self.report)
        m.d.comb += [
            self.balance.eq(self.sender_reader.row.charged - self.state.settled),
            self.oldest.eq(self.state.cack + 1),
            self.newest.eq(self.state.next_psn - 1),
            self.limit.eq(last_in_range(self.state, self.settings)),
            self.age.eq(age(self.now, self.logged.sent)),
            self.can_report.eq(report.free),
        ]
        with m.If(self._reporting):
            report.post(self._news, qp=self.qp, context=self.context)

    @property
    def all_arrived(self) -> Value:
        return self.state.cack == self.newest

    @property
    def all_acked(self) -> Value:
        return self.state.acked == self.newest

    @property
    def retry_is_due(self) -> Value:
        return ~earlier(self.now, self.state.retry_due)

    @property
    def may_probe(self) -> Value:
        """A resend will draw an answer by itself, unless it is waiting for bytes in flight."""
        state = self.state
        will_resend = (state.staged != 0) | ((state.losses != 0) & (self.balance <= 0))
        return (state.probes < self.settings.tail_probes) & ~will_resend

    @property
    def plane_is_limited(self) -> Value:
        """That of `logged`. Its delays and losses are then the balancer's to answer, and not the window's."""
        return self.planes.row.limited.bit_select(self.logged.ev.port, 1)

    @property
    def ev_is_bad(self) -> Value:
        """That of `logged`, in the cycle after `look_up_ev`."""
        return (self._word.row.bad & self._evs.bit(self.logged.ev.path)).any()

    def is_outstanding(self, number: Value) -> Value:
        return before(self.state.cack, number) & before(number, self.state.next_psn)

    def is_logged(self, number: Value) -> Value:
        behind = psn(self.newest - number)
        return (behind < self.config.window) & (behind[: index_bits(self.config.window)] < self.state.packets)

    def mark(self, m: Module, op: Op, first: Value, last: Value, anchor: Value | None = None) -> None:
        """Only while `marks.request.ready`, which it is at the start of every event."""
        request = self.marks.request
        m.d.comb += request.valid.eq(1)
        m.d.comb += assign(
            request.payload, op=op, first=first, last=last, anchor=first if anchor is None else anchor
        )

    def look_up(self, m: Module, number: Value) -> None:
        m.d.comb += self._log_reader.fetch(packet_row(self.config, self.qp, number))
        m.d.sync += self.subject.eq(number)

    def look_up_ev(self, m: Module) -> None:
        m.d.comb += self._word.fetch(self._evs.row(self.context, self.logged.ev.port, self.logged.ev.path))

    def write_log(self, m: Module, number: Value) -> None:
        m.d.comb += [self.log.row.sent.eq(self.now), self.log.store(packet_row(self.config, self.qp, number))]

    def tell_paths(self, m: Module, fate: Any, **otherwise: Any) -> None:
        """What became of `subject`. Only while `can_report`."""
        news = {"ev": self.logged.ev, "age": self.age, "fate": fate} | otherwise
        m.d.comb += [self._reporting.eq(1), assign(self._news, **news)]

    def await_silence(self, m: Module) -> None:
        state, settings = self.state, self.settings
        wait = lateness.silence(self.slowest, settings.probe_period, settings.reorder)
        m.d.sync += state.probe_at.eq(self.now + 1 + wait)

    def go_back(self, m: Module, number: Value) -> None:
        """RoCE's one way to recover. `losses` is then only a flag, for the sender may still be running on."""
        m.d.sync += assign(self.state, losses=1, resend_from=number)

    def fail(self, m: Module, status: Status) -> None:
        m.d.sync += self.state.failure.eq(status)

    def count_retry(self, m: Module) -> None:
        retries = self.state.retries
        with m.If(out_of_retries(self.settings, retries)):
            self.fail(m, Status.RETRIES_EXCEEDED)
        m.d.sync += [retries.eq(retries + ~retries.all()), self.restart_retry.eq(1)]
