"""Keeps track of every outstanding packet, and decides which are lost."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..ethernet.packets import EVENTS, ev_layout
from ..layouts import wire
from ..layouts.queues import Status
from ..layouts.registers import Counter
from ..layouts.wire import NackReason, Opcode, Syndrome
from ..lib.bits import assign, copy, index_bits
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from ..lib.table import Table
from ..serial import STAMP_BITS, TICK_BITS, before, earlier, packet_row, psn
from ..tables import HostTables, opening_layout
from . import lateness
from .marks import Marks, Op
from .messages import Fate, departure_layout, feedback_layout, nominal_sizes, report_layout, resend_layout
from .state import RequesterTables, has_failed, scoreboard_layout, slot_bits
from .timers import out_of_retries, timeout_ticks, timer_setting_layout

_NAK_STATUS = {
    Syndrome.INVALID_REQUEST: Status.REMOTE_INVALID_REQUEST,
    Syndrome.REMOTE_ACCESS: Status.REMOTE_ACCESS_ERROR,
    Syndrome.REMOTE_OPERATION: Status.REMOTE_OPERATION_ERROR,
}


class Scoreboard(Block):
    """Handles one event at a time: loads the QP's row, updates it, stores it and wakes whoever it concerns.

    A packet is marked lost by a NACK, by a SACK that shows it overdue (see `lateness`), or by the timer.
    The timer marks only the oldest hole. The SACK for its resend then tells which others are really missing,
    so a timeout never resends what has arrived, but for that one packet.

    Cycles per event: 4 for a departure, about 8 for a SACK in order and 17 for one with holes.
    """

    now: Signal
    opening: stream.Interface
    abort: stream.Interface
    departure: stream.Interface
    ask: stream.Interface
    resend: stream.Interface
    expired: stream.Interface
    feedback: stream.Interface
    timer: stream.Interface
    report: stream.Interface
    wake_sender: stream.Interface
    wake_completer: stream.Interface
    events: Signal

    def __init__(self, host: HostTables, tables: RequesterTables) -> None:
        self._config = config = host.config
        self._table = tables.scoreboard
        self._own = tables.scoreboard.reader()
        self._settings = host.settings.reader()
        self._marks = Marks(config)
        transmission = data.StructLayout(
            {
                "sent": STAMP_BITS,
                "rtx": 1,
                "ev": ev_layout(config),
                "size": nominal_sizes(config),
                "slot": slot_bits(config),
            }
        )
        self._log = Table(transmission, config.qps * config.window)  # the latest transmission of each PSN
        self._logged = self._log.reader()

        qp = index_bits(config.qps)
        self._qp = Signal(qp, name="qp")
        self._state: Any = Signal(scoreboard_layout(config), name="state")
        self._subject = Signal(wire.PSN_BITS, name="subject")  # the packet whose log entry is in hand
        self._restart_timer = Signal(name="restart_timer")
        self._concerns_sender = Signal(name="concerns_sender")
        self._concerns_completer = Signal(name="concerns_completer")
        self._serving: Any = Signal(
            data.StructLayout({"departure": 1, "ask": 1, "feedback": 1}), name="serving"
        )
        super().__init__(
            {
                "now": In(TICK_BITS),
                "opening": sink(opening_layout(config)),
                "abort": sink(qp),
                "departure": sink(departure_layout(config)),
                "ask": sink(qp),
                "resend": source(resend_layout(config)),
                "expired": sink(qp),
                "feedback": sink(feedback_layout(config)),
                "timer": source(timer_setting_layout(config)),
                "report": source(report_layout(config)),
                "wake_sender": source(qp),
                "wake_completer": source(qp),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        self.add(m, "marks", self._marks)
        self.add(m, "log", self._log)
        self._report = Outbox(m, self.report)
        outboxes = [
            Outbox(m, port) for port in (self.resend, self.timer, self.wake_sender, self.wake_completer)
        ]
        m.d.sync += self._state.arrived.eq(self._state.arrived + self._marks.fresh)
        m.d.comb += self._marks.request.payload.qp.eq(self._qp)

        with m.FSM() as fsm:
            self._take_event(m)
            self._departure(m)
            self._resend(m)
            self._timeout(m)
            self._cumulative(m)
            self._selective(m)
            self._nack(m)
            self._loss(m)
            self._store(m, *outboxes)
        self.busy_while(~fsm.ongoing("IDLE"))

    def _mark(self, m: Module, op: Op, first: Any, last: Any, anchor: Any = None) -> None:
        request = self._marks.request
        m.d.comb += request.valid.eq(1)
        m.d.comb += assign(
            request.payload, op=op, first=first, last=last, anchor=first if anchor is None else anchor
        )

    def _look_up(self, m: Module, number: Value) -> None:
        m.d.comb += self._logged.fetch(packet_row(self._config, self._qp, number))
        m.d.sync += self._subject.eq(number)

    def _tell_spray(self, fate: Any) -> None:
        logged = self._logged.row
        self._report.post(qp=self._qp, ev=logged.ev, fate=fate, age=lateness.age(self.now, logged.sent))

    def _fail(self, m: Module, status: Status) -> None:
        m.d.sync += self._state.failure.eq(status)

    def _retry(self, m: Module) -> None:
        state = self._state
        with m.If(out_of_retries(self._settings.row, state.retries)):
            self._fail(m, Status.RETRIES_EXCEEDED)
        m.d.sync += state.retries.eq(state.retries + ~state.retries.all())

    def _outstanding(self, number: Value) -> Value:
        return before(self._state.cack, number) & before(number, self._state.next_psn)

    def _take_event(self, m: Module) -> None:
        serving, table = self._serving, self._table
        aborting = Signal()

        def take(qp: Value, **kind: int) -> None:
            m.d.comb += [self._own.fetch(qp), self._settings.fetch(qp)]
            m.d.sync += [
                self._qp.eq(qp),
                serving.eq(0),
                assign(serving, **kind),
                aborting.eq(self.abort.valid),
            ]
            m.next = "LOAD"

        with m.State("IDLE"):
            with m.If(self.abort.valid):
                m.d.comb += self.abort.ready.eq(1)
                take(self.abort.payload)
            with m.Elif(self.opening.valid):
                first = self.opening.payload.context.sq_psn
                m.d.comb += [self.opening.ready.eq(1), table.store(self.opening.payload.qp)]
                m.d.comb += assign(
                    table.row,
                    next_psn=first,
                    judged=first,
                    cack=first - 1,
                    acked=first - 1,
                    arrived=first - 1,
                )
            # A departure must be known before the feedback that it causes.
            with m.Elif(self.departure.valid):
                take(self.departure.payload.qp, departure=1)
            with m.Elif(self.ask.valid):
                take(self.ask.payload, ask=1)
            with m.Elif(self.expired.valid):
                m.d.comb += self.expired.ready.eq(1)
                take(self.expired.payload)
            with m.Elif(self.feedback.valid):
                take(self.feedback.payload.qp, feedback=1)

        with m.State("LOAD"):
            m.d.sync += [
                self._state.eq(self._own.row),
                self._restart_timer.eq(0),
                self._concerns_sender.eq(~serving.departure & ~serving.ask),
                self._concerns_completer.eq(0),
                self.resend.payload.found.eq(0),
            ]
            with m.If(serving.departure):
                m.next = "DEPARTURE"
            with m.Elif(has_failed(self._own.row)):
                m.next = "STORE"
            with m.Elif(aborting):
                self._fail(m, Status.FLUSHED)
                m.next = "STORE"
            with m.Elif(serving.ask):
                m.next = "RESEND"
            with m.Elif(~serving.feedback):
                m.next = "TIMEOUT"
            with m.Elif(self.feedback.payload.opcode == Opcode.NACK):
                m.next = "NACK"
            with m.Else():
                m.next = "CUMULATIVE"

    def _departure(self, m: Module) -> None:
        state, packet = self._state, self.departure.payload
        with m.State("DEPARTURE"):
            m.d.comb += self._log.store(packet_row(self._config, self._qp, packet.psn))
            m.d.comb += [
                copy(self._log.row, packet, "rtx", "ev", "size", "slot"),
                self._log.row.sent.eq(self.now),
            ]
            with m.If(packet.rtx):
                m.d.sync += assign(state, staged=state.staged - 1, retransmits=state.retransmits + 1)
                # The timer belongs to the oldest packet, and starts again when that is resent (7.4.4).
                m.d.sync += self._restart_timer.eq(~before(state.cack + 1, packet.psn))
                m.d.sync += self._concerns_completer.eq(1)
            with m.Else():
                self._mark(m, Op.CLEAR, packet.psn, packet.psn)
                m.d.sync += assign(state, next_psn=packet.psn + 1, packets=state.packets + 1)
                m.d.sync += self._restart_timer.eq(psn(state.cack + 1) == packet.psn)
            with m.If(packet.spoiled & ~has_failed(state)):
                self._fail(m, Status.LOCAL_PROTECTION_ERROR)
            m.next = "STORE"

    def _resend(self, m: Module) -> None:
        state, logged, outcome = self._state, self._logged.row, self._marks.outcome
        wanted = Signal()

        with m.State("RESEND"):
            m.d.sync += state.remind.eq(0)
            with m.If(state.losses != 0):
                self._mark(m, Op.TAKE_LOST, state.resend_from, state.next_psn - 1)
                m.next = "RESEND_FOUND"
            with m.Else():
                # A duplicate makes the responder repeat its ACK (6.3.1).
                self._look_up(m, state.cack)
                m.d.sync += wanted.eq((psn(state.cack + 1) == state.next_psn) & (state.acked != state.cack))
                m.next = "RESEND_ANSWER"

        with m.State("RESEND_FOUND"), m.If(self._marks.request.ready):
            self._look_up(m, outcome.psn)
            # A packet that has arrived in the meantime is not resent (7.4.4).
            m.d.sync += [wanted.eq(~outcome.arrived), state.resend_from.eq(outcome.psn + 1)]
            m.next = "RESEND_ANSWER"

        with m.State("RESEND_ANSWER"):
            with m.If(state.losses != 0):
                # Its bytes are in flight again; or, if it has arrived, a SACK has settled them a second time.
                m.d.sync += assign(state, losses=state.losses - 1, settled=state.settled - logged.size)
            with m.If(wanted):
                m.d.sync += state.staged.eq(state.staged + 1)
                m.d.sync += assign(self.resend.payload, found=1, psn=self._subject, slot=logged.slot)
                # Until it departs it must not look like the transmission that was lost.
                m.d.comb += self._log.store(packet_row(self._config, self._qp, self._subject))
                m.d.comb += [self._log.row.eq(logged), assign(self._log.row, rtx=1, sent=self.now)]
            m.next = "STORE"

    def _timeout(self, m: Module) -> None:
        state = self._state
        with m.State("TIMEOUT"):
            m.next = "STORE"
            with m.If((psn(state.acked + 1) != state.next_psn) & ~earlier(self.now, state.deadline)):
                self._retry(m)
                m.d.sync += [state.timeouts.eq(state.timeouts + 1), self._restart_timer.eq(1)]
                with m.If(psn(state.cack + 1) == state.next_psn):
                    m.d.sync += state.remind.eq(1)
                with m.Else():
                    # Every other hole is judged afresh, those that were resent before too.
                    m.d.sync += assign(state, judged=state.cack + 2, slowest=0)
                    m.d.sync += self._subject.eq(state.cack + 1)
                    m.next = "LOSE"

    def _cumulative(self, m: Module) -> None:
        """What ACKs and SACKs share. Their information only accumulates, so their order does not matter."""
        state, feedback = self._state, self.feedback.payload
        syndrome = wire.decode(wire.AETH, feedback.extension).syndrome
        is_sack = feedback.opcode == Opcode.SACK
        is_nak = ~is_sack & (syndrome[5:] != 0)
        named = Mux(is_sack, wire.decode(wire.SETH, feedback.extension).cack_psn, feedback.psn)
        through = psn(named - is_nak)  # a NAK acknowledges everything before its PSN

        def progress() -> None:
            m.d.sync += [state.retries.eq(0), self._restart_timer.eq(1)]

        with m.State("CUMULATIVE"):
            m.next = "STORE"
            with m.If(~before(named, state.next_psn) | (is_nak & ~syndrome.matches(*_NAK_STATUS))):
                m.d.comb += self.events[Counter.DROP_BAD_FEEDBACK].eq(1)
            with m.Else():
                with m.If(self._outstanding(through)):
                    self._mark(m, Op.ARRIVE, state.cack + 1, through)
                    m.d.sync += state.cack.eq(through)
                    with m.If(~before(through, state.judged)):
                        m.d.sync += state.judged.eq(through + 1)
                    progress()
                with m.If(is_sack):
                    m.next = "TRIGGER"
                # Only a transport ACK tells that a request has succeeded (7.2.1).
                with m.Elif(before(state.acked, named)):
                    m.d.sync += [state.acked.eq(through), self._concerns_completer.eq(1)]
                    progress()
                    for code, status in _NAK_STATUS.items():
                        with m.If(syndrome == code):
                            self._fail(m, status)

    def _selective(self, m: Module) -> None:
        state, logged, marks, settings = self._state, self._logged.row, self._marks, self._settings.row
        sack = wire.decode(wire.SETH, self.feedback.payload.extension)
        trigger = psn(sack.cack_psn + sack.ack_psn_offset.as_signed())
        base = psn(sack.cack_psn + sack.sack_offset.as_signed())
        has_holes = psn(state.cack + 1) != state.next_psn
        m.d.comb += marks.request.payload.bitmap.eq(sack.bitmap)

        with m.State("TRIGGER"), m.If(marks.request.ready):
            rise = (sack.rcvd_bytes - state.rcvd_bytes)[: len(sack.rcvd_bytes)]
            with m.If(~rise[-1]):  # 8.4
                m.d.sync += state.rcvd_bytes.eq(sack.rcvd_bytes)
                m.d.sync += state.settled.eq(state.settled + (rise << wire.RCVD_BYTES_SHIFT))
            # The bitmap need not cover the packet that caused the SACK (7.5.2.2).
            with m.If(~sack.probe_reply & self._outstanding(trigger)):
                self._mark(m, Op.ARRIVE, trigger, trigger)
            self._look_up(m, trigger)
            m.next = "BITMAP"

        with m.State("BITMAP"), m.If(marks.request.ready & self._report.free):
            with m.If(has_holes & (sack.ooo_count != 0)):
                self._mark(m, Op.ARRIVE_SOME, state.cack + 1, state.next_psn - 1, anchor=base)
            m.next = "STORE"
            in_log = ~sack.probe_reply & (psn(state.next_psn - 1 - self._subject) < self._config.window)
            with m.If(in_log & (logged.rtx == self.feedback.payload.rtx)):
                round_trip = lateness.age(self.now, logged.sent)
                m.d.sync += state.slowest.eq(lateness.after_round_trip(state.slowest, round_trip))
                self._tell_spray(Fate.DELIVERED)
                m.next = "SEEK"
            with m.Elif(in_log & logged.rtx):
                m.d.sync += state.slowest.eq(lateness.after_false_alarm(state.slowest, settings.reorder))

        # `judged` only moves forward, so SACKs give up on a packet at most once (7.4.5).
        with m.State("SEEK"):
            with m.If(state.judged == state.next_psn):
                m.next = "STORE"
            with m.Elif(marks.request.ready):
                self._mark(m, Op.FIND_HOLE, state.judged, state.next_psn - 1)
                m.next = "HOLE"

        with m.State("HOLE"), m.If(marks.request.ready):
            m.d.sync += state.judged.eq(Mux(marks.outcome.found, marks.outcome.psn, state.next_psn))
            self._look_up(m, marks.outcome.psn)
            with m.If(marks.outcome.found):
                m.next = "JUDGE"
            with m.Else():
                m.next = "STORE"

        with m.State("JUDGE"):
            # Unmarked is not missing: the SACK that told of it may have been lost. This SACK must show the
            # hole, or else count just as many packets as are marked here, which leaves none unaccounted for.
            hole = self._subject
            all_known = state.arrived == (sack.cack_psn + sack.ooo_count)[: len(state.arrived)]
            shown = all_known | (hole == psn(sack.cack_psn + 1)) | (psn(hole - base) < wire.SACK_BITS)
            m.next = "STORE"
            with m.If(
                shown
                & lateness.is_overdue(lateness.age(self.now, logged.sent), state.slowest, settings.reorder)
            ):
                m.d.sync += state.judged.eq(hole + 1)
                m.next = "LOSE"

    def _nack(self, m: Module) -> None:
        state, feedback = self._state, self.feedback.payload
        nack = wire.decode(wire.NETH, feedback.extension)

        with m.State("NACK"):
            self._look_up(m, nack.psn)
            m.next = "STORE"
            with m.If(nack.reason == NackReason.UNEXPECTED_EVENT):
                self._fail(m, Status.REMOTE_OPERATION_ERROR)
            with m.Elif(self._outstanding(nack.psn)):
                m.next = "NACKED"

        with m.State("NACKED"):
            m.next = "STORE"
            with m.If(self._logged.row.rtx == feedback.rtx):  # or else it has been resent already
                m.next = "LOSE"
                # The retry counter follows the oldest packet, as the timer does. A trim is not held against
                # it: it proves the path alive, and in an incast it can meet one packet any number of times.
                with m.If(self._subject == psn(state.cack + 1)):
                    with m.If(nack.reason.matches(NackReason.TRIMMED, NackReason.TRIMMED_LAST_HOP)):
                        m.d.sync += state.retries.eq(0)
                    with m.Else():
                        self._retry(m)

    def _loss(self, m: Module) -> None:
        state, subject, marks = self._state, self._subject, self._marks
        nacked = self._serving.feedback & (self.feedback.payload.opcode == Opcode.NACK)

        with m.State("LOSE"):
            self._mark(m, Op.LOSE, subject, subject)
            self._look_up(m, subject)
            m.next = "LOST"

        with m.State("LOST"), m.If(marks.request.ready & self._report.free):
            with m.If(marks.outcome.found):
                m.d.sync += assign(
                    state, losses=state.losses + 1, settled=state.settled + self._logged.row.size
                )
                with m.If((state.losses == 0) | before(subject, state.resend_from)):
                    m.d.sync += state.resend_from.eq(subject)
                self._tell_spray(Mux(nacked, Fate.REJECTED, Fate.LOST))
            with m.If(self._serving.feedback & ~nacked):
                m.next = "SEEK"
            with m.Else():
                m.next = "STORE"

    def _store(self, m: Module, resend: Outbox, timer: Outbox, sender: Outbox, completer: Outbox) -> None:
        state, serving, row = self._state, self._serving, self._table.row
        settled = Cat(self._marks.request.ready, timer.free, sender.free, completer.free).all()

        with m.State("STORE"), m.If(settled):
            m.d.comb += [row.eq(state), self._table.store(self._qp)]
            with m.If(self._restart_timer):
                m.d.comb += row.deadline.eq(self.now + 1 + timeout_ticks(self._settings.row, state.retries))
            # It runs until the transport ACK, even when everything has been SACKed.
            running = (psn(state.acked + 1) != state.next_psn) & ~has_failed(state)
            timer.post(qp=self._qp, timer=Cat(running, row.deadline))

            with m.If(serving.ask):
                resend.post()
            with m.If(self._concerns_sender | has_failed(state)):
                sender.post(self._qp)
            with m.If(self._concerns_completer | has_failed(state)):
                completer.post(self._qp)
            m.d.comb += [
                self.departure.ready.eq(serving.departure),
                self.ask.ready.eq(serving.ask),
                self.feedback.ready.eq(serving.feedback),
            ]
            m.next = "IDLE"
