"""The scoreboard's states for what has arrived. That knowledge only accumulates, so ACKs and SACKs may be
lost, repeated or reordered.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib import data

from ...layouts import wire
from ...layouts.queues import Status
from ...layouts.wire import Mark, Opcode, Syndrome
from ...lib.bits import assign, minus, saturate, smaller
from ...paths.messages import PROBE_ID, TAIL_PROBE_ID, Fate
from ...serial import TIMESTAMP_BITS, before, psn
from ...tables import mtu_bytes
from .. import lateness
from ..marks import Op
from .desk import Desk

_NAK_STATUS = {
    Syndrome.INVALID_REQUEST: Status.REMOTE_INVALID_REQUEST,
    Syndrome.REMOTE_ACCESS: Status.REMOTE_ACCESS_ERROR,
    Syndrome.REMOTE_OPERATION: Status.REMOTE_OPERATION_ERROR,
}


def sack_base(sack: Any) -> Any:
    return psn(sack.cack_psn + sack.sack_offset.as_signed())


def _fate(sack: Any) -> Value:
    """9.3.1."""
    congested = Mux(sack.m == Mark.SKIP_ONCE, Fate.MARKED, Fate.DELIVERED)
    return Mux(sack.m == Mark.ALWAYS_SKIP, Fate.CONDEMNED, congested)


def _since_timestamp(desk: Desk, sack: Any) -> Value:
    return (desk.now - sack.timestamp)[:TIMESTAMP_BITS]


def take_probe_reply(m: Module, desk: Desk, feedback: Any) -> None:
    """A QP with nothing outstanding learns only about the EV. It may not even have its first PSN yet.

    A responder need not echo a probe's timestamp (8.4), so no loss and no EV's state depends on it.
    """
    sack = wire.decode(wire.SETH, feedback.extension)
    probe: Any = data.View(PROBE_ID, sack.ack_psn_offset)
    ev = Cat(probe.port[: len(desk.logged.ev.port)], probe.path)

    with m.State("PROBED"), m.If(desk.can_report):
        m.next = "STORE"
        with m.If(probe.tail):
            sent = Cat(Const(0, 1), data.View(TAIL_PROBE_ID, sack.ack_psn_offset).sent)
            round_trip = (desk.now - sent)[:TIMESTAMP_BITS]
            m.d.sync += desk.slowest.eq(lateness.after_round_trip(desk.slowest, round_trip))
        with m.Else():
            echoed = Mux(sack.timestamp == 0, 0, _since_timestamp(desk, sack))
            desk.tell_paths(m, _fate(sack), ev=ev, age=echoed, probe=1)
        with m.If(~desk.all_acked):
            m.next = "CUMULATIVE"


def take_cumulative(m: Module, desk: Desk, feedback: Any, rejected: Value) -> None:
    """The whole of an ACK or NAK, and the first part of a SACK."""
    state = desk.state
    syndrome = wire.decode(wire.AETH, feedback.extension).syndrome
    is_sack = feedback.opcode == Opcode.SACK
    is_nak = ~is_sack & (syndrome[5:] != 0)
    sack = wire.decode(wire.SETH, feedback.extension)
    named = Mux(is_sack, sack.cack_psn, feedback.psn)
    tells_mpr = is_sack & desk.settings.dynamic_mpr  # 7.5.4
    through = psn(named - is_nak)  # a NAK acknowledges everything before its PSN

    # After an RNR NAK, RoCE goes back when its timer says so.
    is_gap = desk.roce & (syndrome == Syndrome.SEQUENCE)
    is_known = (
        syndrome.matches(*_NAK_STATUS) | is_gap | (desk.roce & (syndrome[5:] == Syndrome.NOT_READY >> 5))
    )

    def progress() -> None:
        m.d.sync += [
            assign(state, retries=0, nacked=0, backing_off=0, stretch=0),
            desk.restart_timer.eq(1),
            desk.restart_retry.eq(1),
        ]

    with m.State("CUMULATIVE"):
        m.next = "STORE"
        with m.If(before(desk.newest, named) | (is_nak & ~is_known)):
            m.d.comb += rejected.eq(1)
        with m.Else():
            with m.If(desk.is_outstanding(through)):
                desk.mark(m, Op.ARRIVE, desk.oldest, through)
                m.d.sync += state.cack.eq(through)
                with m.If(~before(through, state.judged)):
                    m.d.sync += state.judged.eq(through + 1)
                with m.If(tells_mpr & (sack.mpr != 0)):
                    m.d.sync += state.mpr.eq(smaller(sack.mpr, desk.config.window // wire.MPR_UNIT))
                progress()
            with m.If(tells_mpr & (sack.mpr == 0)):
                m.d.sync += [desk.lacks_mpr.eq(~state.told_no_mpr), state.told_no_mpr.eq(1)]
            with m.If(is_sack):
                m.next = "TRIGGER"
            # Only a transport ACK tells that a request has succeeded (7.2.1).
            with m.Elif(before(state.acked, named)):
                m.d.sync += [state.acked.eq(through), desk.concerns_completer.eq(1)]
                progress()
                with m.If(is_gap):
                    desk.go_back(m, named)
                for code, status in _NAK_STATUS.items():
                    with m.If(syndrome == code):
                        desk.fail(m, status)


def take_selective(m: Module, desk: Desk, feedback: Any) -> None:
    """The rest of a SACK. If it gives a round trip, it goes on to look for losses."""
    state, marks, settings, signal = desk.state, desk.marks, desk.settings, desk.signal
    sack = wire.decode(wire.SETH, feedback.extension)
    trigger = psn(sack.cack_psn + sack.ack_psn_offset.as_signed())
    m.d.comb += assign(marks.request.payload, bitmap=sack.bitmap, bitmap_at=sack_base(sack))

    with m.State("TRIGGER"), m.If(marks.request.ready):
        rise = (sack.rcvd_bytes - state.rcvd_bytes)[: len(sack.rcvd_bytes)]
        with m.If(~rise[-1]):  # 8.4
            m.d.sync += state.rcvd_bytes.eq(sack.rcvd_bytes)
            m.d.sync += state.settled.eq(state.settled + (rise << wire.RCVD_BYTES_SHIFT))
            m.d.sync += signal.delivered.eq(saturate(rise << wire.RCVD_BYTES_SHIFT, len(signal.delivered)))
            # So much at once tells of several lost SACKs. A repeated probe has the peer scout its ways back.
            most = settings.sack_threshold + 2 * mtu_bytes(settings) >> wire.RCVD_BYTES_SHIFT - 1
            with m.If((rise > most) & ~sack.probe_reply & (settings.tail_probes != 0)):
                m.d.sync += desk.silent.eq(1)
        m.d.sync += assign(
            signal,
            sacked=1,
            marked=sack.m == Mark.SKIP_ONCE,
            penalty=sack.cwnd_penalty,
            restore=sack.restore_cwnd,
        )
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
        with m.If(sack.probe_reply):
            with m.If(data.View(PROBE_ID, sack.ack_psn_offset).tail):  # the others may have overtaken data
                m.next = "SEEK"
        with m.Elif(desk.is_logged(desk.subject)):
            # The log knows only the latest transmission, which may not be the one that arrived (8.4).
            is_latest = (desk.logged.rtx == feedback.rtx) & ~desk.logged.again
            stored = minus(desk.age, Mux(settings.service_time, sack.timestamp, 0))  # 7.5.5.8
            m.d.sync += assign(
                signal,
                has_rtt=(settings.timestamps | is_latest) & ~desk.plane_is_limited,
                marked=signal.marked & ~desk.plane_is_limited,
                rtt=Mux(settings.timestamps, _since_timestamp(desk, sack), stored),
                full=desk.logged.size > mtu_bytes(settings),
            )
            with m.If(is_latest):
                m.d.sync += desk.slowest.eq(lateness.after_round_trip(desk.slowest, desk.age))
                desk.tell_paths(m, _fate(sack))
                m.next = "SEEK"
            with m.Elif(desk.logged.rtx & ~feedback.rtx):
                slower = lateness.after_false_alarm(desk.slowest, settings.reorder, settings.timeout)
                m.d.sync += desk.slowest.eq(slower)
