"""What holds between and during the scoreboard's events, so that its promises follow by induction."""

from amaranth import Cat

from mrc_rtl.layouts import wire
from mrc_rtl.layouts.wire import SACK_BITS
from mrc_rtl.lib.bits import index_bits
from mrc_rtl.requester.marks import Op
from mrc_rtl.requester.scoreboard.scoreboard import Event
from mrc_rtl.serial import WORD, WORD_SHIFT
from tests.formal.harness import distance, implies

_WALKS_DURING = {
    Op.CLEAR: ("STORE",),
    Op.ARRIVE: ("TRIGGER", "BITMAP", "STORE"),
    Op.ARRIVE_SOME: ("SEEK", "STORE"),
    Op.FIND_HOLE: ("HOLE",),
    Op.LOSE: ("LOST",),
    Op.TAKE_LOST: ("TAKE",),
}


def add(h):
    _control(h)
    _order(h)
    _walk(h)
    _history(h)


def _control(h):
    at, during, desk = h.inside.at, h.during, h.desk
    stands = (during(event) & port.valid & (qp == desk.qp) for event, (port, qp) in h.inputs.items())
    of_a_sack = ("TRIGGER", "BITMAP", "SEEK", "HOLE", "JUDGE", "LATE")
    h.lemma("offer_stands", ~at("IDLE"), at(), Cat(stands).any())
    h.lemma("departure", at("DEPARTURE"), during(Event.DEPARTURE))
    h.lemma("ask", at("RESEND", "TAKE", "TAKEN", "REMIND"), during(Event.ASK), ~h.dut.resend.payload.found)
    h.lemma("nothing_taken_yet", ~at("IDLE", "STORE"), ~h.took)
    h.lemma("timeout", at("TIMEOUT"), during(Event.EXPIRY))
    h.lemma("nack", at("NACK", "NACKED"), during(Event.FEEDBACK), h.is_nack)
    h.lemma("ack", at("PROBED", "CUMULATIVE"), h.sacking)
    h.lemma("sack", at(*of_a_sack), h.credible, h.is_sack)
    h.lemma(
        "loss",
        at("LOSE", "LOST"),
        during(Event.EXPIRY) | during(Event.FEEDBACK),
        implies(h.sacking, h.credible & h.is_sack),
    )
    h.lemma("fetched", h.ours & at("CONTEXT", "LOAD"), h.dut._own.row == h.stored)
    h.lemma("remind", h.in_hand & at("RESEND"), desk.state.remind == h.stored.remind)
    h.lemma(
        "reminding",
        h.in_hand & at("REMIND"),
        h.inside["reminding"] == h.stored.remind,
        distance(desk.subject, desk.state.next_psn) == 1,
    )


def _order(h):
    """floor <= cack < judged <= next_psn <= floor + window + 1, and where the packet in hand lies."""
    at, state, window, outcome = h.inside.at, h.state, h.config.window, h.desk.marks.outcome
    judged, subject, found = (h.height(each) for each in (state.judged, h.desk.subject, outcome.psn))
    h.lemma("order", h.open, h.cack < judged, judged <= h.top, h.top <= window + 1)
    h.lemma("mpr", h.open, state.mpr * wire.MPR_UNIT <= window)
    resend_from = h.height(state.resend_from)
    h.lemma("resend_from", h.open & (state.losses != 0), resend_from != 0, resend_from <= 2 * window + 1)

    has_found = h.in_hand & ~h.marks["walking"] & outcome.found
    h.lemma("hole", has_found & at("HOLE"), judged <= found, found < h.top)
    h.lemma("judge", h.in_hand & at("JUDGE", "LATE"), subject == judged, subject < h.top)
    h.lemma(
        "lose",
        h.in_hand & at("LOSE", "LOST"),
        h.cack < subject,
        subject < h.top,
        implies(h.sacking, judged == subject + 1),
    )
    h.lemma("take", has_found & at("TAKE"), found != 0, found < h.top)
    h.lemma("taken", h.in_hand & at("TAKEN"), subject != 0, subject < h.top)


