"""Checks each fetched work request, gives it its PSNs, and keeps it in the pool."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream

from ..config import MAX_MESSAGE_BYTES
from ..dma.reader import beat_layout
from ..layouts.queues import WQE, WQE_BYTES, Operation, Status
from ..layouts.wire import PSN_BITS
from ..lib.bits import assign, copy, index_bits, latched
from ..lib.block import Block
from ..lib.free_list import FreeList
from ..lib.streams import Outbox, sink, source
from ..regions import RegionCheck
from ..tables import HostTables, mtu_bytes, mtu_shift, opening_layout
from .fetcher import fetch_layout
from .state import RequesterTables, request_rows, slot_bits


class WqeValidator(Block):
    """A QP's requests are a linked list that ends in an empty row. A new one fills that row, and takes
    another from the free list, to which the completer returns each as `freed`.

    A request that fails a check is kept too, with its status, so that it completes in its turn. The QP is
    woken when a whole burst has been kept. Throughput: a request every 4 cycles, or its beats and 3 more.
    """

    opening: stream.Interface
    fetch: stream.Interface
    beats: stream.Interface
    freed: stream.Interface
    wake: stream.Interface

    def __init__(self, host: HostTables, tables: RequesterTables) -> None:
        self._host, self._tables, config = host, tables, host.config
        super().__init__(
            {
                "opening": sink(opening_layout(config)),
                "fetch": sink(fetch_layout(config)),
                "beats": sink(beat_layout(config)),
                "freed": sink(slot_bits(config)),
                "wake": source(index_bits(config.qps)),
            }
        )

    def build(self, m: Module) -> None:
        host, config, tables = self._host, self._host.config, self._tables
        own, tail = self.read(m, tables.validator), self.read(m, tables.tails)
        settings, region = (
            self.read(m, host.settings, "pd", "mtu", "peer_immediates"),
            self.read(m, host.regions),
        )
        rows = self.add(m, "free_rows", FreeList(request_rows(config), first=config.qps))
        m.d.comb += [
            self.freed.ready.eq(1),
            rows.give.eq(self.freed.valid),
            rows.given.eq(self.freed.payload),
        ]
        fetch, wake = self.fetch.payload, Outbox(m, self.wake)
        m.submodules.check = check = RegionCheck(config.address_bits, remote=False)
        taken = Signal.like(fetch.more)  # of this burst
        is_last = taken == fetch.more

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    m.d.comb += [self.opening.ready.eq(1), tables.validator.store(self.opening.payload.qp)]
                    m.d.comb += tables.validator.row.next_psn.eq(self.opening.payload.psn)
                with m.Elif(self.fetch.valid & self.beats.valid):
                    wqe = self._take_beat(m, taken, is_last)
                    unreadable = latched(m, "unreadable", self.beats.payload.failed)

            with m.State("LOOK_UP"):
                m.d.comb += [each.fetch(fetch.qp) for each in (own, tail, settings)]
                m.d.comb += region.fetch(wqe.lkey)
                last_byte = latched(m, "last_byte", (wqe.length - wqe.length.any())[:31])
                m.next = "CHECK"

            has_immediate = wqe.operation == Operation.WRITE_WITH_IMMEDIATE
            with m.State("CHECK"):
                allowed = latched(m, "allowed", check.allowed)
                bus_address = latched(m, "bus_address", check.bus_address)
                supported = (wqe.operation == Operation.WRITE) | (
                    has_immediate & settings.row.peer_immediates.any()
                )
                supported = latched(m, "supported", supported & ~unreadable)
                more_packets = latched(m, "more_packets", (last_byte >> mtu_shift(settings.row))[:PSN_BITS])
                in_last = (last_byte & (mtu_bytes(settings.row) - 1))[: index_bits(config.mtu)]
                in_last = latched(m, "last_byte_in_packet", in_last)
                m.next = "KEEP"

            request, state = tables.requests.row, own.row
            with m.State("KEEP"), m.If(wake.free & rows.available):
                m.d.comb += [tables.requests.store(tail.row), rows.take.eq(1), self.fetch.ready.eq(is_last)]
                m.d.comb += [tables.validator.store(fetch.qp), tables.tails.store(fetch.qp)]
                m.d.comb += assign(
                    tables.validator.row,
                    fetched=request.msn,
                    next_psn=state.next_psn + more_packets + 1,
                    rqmsn=request.rqmsn,
                    has_refused=state.has_refused | (request.status != Status.SUCCESS),
                )
                m.d.sync += taken.eq(Mux(is_last, 0, taken + 1))
                with m.If(is_last):
                    wake.post(fetch.qp)
                m.next = "IDLE"
        self.busy_while(~fsm.ongoing("IDLE"))

        m.d.comb += [check.region.eq(region.row), check.key.eq(wqe.lkey), check.pd.eq(settings.row.pd)]
        m.d.comb += [check.address.eq(wqe.local_address), check.length.eq(wqe.length)]
        m.d.comb += tables.tails.row.eq(rows.row)
        m.d.comb += copy(
            request, wqe, "signaled", "solicited", "length", "remote_address", "rkey", "immediate"
        )
        m.d.comb += assign(
            request,
            next=rows.row,
            borrowed=~fetch.is_own | (taken != 0),
            msn=state.fetched + 1,
            rqmsn=state.rqmsn + has_immediate,
            has_immediate=has_immediate,
            first_psn=state.next_psn,
            last_psn=state.next_psn + more_packets,
            is_single=more_packets == 0,
            last_length=in_last + wqe.length.any(),
            bus_address=bus_address,
        )
        with m.If(~supported):
            m.d.comb += request.status.eq(Status.LOCAL_OPERATION_ERROR)
        with m.Elif(wqe.length > MAX_MESSAGE_BYTES):
            m.d.comb += request.status.eq(Status.LOCAL_LENGTH_ERROR)
        with m.Elif(~allowed):
            m.d.comb += request.status.eq(Status.LOCAL_PROTECTION_ERROR)
        self.wipe(m, tables.tails, to_index=True)

    def _take_beat(self, m: Module, taken: Value, is_last: Value) -> Any:
        """Returns the register of a request. A beat may hold a part of one, or several."""
        beat, entry = self.beats.payload.data, Signal(WQE, reset_less=True)
        bits, stride = Value.cast(entry), 8 * WQE_BYTES
        if len(beat) < stride:
            part = Signal(range(stride // len(beat)))
            m.d.sync += part.eq(part + 1)
            m.d.comb += self.beats.ready.eq(1)
            for index, start in enumerate(range(0, len(bits), len(beat))):
                with m.If(part == index):
                    m.d.sync += bits[start : start + len(beat)].eq(beat)
            with m.If(part.all()):
                m.next = "LOOK_UP"
        else:
            first = self.fetch.payload.lane[index_bits(WQE_BYTES) :]
            place = Cat(first + taken)[: len(first)]
            m.d.sync += bits.eq(beat.word_select(place, stride))
            m.d.comb += self.beats.ready.eq(place.all() | is_last)
            m.next = "LOOK_UP"
        return entry
