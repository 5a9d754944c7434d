"""The lines of QPs, against a model in which each QP knows its context and its place."""

from amaranth import Array, Cat, Const, Mux, Signal, Value

from mrc_rtl.lib.bits import index_bits
from mrc_rtl.lib.streams import moves
from mrc_rtl.lib.table import Table
from mrc_rtl.requester.line import Lines, Move
from mrc_rtl.requester.state import line_layout
from tests.formal.harness import Harness, implies


class Rings(Harness):
    """Any moves of any QPs in any contexts, each after a look, with any pauses between."""

    cover_depth = 14

    def build(self, m):
        qps, bits = range(self.config.qps), index_bits(self.config.qps)
        table = Table(line_layout(self.config), len(qps))
        self.qp, self.context = qp, context = Signal(bits, name="qp"), Signal(bits, name="context")
        self.dut = dut = Lines(self.config, table, qp, context)
        self.rows, self.nexts, self.priors = (
            [self.peek(each, Const(row, bits)) for row in qps] for each in (table, dut._nexts, dut._priors)
        )
        self.step = self.add("lines", dut)["step"]
        self.add("table", table)

        self.cleared = Array(Signal(name=f"cleared{each}") for each in qps)
        self.stands = Array(Signal(name=f"stands{each}") for each in qps)
        self.where, self.place = (
            Array(Signal(bits, name=f"{name}{each}") for each in qps) for name in ("where", "place")
        )
        self.length = Array(
            self.named(f"length{line}", sum(self.is_in(each, line) for each in qps)) for line in qps
        )
        self._drive(m)
        self._follow(m)
        self._promises()
        self._lemmas()
        self.no_collisions("nexts", dut._nexts, dut._next)
        self.no_collisions("priors", dut._priors, dut._prior)

    def is_in(self, qp, context):
        return self.stands[qp] & (self.where[qp] == context)

    def is_at(self, qp, context, place):
        return self.is_in(qp, context) & (self.place[qp] == place)

    def _drive(self, m):
        """As the sender does: it chooses a QP, looks, and may then make one move. CLEAR needs no look."""
        dut, qp, context, move = self.dut, self.qp, self.context, self.dut.move
        chooses, looks, some_qp, some_context = Signal(), Signal(), Signal.like(qp), Signal.like(context)
        self.looked = Signal(name="looked")
        self.free(chooses, looks, some_qp, some_context)
        self.offer("move", move)
        with m.If(move.valid):
            m.d.sync += self.looked.eq(self.looked & ~move.ready)
        with m.Elif(chooses):
            m.d.sync += [qp.eq(some_qp), context.eq(some_context), self.looked.eq(0)]
        with m.Elif(looks):
            m.d.comb += dut.look(context)
            m.d.sync += self.looked.eq(1)

        self.does = does = {how: move.valid & (move.payload == how) for how in Move}
        self.assume("a_look_comes_first", move.valid & ~does[Move.CLEAR], self.looked, self.cleared[context])
        self.assume("a_qp_stands_in_one_line", does[Move.JOIN], ~self.stands[qp])
        self.assume("only_a_member_leaves", does[Move.LEAVE], self.is_in(qp, context))
        self.assume("only_the_head_rotates", does[Move.ROTATE], self.is_at(qp, context, 0))

    def _follow(self, m):
        qp, context, does, length = self.qp, self.context, self.does, self.length[self.context]
        with m.If(moves(self.dut.move)):
            for each in range(self.config.qps):
                with m.If(self.is_in(each, context)):
                    with m.If(does[Move.CLEAR]):
                        m.d.sync += self.stands[each].eq(0)
                    with m.Elif(~does[Move.JOIN] & (self.place[each] > self.place[qp])):
                        m.d.sync += self.place[each].eq(self.place[each] - 1)
            with m.If(does[Move.CLEAR]):
                m.d.sync += self.cleared[context].eq(1)
            with m.Elif(does[Move.JOIN]):
                m.d.sync += [self.stands[qp].eq(1), self.where[qp].eq(context), self.place[qp].eq(length)]
            with m.Elif(does[Move.LEAVE]):
                m.d.sync += self.stands[qp].eq(0)
            with m.Else():
                m.d.sync += self.place[qp].eq(length - 1)

    def _for_all(self, add, name, cases):
        """One property, which is covered if any of its cases is."""
        cases = list(cases)
        add(name, Cat(when for when, _ in cases).any(), *(implies(when, then) for when, then in cases))

    def _describes(self, row, context):
        return (row.filled == (self.length[context] != 0)) & implies(
            row.filled, self.is_at(row.head, context, 0)
        )

    def _promises(self):
        qps, dut = range(self.config.qps), self.dut
        heads = ((self.cleared[line], self._describes(self.rows[line], line)) for line in qps)
        self._for_all(self.check, "the_head_is_the_first", heads)

        forwards, backwards = [], []
        for each in qps:
            line, place = self.where[each], self.place[each]
            last = self.length[line] - 1
            makes_way = self.step[1] & (line == self.context) & (place == last)
            follows = self.is_at(self.nexts[each], line, Mux(place == last, 0, place + 1))
            precedes = self.is_at(self.priors[each], line, Mux(place == 0, last, place - 1))
            forwards.append((self.stands[each], Mux(makes_way, self.nexts[each] == self.qp, follows)))
            backwards.append((self.stands[each], precedes))
        self._for_all(self.check, "the_ring_leads_forwards_through_its_members", forwards)
        self._for_all(self.check, "the_ring_leads_backwards_through_its_members", backwards)

        member = self.looked & self.is_in(self.qp, self.context)
        self.check("company_is_told", member, dut.has_company == (self.length[self.context] > 1))
        self.cover("the_tail_leaves", self.does[Move.LEAVE] & (self.place[self.qp] != 0))
        self.cover("a_line_turns", self.does[Move.ROTATE] & dut.has_company)

    def _lemmas(self):
        qps, dut, qp, context, step = range(self.config.qps), self.dut, self.qp, self.context, self.step
        for name, holds in {
            "lines_are_cleared": lambda each: self.cleared[self.where[each]],
            "places_are_in_line": lambda each: self.place[each] < self.length[self.where[each]],
            "places_differ": lambda each: (
                ~Cat(
                    self.is_at(other, self.where[each], self.place[each]) for other in qps if other != each
                ).any()
            ),
        }.items():
            self._for_all(self.lemma, name, ((self.stands[each], holds(each)) for each in qps))

        row, following, prior = (
            Array(Value.cast(each) for each in table)[index]
            for table, index in ((self.rows, context), (self.nexts, qp), (self.priors, qp))
        )
        last = self.length[context] - 1
        self.lemma("line_is_fetched", self.looked, dut.row.as_value() == row)
        self.lemma("links", self.looked & (step == 0), dut._next.row == following, dut._prior.row == prior)
        self.lemma("joining", step != 0, step != 3, self.does[Move.JOIN], dut.row.filled)
        self.lemma("tail_is_fetched", step[0], self.is_at(dut._prior.row, context, last))
        self.lemma("half_linked", step[1], self.is_at(prior, context, last))
