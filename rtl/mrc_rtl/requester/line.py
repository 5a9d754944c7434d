"""The QPs that wait for one peer context's window (8.3)."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import enum
from amaranth.lib.wiring import In, Out

from ..config import NicConfig
from ..lib.bits import assign, index_bits
from ..lib.block import Block
from ..lib.table import Table


class Move(enum.Enum, shape=3):
    NONE = 0
    CLEAR = 1  # the context is new
    JOIN = 2  # at the tail
    LEAVE = 3  # from wherever it stands
    ROTATE = 4  # the head, which is not alone, goes to the tail


class Lines(Block):
    """Each line is a list, linked both ways, so that a QP can leave at any time. Only its head may send.

    `look` fetches the place of `qp` and the line of `context`, which are then `line` until the next look.
    One `move` of that QP may follow. It takes one cycle, in which `after` is the line that it leaves.
    """

    qp: Signal
    context: Signal
    look: Signal
    move: Any
    line: Any
    after: Any

    def __init__(self, config: NicConfig, lines: Table) -> None:
        self._lines = lines
        self.nexts, self.priors = (
            Table(name, index_bits(config.qps), config.qps, collisions=False) for name in ("nexts", "priors")
        )
        ports = {"qp": In(index_bits(config.qps)), "context": In(index_bits(config.peer_contexts))}
        super().__init__(
            {**ports, "look": In(1), "move": In(Move), "line": Out(lines.shape), "after": Out(lines.shape)}
        )

    def build(self, m: Module) -> None:
        qp, line, after, lines = self.qp, self.line, self.after, self._lines
        nexts, priors = self.nexts, self.priors
        own, following, prior = (self.read(m, each) for each in (lines, nexts, priors))
        with m.If(self.look):
            m.d.comb += [own.fetch(self.context), following.fetch(qp), prior.fetch(qp)]
            m.d.sync += lines.index.eq(self.context)
        m.d.comb += [
            line.eq(own.row),
            after.eq(line),
            lines.row.eq(after),
            lines.storing.eq(self.move != Move.NONE),
        ]

        def link(first: Any, second: Any) -> None:
            m.d.comb += [nexts.row.eq(second), nexts.store(first), priors.row.eq(first), priors.store(second)]

        with m.Switch(self.move):
            with m.Case(Move.CLEAR):
                m.d.comb += after.eq(0)
            with m.Case(Move.JOIN):
                m.d.comb += assign(after, filled=1, tail=qp)
                with m.If(line.filled):
                    link(line.tail, qp)
                with m.Else():
                    m.d.comb += after.head.eq(qp)
            with m.Case(Move.LEAVE):
                with m.If(line.head == line.tail):
                    m.d.comb += after.filled.eq(0)
                with m.Elif(line.head == qp):
                    m.d.comb += after.head.eq(following.row)
                with m.Elif(line.tail == qp):
                    m.d.comb += after.tail.eq(prior.row)
                with m.Else():
                    link(prior.row, following.row)
            with m.Case(Move.ROTATE):
                m.d.comb += assign(after, head=following.row, tail=qp)
                link(line.tail, qp)
