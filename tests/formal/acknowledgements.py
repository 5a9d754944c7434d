"""The scoreboard's first stage: what it believes of feedback, and what it tells the stages behind it."""

from amaranth import Signal

from mrc_rtl.layouts.wire import SACK_BITS
from mrc_rtl.lib.bits import index_bits
from mrc_rtl.lib.streams import moves
from mrc_rtl.requester.scoreboard.acknowledgements import Acknowledgements
from mrc_rtl.requester.scoreboard.events import Kind
from mrc_rtl.requester.state import RequesterTables
from mrc_rtl.tables import HostTables
from tests.formal.harness import Harness, distance, implies, is_after


def is_short(short, whole):
    return short == whole[: len(short)]


class Sequences(Harness):
    """Any events of any QP, with feedback that is true or not, and any stalls."""

    cover_depth = 13

    def build(self, m):
        config = self.config
        host, tables = HostTables(config), RequesterTables(config)
        dut, qp = Acknowledgements(host, tables), self.witness("qp", index_bits(config.qps))
        old = self.peek(dut.states, qp)
        inside = self.add("acknowledgements", dut)
        for table in (host.settings, host.routes, tables.failed):
            self.scribble(table)
        self.free(dut.i.valid, dut.i.payload, dut.o.ready)

        def at(*states):
            return inside.at(*states, machine="stage")

        event, new, out = dut.i.payload.shape()(inside["event"]), dut.states.row, dut.o.payload
        is_open, kind = Signal(name="is_open"), {each: event.kind == each for each in Kind}
        ours, is_new = (event.qp == qp) & ~at("IDLE"), kind[Kind.DEPARTURE] & ~event.rtx
        m.d.sync += is_open.eq(is_open | (ours & moves(dut.o) & kind[Kind.OPENING]))
        outstanding = distance(old.cack, old.newest)
        self.assume(
            "new_packets_leave_in_order", ours & is_open & is_new, distance(old.newest, event.psn) == 1
        )
        self.assume("new_packets_fit_the_window", ours & is_open & is_new, outstanding < config.window)

        self.lemma("window", is_open, outstanding <= config.window)
        self.lemma("fetched", ours, at(), dut.states.readers[0].row == old)
        self.lemma(
            "looked",
            ours & at("COMMIT"),
            inside["behind"] == distance(event.psn, old.newest),
            inside["is_beyond_cack"] == is_after(event.psn, old.cack),
        )
        self.no_collisions("states", dut.states)

        tells = ours & is_open & dut.o.valid & ~kind[Kind.OPENING]
        is_outstanding = (event.psn != old.cack) & (distance(old.cack, event.psn) <= outstanding)
        acknowledges = kind[Kind.ACK] | kind[Kind.SACK]
        self.check(
            "cack_moves_only_to_what_feedback_names",
            tells & (new.cack != old.cack),
            acknowledges,
            new.cack == event.psn,
            is_outstanding,
            out.progress,
        )
        self.check(
            "acked_moves_only_by_a_transport_ack",
            tells & (new.acked != old.acked),
            kind[Kind.ACK],
            new.acked == event.psn,
            ~is_after(event.psn, old.newest),
        )
        self.check(
            "only_a_new_packet_is_the_newest",
            tells,
            (new.newest != old.newest) == is_new,
            implies(out.progress, acknowledges),
        )
        self.check(
            "the_rest_are_told_so",
            tells,
            is_short(out.previous_cack, old.cack),
            is_short(out.cack, new.cack),
            is_short(out.newest, new.newest),
            out.acked == new.acked,
            (out.kind == event.kind) | (out.kind == Kind.NOTHING),
        )

        trigger, base = event.psn + event.offset.as_signed(), event.psn + event.base_offset.as_signed()
        sack = tells & out.is_credible
        self.check("only_a_sack_is_credible", sack, out.kind == Kind.SACK, ~is_after(event.psn, old.newest))
        self.check(
            "a_recent_trigger_has_left",
            sack & out.is_recent & ~event.probe,
            is_short(out.subject, trigger),
            distance(trigger, old.newest) <= config.window,
        )
        self.check(
            "a_bitmap_that_overlaps_is_near",
            sack & out.overlaps,
            is_short(out.base, base),
            distance(base, old.newest) < config.window + SACK_BITS,
        )
        self.check(
            "a_nack_is_for_an_outstanding_packet",
            tells & (out.kind == Kind.NACK),
            is_outstanding,
            is_short(out.subject, event.psn),
        )
        subjects = {Kind.DEPARTURE: event.psn, Kind.RESEND: old.newest, Kind.TIMEOUT: old.cack + 1}
        self.for_all(
            self.check,
            "subjects",
            ((tells & kind[each], is_short(out.subject, psn)) for each, psn in subjects.items()),
        )
        self.cover("across_the_wrap", tells & (new.cack < old.cack))
