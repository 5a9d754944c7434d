"""What holds between and during the events of `LossRecovery`, so that its promises follow by induction."""

from amaranth import Const, Mux

from mrc_rtl.layouts.wire import MPR_UNIT
from mrc_rtl.requester.scoreboard.events import Kind
from mrc_rtl.serial import WORD_SHIFT
from tests.formal.bitmap import gap
from tests.formal.harness import implies

_JUDGING = ("SEEK", "HOLE", "AGE", "JUDGE", "STORE")


def add(h):
    _control(h)
    _order(h)
    _history(h)


def _control(h):
    dut, at, kind, inside = h.dut, h.inside.at, h.kind, h.inside
    event, outcome, log = dut.event, dut.outcome, h.inside.child("log")
    h.lemma(
        "states",
        Const(1),
        at(),
        implies(log["paged"], at("LOOK", "TAKE", "HOLE")),
        implies(at("LOOK"), log["paged"]),
    )
    h.lemma(
        "judging",
        ~at("IDLE"),
        implies(at(*_JUDGING), h.judging),
        implies(h.judging, at(*_JUDGING, "LOSE", "COMMIT") & kind[Kind.LOSS]),
    )
    h.lemma("fetched", h.ours & at("LOOK"), dut.states.readers[0].row == h.stored)
    kinds = {
        ("WIPE",): kind[Kind.OPENING],
        ("RESEND", "FIND", "TAKE"): kind[Kind.RESEND],
        ("NACKED",): kind[Kind.NACK],
        ("TIMED_OUT",): kind[Kind.TIMEOUT],
        ("LOSE",): kind[Kind.NACK] | kind[Kind.TIMEOUT] | h.judging,
        ("PASS",): event.progress,
        ("TRIGGER",): inside["triggers"],
        ("BITMAP",): inside["shows"],
    }
    h.for_all(h.lemma, "kinds", ((at(*states), holds) for states, holds in kinds.items()))
    h.lemma(
        "looked_up",
        ~at("IDLE") & ~h.judging & ~outcome.taken & ~at("TAKE") | at("LOOK"),
        dut.log.subject == event.subject,
    )
    h.lemma(
        "no_outcome_yet",
        (h.ours | h.opening) & ~at("IDLE", "LOOK", "COMMIT"),
        ~outcome.taken,
        ~outcome.found,
        h.judging | ~outcome.lost,
    )
    h.lemma(
        "outcome",
        (h.ours | h.opening) & at("COMMIT"),
        implies(outcome.taken | outcome.found, kind[Kind.RESEND]),
        implies(outcome.lost, kind[Kind.NACK] | kind[Kind.TIMEOUT] | h.judging),
    )
    h.lemma(
        "same_event", h.ours & h.judging, event.cack == h.cack, event.newest == h.newest, ~event.is_credible
    )
    h.lemma(
        "latched",
        h.in_hand | (h.opening & ~at("LOOK")),
        gap(event.cack, inside["oldest"]) == 1,
        inside["all_arrived"] == (event.cack == event.newest),
    )
    is_trigger = event.is_credible & ~event.probe & event.is_recent & (gap(event.cack, event.subject) > 0)
    h.lemma(
        "latched_of_a_fresh_event",
        h.in_hand & ~h.judging,
        gap(event.cack, inside["limit"]) == event.peer_mpr * MPR_UNIT,
        inside["reach"] == Mux(event.rtx | event.probe, event.newest, event.subject),
        implies(inside["triggers"], is_trigger),
        implies(inside["shows"], event.is_credible & event.overlaps),
    )
    state = dut.state
    h.lemma(
        "opening",
        h.opening & ~at("LOOK"),
        at("WIPE", "COMMIT") & ~h.judging,
        (state.losses == 0) & (state.judged == event.cack) & (state.marked_to == event.cack),
        implies(at("COMMIT"), ~h.arrived & ~h.lost & (h.others == 0)),
    )
    h.lemma("reminds", h.ours & at("RESEND"), state.reminds == h.stored.reminds)
    h.lemma(
        "reminder", h.ours & at("COMMIT") & outcome.found & ~outcome.taken, h.stored.reminds, ~event.all_acked
    )


