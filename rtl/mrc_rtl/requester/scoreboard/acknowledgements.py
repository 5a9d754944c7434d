"""The scoreboard's states for what has arrived. That knowledge only accumulates, so ACKs and SACKs may be
lost, repeated or reordered.
"""

from typing import Any

from amaranth import Module, Mux, Value

from ...layouts import wire
from ...layouts.queues import Status
from ...layouts.wire import Opcode, Syndrome
from ...serial import before, psn
from .. import lateness
from ..marks import Op
from ..messages import Fate
from .desk import Desk

_NAK_STATUS = {
    Syndrome.INVALID_REQUEST: Status.REMOTE_INVALID_REQUEST,
    Syndrome.REMOTE_ACCESS: Status.REMOTE_ACCESS_ERROR,
    Syndrome.REMOTE_OPERATION: Status.REMOTE_OPERATION_ERROR,
}


def sack_base(sack: Any) -> Any:
    return psn(sack.cack_psn + sack.sack_offset.as_signed())


def take_cumulative(m: Module, desk: Desk, feedback: Any, rejected: Value) -> None:
    """The whole of an ACK or NAK, and the first part of a SACK."""
    state = desk.state
    syndrome = wire.decode(wire.AETH, feedback.extension).syndrome
    is_sack = feedback.opcode == Opcode.SACK
    is_nak = ~is_sack & (syndrome[5:] != 0)
    named = Mux(is_sack, wire.decode(wire.SETH, feedback.extension).cack_psn, feedback.psn)
    through = psn(named - is_nak)  # a NAK acknowledges everything before its PSN

    def progress() -> None:
        m.d.sync += [state.retries.eq(0), state.trims.eq(0), desk.restart_timer.eq(1)]

    with m.State("CUMULATIVE"):
        m.next = "STORE"
        with m.If(before(desk.newest, named) | (is_nak & ~syndrome.matches(*_NAK_STATUS))):
            m.d.comb += rejected.eq(1)
        with m.Else():
            with m.If(desk.is_outstanding(through)):
                desk.mark(m, Op.ARRIVE, desk.oldest, through)
                m.d.sync += state.cack.eq(through)
                with m.If(~before(through, state.judged)):
                    m.d.sync += state.judged.eq(through + 1)
                progress()
            with m.If(is_sack):
                m.next = "TRIGGER"
            # Only a transport ACK tells that a request has succeeded (7.2.1).
            with m.Elif(before(state.acked, named)):
                m.d.sync += [state.acked.eq(through), desk.concerns_completer.eq(1)]
                progress()
                for code, status in _NAK_STATUS.items():
                    with m.If(syndrome == code):
                        desk.fail(m, status)


def take_selective(m: Module, desk: Desk, feedback: Any) -> None:
    """The rest of a SACK. If it gives a round trip, it goes on to look for losses."""
    state, marks = desk.state, desk.marks
    sack = wire.decode(wire.SETH, feedback.extension)
    trigger = psn(sack.cack_psn + sack.ack_psn_offset.as_signed())
    m.d.comb += marks.request.payload.bitmap.eq(sack.bitmap)

    with m.State("TRIGGER"), m.If(marks.request.ready):
        rise = (sack.rcvd_bytes - state.rcvd_bytes)[: len(sack.rcvd_bytes)]
        with m.If(~rise[-1]):  # 8.4
            m.d.sync += state.rcvd_bytes.eq(sack.rcvd_bytes)
            m.d.sync += state.settled.eq(state.settled + (rise << wire.RCVD_BYTES_SHIFT))
        # The bitmap need not cover the packet that caused the SACK (7.5.2.2).
        with m.If(~sack.probe_reply & desk.is_outstanding(trigger)):
            desk.mark(m, Op.ARRIVE, trigger, trigger)
        desk.look_up(m, trigger)
        m.next = "BITMAP"

    with m.State("BITMAP"), m.If(marks.request.ready & desk.can_report):
        overlaps = psn(desk.newest - sack_base(sack)) < desk.config.window + wire.SACK_BITS
        with m.If(~desk.all_arrived & overlaps):
            desk.mark(m, Op.ARRIVE_SOME, desk.oldest, desk.newest, anchor=sack_base(sack))
        m.next = "STORE"
        with m.If(~sack.probe_reply & desk.is_logged(desk.subject)):
            # The log knows only the latest transmission, which may not be the one that arrived (8.4).
            with m.If((desk.logged.rtx == feedback.rtx) & ~desk.logged.again):
                m.d.sync += state.slowest.eq(lateness.after_round_trip(state.slowest, desk.age))
                desk.tell_spray(m, Fate.DELIVERED)
                m.next = "SEEK"
            with m.Elif(desk.logged.rtx & ~feedback.rtx):
                m.d.sync += state.slowest.eq(
                    lateness.after_false_alarm(state.slowest, desk.settings.reorder, desk.settings.timeout)
                )
