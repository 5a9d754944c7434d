"""The scoreboard's states for packets on their way out."""

from typing import Any

from amaranth import Module, Mux, Signal

from ...layouts.queues import Status
from ...lib.bits import assign, copy
from ...paths.messages import Fate
from ...serial import before
from ..marks import Op
from ..state import has_failed, has_resends
from .desk import Desk


def record_departure(m: Module, desk: Desk, packet: Any) -> None:
    state = desk.state
    with m.State("DEPARTURE"):
        m.d.comb += copy(desk.log.row, packet, "rtx", "ev", "size", "slot")
        m.d.comb += desk.log.row.again.eq(packet.rtx & desk.logged.again)
        desk.write_log(m, packet.psn)
        # The timer belongs to the oldest packet, and starts whenever that is sent (7.4.4).
        is_oldest = ~before(desk.oldest, packet.psn)
        m.d.sync += [desk.restart_timer.eq(is_oldest), desk.restart_retry.eq(is_oldest & ~packet.rtx)]
        m.d.sync += state.probes.eq(0)
        desk.await_silence(m)
        with m.If(packet.rtx):
            m.d.sync += [state.staged.eq(state.staged - 1), desk.counts.retransmits.eq(1)]
            m.d.sync += desk.concerns_completer.eq(1)
        with m.Else():
            desk.mark(m, Op.CLEAR, packet.psn, packet.psn)
            m.d.sync += [state.next_psn.eq(state.next_psn + 1), desk.counts.packets.eq(1)]
        with m.If(packet.unreadable & before(state.acked, packet.psn) & ~has_failed(state)):
            desk.fail(m, Status.LOCAL_PROTECTION_ERROR)
            m.d.sync += state.unreadable.eq(packet.slot)
        m.next = "STORE"


def find_resend(m: Module, desk: Desk, answer: Any) -> None:
    """Hand the sender the lowest packet that waits to be resent."""
    state, logged, marks = desk.state, desk.logged, desk.marks
    beyond_range = before(desk.limit, desk.newest)  # only after dynamic MPR has shrunk
    reminding = Signal()

    def hand_over() -> None:
        m.d.sync += [
            assign(answer, found=1, psn=desk.subject, slot=logged.slot),
            state.staged.eq(state.staged + 1),
        ]
        # Until it departs it must not look like the transmission that was lost.
        m.d.comb += [
            copy(desk.log.row, logged, "ev", "size", "slot"),
            assign(desk.log.row, rtx=1, again=logged.rtx),
        ]
        desk.write_log(m, desk.subject)

    with m.State("RESEND"):
        m.d.sync += [reminding.eq(state.remind), state.remind.eq(0)]
        with m.If(has_resends(state, desk.limit)):
            desk.mark(m, Op.TAKE_LOST, state.resend_from, Mux(beyond_range, desk.limit, desk.newest))
            m.next = "TAKE"
        with m.Else():
            desk.look_up(m, desk.newest)
            m.next = "REMIND"

    with m.State("TAKE"), m.If(marks.request.ready):
        desk.look_up(m, marks.outcome.psn)
        with m.If(marks.outcome.found):
            m.next = "TAKEN"
        with m.Else():
            m.d.sync += state.resend_from.eq(desk.limit + 1)
            m.next = "STORE"

    with m.State("TAKEN"):
        # Its bytes are in flight again; or, if it has arrived, a SACK has settled them a second time.
        m.d.sync += assign(
            state, losses=state.losses - 1, resend_from=desk.subject + 1, settled=state.settled - logged.size
        )
        with m.If(~marks.outcome.arrived):  # 7.4.4
            hand_over()
        m.next = "STORE"

    # A duplicate makes the responder repeat its ACK (6.3.1).
    with m.State("REMIND"), m.If(desk.can_report):
        with m.If(~desk.all_acked & ~beyond_range & (state.losses == 0) & reminding):
            hand_over()
            # Resends keep to a path that has worked. Nothing else would tell that it has died since.
            with m.If(logged.rtx):
                desk.tell_paths(m, Fate.LOST)
        m.next = "STORE"

    if not desk.config.roce:
        return

    with m.State("GO_BACK"):
        number = Mux(before(state.cack, state.resend_from), state.resend_from, desk.oldest)
        desk.look_up(m, number)
        m.next = "STORE"
        with m.If(number == desk.sender_reader.row.next_psn):
            m.d.sync += state.losses.eq(0)
        with m.Elif(number != state.next_psn):  # or else its first transmission has yet to leave
            m.next = "AGAIN"

    with m.State("AGAIN"):
        m.d.sync += state.resend_from.eq(desk.subject + 1)
        hand_over()
        m.next = "STORE"
