"""Reads work requests from the send queues."""

from amaranth import Module, Signal
from amaranth.lib import data, stream

from ..config import NicConfig
from ..dma.bursts import span_layout
from ..layouts.queues import INDEX_BITS, WQE, WQE_BYTES
from ..lib.bits import assign, index_bits, ones_below
from ..lib.block import Block
from ..lib.streams import Outbox, fork, sink, source
from ..lib.table import Table
from ..tables import HostTables, opening_layout
from .state import RequesterTables


def fetch_layout(config: NicConfig) -> data.StructLayout:
    """Whose request is coming, and in which lane of a beat it starts."""
    return data.StructLayout({"qp": index_bits(config.qps), "lane": range(config.beat_bytes)})


class Fetcher(Block):
    """In each `turn`, asks for one posted request of that QP, if the NIC has a slot to keep it in.

    It does not wait for the answer, so reads overlap. Throughput: a request every 2 cycles.
    """

    opening: stream.Interface
    turn: stream.Interface
    again: stream.Interface
    span: stream.Interface
    fetch: stream.Interface

    def __init__(self, host: HostTables, tables: RequesterTables) -> None:
        self._config = config = host.config
        self._requested = Table(INDEX_BITS, config.qps)
        self._own = self._requested.reader()
        self._number = host.numbers.reader()
        self._settings = host.settings.reader()
        self._posted = host.posted.reader()
        self._completer = tables.completer.reader()
        super().__init__(
            {
                "opening": sink(opening_layout(config)),
                "turn": sink(index_bits(config.qps)),
                "again": source(index_bits(config.qps)),
                "span": source(span_layout(config)),
                "fetch": source(fetch_layout(config)),
            }
        )

    def build(self, m: Module) -> None:
        table = self.add(m, "requested", self._requested)
        again = Outbox(m, self.again)
        qp = Signal.like(self.turn.payload)
        requested, settings = self._own.row, self._settings.row

        has_slot = (requested - self._completer.row.completed)[:INDEX_BITS] < self._config.requests
        wanted = self._number.row.open & (requested != self._posted.row) & has_slot
        entry = requested & ones_below(settings.log_sq_entries, INDEX_BITS)
        m.d.comb += assign(
            self.span.payload, address=settings.sq_address + entry * WQE_BYTES, length=WQE.size // 8
        )
        m.d.comb += assign(self.fetch.payload, qp=qp, lane=self.span.payload.address)

        asking = Signal()
        asked = fork(m, asking, [self.span, self.fetch])

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    m.d.comb += [self.opening.ready.eq(1), table.store(self.opening.payload.qp)]
                with m.Elif(self.turn.valid & again.free):
                    readers = (self._own, self._number, self._settings, self._posted, self._completer)
                    m.d.comb += [self.turn.ready.eq(1), *(each.fetch(self.turn.payload) for each in readers)]
                    m.d.sync += qp.eq(self.turn.payload)
                    m.next = "ASK"

            with m.State("ASK"):
                m.d.comb += asking.eq(wanted)
                with m.If(asked):
                    m.d.comb += [table.row.eq(requested + 1), table.store(qp)]
                    again.post(qp)
                with m.If(asked | ~wanted):
                    m.next = "IDLE"

        self.busy_while(~fsm.ongoing("IDLE"))