def _order(h):
    """floor <= cack <= judged, marked_to <= newest <= floor + window, and where the packet in hand lies."""
    at, state, window, height, event, outcome = (
        h.inside.at,
        h.state,
        h.config.window,
        h.height,
        h.dut.event,
        h.dut.outcome,
    )
    cack, newest = height(Mux(h.in_hand, event.cack, h.cack)), height(h.newest)
    judged, subject, reach = (height(each) for each in (state.judged, h.dut.log.subject, h.inside["reach"]))
    h.lemma("order", h.open, height(h.cack) <= newest, newest <= window)
    for name in ("judged", "marked_to"):
        h.lemma(name, h.open, cack <= height(state[name]), height(state[name]) <= newest)
    h.lemma("resend_after", h.open & (state.losses != 0), height(state.resend_after) <= 2 * window)
    pages = (each[WORD_SHIFT : len(h.floor)] for each in (h.floor, h.floor + 1))
    h.lemma("floor_page", h.open, (state.floor_page == next(pages)) | (state.floor_page == next(pages)))
    h.lemma("losses", h.open, state.losses == h.others + h.lost)
    h.lemma(
        "stored_while_judging",
        h.ours & h.judging & at(*_JUDGING),
        implies(state.losses == 0, h.floor == h.cack),
    )

    h.lemma("reach", h.ours & h.judging, judged <= reach, reach <= newest)
    h.lemma("hole", h.ours & at("HOLE", "AGE", "JUDGE"), judged < subject, subject <= reach)
    declaring = at("LOSE") | (at("COMMIT") & outcome.lost)
    h.lemma(
        "lose", h.ours & declaring, cack < subject, subject <= newest, implies(h.judging, judged == subject)
    )
    h.lemma("find", h.ours & at("FIND"), state.losses != 0, height(h.inside["last_resend"]) <= newest)
    taking = at("TAKE") | (at("COMMIT") & outcome.taken)
    h.lemma("take", h.ours & taking, subject != 0, subject <= newest)
    is_elsewhere = h.dut.log.subject[: len(h.slot)] != h.slot
    h.lemma("taken_is_lost", h.ours & at("TAKE"), Mux(is_elsewhere, h.others != 0, h.lost))


def _history(h):
    """The bitmap and the log agree with what has happened to the witness."""
    at, dut, height = h.inside.at, h.dut, h.height
    here, event, outcome = height(h.psn), dut.event, dut.outcome
    passing = h.ours & at("PASS")
    cack = height(Mux(h.in_hand & ~passing, event.cack, h.cack))
    h.lemma("arrived", h.open & h.arrived, here > cack, here <= height(h.state.marked_to))
    just_lost, just_taken = (h.is_subject & at("COMMIT") & each for each in (outcome.lost, outcome.taken))
    h.lemma(
        "lost", h.open, h.lost == ((h.refunded | just_lost) & ~just_taken), implies(h.refunded, h.followed)
    )
    h.lemma("just_lost", just_lost, ~h.arrived, ~h.refunded)
    h.lemma("just_taken", just_taken, h.refunded, implies(outcome.found, ~h.arrived & (here > cack)))
    h.lemma("judged_by_sack", h.followed & h.by_sack, here <= height(h.state.judged))
    h.lemma("judged_once", h.is_subject & h.judging & (at("LOSE") | just_lost), ~h.by_sack)
    h.lemma("log", h.followed, h.logged.size == h.size)
    h.lemma(
        "entry",
        h.is_subject & ~h.inside.child("log")["paged"] & ~at("SEEK", "STORE"),
        dut.log.entry.size == h.size,
    )
