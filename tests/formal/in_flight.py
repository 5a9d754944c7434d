"""The bytes in flight: of a QP in the scoreboard's third stage, and of its peer context in the last."""

from amaranth import Mux

from mrc_rtl.layouts.queues import Status
from mrc_rtl.lib.bits import index_bits
from mrc_rtl.paths.evs import EvTables
from mrc_rtl.requester.scoreboard.events import Kind
from mrc_rtl.requester.scoreboard.publisher import Publisher, output_ports
from mrc_rtl.requester.scoreboard.round_trips import RoundTrips
from mrc_rtl.requester.state import BYTE_COUNT_BITS, RequesterTables
from mrc_rtl.tables import HostTables
from tests.formal.harness import Harness


def count(value):
    return value[:BYTE_COUNT_BITS]


class _OfAStage(Harness):
    cover_depth = 7

    def watch(self, dut):
        """Any events of any QP. Returns the one in hand."""
        self.inside = self.add("dut", dut)
        self.free(dut.i.valid, dut.i.payload)
        return dut.i.payload.shape()(self.inside["event"])

    def at(self, *states):
        return self.inside.at(*states, machine="stage")


class Settlements(_OfAStage):
    def build(self, m):
        config = self.config
        host, tables, evs = HostTables(config), RequesterTables(config), EvTables(config)
        dut, qp = RoundTrips(host, tables, evs), self.witness("qp", index_bits(config.qps))
        old, event = self.peek(dut.settled, qp), self.watch(dut)
        for table in (host.settings, tables.scheduler, evs.planes):
            self.scribble(table)
        self.free(dut.now, dut.o.ready, dut.report.ready)

        out, sent, size = dut.o.payload, tables.scheduler.readers[0].row, event.logged.size
        ours, opens = (event.qp == qp) & ~self.at("IDLE"), event.kind == Kind.OPENING
        self.lemma("fetched", ours, self.at(), dut.settled.readers[0].row == old)
        known = ours & self.at("COMMIT")
        change = Mux(event.taken, -size, Mux(event.lost, size, event.delivered))
        self.check(
            "only_sacks_losses_and_resends_settle_bytes",
            known,
            out.settled == Mux(opens, 0, count(old + change)),
        )
        short = len(event.cack)
        self.check(
            "idle_only_with_nothing_outstanding",
            known & out.is_idle,
            ~opens,
            (sent.next_psn - event.cack)[:short] == 1,
        )
        self.check(
            "all_is_settled_only_when_idle",
            known & (dut.settled.row != out.settled),
            out.is_idle,
            dut.settled.row == sent.charged,
        )
        self.no_collisions("settled", dut.settled)


class Releases(_OfAStage):
    def build(self, m):
        config = self.config
        tables = RequesterTables(config)
        dut = Publisher(tables)
        qp, context = (self.witness(name, index_bits(config.qps)) for name in ("qp", "context"))
        own, shared = self.peek(tables.scoreboard, qp).released, self.peek(tables.released, context)
        event = self.watch(dut)
        self.scribble(tables.charged)
        self.free(*(getattr(dut, name).ready for name in output_ports(config)))

        def change(value):
            return count(value - self.past(value))

        ours, concerned = (event.qp == qp) & ~self.at("IDLE"), event.context == context
        opens, ends = event.kind == Kind.OPENING, tables.released.storing
        released = tables.scoreboard.row.released
        self.lemma("fetched", ours, self.at(), tables.scoreboard.readers[0].row.released == own)
        self.lemma(
            "context_is_fetched", concerned & self.at("COMMIT"), tables.released.readers[0].row == shared
        )
        self.lemma(
            "change", ours & self.at("COMMIT"), self.inside["change"] == Mux(opens, 0, count(released - own))
        )

        self.check(
            "context_changes_as_its_qp_does",
            self.past(ends & ours & concerned & ~opens),
            change(shared) == change(own),
        )
        self.check("context_changes_only_by_its_events", self.past(~(ends & concerned)), change(shared) == 0)
        self.check(
            "an_opening_clears_the_context_or_leaves_it",
            self.past(ends & ours & concerned & opens),
            shared == self.past(Mux(event.new_window, 0, shared)),
        )
        gone = (event.failure != Status.SUCCESS) | event.backing_off | event.is_idle
        self.check(
            "a_failed_idle_or_unanswered_qp_counts_for_nothing",
            ends & ~opens & gone,
            released == event.charged,
        )
        self.check("any_other_counts_for_what_it_has_in_flight", ends & ~gone, released == event.settled)
