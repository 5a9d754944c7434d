"""The scoreboard's ports, and the first and last states of every event."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import enum, stream
from amaranth.lib.wiring import In, Out

from ...counters import EVENTS
from ...events import notice_layout
from ...layouts import wire
from ...layouts.queues import Status
from ...layouts.registers import WINDOW_BITS, Counter, EventKind
from ...layouts.wire import Opcode
from ...lib.bits import assign, index_bits, saturate
from ...lib.block import Block
from ...lib.streams import Outbox, chain, sink, source
from ...paths.evs import EvTables
from ...paths.messages import Way, dispatch_layout, report_layout
from ...serial import TICK_BITS, earlier
from ...tables import HostTables, opening_layout
from ...timers import timer_setting_layout
from ..congestion.messages import signal_layout
from ..messages import departure_layout, feedback_layout, resend_layout
from ..retries import timeout_ticks
from ..state import BYTE_COUNT_BITS, RTT_FRACTION_BITS, RequesterTables, has_failed
from . import acknowledgements, losses, transmissions
from .desk import Desk


class Event(enum.Enum, shape=3):
    OPENING = 0
    ABORT = 1
    DEPARTURE = 2
    ASK = 3
    EXPIRY = 4
    FEEDBACK = 5


class Scoreboard(Block):
    """Handles one event at a time: loads the rows of the QP and its context, updates and stores them, and
    wakes whoever it concerns.

    An input's payload is used where it stands, and is taken only when its event has been stored.
    The sender is woken by way of congestion control, which gets a `signal` for every feedback and expiry.

    Cycles per event: 6 for a departure, about 18 for a SACK, and 7 more for each loss that it finds.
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
    probe: stream.Interface
    signal: stream.Interface
    notice: stream.Interface
    wake_completer: stream.Interface
    wake_receiver: stream.Interface
    events: Signal

    def __init__(self, host: HostTables, tables: RequesterTables, evs: EvTables) -> None:
        config = host.config
        self._tables = tables
        self._own = tables.scoreboard.reader()
        self._desk = Desk(host, tables, evs)
        self._shared, self._charged = tables.shared.reader(), tables.charged.reader()
        qp = index_bits(config.qps)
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
                "timer": source(timer_setting_layout(config.qps)),
                "report": source(report_layout(config)),
                "probe": source(dispatch_layout(config)),
                "signal": source(signal_layout(config)),
                "notice": source(notice_layout(config)),
                "wake_completer": source(qp),
                "wake_receiver": source(qp),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        desk = self.add(m, "desk", self._desk)
        state, feedback = desk.state, self.feedback.payload
        chain(m, (desk.report, self.report))
        m.d.comb += [desk.now.eq(self.now), desk.marks.request.payload.qp.eq(desk.qp)]
        m.d.sync += state.arrived.eq(state.arrived + desk.marks.fresh)

        # In order of priority. A departure must be known before the feedback that it causes.
        inputs = {
            Event.OPENING: (self.opening, self.opening.payload.qp),
            Event.ABORT: (self.abort, self.abort.payload),
            Event.DEPARTURE: (self.departure, self.departure.payload.qp),
            Event.ASK: (self.ask, self.ask.payload),
            Event.EXPIRY: (self.expired, self.expired.payload),
            Event.FEEDBACK: (self.feedback, feedback.qp),
        }
        event: Any = Signal(Event)
        self._make_rows(m)
        self._settle(m, event == Event.OPENING)
        is_nack = (event == Event.FEEDBACK) & (feedback.opcode == Opcode.NACK)
        outputs = (self.timer, self.probe, self.signal, self.notice, self.wake_completer, self.wake_receiver)
        boxes = [Outbox(m, port, rare=True) for port in outputs]
        resend = Outbox(m, self.resend)

        with m.FSM() as fsm:
            with m.State("IDLE"):
                for kind, (port, qp) in reversed(inputs.items()):
                    with m.If(port.valid):
                        m.d.comb += [each.fetch(qp) for each in (self._own, *desk.readers)]
                        m.d.sync += [desk.qp.eq(qp), event.eq(kind)]
                        m.next = "CONTEXT"

            with m.State("CONTEXT"):
                m.d.comb += [each.fetch(desk.context) for each in (self._shared, self._charged, desk.planes)]
                m.next = "LOAD"

            with m.State("LOAD"):
                self._load(m, event, is_nack)

            transmissions.record_departure(m, desk, self.departure.payload)
            transmissions.find_resend(m, desk, self.resend.payload)
            acknowledgements.take_probe_reply(m, desk, feedback)
            acknowledgements.take_cumulative(m, desk, feedback, self.events[Counter.DROP_BAD_FEEDBACK])
            acknowledgements.take_selective(m, desk, feedback)
            losses.judge_holes(m, desk, feedback)
            losses.take_nack(m, desk, feedback)
            losses.take_timeout(m, desk)
            losses.give_up(m, desk, by_sack=(event == Event.FEEDBACK) & ~is_nack, by_nack=is_nack)

            with m.State("STORE"), m.If(desk.marks.request.ready & Cat(box.free for box in boxes).all()):
                m.d.comb += [port.ready.eq(event == kind) for kind, (port, _) in inputs.items()]
                self._store(m, event, *boxes)
                with m.If(event == Event.ASK):
                    resend.post()
                m.next = "IDLE"

        self.busy_while(~fsm.ongoing("IDLE"))

    def _load(self, m: Module, event: Any, is_nack: Any) -> None:
        desk, state = self._desk, self._desk.state
        feedback = self.feedback.payload
        restarts = (desk.restart_timer, desk.restart_retry)
        outcome = (*restarts, desk.counts, desk.concerns_completer, desk.silent, desk.lacks_mpr, desk.signal)
        m.d.sync += [state.eq(self._own.row), *(each.eq(0) for each in outcome)]
        m.d.sync += desk.slowest.eq(self._shared.row.slowest)
        with m.If(event == Event.ASK):
            m.d.sync += self.resend.payload.found.eq(0)

        m.next = "STORE"
        with m.If(event == Event.OPENING):
            first = self.opening.payload.psn
            m.d.sync += state.eq(0)
            m.d.sync += assign(
                state, next_psn=first, judged=first, cack=first - 1, acked=first - 1, arrived=first - 1
            )
            with m.If(self.opening.payload.new_window):
                m.d.sync += desk.slowest.eq(0)
            with m.If(~self.opening.payload.fresh):
                m.d.sync += state.failure.eq(self._own.row.failure)
        with m.Elif(event == Event.DEPARTURE):
            desk.look_up(m, self.departure.payload.psn)
            m.next = "DEPARTURE"
        with m.Elif(has_failed(self._own.row)):
            pass
        with m.Elif(event == Event.ABORT):
            desk.fail(m, Status.FLUSHED)
        with m.Elif(event == Event.ASK):
            m.next = "RESEND"
            if desk.config.roce:
                with m.If(desk.roce):
                    m.next = "GO_BACK"
        with m.Elif(event == Event.EXPIRY):
            m.next = "TIMEOUT"
        with m.Elif(is_nack):
            m.next = "NACK"
        with m.Elif(
            (feedback.opcode == Opcode.SACK) & wire.decode(wire.SETH, feedback.extension).probe_reply
        ):
            m.next = "PROBED"
        with m.Else():
            m.next = "CUMULATIVE"

    def _make_rows(self, m: Module) -> None:
        """In every state, since to hold a row at zero outside STORE would take a LUT for each bit."""
        desk, state, row = self._desk, self._desk.state, self._tables.scoreboard.row
        m.d.comb += [row.eq(state), self._tables.failed.row.eq(has_failed(state))]
        m.d.comb += [row[name].eq(state[name] + desk.counts[name]) for name in desk.counts.shape().members]
        retries = Mux(state.backing_off | desk.restart_retry, state.retries, 0)
        end = Signal(TICK_BITS)
        # A tick more, because the present one is partly over.
        m.d.comb += end.eq(
            self.now
            + 1
            + timeout_ticks(desk.settings, retries, desk.slowest[RTT_FRACTION_BITS:], state.stretch)
        )
        with m.If(desk.restart_timer):
            m.d.comb += row.deadline.eq(end)
        with m.If(desk.restart_retry):
            m.d.comb += row.retry_due.eq(end)

    def _settle(self, m: Module, opens: Any) -> None:
        """Tell the context how much of the QP's is no longer in flight."""
        desk, state, sender = self._desk, self._desk.state, self._desk.sender_reader.row
        row, shared = self._tables.scoreboard.row, self._tables.shared.row
        # With nothing outstanding nothing is in flight, whatever rounding and lost SACKs have left behind.
        with m.If(~opens & (sender.next_psn == desk.oldest)):
            m.d.comb += row.settled.eq(sender.charged)
        # The window must not stay full of the packets of one QP that gets no answer.
        m.d.comb += row.released.eq(
            Mux(~opens & (state.backing_off | has_failed(state)), sender.charged, row.settled)
        )
        m.d.comb += assign(
            shared, slowest=desk.slowest, released=self._shared.row.released + row.released - state.released
        )
        with m.If(opens & self.opening.payload.new_window):
            m.d.comb += shared.released.eq(0)

    def _store(self, m: Module, event: Any, *boxes: Outbox) -> None:
        timer, probe, signal, notice, completer, receiver = boxes
        desk, state, tables = self._desk, self._desk.state, self._tables
        row, failed = tables.scoreboard.row, has_failed(state)
        m.d.comb += [tables.scoreboard.store(desk.qp), tables.failed.store(desk.qp)]
        m.d.comb += tables.shared.store(desk.context)

        # The timer runs until the transport ACK, even when everything has been SACKed.
        probes_first = desk.may_probe & earlier(state.probe_at, row.deadline)
        timer.post(
            qp=desk.qp, timer=Cat(~desk.all_acked & ~failed, Mux(probes_first, state.probe_at, row.deadline))
        )

        with m.If(desk.silent):
            # A repeat is marked as one, so that its answer tries another way back.
            probe.post(qp=desk.qp, way=Way.ANY, opcode=Opcode.PROBE, rtx=state.probes != 1)
            m.d.sync += assign(self.probe.payload, ack_request=1, data_class=1)
        with m.If((event == Event.FEEDBACK) | (event == Event.EXPIRY) | failed):
            balance = (self._charged.row - tables.shared.row.released)[:BYTE_COUNT_BITS]
            in_flight = Mux(balance[-1], 0, saturate(balance, WINDOW_BITS))
            signal.post(desk.signal, qp=desk.qp, context=desk.context, in_flight=in_flight)
        with m.If(desk.lacks_mpr):
            notice.post(kind=EventKind.NO_MPR, index=desk.qp)
        with m.If(desk.concerns_completer | failed):
            completer.post(desk.qp)
        with m.If(failed):
            receiver.post(desk.qp)
