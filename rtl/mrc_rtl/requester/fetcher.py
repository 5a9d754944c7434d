"""Reads work requests from the send queues."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ..config import NicConfig
from ..dma.bursts import fetch_burst, span_layout
from ..layouts.queues import INDEX_BITS, WQE_BYTES
from ..lib.bits import index_bits, latched, ones_below, saturate, smaller
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from ..lib.table import Table
from ..tables import HostTables, opening_layout
from .state import RequesterTables


def fetch_layout(config: NicConfig) -> data.StructLayout:
    """Whose requests are coming, and in which lane of a beat they start."""
    return data.StructLayout(
        {
            "qp": index_bits(config.qps),
            "lane": range(config.beat_bytes),
            "more": range(fetch_burst(config)),  # after the first
            "is_own": 1,  # the first takes the QP's own row of the pool
        }
    )


class WqeFetcher(Block):
    """In each `turn`, reads the QP's posted requests up to the end of an aligned burst, if there is room.

    A QP always has room for one request. It borrows rows for more only while that leaves as many as it
    holds, so no QP can take the whole pool. A QP without room holds a request, whose completion wakes it.
    Reads overlap. Throughput: a turn every 4 cycles.
    """

    opening: stream.Interface
    turn: stream.Interface
    again: stream.Interface
    span: stream.Interface
    fetch: stream.Interface
    returned: Signal

    def __init__(self, host: HostTables, tables: RequesterTables) -> None:
        self._host, self._tables, config = host, tables, host.config
        super().__init__(
            {
                "opening": sink(opening_layout(config)),
                "turn": sink(index_bits(config.qps)),
                "again": source(index_bits(config.qps)),
                "span": source(span_layout(config)),
                "fetch": source(fetch_layout(config)),
                "returned": In(1),
            }
        )

    def build(self, m: Module) -> None:
        host, config, waits = self._host, self._host.config, self._tables.fetch_waits
        table = Table("requested", INDEX_BITS, config.qps, collisions=False)
        readers = requested, waited, number, settings, posted, completer = (
            self.read(m, table),
            self.read(m, waits),
            self.read(m, host.numbers, "open"),
            self.read(m, host.settings, "sq_address", "log_sq_entries"),
            self.read(m, host.posted),
            self.read(m, self._tables.completer, "completed"),
        )
        again, span, fetch = (Outbox(m, port) for port in (self.again, self.span, self.fetch))
        qp, burst = Signal.like(self.turn.payload), fetch_burst(config)
        burst_bits, shared = len(self.fetch.payload.more), config.request_pool * config.requests
        spare, borrowed = Signal(range(shared + 1), init=shared), Signal(range(burst + 1))
        m.d.sync += spare.eq(spare - borrowed + self.returned)

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    m.d.comb += self.opening.ready.eq(1)
                    m.d.comb += [each.store(self.opening.payload.qp) for each in (table, waits)]
                with m.Elif(self.turn.valid):
                    m.d.comb += [self.turn.ready.eq(1), *(each.fetch(self.turn.payload) for each in readers)]
                    m.d.sync += qp.eq(self.turn.payload)
                    m.next = "LOOK"

            with m.State("LOOK"):
                ring = ones_below(settings.row.log_sq_entries, INDEX_BITS)
                others = latched(m, "others", (posted.row + ~requested.row)[:INDEX_BITS])  # than the first
                held = (requested.row - completer.row.completed)[: index_bits(config.requests) + 1]
                held, entry = latched(m, "held", held), latched(m, "entry", requested.row & ring)
                to_end = latched(m, "to_end", (~requested.row & ring)[:burst_bits])
                with m.If(number.row.open & (posted.row != requested.row)):
                    m.next = "SIZE"
                with m.Else():
                    m.next = "IDLE"

            with m.State("SIZE"):
                wanted = smaller(saturate(others, burst_bits), to_end) if burst_bits else to_end
                after = held + wanted + 1
                more, address = Signal(burst_bits), settings.row.sq_address + entry * WQE_BYTES
                fits = latched(m, "fits", (after <= config.requests) & (after <= spare))
                wanted, address = (
                    latched(m, "wanted", wanted),
                    latched(m, "address", address[: config.address_bits]),
                )
                m.next = "READ"

            with m.State("READ"), m.If(again.free & span.free & fetch.free):
                m.d.comb += [more.eq(Mux(fits, wanted, 0)), table.row.eq(requested.row + more + 1)]
                m.d.comb += waits.store(qp)
                with m.If(fits | (held == 0)):
                    span.post(address=address, length=(more + 1) * WQE_BYTES)
                    fetch.post(qp=qp, lane=address, more=more, is_own=held == 0)
                    m.d.comb += [table.store(qp), borrowed.eq(more + (held != 0))]
                    with m.If(others != more):
                        again.post(qp)
                with m.Else():
                    m.d.comb += waits.row.eq(1)
                    with m.If(~waited.row):  # a request may have completed before that could be seen
                        again.post(qp)
                m.next = "IDLE"
        self.busy_while(~fsm.ongoing("IDLE"))
