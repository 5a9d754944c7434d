"""The QPs that wait for one peer context's window (8.3)."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import enum, stream

from ..config import NicConfig
from ..lib.bits import assign, index_bits
from ..lib.block import Block
from ..lib.streams import sink
from ..lib.table import Table


class Move(enum.Enum, shape=2):
    CLEAR = 0  # the context is new
    JOIN = 1  # at the tail
    LEAVE = 2  # from wherever it stands
    ROTATE = 3  # the head goes to the tail


class Lines(Block):
    """Each line is a ring, linked both ways, so that a QP can leave at any time. Only its head may send.

    `look` fetches a QP's place, and `row` and `has_company` then describe its line. A `move` is for that QP,
    and `after` is the line when it is taken. Cycles: 3 to join a line that is not empty, and otherwise 1.
    """

    move: stream.Interface

    def __init__(self, config: NicConfig, lines: Table, qp: Value, context: Value) -> None:
        super().__init__({"move": sink(Move)})
        self._lines, self._qp, self._context = lines, qp, context
        self._nexts, self._priors = (
            Table(index_bits(config.qps), config.qps, collisions=False) for _ in "ab"
        )
        self._line, self._next, self._prior = (each.reader() for each in (lines, self._nexts, self._priors))
        self._looking, self._wanted = Signal(name="looking"), Signal(len(context), name="wanted")
        self.row: Any = self._line.row
        self.after: Any = lines.row
        self.has_company = self._next.row != qp

    def look(self, context: Value) -> list[Any]:
        return [self._looking.eq(1), self._wanted.eq(context)]

    def build(self, m: Module) -> None:
        nexts, priors = self.add(m, "nexts", self._nexts), self.add(m, "priors", self._priors)
        qp, line, following, prior = self._qp, self.row, self._next.row, self._prior.row
        step = Signal(2)

        def link(first: Value, second: Value) -> None:
            m.d.comb += [nexts.row.eq(second), nexts.store(first), priors.row.eq(first), priors.store(second)]

        with m.If(self._looking):
            m.d.comb += [self._line.fetch(self._wanted), self._next.fetch(qp), self._prior.fetch(qp)]

        m.d.comb += assign(self.after, filled=1, head=Mux(line.head == qp, following, line.head))
        with m.If(self.move.valid):
            m.d.comb += self.move.ready.eq(1)
            with m.Switch(self.move.payload):
                with m.Case(Move.CLEAR):
                    m.d.comb += self.after.filled.eq(0)
                with m.Case(Move.LEAVE):
                    link(prior, following)
                    m.d.comb += self.after.filled.eq(self.has_company)
                with m.Case(Move.JOIN), m.If(~line.filled):
                    link(qp, qp)
                    m.d.comb += self.after.head.eq(qp)
            with m.If((self.move.payload == Move.JOIN) & line.filled):
                m.d.sync += step.eq(Mux(step[1], 0, step + 1))
                m.d.comb += self.move.ready.eq(step[1])
                with m.If(step == 0):
                    m.d.comb += self._prior.fetch(line.head)
                with m.Elif(step[0]):
                    link(prior, qp)
                with m.Else():
                    link(qp, line.head)
            with m.Else():
                m.d.comb += self._lines.store(self._context)
