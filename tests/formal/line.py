"""The lines of QPs, against a model in which each QP knows its context and its place."""

from amaranth import Array, Cat, Const, Signal, Value

from mrc_rtl.lib.bits import index_bits
from mrc_rtl.requester.line import Lines, Move
from mrc_rtl.requester.state import RequesterTables
from tests.formal.harness import Harness, implies


class Queues(Harness):
    """Any moves of any QPs in any contexts, each after a look, with any pauses between."""

    cover_depth = 14

    def build(self, m):
        qps, bits = range(self.config.qps), index_bits(self.config.qps)
        table = RequesterTables(self.config).lines
        self.qp, self.context = Signal(bits, name="qp"), Signal(bits, name="context")
        self.dut = dut = Lines(self.config, table)
        self.rows, self.nexts, self.priors = (
            [self.peek(each, Const(row, bits)) for row in qps] for each in (table, dut.nexts, dut.priors)
        )
        self.add("lines", dut)
        self.table = table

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
        self.no_collisions("nexts", dut.nexts)
        self.no_collisions("priors", dut.priors)

    def is_in(self, qp, context):
        return self.stands[qp] & (self.where[qp] == context)

    def is_at(self, qp, context, place):
        return self.is_in(qp, context) & (self.place[qp] == place)

    def _drive(self, m):
        """As the scheduler does: it chooses a QP, looks, and may then make one move."""
        dut, qp, context = self.dut, self.qp, self.context
        chooses, looks, some_qp, some_context = Signal(), Signal(), Signal.like(qp), Signal.like(context)
        self.looked = Signal(name="looked")
        self.free(chooses, looks, some_qp, some_context, dut.move)
        m.d.comb += [dut.qp.eq(qp), dut.context.eq(context)]
        self.moves = dut.move != Move.NONE
        with m.If(self.moves):
            m.d.sync += self.looked.eq(0)
        with m.Elif(chooses):
            m.d.sync += [qp.eq(some_qp), context.eq(some_context), self.looked.eq(0)]
        with m.Elif(looks):
            m.d.comb += dut.look.eq(1)
            m.d.sync += self.looked.eq(1)

        self.does = does = {how: dut.move == how for how in Move}
        self.assume("a_look_comes_first", self.moves, self.looked, Cat(does.values()).any())
        self.assume("a_line_is_cleared_first", self.moves & ~does[Move.CLEAR], self.cleared[context])
        self.assume("a_qp_stands_in_one_line", does[Move.JOIN], ~self.stands[qp])
        self.assume("only_a_member_leaves", does[Move.LEAVE], self.is_in(qp, context))
        self.assume(
            "only_the_head_rotates", does[Move.ROTATE], self.is_at(qp, context, 0), self.length[context] > 1
        )

    def _follow(self, m):
        qp, context, does, length = self.qp, self.context, self.does, self.length[self.context]
        with m.If(self.moves):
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

    def _describes(self, row, context):
        length = self.length[context]
        ends = self.is_at(row.head, context, 0) & self.is_at(row.tail, context, length - 1)
        return (row.filled == (length != 0)) & implies(row.filled, ends)

    def _promises(self):
        qps = range(self.config.qps)
        ends = ((self.cleared[line], self._describes(self.rows[line], line)) for line in qps)
        self.for_all(self.check, "the_head_is_the_first_and_the_tail_the_last", ends)

        forwards, backwards = [], []
        for each in qps:
            line, place = self.where[each], self.place[each]
            is_last = place == self.length[line] - 1
            forwards.append((self.stands[each] & ~is_last, self.is_at(self.nexts[each], line, place + 1)))
            backwards.append(
                (self.stands[each] & (place != 0), self.is_at(self.priors[each], line, place - 1))
            )
        self.for_all(self.check, "the_links_lead_forwards_through_its_members", forwards)
        self.for_all(self.check, "the_links_lead_backwards_through_its_members", backwards)
        self.cover("the_tail_leaves", self.does[Move.LEAVE] & (self.place[self.qp] != 0))

    def _lemmas(self):
        qps, dut, qp, context = range(self.config.qps), self.dut, self.qp, self.context
        for name, holds in {
            "lines_are_cleared": lambda each: self.cleared[self.where[each]],
            "places_are_in_line": lambda each: self.place[each] < self.length[self.where[each]],
            "places_differ": lambda each: (
                ~Cat(
                    self.is_at(other, self.where[each], self.place[each]) for other in qps if other != each
                ).any()
            ),
        }.items():
            self.for_all(self.lemma, name, ((self.stands[each], holds(each)) for each in qps))

        row, following, prior = (
            Array(Value.cast(each) for each in table)[index]
            for table, index in ((self.rows, context), (self.nexts, qp), (self.priors, qp))
        )
        self.lemma("line_is_fetched", self.looked, dut.line.as_value() == row, self.table.index == context)
        self.lemma(
            "links", self.looked, dut.nexts.readers[0].row == following, dut.priors.readers[0].row == prior
        )
