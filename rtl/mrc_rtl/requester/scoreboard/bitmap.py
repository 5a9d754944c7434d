"""Two bits for each outstanding packet: whether it has arrived, and whether it waits to be resent."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, enum, stream
from amaranth.lib.wiring import Out

from ...config import NicConfig
from ...layouts.wire import SACK_BITS
from ...lib.bits import count_ones, first_one, index_bits, latched, ones_below
from ...lib.block import Block
from ...lib.streams import sink
from ...lib.table import Table
from ...serial import WORD, WORD_SHIFT, precedes, short_bits, word_row


class Op(enum.Enum, shape=3):
    """Each *hits* some of the PSNs in its range."""

    WIPE = 0  # clears whole words
    PASS = 1  # the cumulative ACK passes them: hits those that had arrived, and clears that bit
    ARRIVE = 2  # they have arrived: hits those that had not
    ARRIVE_SOME = 3  # the same for those whose bit is set in `bitmap`, which starts at `base`
    FIND_HOLE = 4  # hits those with neither bit, and stops at the first word that has any
    FIND_LOST = 5  # likewise for those that are marked lost
    LOSE = 6  # hits those with neither bit, and marks them lost
    TAKE = 7  # unmarks them, and hits those that have not arrived


def _up_to(bit: Value) -> Value:
    return Cat(Const(1), ones_below(bit, WORD))[:WORD]


class PsnBitmap(Block):
    """Carries out an operation on the short PSNs of one QP that are beyond `after`, up to `last`.

    While it has `counted` a word, `hits` is the number in that word. The request is taken with its last word;
    then `found` tells whether that had a hit, and `first` which was the first. Cycles: 3 for each word.
    """

    request: stream.Interface
    counted: Signal
    hits: Signal
    found: Signal
    first: Signal

    def __init__(self, config: NicConfig) -> None:
        self._config, short = config, short_bits(config)
        word = data.StructLayout({"arrived": WORD, "lost": WORD})
        self.words = Table(
            "words", word, config.qps * config.window // WORD, collisions=False, block=config.narrow
        )
        request = {"op": Op, "qp": index_bits(config.qps), "after": short, "last": short}
        ports = {"counted": Out(1), "hits": Out(range(WORD + 1)), "found": Out(1), "first": Out(short)}
        super().__init__(
            {"request": sink(data.StructLayout({**request, "base": short, "bitmap": SACK_BITS})), **ports}
        )

    def build(self, m: Module) -> None:
        request, reader = self.request.payload, self.read(m, self.words)
        old, new, op = reader.row, self.words.row, request.op
        word = Signal(len(self.first) - WORD_SHIFT)
        step = Signal(2)  # it stops at 3
        shown = op == Op.ARRIVE_SOME
        current = Signal.like(word)
        m.d.comb += current.eq(Mux(step == 0, Mux(shown, request.base, request.after)[WORD_SHIFT:], word + 1))

        def row(number: Value) -> Value:
            return word_row(self._config, request.qp, Cat(Const(0, WORD_SHIFT), number))

        hit = Signal(WORD)
        m.d.comb += [new.eq(old), self.words.index.eq(row(word)), reader.index.eq(row(current))]
        m.d.comb += [
            self.found.eq(hit.any()),
            self.hits.eq(count_ones(hit)),
            self.first.eq(Cat(first_one(hit), word)),
        ]

        with m.FSM():
            with m.State("FETCH"), m.If(self.request.valid):
                after, last = request.after[WORD_SHIFT:], request.last[WORD_SHIFT:]
                above = Mux(current == after, ~_up_to(request.after[:WORD_SHIFT]), -precedes(after, current))
                below = Mux(current == last, _up_to(request.last[:WORD_SHIFT]), -precedes(current, last))
                pair = Cat(Const(0, WORD), request.bitmap, Const(0, WORD)).bit_select(
                    step << WORD_SHIFT, 2 * WORD
                )
                pattern = Mux(shown, (pair << request.base[:WORD_SHIFT])[WORD : 2 * WORD], -1)
                mask = latched(m, "mask", (above & below & pattern)[:WORD])
                ends = latched(m, "ends", ~precedes(current, last) | (shown & (step == SACK_BITS // WORD)))
                m.d.comb += reader.fetching.eq(1)
                m.d.sync += word.eq(current)
                m.next = "MODIFY"

            with m.State("MODIFY"):
                m.d.comb += self.words.storing.eq(1)
                m.next = "COUNT"
                missing = mask & ~old.arrived
                with m.Switch(op):
                    with m.Case(Op.PASS):
                        m.d.sync += hit.eq(mask & old.arrived)
                    with m.Case(Op.FIND_HOLE, Op.LOSE):
                        m.d.sync += hit.eq(missing & ~old.lost)
                    with m.Case(Op.FIND_LOST):
                        m.d.sync += hit.eq(mask & old.lost)
                    with m.Default():
                        m.d.sync += hit.eq(missing)

            with m.State("COUNT"):
                searches = (op == Op.FIND_HOLE) | (op == Op.FIND_LOST)
                m.d.comb += [self.counted.eq(1), self.request.ready.eq(ends | (searches & self.found))]
                m.d.sync += step.eq(Mux(self.request.ready, 0, step + ~step.all()))
                m.next = "FETCH"

        with m.Switch(op):
            with m.Case(Op.WIPE):
                m.d.comb += new.eq(0)
            with m.Case(Op.PASS):
                m.d.comb += new.arrived.eq(old.arrived & ~mask)
            with m.Case(Op.ARRIVE, Op.ARRIVE_SOME):
                m.d.comb += new.arrived.eq(old.arrived | mask)
            with m.Case(Op.LOSE):
                m.d.comb += new.lost.eq(old.lost | missing)
            with m.Case(Op.TAKE):
                m.d.comb += new.lost.eq(old.lost & ~mask)
