"""Ends work requests, in the order in which they were posted (6.2.1)."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import Out

from ..completions import completion_layout
from ..layouts.queues import Status
from ..lib.bits import assign, index_bits, latched
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from ..lib.worklist import wake_layout
from ..serial import before
from ..tables import HostTables, opening_layout
from .state import RequesterTables, slot_bits

_WAKE_BITS = 3
"""In a long run of completions, the fetcher is woken for every 8, so that it can read them in one burst."""


class Completer(Block):
    """Makes a completion for each signaled request and each failure, and gives the request's row back.

    A completion hands the request's buffer back to the application, so none is made while a packet of
    the QP might still read it. After a failure one request takes the blame and the rest are flushed.
    A request that fails its own checks puts the QP in ERROR, by `abort`, when its turn has come.
    Throughput: a request every 4 cycles, from any QP.
    """

    opening: stream.Interface
    turn: stream.Interface
    completion: stream.Interface
    abort: stream.Interface
    freed: stream.Interface
    returned: Signal
    wake_fetcher: stream.Interface
    wake_scheduler: stream.Interface

    def __init__(self, host: HostTables, tables: RequesterTables) -> None:
        self._host, self._tables, config = host, tables, host.config
        super().__init__(
            {
                "opening": sink(opening_layout(config)),
                "turn": sink(index_bits(config.qps)),
                "completion": source(completion_layout(config)),
                "abort": source(index_bits(config.qps)),
                "freed": source(slot_bits(config)),
                "returned": Out(1),
                "wake_fetcher": source(wake_layout(config.qps)),
                "wake_scheduler": source(wake_layout(config.qps)),
            }
        )

    def build(self, m: Module) -> None:
        host, tables, own = self._host, self._tables, self._tables.completer
        readers = [
            self.read(m, own),
            self.read(m, host.numbers),
            self.read(m, host.settings, "cq"),
            self.read(m, tables.validator, "fetched"),
            self.read(m, tables.tails),
            self.read(m, tables.scheduler, "stopped", "next_psn"),
            self.read(m, tables.acked),
            self.read(m, tables.scoreboard, "failure", "unreadable"),
        ]
        state, number, settings, validator, tail, scheduler, acked, board = (each.row for each in readers)
        fields = ("next", "borrowed", "status", "signaled", "last_psn", "length", "has_immediate", "rqmsn")
        oldest = self.read(m, tables.requests, *fields)
        request, ports = oldest.row, (self.abort, self.freed, self.wake_fetcher, self.wake_scheduler)
        abort, freed, fetcher, sender = (Outbox(m, port) for port in ports)
        qp, has_made_room = Signal.like(self.turn.payload), Signal()
        status = Signal(Status)
        succeeded, failed = status == Status.SUCCESS, board.failure != Status.SUCCESS
        m.d.comb += assign(self.completion.payload, cq=settings.cq, qp_number=number.qp_number, status=status)
        m.d.comb += assign(self.completion.payload, index=state.completed, length=request.length)
        m.d.sync += self.returned.eq(0)

        def look_at(index: Value, then: str) -> None:
            m.d.comb += [each.fetch(index) for each in readers]
            m.d.sync += qp.eq(index)
            m.next = then

        def wake_fetcher() -> None:
            with m.If(has_made_room):
                fetcher.post(index=qp)
                m.d.sync += has_made_room.eq(0)

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(fetcher.free):
                wake_fetcher()
                with m.If(self.opening.valid):
                    look_at(self.opening.payload.qp, "OPEN")
                with m.Elif(self.turn.valid):
                    m.d.comb += self.turn.ready.eq(1)
                    look_at(self.turn.payload, "OLDEST")

            with m.State("OPEN"):
                m.d.comb += [self.opening.ready.eq(1), own.row.slot.eq(tail), own.store(qp)]
                m.next = "IDLE"

            with m.State("OLDEST"):
                m.d.comb += oldest.fetch(state.slot)
                following = latched(m, "following", (state.completed + 1)[: len(state.completed)])
                has_left = (acked.newest + 1)[: len(acked.newest)] == scheduler.next_psn[: len(acked.newest)]
                drained = latched(m, "drained", scheduler.stopped & has_left)
                with m.If(~number.open | (state.completed == validator.fetched) | acked.is_resending):
                    m.next = "IDLE"
                with m.Elif(abort.free & freed.free & fetcher.free & sender.free):
                    m.next = "JUDGE"

            with m.State("JUDGE"):
                has_more = latched(m, "has_more", following != validator.fetched)
                reports = latched(m, "is_signaled", request.signaled)
                self._judge(m, status, state, request, board, drained, acked.acked)

            with m.State("END"):
                m.d.comb += self.completion.valid.eq(reports | ~succeeded)
                with m.If(~self.completion.valid | self.completion.ready):
                    m.d.comb += own.store(qp)
                    m.d.comb += assign(
                        own.row,
                        completed=following,
                        slot=request.next,
                        rqmsn=request.rqmsn,
                        flushing=~succeeded,
                        blamed=state.blamed | (~succeeded & (status != Status.FLUSHED)),
                    )
                    m.d.sync += [self.returned.eq(request.borrowed), has_made_room.eq(1)]
                    freed.post(state.slot)
                    with m.If(request.has_immediate):
                        sender.post(index=qp)
                    with m.If(~succeeded & ~failed):
                        abort.post(qp)
                    m.next = "IDLE"
                    with m.If(has_more):
                        m.next = "NEXT"

            with m.State("NEXT"):
                look_at(qp, "OLDEST")
                with m.If(following[:_WAKE_BITS] == 0):
                    wake_fetcher()
        self.busy_while(~fsm.ongoing("IDLE"), has_made_room, self.returned)

    @staticmethod
    def _judge(
        m: Module, status: Any, state: Any, request: Any, board: Any, drained: Value, acked: Value
    ) -> None:
        """Whether the oldest request can end now, and how."""
        m.next = "IDLE"

        def end_as(value: Any) -> None:
            m.d.sync += status.eq(value)
            m.next = "END"

        refused = request.status != Status.SUCCESS
        # A payload that cannot be read ends the QP while earlier requests may still be under way.
        bystander = (board.failure == Status.LOCAL_PROTECTION_ERROR) & (board.unreadable != state.slot)
        with m.If(~state.flushing & ~refused & ~before(acked, request.last_psn)):
            end_as(Status.SUCCESS)
        with m.Elif(~drained):
            pass
        with m.Elif(state.blamed):
            end_as(Status.FLUSHED)
        with m.Elif(refused):
            end_as(request.status)
        with m.Elif(board.failure != Status.SUCCESS):
            end_as(Mux(bystander, Status.FLUSHED, board.failure))
