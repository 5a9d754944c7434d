"""Counts for each EV, since the host last took them."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import Out

from ..ethernet.packets import ev_layout
from ..layouts.registers import EV_COUNTS
from ..lib.bits import assign, index_bits, latched, saturate
from ..lib.block import Block
from ..lib.buffers import Fifo
from ..lib.streams import merge, sink
from ..lib.table import Table
from ..paths.evs import EvTables
from ..paths.messages import news_layout


def place_layout(evs: EvTables) -> data.StructLayout:
    """Of an EV in the bitmaps: its context, the context's word, and the bit in that."""
    return data.StructLayout(
        {"bit": evs.bit_bits, "word": evs.row_bits, "context": index_bits(evs.config.peer_contexts)}
    )


class EvCounters(Block):
    """An EV's counts are its peer context's. They also name the QP that was the last to add to them.

    Three tables make a tree: `words` tells which of a context's words in `changed` have a bit set, and those
    bits tell which EVs have counts. What the level above does not vouch for counts as zero. So a search
    skips idle contexts in one step, and only the top needs a wipe. `active` tells which QPs have had news.

    It never refuses `news`, whose sources together offer less than its rate of an update every 3 cycles.
    `taken` is valid as a `take` is taken, which zeroes those counts. `forget` clears a QP's row in `active`.
    """

    news: list[stream.Interface]
    take: stream.Interface
    taken: Any
    forget: stream.Interface

    def __init__(self, evs: EvTables, sources: int) -> None:
        self._evs, config = evs, evs.config
        contexts, qp = config.peer_contexts, index_bits(config.qps)
        entry = data.StructLayout({"counts": EV_COUNTS, "qp": qp, "ev": ev_layout(config)})
        self.words, self.changed = (
            Table("words", evs.rows, contexts),
            Table("changed", evs.width, contexts * evs.rows),
        )
        self.active = Table("active_qps", 1, config.qps)
        self._counts = Table("counts", entry, contexts * config.evs, collisions=False)
        ports = {"take": sink(place_layout(evs)), "taken": Out(entry), "forget": sink(qp)}
        super().__init__({"news": sink(news_layout(config)).array(sources), **ports})

    def build(self, m: Module) -> None:
        evs, layout, tables = (
            self._evs,
            news_layout(self._evs.config),
            (self.words, self.changed, self._counts),
        )
        words, changed, counts = (self.read(m, table) for table in tables)
        queues = [self.add(m, f"queue{number}", Fifo(layout, 8)) for number in range(len(self.news))]
        for port, queue in zip(self.news, queues, strict=True):
            m.d.comb += [queue.i.valid.eq(port.valid), queue.i.payload.eq(port.payload), port.ready.eq(1)]
        first = stream.Signature(layout).create(path=("first",))
        merge(m, [queue.o for queue in queues], first)
        place: Any = Signal(place_layout(evs))
        news: Any = Signal(layout, reset_less=True)
        taking = Signal()

        def rows(where: Any) -> list[Any]:
            return [
                where.as_value()[low_bits:] for low_bits in (evs.bit_bits + evs.row_bits, evs.bit_bits, 0)
            ]

        with m.FSM() as fsm:
            with m.State("IDLE"):
                ev, coming = first.payload.ev, Signal.like(place)
                of_news = Cat(ev.path[: evs.bit_bits], evs.row(first.payload.context, ev.port, ev.path))
                m.d.comb += [first.ready.eq(1), coming.eq(Mux(first.valid, of_news, self.take.payload))]
                m.d.comb += [self.forget.ready.eq(1), self.active.index.eq(self.forget.payload)]
                m.d.comb += self.active.storing.eq(self.forget.valid)
                with m.If(first.valid | self.take.valid):
                    m.d.comb += [
                        each.fetch(row)
                        for each, row in zip((words, changed, counts), rows(coming), strict=True)
                    ]
                    m.d.sync += [place.eq(coming), news.eq(first.payload), taking.eq(~first.valid)]
                    m.next = "LOOK"

            word, bit = (1 << place.word)[: evs.rows], (1 << place.bit)[: evs.width]
            with m.State("LOOK"):
                vouched = Mux((words.row & word).any(), changed.row, 0)
                has_counts = latched(m, "has_counts", (vouched & bit).any())
                now_changed = latched(m, "now_changed", Mux(taking, vouched & ~bit, vouched | bit))
                m.next = "STORE"

            with m.State("STORE"):
                m.d.comb += [table.store(row) for table, row in zip(tables, rows(place), strict=True)]
                m.d.comb += [self.take.ready.eq(taking), self.active.row.eq(1), self.active.index.eq(news.qp)]
                m.d.comb += self.active.storing.eq(~taking)
                m.next = "IDLE"
        self.busy_while(~fsm.ongoing("IDLE"))

        old, added = data.View(EV_COUNTS, Mux(has_counts, counts.row.counts, 0)), news.what
        m.d.comb += [self.taken.eq(counts.row), self.changed.row.eq(now_changed)]
        m.d.comb += self.words.row.eq(Mux(now_changed.any(), words.row | word, words.row & ~word))
        m.d.comb += assign(self._counts.row, qp=news.qp, ev=news.ev)
        m.d.comb += assign(
            self._counts.row.counts,
            **{
                name: saturate(old[name] + added[name], len(old[name]))
                for name in EV_COUNTS.members
                if name != "round_trip"
            },
            round_trip=Mux(added.round_trip == 0, old.round_trip, added.round_trip),
        )
        self.wipe(m, self.words)
        self.wipe(m, self.active)
