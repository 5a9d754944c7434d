"""The scoreboard's second stage, followed through the packets that take one place in the ring of one QP."""

from amaranth import Cat, Fragment, Mux, Signal

from mrc_rtl.layouts.wire import MPR_UNIT, SACK_BITS
from mrc_rtl.lib.bits import index_bits
from mrc_rtl.lib.streams import moves
from mrc_rtl.paths.evs import EvTables
from mrc_rtl.paths.messages import TAIL_PROBE_ID
from mrc_rtl.requester.scoreboard.bitmap import Op
from mrc_rtl.requester.scoreboard.events import Kind
from mrc_rtl.requester.scoreboard.losses import LossRecovery
from mrc_rtl.requester.state import RequesterTables
from mrc_rtl.serial import WORD_SHIFT, short_bits
from mrc_rtl.tables import HostTables
from tests.formal import bitmap, loss_lemmas
from tests.formal.bitmap import gap
from tests.formal.harness import Harness, implies


class Retransmission(Harness):
    """Any events that the first stage could give, of any QP, at any time. The bitmap is its proved model.

    The witness is the latest packet in that place. It is followed while it lies above `floor`: the cumulative
    ACK as it was when last no packet waited to be resent. The scheduler grants new packets only at such a
    moment, and only up to a window beyond. PSNs are compared by their `height` above the floor.
    """

    cover_depth = 96

    def build(self, m):
        config, short = self.config, short_bits(self.config)
        host, tables, evs = HostTables(config), RequesterTables(config), EvTables(config)
        self.dut = dut = LossRecovery(host, tables, evs)
        Fragment.get(dut.bitmap, None)  # or Amaranth warns that it is not used
        dut.bitmap = bitmap.Model(config)
        self.qp, self.slot = (
            self.witness("qp", index_bits(config.qps)),
            self.witness("slot", index_bits(config.window)),
        )
        self.floor, self.cack, self.newest = (
            Signal(short, name=name) for name in ("floor", "cack", "newest")
        )
        self.page = Signal(tables.page_table.shape, name="page")
        self.stored = self.peek(dut.states, self.qp)
        self.logged = self.peek(dut.log.entries, Cat(self.slot[:WORD_SHIFT], self.page))
        self.inside = self.add("losses", dut)
        self.tables = tables
        for table in (host.settings, tables.slowest, tables.page_table, tables.page_owners, evs.words):
            self.scribble(table)
        self.offer("event", dut.i)
        self.free(dut.now, dut.o.ready, dut.is_measured)

        self._follow_the_qp(m)
        self._model_the_bitmap(m)
        self._follow_the_packet(m)
        self._assumptions()
        self._promises()
        self.no_collisions("states", dut.states)
        self.no_collisions("log", dut.log.entries)
        loss_lemmas.add(self)

    def story(self):
        """The witness is lost by a NACK, by a SACK and by the timer; then it arrives, but no ACK does."""
        dut, last = self.dut, (1 << len(self.floor)) - 1

        def event(kind, cack=last, previous=None, newest=0, **fields):
            psns = {"cack": cack, "previous_cack": cack if previous is None else previous, "newest": newest}
            return dut.i, {"kind": kind, "peer_mpr": 1, "size": 100, **psns, **fields}

        resend = (event(Kind.RESEND), event(Kind.DEPARTURE, rtx=1))
        sack = {"is_credible": 1, "is_recent": 1, "named": last, "base": last}
        tail = TAIL_PROBE_ID.const({"tail": 1}).as_bits()
        step = self.tell(
            *(event(Kind.OPENING, newest=last), event(Kind.DEPARTURE), event(Kind.NACK), *resend),
            *(event(Kind.SACK, probe=1, offset=tail, **sack), event(Kind.RESEND)),
            *(event(Kind.TIMEOUT, declares_loss=1), event(Kind.RESEND)),
            *(event(Kind.SACK, **sack), event(Kind.SACK, overlaps=1, shows_more=1, bitmap=0b11, **sack)),
            event(Kind.ACK, cack=0, previous=last, progress=1),
            *(event(Kind.TIMEOUT, cack=0, subject=1), event(Kind.RESEND, cack=0)),
        )
        self.steer(dut.now, step << 8)
        self.steer(self.tables.page_table.index, 0)
        for signal in (dut.o.ready, dut.is_measured, dut.bitmap.request.ready):
            self.steer(signal, 1)
        request = dut.bitmap.request.payload
        self.steer(dut.bitmap.found, self.hit)
        self.steer(dut.bitmap.first, request.after + 1)

    def height(self, number):
        return (number - self.floor)[: len(self.floor)]

    def _follow_the_qp(self, m):
        dut, at, event = self.dut, self.inside.at, self.dut.event
        self.kind = {each: event.kind == each for each in Kind}
        self.was_open, self.judging = Signal(name="was_open"), Signal(name="judging")
        named = (event.qp == self.qp) & ~at("IDLE")
        self.opening = self.named("opening", named & self.kind[Kind.OPENING])
        self.open = self.named("open", self.was_open & ~self.opening)
        self.ours = self.named("ours", self.open & named)
        self.fresh = self.ours & ~self.judging
        # The QP's state is in a register while one of its events is in hand, and otherwise in RAM.
        self.in_hand = self.named("in_hand", self.ours & ~at("LOOK"))
        self.state = dut.states.shape(Mux(self.in_hand, dut.state, self.stored))
        self.commits = self.ours & moves(dut.o)

        m.d.sync += self.judging.eq((self.judging | moves(dut.o)) & ~at("IDLE") & ~moves(dut.i))
        with m.If((self.opening | self.ours) & moves(dut.o)):
            m.d.sync += [self.was_open.eq(1), self.cack.eq(event.cack), self.newest.eq(event.newest)]
            with m.If(dut.state.losses == 0):
                m.d.sync += self.floor.eq(event.cack)

        behind = (self.newest - self.slot)[: len(self.slot)]
        self.psn = self.named("psn", (self.newest - behind)[: len(self.floor)])
        self.followed = self.named("followed", self.open & (behind < self.height(self.newest)))
        self.is_subject = self.ours & self.followed & (dut.log.subject == self.psn)

    def _model_the_bitmap(self, m):
        """Of the other places it knows only how many are marked lost."""
        model, window = self.dut.bitmap, self.config.window
        request = model.request.payload
        self.free(model.request.ready, model.counted, model.hits, model.found, model.first)
        self.arrived, self.lost, self.others = (
            Signal(name="arrived"),
            Signal(name="lost"),
            Signal(range(window), name="others"),
        )
        *after, self.hit = bitmap.effect(request, self.slot, self.arrived, self.lost)
        ends, op = (
            moves(model.request) & (self.ours | self.opening),
            {each: request.op == each for each in Op},
        )
        is_elsewhere = request.last[: len(self.slot)] != self.slot
        loses, takes = op[Op.LOSE] & model.found & is_elsewhere, op[Op.TAKE] & is_elsewhere
        with m.If(ends):
            m.d.sync += [
                Cat(self.arrived, self.lost).eq(Cat(after)),
                self.others.eq(Mux(op[Op.WIPE], 0, self.others + loses - takes)),
            ]

        self.assume(
            "the_bitmap_finds_truly",
            ends & bitmap.finds(request),
            bitmap.is_found_truly(model, self.slot, self.hit),
        )
        finds_another = op[Op.FIND_LOST] & model.found & (model.first[: len(self.slot)] != self.slot)
        self.assume(
            "the_others_are_counted",
            ends,
            implies(loses, ~self.others.all()),
            implies(finds_another, self.others != 0),
        )
        self.check(
            "requests_are_fit",
            model.request.valid & (self.ours | self.opening),
            bitmap.is_fit(request, window),
        )
        waited = self.past(model.request.valid & ~model.request.ready)
        self.check(
            "requests_stand",
            self.past(model.request.valid),
            implies(waited, model.request.valid & (request.as_value() == self.past(request.as_value()))),
        )

    def _follow_the_packet(self, m):
        event, out, psn = self.dut.event, self.dut.o.payload, self.psn
        place = gap(event.base, psn)
        shown = event.overlaps & (place >= 0) & (place < SACK_BITS) & event.bitmap.bit_select(place[:6], 1)
        tells = (
            self.fresh
            & event.is_credible
            & (shown | (~event.probe & event.is_recent & (event.subject == psn)))
        )
        told = Signal(name="told")
        self.acknowledged = self.named("acknowledged", told | tells)
        self.size = Signal.like(event.size, name="size")
        self.refunded = Signal(name="refunded")  # it has been declared lost, and not taken since
        self.by_sack = Signal(name="by_sack")  # a SACK has declared it lost, and no timeout has come since
        self.is_new = self.kind[Kind.DEPARTURE] & ~event.rtx
        self.declares, self.takes = (self.commits & self.is_subject & each for each in (out.lost, out.taken))
        self.page_now = self.tables.page_table.readers[0].row

        m.d.sync += told.eq(self.acknowledged)
        with m.If(self.declares):
            m.d.sync += [self.refunded.eq(1), self.by_sack.eq(self.by_sack | self.judging)]
        with m.If(self.takes):
            m.d.sync += self.refunded.eq(0)
        with m.If(self.ours & self.inside.at("TIMED_OUT")):
            m.d.sync += self.by_sack.eq(0)
        replaces = self.commits & self.is_new & (event.newest[: len(self.slot)] == self.slot)
        with m.If(replaces | self.opening):
            m.d.sync += [each.eq(0) for each in (told, self.refunded, self.by_sack)]
            m.d.sync += [self.size.eq(event.size), self.page.eq(self.page_now)]

    def _assumptions(self):
        event, fresh, kind, window, height = (
            self.dut.event,
            self.fresh,
            self.kind,
            self.config.window,
            self.height,
        )
        acknowledges, behind = kind[Kind.ACK] | kind[Kind.SACK], gap(event.subject, event.newest)
        self.assume(
            "an_opening_has_nothing_outstanding",
            self.opening,
            event.cack == event.newest,
            ~event.is_credible,
            ~event.goes_back,
        )
        self.assume(
            "the_first_stage_keeps_its_promises",
            fresh,
            ~kind[Kind.LOSS] & ~event.goes_back & ~event.roce,
            event.previous_cack == self.cack,
            (height(self.cack) <= height(event.cack)) & (height(event.cack) <= height(self.newest)),
            implies(event.cack != self.cack, event.progress) & implies(event.progress, acknowledges),
            gap(self.newest, event.newest) == self.is_new,
            implies(event.is_credible, kind[Kind.SACK]),
            implies(event.is_credible & event.is_recent & ~event.probe, (behind >= 0) & (behind <= window)),
            implies(
                event.is_credible & event.overlaps,
                (gap(event.base, event.newest) >= 0) & (gap(event.base, event.newest) < window + SACK_BITS),
            ),
            implies(
                kind[Kind.NACK],
                (height(event.cack) < height(event.subject))
                & (height(event.subject) <= height(event.newest)),
            ),
            implies(kind[Kind.RESEND] | self.is_new, behind == 0),
            implies(kind[Kind.TIMEOUT], gap(event.cack, event.subject) == 1),
        )
        self.assume("mpr_fits_the_window", fresh, event.peer_mpr * MPR_UNIT <= window)
        self.assume("new_packets_fit_the_window", fresh & self.is_new, height(event.newest) <= window)
        again = fresh & kind[Kind.DEPARTURE] & event.rtx
        self.assume("resends_are_recent", again, (behind >= 0) & (behind < window))
        self.assume(
            "resends_keep_their_size",
            again & self.followed & (event.subject == self.psn),
            event.size == self.size,
        )

        log = self.dut.log
        same_page = (event.qp == self.qp) & (log.subject[WORD_SHIFT:] == self.psn[WORD_SHIFT:])
        is_known = self.followed & ~self.inside.at("IDLE") & (same_page | log.write)
        self.assume("a_page_has_one_holder", is_known, (self.page_now == self.page) == same_page)

    def _promises(self):
        out, event, height = self.dut.o.payload, self.dut.event, self.height
        missing = (height(self.psn) > height(event.cack)) & ~self.arrived
        self.check("marked_only_if_acknowledged", self.open & self.arrived, self.followed, self.acknowledged)
        self.check("lost_only_if_missing", self.declares, missing)
        self.check("lost_once_per_resend", self.declares, ~self.refunded)
        self.check("lost_once_by_sacks", self.declares & self.judging, ~self.by_sack)
        self.check("taken_only_if_lost", self.takes, self.refunded)
        self.check("its_size_is_told", self.declares | self.takes, out.logged.size == self.size)
        is_followed = (height(out.subject) != 0) & (height(out.subject) <= height(self.newest))
        self.check("no_other_packet_is_lost_or_taken", self.commits & (out.lost | out.taken), is_followed)
        self.check("resent_only_if_missing", self.takes & out.found, missing)
        reminds = self.commits & out.found & ~out.taken
        self.check(
            "or_else_the_newest_after_a_timeout",
            reminds,
            self.stored.reminds,
            out.subject == self.newest,
            ~event.all_acked,
        )
        is_held = gap(self.state.floor_page, self.psn[WORD_SHIFT:]) >= 0
        self.check("its_page_is_held", self.followed, is_held)
        for each in (Kind.NACK, Kind.TIMEOUT):
            self.cover(f"lost_by_{each.name.lower()}", self.declares & self.kind[each])
