"""What the scoreboard tells a peer context of the witness QP's bytes."""

from amaranth import Cat, Mux
from amaranth.lib import data

from mrc_rtl.layouts.queues import Status
from mrc_rtl.lib.streams import moves
from mrc_rtl.requester.scoreboard.scoreboard import Event
from tests.formal.harness import distance


def add(h):
    at, desk, stored, shared = h.inside.at, h.desk, h.stored, h.shared
    opens, concerned = h.during(Event.OPENING), desk.context == h.context
    ends = Cat(moves(port) for port, _ in h.inputs.values()).any()
    # The sender goes on meanwhile, and each packet that it adds will be an event of its own.
    sender = data.View(h.sender.shape(), h.kept(h.sender.as_value(), at("IDLE")))

    def change(count):
        return (count - h.past(count))[:32]

    h.lemma("context_is_fetched", concerned & ~at("IDLE", "CONTEXT"), h.dut._shared.row == shared)
    h.lemma("sender_is_fetched", (desk.qp == h.qp) & ~at("IDLE"), desk.sender_reader.row == sender)
    h.lemma("released_waits", h.in_hand & ~opens, desk.state.released == stored.released)
    h.lemma(
        "opened",
        opens & ~at("CONTEXT", "LOAD"),
        at("STORE"),
        desk.state.released == 0,
        desk.state.settled == 0,
    )

    ended, opened = (h.past(ends & h.ours & each) for each in (~opens, opens))
    h.check(
        "context_changes_as_its_qp_does",
        ended & h.past(concerned),
        change(shared.released) == change(stored.released),
    )
    h.check("context_changes_only_by_its_events", h.past(~(ends & concerned)), change(shared.released) == 0)
    h.check(
        "an_opening_clears_the_context_or_leaves_it",
        opened & h.past(concerned),
        stored.released == 0,
        shared.released == Mux(h.past(h.dut.opening.payload.new_window), 0, h.past(shared.released)),
    )

    failed, idle = stored.failure != Status.SUCCESS, distance(stored.cack, sender.next_psn) == 1
    for name, when in (("a_failed", failed), ("an_idle", idle), ("an_unanswered", stored.backing_off)):
        h.check(f"{name}_qp_counts_for_nothing", ended & when, stored.released == sender.charged)
    h.check(
        "any_other_counts_for_what_it_has_in_flight",
        ended & ~failed & ~stored.backing_off,
        stored.released == stored.settled,
    )
    h.check(
        "all_is_settled_only_when_idle",
        ended,
        stored.settled == Mux(idle, sender.charged, h.past(desk.state.settled)),
    )