def _walk(h):
    """`Marks` walks only over followed PSNs, and what it has yet to reach is as good as done."""
    at, marks, desk = h.inside.at, h.marks, h.desk
    walking, base = marks["walking"], marks["base"]
    skipped, spanned = marks["skipped"].as_signed(), marks["spanned"].as_signed()
    doing = {op: marks["op"] == op.value for op in Op}
    allowed = (doing[op] & at(*states) for op, states in _WALKS_DURING.items())
    h.lemma("walk_belongs_to_the_event", walking, Cat(allowed).any(), marks["qp"] == desk.qp)
    h.lemma("arrivals_are_feedback", walking & (doing[Op.ARRIVE] | doing[Op.ARRIVE_SOME]), h.sacking)

    ours = h.in_hand & walking
    start = h.height(base).as_signed()
    first, end = h.named("first", start + skipped), h.named("end", start + spanned)
    word = Cat(h.words).word_select(base[WORD_SHIFT : index_bits(h.config.window)], 2 * WORD)
    h.lemma("word", ours, base[:WORD_SHIFT] == 0, desk.marks._reader.row.as_value() == word)
    h.lemma("range", ours, first >= 1, end <= h.top)
    h.lemma(
        "clear",
        ours & doing[Op.CLEAR],
        h.during(Event.DEPARTURE),
        first == h.top - 1,
        end == h.top,
        skipped >= 0,
        h.cack < first,
    )
    h.lemma("find_hole", ours & doing[Op.FIND_HOLE], first == h.height(desk.state.judged))
    h.lemma("lose_one", ours & doing[Op.LOSE], first == h.height(desk.subject), end == first + 1)

    place = h.here - start
    ahead = h.named("ahead", ours & (place >= 0) & (first <= h.here) & (h.here < end))
    in_pattern = (place < SACK_BITS + WORD) & marks["pattern"].bit_select(place[:7], 1)
    h.lemma("arrive", ahead & doing[Op.ARRIVE], h.acknowledged)
    h.lemma("arrive_some", ahead & doing[Op.ARRIVE_SOME] & in_pattern, h.acknowledged)
    passed = h.followed & (h.here <= h.cack)
    h.lemma("passed_is_marked", passed, h.marked_arrived | (ahead & doing[Op.ARRIVE]))


def _history(h):
    """The marks and the log agree with what has happened to the witness."""
    at, desk, outcome = h.inside.at, h.desk, h.desk.marks.outcome
    has_found = h.in_hand & ~h.marks["walking"] & outcome.found
    just_lost = has_found & at("LOST") & h.is_subject
    just_taken = (has_found & at("TAKE") & (outcome.psn == h.psn)) | h.takes
    known = h.followed & ~h.being_cleared

    h.lemma("new", h.being_cleared, ~h.refunded, ~h.given_up, ~h.by_sack)
    h.lemma("lost_mark", known, h.marked_lost == ((h.refunded | just_lost) & ~just_taken))
    h.lemma("just_lost", just_lost, ~h.marked_arrived, ~h.given_up)
    h.lemma("just_taken", just_taken, h.refunded, outcome.arrived == h.marked_arrived)
    h.lemma("refunded", h.followed & h.refunded, h.given_up)
    h.lemma("given_up", known & h.given_up & ~h.refunded, h.marked_arrived | (h.answers & h.took))

    judged = h.height(h.state.judged)
    h.lemma("judged", h.followed & h.by_sack & ~h.times_out, h.here < judged)
    h.lemma("judged_once", h.is_subject & at("LOSE", "LOST") & h.sacking, ~h.by_sack)

    h.lemma("log", h.followed, h.logged.size == h.size)
    looked_up = h.followed & h.is_subject & at("NACKED", "JUDGE", "LATE", "LOSE", "LOST", "TAKEN", "REMIND")
    h.lemma("looked_up", looked_up, desk.logged.size == h.size)
