"""Shares out the packet log."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ..lib.bits import assign, index_bits
from ..lib.block import Block
from ..lib.free_list import FreeList
from ..lib.table import Table
from ..serial import WORD_SHIFT
from .state import RequesterTables, log_pages, page_bits, shared_pages


class LogPages(Block):
    """A QP holds the pages of a run of PSNs, which grows as it sends and shrinks as they are acknowledged.

    It always has a right to one page. It gets more only while that leaves as many as it holds, so QPs whose
    peers are dead cannot take them all.

    `look` fetches what `qp` holds. Two cycles later the outputs are valid, and then it may `take` the page
    numbered `page`, if one is `ready`, or `free` its oldest.
    """

    qp: Signal
    look: Signal
    page: Signal
    take: Signal
    free: Signal
    holds_any: Signal
    oldest: Signal
    may_take: Signal
    ready: Signal

    def __init__(self, tables: RequesterTables) -> None:
        self._tables, config = tables, tables.config
        numbers = {
            "qp": In(index_bits(config.qps)),
            "page": In(page_bits(config)),
            "oldest": Out(page_bits(config)),
        }
        strobes = {name: In(1) for name in ("look", "take", "free")}
        super().__init__(numbers | strobes | {name: Out(1) for name in ("holds_any", "may_take", "ready")})

    def build(self, m: Module) -> None:
        tables, config = self._tables, self._tables.config
        holding = data.StructLayout(
            {"count": range((config.window >> WORD_SHIFT) + 3), "oldest": len(self.page)}
        )
        holdings = Table("holdings", holding, config.qps, collisions=False)
        own, first = self.read(m, holdings), self.read(m, tables.page_table)
        pages = self.add(m, "free_pages", FreeList(log_pages(config)))
        spare = Signal(range(shared_pages(config) + 1), init=shared_pages(config))
        qp, looked, held = Signal.like(self.qp), Signal(), own.row
        self.busy_while(looked)

        m.d.sync += looked.eq(self.look)
        with m.If(self.look):
            m.d.comb += own.fetch(self.qp)
            m.d.sync += qp.eq(self.qp)
        with m.If(looked):
            m.d.comb += first.fetch(tables.page_row(qp, held.oldest))
            m.d.sync += [
                self.holds_any.eq(held.count.any()),
                self.may_take.eq(held.count < spare),  # so one is always spare, and a first page is allowed
            ]
        m.d.comb += [self.oldest.eq(held.oldest), self.ready.eq(pages.available)]

        m.d.comb += [pages.take.eq(self.take), pages.give.eq(self.free), pages.given.eq(first.row)]
        m.d.comb += [
            tables.page_table.row.eq(pages.row),
            assign(tables.page_owners.row, qp=qp, page=self.page),
        ]
        with m.If(self.take):
            m.d.comb += [
                tables.page_table.store(tables.page_row(qp, self.page)),
                tables.page_owners.store(pages.row),
            ]
            m.d.comb += assign(
                holdings.row, count=held.count + 1, oldest=Mux(self.holds_any, held.oldest, self.page)
            )
            m.d.comb += holdings.store(qp)
            m.d.sync += spare.eq(spare - self.holds_any)
        with m.Elif(self.free):
            m.d.comb += [
                assign(holdings.row, count=held.count - 1, oldest=held.oldest + 1),
                holdings.store(qp),
            ]
            m.d.sync += spare.eq(spare + (held.count != 1))
        self.wipe(m, holdings)
