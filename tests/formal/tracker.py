"""The responder's reorder tracker, followed through the life of one PSN of one QP."""

from amaranth import Cat, Const, Mux, Signal
from amaranth.lib import data

from mrc_rtl.ethernet.packets import Kind
from mrc_rtl.layouts import wire
from mrc_rtl.layouts.registers import Counter
from mrc_rtl.layouts.wire import PSN_BITS, SACK_BITS, Opcode, Syndrome
from mrc_rtl.lib.bits import index_bits
from mrc_rtl.lib.streams import moves
from mrc_rtl.lib.table import Table
from mrc_rtl.responder.messages import Answer
from mrc_rtl.responder.tracker import Tracker
from mrc_rtl.serial import WORD, WORD_SHIFT
from mrc_rtl.tables import HostTables
from tests.formal.harness import Harness, distance, implies, is_after
from tests.rtl.harness import PSN_MODULUS


class Reordering(Harness):
    """Any packets of any QP in any order, any stalls, and any QP opened again at any time with any PSN.

    `arrived` and `written` are the witness's history. All before a QP's first PSN counts as arrived. A PSN
    comes round again after 2^24, so its history is forgotten while it lies 2^22 to 2^23 ahead of the cack.
    """

    cover_depth = 120

    def build(self, m):
        config = self.config
        host, failed = HostTables(config), Table("failed", 1, config.qps)
        self.dut = dut = Tracker(host, failed)
        self.qp, self.psn = self.witness("qp", index_bits(config.qps)), self.witness("psn", PSN_BITS)
        self.stored = self.peek(dut.states, self.qp)
        words = config.window // WORD
        rows = (Cat(Const(row, index_bits(words)), self.qp) for row in range(words))
        self.ring = self.named("ring", Cat(self.peek(dut.bitmap, row).arrived for row in rows))
        self.inside = self.add("tracker", dut)
        self.wiping = self.inside["wiped"]

        self.settings, self.failed = host.settings, failed
        self.scribble(host.settings)
        self.scribble(failed)
        self.offer("opening", dut.opening)
        self.offer("packet", dut.i)
        self.readies = (dut.placement.ready, dut.reply.ready, dut.immediate.ready, dut.stash_has_room)
        self.free(*self.readies, dut.penalty)
        in_range = dut._settings.row.mpr * wire.MPR_UNIT <= config.window
        self.assume("mpr_fits_the_window", self.inside.at("CLASSIFY"), in_range)

        self._follow(m)
        self._promises()
        self.no_collisions("bitmap", dut.bitmap)
        self._control_lemmas()
        self._bitmap_lemmas()
        self._sack_lemmas()

    def story(self):
        def opening(psn):
            return self.dut.opening, {"psn": psn % PSN_MODULUS}

        def packet(psn, kind=Kind.WRITE, **more):
            good = {"kind": kind, "syndrome": Syndrome.ACK, "length": 4, "beats": 1}
            return self.dut.i, {"psn": psn % PSN_MODULUS, **good, **more}

        self.fill(self.settings, mpr=1, sack_threshold=10_000)
        self.steer(self.failed.storing, 1)
        for ready in self.readies:
            self.steer(ready, 1)
        window = self.config.window
        self.tell(
            *(opening(-window), packet(-window), packet(0)),
            *(
                opening(-1),
                packet(0, ack_request=1),
                packet(0),
                packet(-1, ack_request=1, immediate={"valid": 1}),
            ),
            *(opening(0), packet(0, Kind.PROBE), packet(0, Kind.DISCARD)),
        )

    def _follow(self, m):
        dut, at, packet = self.dut, self.inside.at, self.dut._packet
        opened, self.arrived, self.written = (Signal(name=name) for name in ("opened", "arrived", "written"))
        self.opening = at("OPEN") & (dut.opening.payload.qp == self.qp)
        self.open = self.named("open", opened & ~self.opening)
        self.ours = self.open & (packet.qp == self.qp)
        self.is_witness = self.ours & (packet.psn == self.psn)

        # The QP's state is in a register while one of its packets is in hand, and otherwise in RAM.
        self.passes_through = (packet.kind == Kind.DISCARD) | (packet.kind == Kind.FENCE)
        self.in_hand = self.named("in_hand", self.ours & ~at("IDLE", "OPEN", "LOAD"))
        self.state = data.View(dut._state.shape(), Mux(self.in_hand, dut._state, self.stored))
        self.ahead = self.named("ahead", distance(self.state.cack + 1, self.psn))

        self.takes = self.is_witness & dut.events[Counter.PACKETS_PLACED]
        self.writes = moves(dut.placement) & (dut.placement.payload.length != 0)
        with m.If(self.ahead[-2:] == 1):
            m.d.sync += [self.arrived.eq(0), self.written.eq(0)]
        with m.If(self.takes):
            m.d.sync += self.arrived.eq(1)
        with m.If(self.is_witness & self.writes):
            m.d.sync += self.written.eq(1)
        with m.If(self.opening):
            m.d.sync += [opened.eq(1), self.written.eq(0)]
            m.d.sync += self.arrived.eq(~is_after(self.psn, dut.opening.payload.psn - 1))

    def _promises(self):
        dut, packet, placement = self.dut, self.dut._packet, self.dut.placement.payload
        psn, arrived = self.psn, self.arrived

        self.check("taken_once", self.takes, ~arrived)
        self.check("written_once", self.is_witness & self.writes, arrived, ~self.written)
        self.check("duplicate_only_if_arrived", self.is_witness & dut.events[Counter.DUPLICATES], arrived)
        self.check(
            "written_only_if_checked",
            self.writes,
            packet.syndrome == Syndrome.ACK,
            ~packet.overflowed,
            ~packet.kind.as_value().matches(Kind.DISCARD, Kind.FENCE, Kind.PROBE, Kind.TRIMMED),
            placement.address == packet.bus_address,
            placement.length == packet.length,
        )

        acks = self.ours & dut.placement.valid & (placement.then.answer == Answer.ACK)
        through = placement.then.psn - (placement.then.syndrome != Syndrome.ACK)
        self.check("ack_passes_only_arrivals", acks & ~is_after(psn, through), arrived)

        sacks = self.ours & dut.reply.valid & (dut.reply.payload.opcode == Opcode.SACK)
        sack = wire.decode(wire.SETH, dut.reply.payload.extension)
        place = distance(sack.cack_psn + sack.sack_offset.as_signed(), psn)
        shown, bit = sacks & (place < SACK_BITS), sack.bitmap.bit_select(place[:6], 1)
        trigger = distance(sack.cack_psn + sack.ack_psn_offset.as_signed(), psn) == 0
        self.check("cack_passes_only_arrivals", sacks & ~is_after(psn, sack.cack_psn), arrived)
        self.check("cack_stops_only_at_a_hole", sacks & (distance(sack.cack_psn, psn) == 1), ~arrived)
        self.check("sack_bit_only_if_arrived", shown & bit, arrived)
        self.check("sack_bit_if_arrived", shown & arrived, bit)
        self.check("sack_trigger_has_arrived", sacks & ~sack.probe_reply & trigger, arrived)

        self.cover("sack_bit_across_the_wrap", shown & bit & (sack.cack_psn > psn))
        self.cover("cack_across_the_wrap", acks & (through == psn) & (self.stored.cack > psn) & self.written)
        self.cover("duplicate_of_a_write", self.is_witness & self.written & dut.events[Counter.DUPLICATES])
        self.cover("end_of_the_window", self.takes & (self.ahead == self.config.window - 1))

    def _control_lemmas(self):
        dut, at, packet, outcome = self.dut, self.inside.at, self.dut._packet, self.dut._outcome
        classified = ~at("IDLE", "OPEN", "LOAD", "LOOK", "CLASSIFY")
        is_probe = packet.kind == Kind.PROBE
        self.lemma("states", Const(1), at(), implies(~at("OPEN"), self.wiping == 0))
        self.lemma("opening_stands", at("OPEN"), dut.opening.valid)
        self.lemma("nothing_served", ~at("ANSWER"), self.inside["served"] == 0)
        self.lemma("no_outcome_yet", at("LOAD", "LOOK", "CLASSIFY", "REFUSE"), outcome.as_value() == 0)
        self.lemma("passes_through", classified & self.passes_through, at("ANSWER"), outcome.as_value() == 0)
        self.lemma("advances_for_a_new_packet", at("STASH", "ADVANCE", "PASS"), outcome.placed)
        self.lemma("sack_is_planned", at("STASH", "ADVANCE", "PASS", "PLAN"), ~outcome.sack)
        self.lemma("sack_is_gathered", at("ANCHOR", "GATHER"), outcome.sack)
        self.lemma(
            "sack_has_a_cause",
            at("PLAN") | (classified & outcome.sack),
            is_probe | outcome.placed | outcome.duplicate,
        )
        self.lemma(
            "placed_was_checked",
            classified & outcome.placed,
            packet.syndrome == Syndrome.ACK,
            ~packet.overflowed,
            ~is_probe,
            ~outcome.duplicate,
            packet.kind != Kind.TRIMMED,
        )
        self.lemma("refusal_is_a_nak", self.open, self.state.refusal != Syndrome.ACK)

    def _bitmap_lemmas(self):
        dut, at, packet, outcome = self.dut, self.inside.at, self.dut._packet, self.dut._outcome
        state, ahead, arrived, window = self.state, self.ahead, self.arrived, self.config.window
        start = dut.opening.payload.psn - 1
        wiped = (
            implies(self.wiping > row, self.ring.word_select(row, WORD) == 0) for row in range(window // WORD)
        )
        self.lemma(
            "opening",
            self.opening,
            distance(start, dut._state.cack) == 0,
            dut._state.max_rcv == dut._state.cack,
            dut._state.refusal == 0,
            *wiped,
        )
        ours, inside, word, stored = self.ours, self.inside, dut._word.row.arrived, self.stored
        fields = ("cack", "max_rcv", "refusal", "refused_psn")
        self.lemma("fetched", ours & at("LOAD"), dut._own.row == stored)
        next_is_fetched, is_next = inside["next_is_fetched"], dut.i.payload.qp == self.qp
        self.lemma("next_waits", next_is_fetched, dut.i.valid, at("ANCHOR", "GATHER", "ANSWER"))
        self.lemma("next_fetched", next_is_fetched & is_next, dut._own.row == stored)
        self.lemma(
            "unchanged",
            self.in_hand & (self.passes_through | at("LOOK", "CLASSIFY")),
            *(state[each] == stored[each] for each in fields),
        )
        self.lemma("word", ours & at("LOAD", "LOOK", "CLASSIFY"), word == self._word(packet.psn))
        is_followed = packet.psn[:WORD_SHIFT].all() | self._bit(packet.psn + 1)
        self.lemma(
            "looked",
            ours & at("CLASSIFY"),
            inside["ahead"] == distance(state.cack + 1, packet.psn),
            inside["is_marked"] == self._bit(packet.psn),
            inside["is_newest"] == is_after(packet.psn, state.max_rcv),
            inside["is_followed"] == is_followed,
            distance(packet.psn, dut._expected) == 1,
        )
        will_advance = at("STASH") & (inside["ahead"] == 0) & ~inside["is_newest"] & inside["is_followed"]
        advancing = self.in_hand & (at("ADVANCE", "PASS") | will_advance)
        self.lemma("advancing", advancing, distance(state.cack, dut._expected) == 1)
        self.lemma("advancing_word", self.in_hand & at("ADVANCE", "PASS"), word == self._word(dut._expected))
        first, stop = dut._expected[:WORD_SHIFT], inside["stop"]
        run = (
            implies((first <= bit) & (bit < stop), word[bit]) & implies(stop == bit, ~word[bit])
            for bit in range(WORD)
        )
        self.lemma("run", self.in_hand & at("PASS"), first <= stop, stop <= WORD, *run)

        reach = self.named("reach", distance(state.cack, state.max_rcv))
        bits = index_bits(window)
        self.lemma("max_rcv", self.open, reach <= window)
        self.lemma_for_all(
            "nothing_beyond_max_rcv",
            self.open,
            lambda slot: implies(self._bit(slot), (slot - state.cack - 1)[:bits] < reach),
            used_for=[each[:bits] for each in (state.max_rcv + 1, state.max_rcv + 2, self.psn)],
        )
        self.lemma("hole_after_cack", self.open & ~advancing, ~self._bit(state.cack + 1))
        self.lemma("behind", self.open & ahead[-1], arrived)
        self.lemma("in_the_window", self.open & (ahead < window), self._bit(self.psn) == arrived)
        self.lemma("beyond_the_window", self.open & (ahead >= window) & (ahead[-2:] == 0), ~arrived)
        self.lemma("written_has_arrived", self.open & self.written, arrived)

        handled = self.in_hand & self.is_witness
        self.lemma(
            "placed",
            handled & outcome.placed,
            arrived,
            distance(self.psn, state.max_rcv) < window,
            implies(self.written, self.inside["served"][0]),
        )
        self.lemma("duplicate", handled & outcome.duplicate, arrived, ahead[-1] | (ahead < window))

    def _sack_lemmas(self):
        dut, at, packet, state = self.dut, self.inside.at, self.dut._packet, self.state
        base, bits, gathered = dut._sack_base, dut._sack_bits, self.inside["gathered"]
        sacking = self.in_hand & dut._outcome.sack
        offset = distance(state.cack, packet.psn).as_signed()
        self.lemma(
            "sack_is_in_the_window",
            sacking,
            distance(state.cack, base) <= self.config.window - SACK_BITS,
            (packet.kind == Kind.PROBE) | (offset == offset[:16].as_signed()),
        )
        self.lemma("anchor", sacking & at("ANCHOR"), ~is_after(state.cack, state.lowest_unsacked))
        words = [self._word(base + WORD * index) for index in range(SACK_BITS // WORD + 1)]
        wanted = (Cat(words) >> base[:WORD_SHIFT])[:SACK_BITS]
        in_order = (state.max_rcv == state.cack) & (base == state.cack) & (bits == 0)
        self.lemma("gathered", sacking & at("ANSWER"), in_order | (bits == wanted))
        for count, word in enumerate(words, 1):
            self.lemma(
                f"gathering_{count}",
                sacking & at("GATHER") & (gathered == count),
                dut._word.row.arrived == word,
                *([self.inside["lower"] == words[count - 2]] if count > 1 else []),
                *([bits[WORD:] == wanted[:WORD]] if count > 2 else []),
            )

    def _bit(self, number):
        return self.ring.bit_select(number[: index_bits(self.config.window)], 1)

    def _word(self, number):
        return self.ring.word_select(number[WORD_SHIFT : index_bits(self.config.window)], WORD)
