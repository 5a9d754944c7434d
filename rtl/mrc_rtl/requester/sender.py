"""Decides which packet is sent next."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In

from ..layouts.queues import Status
from ..layouts.wire import Opcode
from ..lib.bits import assign, copy, index_bits
from ..lib.block import Block
from ..lib.streams import Outbox, fork, sink, source
from ..serial import AGE_BITS, before, psn
from ..tables import HostTables, context_of, is_roce, mtu_bytes, mtu_shift, opening_layout
from .line import Lines, Move
from .messages import charge_layout, nominal_size, resend_layout, segment_layout
from .state import (
    BYTE_COUNT_BITS,
    RequesterTables,
    has_failed,
    has_resends,
    last_in_range,
    must_resend_now,
)

BURST = 8
"""Packets that a QP sends before it makes way for the next in its line. It asks for a SACK when it does."""


class Sender(Block):
    """Serves the peer contexts in turn, a packet each, so that no receiver gets a burst. Within a context the
    QPs stand in line. Each sends first what was lost, then new packets, as far as the two windows allow.

    One window limits the context's bytes in flight (8.3.1), the other the QP's PSNs beyond its oldest hole
    (7.4.4). A Write with Immediate also waits until the responder has room for it (6.3.3).

    Rates are kept by others: DCQCN's on `pace`, and the tenant's on `spend`. Each is charged for a packet
    before it is issued, and `holds` if it must be the last for now.

    Throughput: a new packet every 4 cycles; a resend also waits for the scoreboard.
    """

    now: Signal
    opening: stream.Interface
    turn: stream.Interface
    again: stream.Interface
    ask: stream.Interface
    resend: stream.Interface
    o: stream.Interface
    stopped: stream.Interface
    pace: stream.Interface
    spend: stream.Interface
    holds: Signal
    held_tenants: Signal
    urgent_waits: Signal

    def __init__(self, host: HostTables, tables: RequesterTables) -> None:
        self._config = config = host.config
        self._tables = tables
        self._own = tables.sender.reader()
        self._number = host.numbers.reader()
        self._settings = host.settings.reader()
        self._route = host.routes.reader()
        self._intake = tables.intake.reader()
        self._completer = tables.completer.reader()
        self._window, self._paused = tables.windows.reader(), tables.paused.reader()
        self._board = tables.scoreboard.reader()
        self._request = tables.requests.reader()
        self._charged, self._shared = tables.charged.reader(), tables.shared.reader()
        qp = index_bits(config.qps)
        super().__init__(
            {
                "now": In(AGE_BITS),
                "opening": sink(opening_layout(config)),
                "turn": sink(qp),
                "again": source(qp),
                "ask": source(qp),
                "resend": sink(resend_layout(config)),
                "o": source(segment_layout(config)),
                "stopped": source(qp),
                "pace": source(charge_layout(config)),
                "spend": source(charge_layout(config)),
                "holds": In(1),
                "held_tenants": In(max(1, config.tenants)),
                "urgent_waits": In(1),
            }
        )
        self._lines = Lines(config, tables.lines, self.o.payload.qp, self.o.payload.context)

    def build(self, m: Module) -> None:
        config, own = self._config, self._tables.sender
        state, settings, board, request = (
            self._own.row,
            self._settings.row,
            self._board.row,
            self._request.row,
        )
        again, ask, stopped = (Outbox(m, port) for port in (self.again, self.ask, self.stopped))
        segment = self.o.payload
        qp, context = segment.qp, segment.context
        lines, charged = self.add(m, "lines", self._lines), self._tables.charged

        own_bytes, all_bytes = (
            (sent - settled)[:BYTE_COUNT_BITS].as_signed()
            for sent, settled in (
                (state.charged, board.settled),
                (self._charged.row, self._shared.row.released),
            )
        )
        in_flight = Mux(settings.own_window | board.backing_off, own_bytes, all_bytes)
        window, limit = self._window.row, Signal.like(state.next_psn)
        has_bytes = in_flight < window
        m.d.comb += limit.eq(last_in_range(board, settings))
        resends = must_resend_now(board) | has_resends(board, limit)
        has_new = (state.index != self._intake.row.fetched) & ~before(limit, state.next_psn)
        has_work = resends | ((board.losses == 0) & ~state.stopped & has_new)
        # A QP with a window of its own, or one that gets no answer, must not hold up those behind it.
        stands_aside = (settings.own_window | board.backing_off) & ~has_bytes & ~must_resend_now(board)
        is_head = lines.row.head == qp
        immediates = (request.rqmsn - self._completer.row.rqmsn)[: len(request.rqmsn)]

        others_wait = self.turn.valid & (self.turn.payload != qp)
        if config.tenants:
            others_wait &= self.urgent_waits | ~settings.urgent
        held = Signal()
        ends_burst = is_head & lines.has_company & (state.burst == BURST - 1)
        roce, has_tenants = is_roce(config, self._route.row), bool(config.tenants)
        size = Mux(roce, 0, nominal_size(segment))  # RoCE has a rate, and no window of bytes
        ends_message = segment.psn == request.last_psn

        def look_at(index: Any) -> None:
            m.d.comb += [each.fetch(index) for each in (self._number, self._settings, self._route, self._own)]
            m.d.comb += [each.fetch(index) for each in (self._intake, self._board, self._completer)]

        def look_at_context(index: Any) -> None:
            m.d.comb += [
                each.fetch(index) for each in (self._window, self._paused, self._charged, self._shared)
            ]
            m.d.comb += lines.look(index)
            m.next = "DECIDE"

        def look_again() -> None:
            look_at(qp)
            look_at_context(context)

        def move(how: Move) -> Any:
            m.d.comb += [lines.move.valid.eq(1), lines.move.payload.eq(how)]
            return m.If(lines.move.ready)

        def prepare(number: Any, index: Any, *, rtx: bool) -> None:
            m.d.comb += self._request.fetch(self._tables.request_row(qp, index))
            m.d.sync += assign(segment, psn=number, slot=index, rtx=rtx)
            m.next = "CUT"

        m.d.comb += [own.row.eq(state), charged.row.eq(self._charged.row + size)]
        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    m.d.sync += copy(segment, self.opening.payload, "qp", "context")
                    m.next = "OPEN"
                with m.Elif(self.turn.valid & again.free):
                    m.d.comb += self.turn.ready.eq(1)
                    m.d.sync += qp.eq(self.turn.payload)
                    look_at(self.turn.payload)
                    m.next = "CONTEXT"

            with m.State("OPEN"):
                m.d.comb += [self.opening.ready.eq(1), own.store(qp), own.row.eq(0)]
                # Its first packet asks, so that the round trip is soon known.
                m.d.comb += assign(
                    own.row, next_psn=self.opening.payload.psn, asked_at=self.now ^ 1 << AGE_BITS - 1
                )
                with m.If(self.opening.payload.new_window), move(Move.CLEAR):
                    m.d.comb += [charged.row.eq(0), charged.store(context)]
                m.next = "IDLE"

            with m.State("CONTEXT"):
                m.d.sync += context.eq(context_of(config, self._route.row))
                look_at_context(context_of(config, self._route.row))

            with m.State("DECIDE"):
                m.next = "IDLE"
                with m.If(~self._number.row.open):
                    pass
                with m.Elif(has_failed(board) & ~state.stopped):
                    m.next = "STOP"
                with m.Elif(has_failed(board) | ~has_work | stands_aside):
                    with m.If(state.in_line):
                        m.next = "LEAVE"
                with m.Elif(~state.in_line):
                    m.next = "JOIN"
                with m.Elif(self._paused.row):
                    pass
                if has_tenants:
                    with m.Elif(self.held_tenants.bit_select(self.spend.payload.tenant, 1)):
                        again.post(qp)
                with m.Elif(must_resend_now(board) | (is_head & has_bytes)):
                    with m.If(resends):
                        ask.post(qp)
                        m.next = "RESEND"
                    with m.Else():
                        prepare(state.next_psn, state.index, rtx=False)

            with m.State("JOIN"), move(Move.JOIN):
                m.d.comb += [own.row.in_line.eq(1), own.store(qp)]
                m.next = "AGAIN"

            with m.State("AGAIN"):
                look_again()

            with m.State("LEAVE"), move(Move.LEAVE):
                m.d.comb += [own.row.in_line.eq(0), own.store(qp)]
                with m.If(lines.has_company):
                    again.post(lines.after.head)
                m.next = "IDLE"

            with m.State("RESEND"), m.If(self.resend.valid):
                m.d.comb += self.resend.ready.eq(1)
                with m.If(self.resend.payload.found):
                    prepare(self.resend.payload.psn, self.resend.payload.slot, rtx=True)
                with m.Else():
                    look_again()

            with m.State("CUT"):
                self._cut(m, segment, request, settings)
                m.d.sync += assign(segment, framing=self._route.row.framing, timestamped=settings.timestamps)
                m.d.sync += [segment.roce.eq(roce), held.eq(0)]
                with m.If(request.status != Status.SUCCESS):
                    m.next = "STOP"
                with m.Elif(~segment.rtx & (immediates > settings.peer_immediates)):
                    m.next = "LEAVE"
                with m.Else():
                    m.next = "CHARGE" if config.roce or has_tenants else "ISSUE"

            if config.roce or has_tenants:
                self._charge(m, held)

            with m.State("ISSUE"):
                with m.If(~self.o.valid):
                    # A requester that may go idle after this packet must ask for a SACK (7.5.2).
                    fills_window = (in_flight + size >= window) | (state.next_psn == limit)
                    # On a slow link, or behind many contexts, the responder's threshold outlasts the timer.
                    is_rare = (self.now - state.asked_at)[:AGE_BITS] > settings.probe_period
                    asks = (
                        segment.rtx
                        | ends_message
                        | fills_window
                        | ends_burst
                        | held
                        | is_rare
                        | (window <= settings.sack_threshold)  # it cannot spare bytes that wait for that
                        | (roce & segment.psn[:4].all())  # only an ACK restarts RoCE's timer
                    )
                    m.d.sync += [segment.ack_request.eq(asks), self.o.valid.eq(1)]
                    m.d.comb += [own.store(qp), own.row.burst.eq(state.burst + 1)]
                    with m.If(asks):
                        m.d.comb += own.row.asked_at.eq(self.now)
                    with m.If(~segment.rtx):
                        m.d.comb += charged.store(context)
                        m.d.comb += assign(
                            own.row,
                            index=state.index + ends_message,
                            next_psn=state.next_psn + 1,
                            charged=state.charged + size,
                        )
                with m.Elif(self.o.ready):
                    m.d.sync += self.o.valid.eq(0)
                    m.next = "IDLE"
                    with m.If(ends_burst), move(Move.ROTATE):
                        again.post(lines.after.head)
                    with m.Elif(others_wait | self.opening.valid | held):
                        again.post(qp)
                    with m.Else():
                        # This QP's own wake-ups would hide the QPs that wait behind them.
                        m.d.comb += self.turn.ready.eq(self.turn.payload == qp)
                        look_again()

            with m.State("STOP"), m.If(stopped.free):
                m.d.comb += [own.row.stopped.eq(1), own.store(qp)]
                stopped.post(qp)
                m.next = "AGAIN"

        self.busy_while(~fsm.ongoing("IDLE"))

    def _charge(self, m: Module, held: Signal) -> None:
        segment, ports = self.o.payload, [self.pace, self.spend]
        for port in ports:
            m.d.comb += [
                copy(port.payload, segment, "qp", "context", "length"),
                copy(port.payload, self._settings.row, "tenant"),
            ]
        with m.State("CHARGE"):
            with m.If(fork(m, Const(1), ports, [segment.roce, bool(self._config.tenants)])):
                m.next = "ISSUE"
            with m.If(self.holds):
                m.d.sync += held.eq(1)

    @staticmethod
    def _cut(m: Module, segment: Any, request: Any, settings: Any) -> None:
        """Fill in the packet of `request` that has the segment's PSN (6.2.2.2)."""
        offset = Signal(31)
        m.d.comb += offset.eq(psn(segment.psn - request.first_psn) << mtu_shift(settings))
        first, last = segment.psn == request.first_psn, segment.psn == request.last_psn
        carries = last & request.has_immediate
        opcode = Mux(
            carries,
            Mux(first, Opcode.WRITE_ONLY_IMMEDIATE, Opcode.WRITE_LAST_IMMEDIATE),
            Array([Opcode.WRITE_MIDDLE, Opcode.WRITE_FIRST, Opcode.WRITE_LAST, Opcode.WRITE_ONLY])[
                Cat(first, last)
            ],
        )
        m.d.sync += copy(segment, request, "msn", "rkey")
        m.d.sync += assign(
            segment,
            opcode=opcode,
            rqmsn=Mux(request.has_immediate, request.rqmsn, 0),
            immediate=Mux(carries, request.immediate, 0),
            remote_address=request.remote_address + offset,
            bus_address=request.bus_address + offset,
            message_length=request.length,
            length=Mux(last, request.length - offset, mtu_bytes(settings)),
        )
