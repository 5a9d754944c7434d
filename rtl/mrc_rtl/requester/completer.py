"""Ends work requests, in the order in which they were posted (6.2.1)."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import Out

from ..config import NicConfig
from ..dma.writer import write_port
from ..layouts.queues import CQE, CQE_BYTES, Status
from ..layouts.registers import CQ_CONTEXT
from ..lib.bits import assign, index_bits, ones_below
from ..lib.block import Block
from ..lib.streams import Fifo, Outbox, fork, moves, sink, source
from ..lib.table import Table
from ..serial import before
from ..tables import HostTables, opening_layout
from .state import RequesterTables, has_failed

_PRODUCED_BITS = 25


def cq_opening_layout(config: NicConfig) -> data.StructLayout:
    return data.StructLayout({"cq": index_bits(config.cqs), "context": CQ_CONTEXT})


class Completer(Block):
    """Writes a completion for each signaled request and each failure, and raises `irq` when it has landed.

    A completion hands the request's buffer back to the application, so none is written while a packet of
    the QP might still read it. After a failure one request takes the blame and the rest are flushed.
    The driver keeps a completion queue from overflowing. Throughput: a request every 4 cycles.
    """

    opening: stream.Interface
    cq_opening: stream.Interface
    turn: stream.Interface
    freed: stream.Interface
    memory: Any
    irq: Signal

    def __init__(self, host: HostTables, tables: RequesterTables) -> None:
        self._config = config = host.config
        self._tables = tables
        self._own = tables.completer.reader()
        self._number = host.numbers.reader()
        self._settings = host.settings.reader()
        self._intake = tables.intake.reader()
        self._sender = tables.sender.reader()
        self._board = tables.scoreboard.reader()
        self._request = tables.requests.reader()
        ring = data.StructLayout(
            {"address": config.address_bits, "log_entries": 5, "produced": _PRODUCED_BITS}
        )
        self._rings = Table(ring, config.cqs)
        self._ring = self._rings.reader()
        super().__init__(
            {
                "opening": sink(opening_layout(config)),
                "cq_opening": sink(cq_opening_layout(config)),
                "turn": sink(index_bits(config.qps)),
                "freed": source(index_bits(config.qps)),
                "memory": Out(write_port(config)),
                "irq": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        own, rings = self._tables.completer, self.add(m, "rings", self._rings)
        state, board = self._own.row, self._board.row
        request, ring, cq = self._request.row, self._ring.row, self._settings.row.cq
        freed = Outbox(m, self.freed)
        qp = Signal.like(self.turn.payload)

        ends, status = self._verdict(m)
        succeeded = status == Status.SUCCESS

        entries = self.add(m, "entries", Fifo(CQE, 2))
        entry = ring.produced & ones_below(ring.log_entries, _PRODUCED_BITS)
        m.d.comb += assign(
            self.memory.job.payload.span, address=ring.address + entry * CQE_BYTES, length=CQE_BYTES
        )
        m.d.comb += assign(
            entries.i.payload,
            qp_number=self._number.row.qp_number,
            status=status,
            index=state.completed,
            length=request.length,
            phase=~ring.produced.bit_select(ring.log_entries, 1),
        )
        writes = request.signaled | ~succeeded
        ending = Signal()
        ended = fork(m, ending, [self.memory.job, entries.i], [writes, writes])
        self._send_entries(m, entries.o)

        def look_at(index: Any) -> None:
            readers = (self._own, self._number, self._settings, self._intake, self._sender, self._board)
            m.d.comb += [each.fetch(index) for each in readers]
            m.next = "OLDEST"

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    m.d.comb += [self.opening.ready.eq(1), own.store(self.opening.payload.qp)]
                with m.Elif(self.cq_opening.valid):
                    context = self.cq_opening.payload.context
                    m.d.comb += [self.cq_opening.ready.eq(1), rings.store(self.cq_opening.payload.cq)]
                    m.d.comb += assign(rings.row, address=context.address, log_entries=context.log_entries)
                with m.Elif(self.turn.valid):
                    m.d.comb += self.turn.ready.eq(1)
                    m.d.sync += qp.eq(self.turn.payload)
                    look_at(self.turn.payload)

            with m.State("OLDEST"):
                m.d.comb += self._request.fetch(self._tables.request_row(qp, state.completed))
                m.d.comb += self._ring.fetch(cq)
                pending = self._number.row.open & (state.completed != self._intake.row.fetched)
                with m.If(~pending | (board.staged != 0)):
                    m.next = "IDLE"
                with m.Elif(freed.free):
                    m.next = "END"

            with m.State("END"):
                m.d.comb += ending.eq(ends)
                with m.If(ended):
                    m.d.comb += [own.store(qp), rings.store(cq), rings.row.eq(ring)]
                    m.d.comb += rings.row.produced.eq(ring.produced + writes)
                    m.d.comb += assign(
                        own.row,
                        completed=state.completed + 1,
                        flushing=~succeeded,
                        blamed=state.blamed | (~succeeded & (status != Status.FLUSHED)),
                    )
                    freed.post(qp)
                    m.next = "NEXT"
                with m.Elif(~ending):
                    m.next = "IDLE"

            with m.State("NEXT"):
                look_at(qp)

        self.busy_while(~fsm.ongoing("IDLE"))

    def _verdict(self, m: Module) -> tuple[Signal, Any]:
        """Whether the oldest request can end now, and how."""
        state, sender, board, request = self._own.row, self._sender.row, self._board.row, self._request.row
        ends, status = Signal(), Signal(Status)

        def end_as(value: Any) -> None:
            m.d.comb += [ends.eq(1), status.eq(value)]

        refused = request.status != Status.SUCCESS
        drained = sender.stopped & (sender.next_psn == board.next_psn)
        # A payload that cannot be read ends the QP while earlier requests may still be under way.
        is_unreadable = board.unreadable == state.completed[: len(board.unreadable)]
        bystander = (board.failure == Status.LOCAL_PROTECTION_ERROR) & ~is_unreadable

        with m.If(~state.flushing & ~refused & ~before(board.acked, request.last_psn)):
            end_as(Status.SUCCESS)
        with m.Elif(~drained):
            pass
        with m.Elif(state.blamed):
            end_as(Status.FLUSHED)
        with m.Elif(refused):
            end_as(request.status)
        with m.Elif(has_failed(board)):
            end_as(Mux(bystander, Status.FLUSHED, board.failure))
        return ends, status

    def _send_entries(self, m: Module, entries: Any) -> None:
        beats, width = self.memory.beats, self._config.width
        parts = -(-CQE.size // width)
        part = Signal(index_bits(parts))
        last = part == parts - 1
        m.d.comb += [
            beats.payload.eq(entries.payload.as_value().word_select(part, min(width, CQE.size))),
            beats.valid.eq(entries.valid),
            entries.ready.eq(beats.ready & last),
            self.memory.done.ready.eq(1),
            self.irq.eq(self.memory.done.valid),
        ]
        with m.If(moves(beats)):
            m.d.sync += part.eq(Mux(last, 0, part + 1))
