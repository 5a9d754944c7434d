"""The scoreboard's bitmap, followed through one place in the ring of one QP.

`Walks` proves that `PsnBitmap` does to that place what `effect` says. `Model` stands for it in other proofs.
"""

from amaranth import Cat, Const, Mux, Signal, Value

from mrc_rtl.layouts.wire import SACK_BITS
from mrc_rtl.lib.bits import index_bits
from mrc_rtl.lib.streams import moves
from mrc_rtl.requester.scoreboard.bitmap import Op, PsnBitmap
from mrc_rtl.serial import WORD, WORD_SHIFT
from tests.formal.harness import Harness, implies


def gap(start, end):
    """From one short PSN to another, with a sign."""
    return (end - start)[: max(len(start), len(end))].as_signed()


def is_fit(request, window):
    """What the bitmap asks of a request."""
    span, lead = gap(request.after, request.last), gap(request.base, request.last)
    near = implies(request.op == Op.ARRIVE_SOME, (lead >= 0) & (lead < window + SACK_BITS))
    wipes_all = implies(request.op == Op.WIPE, (request.after == 0) & (request.last == window - 1))
    return (span >= -2 * window) & (span <= window) & near & wipes_all


def within(request, slot):
    """The first PSN with that place in the ring that is beyond `after`, and whether it is in the range."""
    offset = (slot - request.after - 1)[: len(slot)]
    return (request.after + 1 + offset)[: len(request.after)], offset < gap(request.after, request.last)


def effect(request, slot, arrived, lost):
    """The two bits after a request, and whether it hits that place."""
    psn, inside = within(request, slot)
    place, op = gap(request.base, psn), {each: inside & (request.op == each) for each in Op}
    shown = (place >= 0) & (place < SACK_BITS) & request.bitmap.bit_select(place[:6], 1)
    arrives, is_hole, keeps = (
        op[Op.ARRIVE] | (op[Op.ARRIVE_SOME] & shown),
        ~arrived & ~lost,
        request.op != Op.WIPE,
    )
    hit = ((op[Op.FIND_HOLE] | op[Op.LOSE]) & is_hole) | (op[Op.FIND_LOST] & lost) | (op[Op.TAKE] & ~arrived)
    return (
        keeps & ((arrived & ~op[Op.PASS]) | arrives),
        keeps & ((lost & ~op[Op.TAKE]) | (op[Op.LOSE] & is_hole)),
        hit,
    )


def finds(request):
    return request.op.as_value().matches(Op.FIND_HOLE, Op.FIND_LOST, Op.LOSE, Op.TAKE)


def is_found_truly(dut, slot, hit):
    """The first hit is in the range, and at that place only if `hit`. In a range of one, the converse."""
    request = dut.request.payload
    in_range = (gap(request.after, dut.first) > 0) & (
        gap(request.after, dut.first) <= gap(request.after, request.last)
    )
    is_ours, is_single = dut.first[: len(slot)] == slot, gap(request.after, request.last) == 1
    return implies(dut.found, in_range & implies(is_ours, hit)) & implies(is_single & hit, dut.found)


class Model(PsnBitmap):
    """Its ports alone, which a harness drives."""

    def build(self, m):
        pass


class Walks(Harness):
    """Any fit requests of any QP."""

    cover_depth = 20

    def build(self, m):
        config, bits = self.config, index_bits(self.config.window)
        dut = PsnBitmap(config)
        qp, slot = self.witness("qp", index_bits(config.qps)), self.witness("slot", bits)
        rows = range(config.window // WORD)
        words = [self.peek(dut.words, Cat(Const(row, bits - WORD_SHIFT), qp)) for row in rows]
        inside, request = self.add("bitmap", dut), dut.request.payload
        self.offer("request", dut.request)
        self.assume("requests_are_fit", dut.request.valid, is_fit(request, config.window))

        now = [Cat(word[name] for word in words).bit_select(slot, 1) for name in ("arrived", "lost")]
        at, step, word, mask = inside.at, inside["step"], inside["word"], inside["mask"]
        begun = ~at("FETCH") | (step != 0)
        before = [Mux(begun, self.kept(bit, ~begun), bit) for bit in now]
        *after, hit = effect(request, slot, *before)
        ours = dut.request.valid & (request.qp == qp)
        self.check("other_qps_leave_it", self.past(~ours), Cat(now) == self.past(Cat(now)))
        self.check("it_does_what_is_asked", ours & moves(dut.request), Cat(now) == Cat(after))
        self.check(
            "it_finds_truly", ours & moves(dut.request) & finds(request), is_found_truly(dut, slot, hit)
        )
        self.no_collisions("words", dut.words)

        shown = request.op == Op.ARRIVE_SOME
        first, last = Mux(shown, request.base, request.after)[WORD_SHIFT:], request.last[WORD_SHIFT:]
        walked, left = gap(first, word), gap(word, last)
        self.lemma("walking", begun, at(), dut.request.valid, walked >= 0, implies(walked != 0, left >= 0))
        self.lemma(
            "step",
            begun,
            step == Mux(walked + at("FETCH") > 3, 3, walked + at("FETCH")),
            implies(shown, step < 3),
        )
        self.lemma("ends", ~at("FETCH"), inside["ends"] == ((left <= 0) | (shown & (step == 2))))
        self.lemma("no_wrap", begun, walked + left == gap(first, last))
        self.lemma("goes_on", begun & at("FETCH"), left > 0)

        def is_masked(bit):
            psn = Cat(Const(bit, WORD_SHIFT) if isinstance(bit, int) else bit, word)
            place = gap(request.base, psn)
            in_bitmap = (place >= 0) & (place < SACK_BITS) & request.bitmap.bit_select(place[:6], 1)
            return (gap(request.after, psn) > 0) & (gap(psn, request.last) >= 0) & (~shown | in_bitmap)

        self.lemma("mask", ~at("FETCH"), mask == Cat(is_masked(bit) for bit in range(WORD)))
        current = Cat(Value.cast(each) for each in words).word_select(word[: bits - WORD_SHIFT], 2 * WORD)
        self.lemma("fetched", ours & at("MODIFY"), dut.words.readers[0].row.as_value() == current)

        psn = Mux(request.op == Op.WIPE, slot, within(request, slot)[0])
        is_done = Signal(name="is_done")
        m.d.comb += is_done.eq(gap(psn[WORD_SHIFT:], word) >= at("MODIFY"))
        self.lemma("so_far", ours & begun, Cat(now) == Mux(is_done, Cat(after), Cat(before)))
        hits, is_here = inside["hit"], psn[WORD_SHIFT:] == word
        self.lemma("hits", at("COUNT"), (hits & ~mask) == 0)
        in_word = ours & at("COUNT") & finds(request) & is_here
        self.lemma("our_hit", in_word, hits.bit_select(slot[:WORD_SHIFT], 1) == hit)
        self.lemma(
            "no_hit_missed",
            ours & begun & finds(request) & (gap(request.after, request.last) == 1) & hit,
            ~is_done | (is_here & at("COUNT")),
        )
