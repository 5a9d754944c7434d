"""Checks each fetched work request and gives it its PSNs."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream

from ..config import MAX_MESSAGE_BYTES
from ..dma.reader import beat_layout
from ..layouts.queues import WQE, WQE_BYTES, Operation, Status
from ..lib.bits import assign, copy, index_bits
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from ..regions import RegionCheck
from ..tables import HostTables, mtu_shift, opening_layout
from .fetcher import fetch_layout
from .state import RequesterTables


class Intake(Block):
    """A request that fails a check is kept too, with its status, so that it completes in its turn.

    Latency: 3 cycles from its last beat to `wake`. Throughput: a request every 3 cycles.
    """

    opening: stream.Interface
    fetch: stream.Interface
    beats: stream.Interface
    wake: stream.Interface

    def __init__(self, host: HostTables, tables: RequesterTables) -> None:
        self._config = config = host.config
        self._tables = tables
        self._own = tables.intake.reader()
        self._settings = host.settings.reader()
        self._region = host.regions.reader()
        super().__init__(
            {
                "opening": sink(opening_layout(config)),
                "fetch": sink(fetch_layout(config)),
                "beats": sink(beat_layout(config)),
                "wake": source(index_bits(config.qps)),
            }
        )

    def build(self, m: Module) -> None:
        own, requests = self._tables.intake, self._tables.requests
        state, settings, beat = self._own.row, self._settings.row, self.beats.payload
        wake = Outbox(m, self.wake)
        qp = Signal.like(self.wake.payload)
        width = len(beat.data)
        entry = Signal(min(-(-WQE.size // width) * width, 8 * WQE_BYTES))
        wqe: Any = data.View(WQE, entry[: WQE.size])
        unreadable = Signal()

        m.submodules.check = check = RegionCheck(self._config.address_bits, remote=False)
        m.d.comb += [
            check.region.eq(self._region.row),
            check.key.eq(wqe.lkey),
            check.pd.eq(settings.pd),
            check.address.eq(wqe.local_address),
            check.length.eq(wqe.length),
        ]

        request = requests.row
        has_immediate = wqe.operation == Operation.WRITE_WITH_IMMEDIATE
        supported = (wqe.operation == Operation.WRITE) | (has_immediate & (settings.peer_immediates != 0))
        more_packets = Mux(wqe.length == 0, 0, (wqe.length - 1)[:31] >> mtu_shift(settings))
        m.d.comb += copy(request, wqe, "signaled", "length", "remote_address", "rkey", "immediate")
        m.d.comb += assign(
            request,
            msn=state.fetched + 1,
            rqmsn=state.rqmsn + has_immediate,
            has_immediate=has_immediate,
            first_psn=state.next_psn,
            last_psn=state.next_psn + more_packets,
            bus_address=wqe.local_address,
        )
        with m.If(unreadable | ~supported):
            m.d.comb += request.status.eq(Status.LOCAL_OPERATION_ERROR)
        with m.Elif(wqe.length > MAX_MESSAGE_BYTES):
            m.d.comb += request.status.eq(Status.LOCAL_LENGTH_ERROR)
        with m.Elif(~check.allowed):
            m.d.comb += request.status.eq(Status.LOCAL_PROTECTION_ERROR)

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    m.d.comb += [self.opening.ready.eq(1), own.store(self.opening.payload.qp)]
                    m.d.comb += own.row.next_psn.eq(self.opening.payload.psn)
                with m.Elif(self.fetch.valid & self.beats.valid):
                    m.d.comb += [self.beats.ready.eq(1), self.fetch.ready.eq(beat.last)]
                    m.d.sync += [qp.eq(self.fetch.payload.qp), unreadable.eq(beat.failed)]
                    if width <= len(entry):
                        m.d.sync += entry.eq(Cat(entry[width:], beat.data))
                    else:
                        place = self.fetch.payload.lane[index_bits(WQE_BYTES) :]
                        m.d.sync += entry.eq(beat.data.word_select(place, len(entry)))
                    with m.If(beat.last):
                        m.next = "LOOK_UP"

            with m.State("LOOK_UP"):
                m.d.comb += [self._own.fetch(qp), self._settings.fetch(qp), self._region.fetch(wqe.lkey)]
                m.next = "KEEP"

            with m.State("KEEP"), m.If(wake.free):
                m.d.comb += [requests.store(self._tables.request_row(qp, state.fetched)), own.store(qp)]
                m.d.comb += assign(
                    own.row, fetched=state.fetched + 1, next_psn=request.last_psn + 1, rqmsn=request.rqmsn
                )
                wake.post(qp)
                m.next = "IDLE"

        self.busy_while(~fsm.ongoing("IDLE"))
