"""The scoreboard's states for the three ways in which a packet is given up: by SACK, by NACK and by timer."""

from typing import Any

from amaranth import Module, Mux, Signal, Value

from ...layouts import wire
from ...layouts.queues import Status
from ...layouts.wire import NackReason
from ...lib.bits import assign
from ...paths.messages import Fate
from ...serial import before, earlier, psn
from .. import lateness
from ..marks import Op
from ..state import oldest_is_lost
from .acknowledgements import sack_base
from .desk import Desk


def judge_holes(m: Module, desk: Desk, feedback: Any) -> None:
    """Give up the holes that a SACK shows to be overdue, oldest first.

    Only a timeout moves `judged` back, so SACKs alone give a packet up at most once (7.4.5).
    """
    state, marks, hole = desk.state, desk.marks, desk.subject
    sack = wire.decode(wire.SETH, feedback.extension)

    was_shown = Signal()

    with m.State("SEEK"):
        with m.If(state.judged == state.next_psn):
            m.next = "STORE"
        with m.Elif(marks.request.ready):
            desk.mark(m, Op.FIND_HOLE, state.judged, desk.newest)
            m.next = "HOLE"

    with m.State("HOLE"), m.If(marks.request.ready):
        m.d.sync += state.judged.eq(Mux(marks.outcome.found, marks.outcome.psn, state.next_psn))
        desk.look_up(m, marks.outcome.psn)
        with m.If(marks.outcome.found):
            m.next = "JUDGE"
        with m.Else():
            m.next = "STORE"

    with m.State("JUDGE"):
        # Unmarked is not missing: the SACK that told of it may have been lost. This SACK must show the
        # hole, or else count just as many packets as are marked here, which leaves none unaccounted for.
        all_known = state.arrived == (sack.cack_psn + sack.ooo_count)[: len(state.arrived)]
        shown = all_known | (psn(hole - sack_base(sack)) < wire.SACK_BITS)
        # The bitmap never comes back for what it has passed (7.5.2.2), and the cumulative ACK shows just
        # one hole in a round trip. After a run of those, needless resends are the lesser cost.
        blind = state.unshown.all()
        missing = shown | (psn(hole - sack.cack_psn) == 1) | blind
        desk.look_up_ev(m)
        m.d.sync += was_shown.eq(shown)
        m.next = "STORE"
        with m.If(missing & lateness.is_late(desk.age, desk.slowest)):
            m.next = "LATE"
        with m.If(shown):
            m.d.sync += state.unshown.eq(0)

    with m.State("LATE"):
        m.next = "STORE"
        # An EV that has lost the packet before this one gets no benefit of the doubt.
        with m.If(desk.ev_is_bad | lateness.is_overdue(desk.age, desk.slowest, desk.settings.reorder)):
            m.d.sync += assign(state, judged=hole + 1, unshown=state.unshown + (~blind & ~was_shown))
            m.next = "LOSE"


def take_nack(m: Module, desk: Desk, feedback: Any) -> None:
    """Table 7-3."""
    nack = wire.decode(wire.NETH, feedback.extension)
    last_hop = nack.reason == NackReason.TRIMMED_LAST_HOP
    trimmed = last_hop | (nack.reason == NackReason.TRIMMED)

    with m.State("NACK"):
        desk.look_up(m, nack.psn)
        m.next = "NACKED"

    with m.State("NACKED"):
        m.next = "STORE"
        with m.If(nack.reason == NackReason.UNEXPECTED_EVENT):
            desk.fail(m, Status.REMOTE_OPERATION_ERROR)
        # If the flags differ, the packet has been resent already.
        with m.Elif(desk.is_outstanding(desk.subject) & (desk.logged.rtx == feedback.rtx)):
            m.d.sync += assign(desk.signal, trimmed=trimmed, last_hop=last_hop, resent=feedback.rtx)
            m.next = "LOSE"
            m.d.sync += desk.state.nacked.eq(1)
            is_oldest = desk.subject == desk.oldest
            with m.If(is_oldest):
                m.d.sync += desk.state.backing_off.eq(0)  # 7.4.4
            # In an incast one packet can be trimmed any number of times, so trims use retries no faster
            # than timeouts would. Any packet's NACK counts then, since its resends can hold the timer off.
            with m.If((is_oldest & ~trimmed) | desk.retry_is_due):
                desk.count_retry(m)


