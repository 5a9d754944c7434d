"""Completes Writes with Immediate, in the order in which they were sent (6.3.2), and then acknowledges."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In

from ..completions import completion_layout
from ..events import notice_layout
from ..layouts import wire
from ..layouts.queues import Status
from ..layouts.registers import EventKind
from ..layouts.wire import NackReason, Opcode, Syndrome
from ..lib.bits import assign, copy, index_bits, latched
from ..lib.block import Block
from ..lib.streams import fork, sink, source
from ..lib.table import Table
from ..paths.messages import Way, dispatch_layout
from ..serial import before, psn
from ..tables import HostTables, is_roce, opening_layout
from .messages import Answer, placed_layout
from .stash import Op, access_layout
from .state import IMMEDIATE, ResponderTables


class AckGenerator(Block):
    """Everything that an ACK on `i` covers is in memory, so the immediates among it can be completed.

    A NAK ends the QP, unless it is one of RoCE's two that ask for a resend: `abort` puts it in ERROR, and
    from then on that NAK answers all its packets, in case it is lost. If memory answers with an error,
    packets that have been SACKed are missing from it; a NAK would acknowledge them, so the QP ends with the
    NACK that acknowledges nothing (Table 7-3). RoCE places in order, so there a NAK is exact.

    An immediate whose RQMSN is skipped or repeated could never complete, so it is an invalid request. While
    the next one is missing and others wait, the stash is searched for one that the ACK would cover.

    In its `turn`, a QP in ERROR has its receives flushed and its immediates dropped.
    Cycles: 4 for an ACK, 10 for each completion, and 5 for each missing immediate that is passed over.
    """

    opening: stream.Interface
    turn: stream.Interface
    i: stream.Interface
    completion: stream.Interface
    reply: stream.Interface
    abort: stream.Interface
    notice: stream.Interface
    stash: stream.Interface
    stashed: Any

    def __init__(self, host: HostTables, tables: ResponderTables, failed: Table) -> None:
        self._host, self._tables, self._failed_qps = host, tables, failed
        self._config = config = host.config
        super().__init__(
            {
                "opening": sink(opening_layout(config)),
                "turn": sink(index_bits(config.qps)),
                "i": sink(placed_layout(config)),
                "completion": source(completion_layout(config)),
                "reply": source(dispatch_layout(config)),
                "abort": source(index_bits(config.qps)),
                "notice": source(notice_layout(config)),
                "stash": source(access_layout(config)),
                "stashed": In(IMMEDIATE),
            }
        )

    def build(self, m: Module) -> None:
        host, own = self._host, self._tables.receiver
        self._own, self._failed = self.read(m, own), self.read(m, self._failed_qps)
        self._number, self._settings = self.read(m, host.numbers), self.read(m, host.settings, "receive_cq")
        self._route, self._posted = self.read(m, host.routes, "roce"), self.read(m, host.receives)
        state, stashed = self._own.row, self.stashed
        ack, qp = self.i.payload.then, self.abort.payload
        flushing, ends = Signal(), Signal()
        missing = Signal(index_bits(self._config.immediates))
        rqmsn, is_there, is_due = Signal.like(stashed.rqmsn), Signal(), Signal()
        m.d.comb += assign(self.stash.payload, qp=qp, rqmsn=rqmsn)
        self._describe_reply(m)
        m.d.comb += [
            own.row.eq(state),
            assign(self.notice.payload, kind=EventKind.QP_REFUSED, index=qp, value=state.syndrome),
            assign(
                self.completion.payload,
                cq=self._settings.row.receive_cq,
                qp_number=self._number.row.qp_number,
                index=state.received,
                receive=1,
            ),
        ]
        answering = Signal()
        replies = (ack.answer == Answer.FENCE) | state.ended | ~self._failed.row
        answered = fork(m, answering, [self.reply, self.abort, self.notice], [replies, ends, ends])

        def look_at(index: Any) -> None:
            readers = (self._own, self._number, self._settings, self._route, self._posted, self._failed)
            m.d.comb += [reader.fetch(index) for reader in readers]
            m.d.sync += [qp.eq(index), missing.eq(0)]
            m.next = "LOOK"

        def end_with(**nak: Any) -> None:
            m.d.comb += [assign(own.row, ended=1, **nak), own.store(qp)]
            m.d.sync += ends.eq(1)
            m.next = "AGAIN"

        def access(op: Op) -> Any:
            m.d.comb += [self.stash.valid.eq(1), self.stash.payload.op.eq(op)]
            return m.If(self.stash.ready)

        def complete(then: str, **fields: Any) -> None:
            m.d.comb += [self.completion.valid.eq(1), assign(self.completion.payload, **fields)]
            with m.If(self.completion.ready):
                m.d.comb += [own.row.received.eq(rqmsn), own.store(qp)]
                m.next = then

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.sync += [flushing.eq(self.turn.valid), ends.eq(0)]
                with m.If(self.opening.valid):
                    m.d.sync += qp.eq(self.opening.payload.qp)
                    m.next = "OPEN"
                with m.Elif(self.turn.valid):
                    m.d.comb += self.turn.ready.eq(1)
                    look_at(self.turn.payload)
                with m.Elif(self.i.valid):
                    look_at(ack.qp)

            with m.State("AGAIN"):
                look_at(qp)

            with m.State("OPEN"), access(Op.RESET):
                m.d.comb += [self.opening.ready.eq(1), own.row.eq(0), own.store(qp)]
                m.next = "IDLE"

            with m.State("LOOK"):
                m.d.sync += [rqmsn.eq(state.received + missing + 1), is_there.eq(0), is_due.eq(0)]
                has_receive = latched(m, "has_receive", state.received != self._posted.row)
                any_waits = ack.stashed != state.received[: len(ack.stashed)]
                was_stashed = latched(m, "was_stashed", any_waits)
                with m.If(flushing):
                    m.next = "IDLE"
                    with m.If(self._number.row.open & self._failed.row):
                        m.next = "DROP"
                with m.Elif(ack.answer == Answer.FENCE):
                    m.next = "ANSWER"
                with m.Elif(state.ended | self._failed.row):
                    m.next = "DROP"
                with m.Elif(self.i.payload.failed):
                    syndrome = Mux(is_roce(self._config, self._route.row), Syndrome.REMOTE_OPERATION, 0)
                    end_with(syndrome=syndrome, psn=ack.psn, msn=ack.msn)
                with m.Elif(any_waits):
                    m.next = "GET"
                with m.Else():
                    m.next = "DELIVER"

            with m.State("DROP"), access(Op.CLEAR):
                with m.If(~flushing):
                    m.next = "ANSWER"
                with m.Elif(has_receive):
                    m.next = "FLUSH"
                with m.Else():
                    m.next = "IDLE"

            with m.State("FLUSH"):
                complete("AGAIN", status=Status.FLUSHED)

            is_nak = ack.syndrome != Syndrome.ACK
            with m.State("GET"):
                through = latched(m, "through", psn(ack.psn - is_nak))
                with access(Op.GET):
                    matches = stashed.valid & (stashed.rqmsn == rqmsn)
                    m.d.sync += [is_there.eq(matches), is_due.eq(matches & ~before(through, stashed.psn))]
                    later = latched(m, "later_messages", (ack.msn - stashed.msn + 1)[: len(stashed.msn)])
                    m.next = "DELIVER"

            with m.State("DELIVER"):
                others_wait = ~is_there & was_stashed
                with m.If(is_due & has_receive & (missing == 0)):
                    m.next = "COMPLETE"
                with m.Elif(is_due):
                    # MRC has no RNR (6.3.3).
                    syndrome = Mux(missing == 0, Syndrome.REMOTE_OPERATION, Syndrome.INVALID_REQUEST)
                    end_with(syndrome=syndrome, psn=stashed.psn, msn=ack.msn - later)
                with m.Elif(others_wait & ~missing.all()):
                    m.d.sync += missing.eq(missing + 1)
                    m.next = "LOOK"
                with m.Elif(others_wait):  # none was found, so two had the same RQMSN
                    end_with(syndrome=Syndrome.INVALID_REQUEST, psn=ack.psn, msn=ack.msn)
                with m.Elif(is_nak & ~ack.syndrome.matches(Syndrome.SEQUENCE, Syndrome.NOT_READY)):
                    end_with(syndrome=ack.syndrome, psn=ack.psn, msn=ack.msn)
                with m.Else():
                    m.next = "ANSWER"

            with m.State("COMPLETE"):
                complete(
                    "REMOVE",
                    immediate=stashed.immediate,
                    length=stashed.message_length,
                    solicited=stashed.solicited,
                )

            with m.State("REMOVE"), access(Op.REMOVE):
                m.next = "AGAIN"

            with m.State("ANSWER"):
                m.d.comb += [answering.eq(1), self.i.ready.eq(answered)]
                with m.If(answered):
                    m.next = "IDLE"

        self.busy_while(~fsm.ongoing("IDLE"))

    def _describe_reply(self, m: Module) -> None:
        state, ack, reply = self._own.row, self.i.payload.then, self.reply.payload
        aeth: Any = Signal(wire.AETH)
        neth: Any = Signal(wire.NETH)
        m.d.comb += [
            [aeth[name].eq(Mux(state.ended, state[name], ack[name])) for name in ("syndrome", "msn")],
            assign(neth, reason=NackReason.UNEXPECTED_EVENT, psn=ack.psn, cc_type=wire.CC_TYPE_TIMESTAMP),
            copy(reply, ack, "qp", "ev", "way"),
            assign(
                reply,
                opcode=Opcode.ACK,
                psn=Mux(state.ended, state.psn, ack.psn),
                extension=wire.encode(aeth),
            ),
        ]
        with m.If(ack.answer == Answer.FENCE):
            m.d.comb += reply.way.eq(Way.FENCE)
        with m.If(state.ended & (state.syndrome == 0)):
            m.d.comb += assign(reply, opcode=Opcode.NACK, psn=ack.psn, extension=wire.encode(neth))
