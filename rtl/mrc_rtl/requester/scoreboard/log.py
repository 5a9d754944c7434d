"""The latest transmission of each outstanding packet, in pages of a pool."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib.wiring import In, Out

from ...lib.bits import index_bits
from ...lib.block import Block
from ...lib.table import Table
from ...serial import WORD, WORD_SHIFT, short_bits
from ..state import RequesterTables, log_pages
from .events import transmission_layout


class PacketLog(Block):
    """`look` makes `psn` of `qp` the `subject`. From two cycles later `entry` is that packet's, and `write`
    replaces it. A page stays as it was after it has been freed, and `is_intact` until another takes it.
    """

    look: Signal
    qp: Signal
    psn: Signal
    subject: Signal
    entry: Any
    is_intact: Signal
    write: Signal
    written: Any

    def __init__(self, tables: RequesterTables) -> None:
        self._tables, config = tables, tables.config
        entry, short = transmission_layout(config), short_bits(config)
        self.entries = Table("log", entry, WORD * log_pages(config), collisions=False)
        inputs = {
            "look": In(1),
            "qp": In(index_bits(config.qps)),
            "psn": In(short),
            "write": In(1),
            "written": In(entry),
        }
        super().__init__({**inputs, "subject": Out(short), "entry": Out(entry), "is_intact": Out(1)})

    def build(self, m: Module) -> None:
        tables, entries = self._tables, self.entries
        page, owner, entry = (self.read(m, each) for each in (tables.page_table, tables.page_owners, entries))
        qp, paged = Signal.like(self.qp), Signal()
        m.d.sync += paged.eq(self.look)
        m.d.comb += [
            page.index.eq(tables.page_row(self.qp, self.psn[WORD_SHIFT:])),
            page.fetching.eq(self.look),
        ]
        with m.If(self.look):
            m.d.sync += [qp.eq(self.qp), self.subject.eq(self.psn)]
        row = Cat(self.subject[:WORD_SHIFT], page.row)
        m.d.comb += [
            entry.index.eq(row),
            entry.fetching.eq(paged),
            owner.index.eq(page.row),
            owner.fetching.eq(paged),
        ]
        m.d.comb += [entries.index.eq(row), entries.storing.eq(self.write), entries.row.eq(self.written)]
        m.d.comb += self.entry.eq(entry.row)
        m.d.comb += self.is_intact.eq((owner.row.qp == qp) & (owner.row.page == self.subject[WORD_SHIFT:]))