def take_timeout(m: Module, desk: Desk) -> None:
    """Silence does not tell whether packets or SACKs were lost, so only the oldest hole is given up.

    The SACK for its resend then shows which others are really missing. Tail probes try to draw such a SACK
    much sooner, and without giving anything up.
    """
    state = desk.state
    stretch = lateness.stretch_after_timeout(
        state.stretch, desk.slowest, desk.settings.probe_period, state.nacked
    )
    is_patient = desk.settings.adaptive_timeout & ~desk.roce & (state.stretch == 0) & (stretch != 0)
    with m.State("TIMEOUT"):
        m.next = "STORE"
        with m.If(desk.all_acked):
            pass
        with m.Elif(earlier(desk.now, state.deadline)):
            with m.If(desk.may_probe & ~earlier(desk.now, state.probe_at)):
                m.d.sync += [desk.silent.eq(1), state.probes.eq(state.probes + 1)]
                desk.await_silence(m)
        # A resend that is still in the NIC has not had its chance.
        with m.Elif(state.remind | oldest_is_lost(state) | (state.staged != 0)):
            m.d.sync += desk.restart_timer.eq(1)
            with m.If(oldest_is_lost(state) & ~desk.roce):
                m.d.sync += state.remind.eq(1)  # it has waited long enough for the window
        with m.Elif(is_patient):
            m.d.sync += [desk.restart_timer.eq(1), state.stretch.eq(stretch)]
        with m.Else():
            # NACKs show the peer alive, so the timer stays short until a whole retry has passed without one.
            # It must not run through the long retries at that pace.
            with m.If(desk.retry_is_due):
                desk.count_retry(m)
                m.d.sync += state.nacked.eq(0)
            m.d.sync += [desk.restart_timer.eq(1), desk.counts.timeouts.eq(1)]
            m.d.sync += assign(state, backing_off=desk.retry_is_due & ~state.nacked, remind=~desk.roce)
            with m.If(desk.roce):
                desk.go_back(m, desk.oldest)
            with m.Elif(~desk.all_arrived):
                # Every other hole is judged afresh, those that were resent before too.
                m.d.sync += state.judged.eq(desk.oldest + 1)
                m.d.sync += [state.stretch.eq(stretch), desk.slowest.eq(0)]
                desk.look_up(m, desk.oldest)
                m.next = "LOSE"


def give_up(m: Module, desk: Desk, *, by_sack: Value, by_nack: Value) -> None:
    """Queue the packet that has been looked up for a resend, unless it is queued already or has arrived."""
    state, subject, marks, signal = desk.state, desk.subject, desk.marks, desk.signal

    with m.State("LOSE"):
        desk.mark(m, Op.LOSE, subject, subject)
        m.next = "LOST"

    with m.State("LOST"), m.If(marks.request.ready & desk.can_report):
        with m.If(marks.outcome.found):
            m.d.sync += assign(state, losses=state.losses + 1, settled=state.settled + desk.logged.size)
            with m.If((state.losses == 0) | before(subject, state.resend_from)):
                m.d.sync += state.resend_from.eq(subject)
            with m.If(~desk.plane_is_limited):
                m.d.sync += signal.lost.eq(signal.lost + desk.logged.size)
            # Every EV shares the last hop, so a trim there says nothing about this one (9.3.1).
            nacked = Mux(signal.trimmed & ~signal.last_hop, Fate.TRIMMED, Fate.REJECTED)
            desk.tell_paths(m, Mux(by_nack, nacked, Fate.LOST), slow=signal.trimmed)
        with m.If(desk.plane_is_limited):
            m.d.sync += signal.trimmed.eq(0)
        with m.If(by_sack):
            m.next = "SEEK"
        with m.Else():
            m.next = "STORE"
