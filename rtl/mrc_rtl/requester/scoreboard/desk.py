"""What the scoreboard has before it while it handles one event of one QP."""

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ...ethernet.packets import ev_layout
from ...layouts.queues import Status
from ...layouts.wire import PSN_BITS
from ...lib.bits import assign, index_bits
from ...lib.block import Block
from ...lib.streams import Outbox, source
from ...lib.table import Table
from ...serial import AGE_BITS, STAMP_BITS, TICK_BITS, before, packet_row, psn
from ...tables import HostTables
from .. import lateness
from ..marks import Marks, Op
from ..messages import Fate, nominal_sizes, report_layout
from ..state import scoreboard_layout, slot_bits
from ..timers import out_of_retries


class Desk(Block):
    """The QP's row and settings, its packets' marks, and the log of each packet's latest transmission.

    The methods add statements to the caller's module, in the state from which they are called.
    """

    now: Signal
    report: stream.Interface

    def __init__(self, host: HostTables) -> None:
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
        self.settings_reader = host.settings.reader()
        self.marks = Marks(config)

        self.qp = Signal(index_bits(config.qps))
        self.state: Any = Signal(scoreboard_layout(config))
        self.settings = self.settings_reader.row
        self.subject = Signal(PSN_BITS)
        self.logged = self._log_reader.row
        """The log's entry for the PSN `subject`."""
        self.oldest = Signal(PSN_BITS)
        """The PSN after the cumulative ACK."""
        self.newest = Signal(PSN_BITS)
        """The last PSN that has left."""
        self.age = Signal(AGE_BITS)
        """Of `logged`, in ticks."""
        self.restart_timer = Signal()
        self.concerns_completer = Signal()
        self.reporting = Signal()
        self.fate = Signal(Fate)
        self.can_report = Signal()

    def build(self, m: Module) -> None:
        self.add(m, "log", self.log)
        self.add(m, "marks", self.marks)
        report = Outbox(m, self.report)
        m.d.comb += [
            self.oldest.eq(self.state.cack + 1),
            self.newest.eq(self.state.next_psn - 1),
            self.age.eq(lateness.age(self.now, self.logged.sent)),
            self.can_report.eq(report.free),
        ]
        with m.If(self.reporting):
            report.post(qp=self.qp, ev=self.logged.ev, fate=self.fate, age=self.age)

    @property
    def all_arrived(self) -> Value:
        return self.state.cack == self.newest

    @property
    def all_acked(self) -> Value:
        return self.state.acked == self.newest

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

    def write_log(self, m: Module, number: Value) -> None:
        m.d.comb += [self.log.row.sent.eq(self.now), self.log.store(packet_row(self.config, self.qp, number))]

    def tell_spray(self, m: Module, fate: Any) -> None:
        """What became of `subject`. Only while `can_report`."""
        m.d.comb += [self.reporting.eq(1), self.fate.eq(fate)]

    def fail(self, m: Module, status: Status) -> None:
        m.d.sync += self.state.failure.eq(status)

    def count_retry(self, m: Module) -> None:
        retries = self.state.retries
        with m.If(out_of_retries(self.settings, retries)):
            self.fail(m, Status.RETRIES_EXCEEDED)
        m.d.sync += retries.eq(retries + ~retries.all())
