"""Decides which packet is sent next."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ..lib.bits import assign, index_bits
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from ..serial import AGE_BITS, WORD_SHIFT
from ..tables import HostTables, context_of, opening_layout
from .line import Lines, Move
from .log_pages import LogPages
from .messages import grant_layout, resend_layout, resend_request_layout
from .state import RequesterTables
from .visit import Visit


class PacketScheduler(Block):
    """Serves the peer contexts in turn, a packet each, so that no receiver gets a burst. Within a context the
    QPs stand in line. Each sends first what was lost, then new packets, as far as the two windows allow.

    One window limits the context's bytes in flight (8.3.1), the other the QP's PSNs beyond its oldest hole
    (7.4.4). A packet also needs its place in the log, and a Write with Immediate room at the responder
    (6.3.3). Nothing is granted while `throttled`. If `holds`, the last grant has paused its context or
    tenant.
    Throughput: a new packet every 5 cycles, from any QP; a resend also waits for the scoreboard.
    """

    now: Signal
    opening: stream.Interface
    turn: stream.Interface
    others_wait: Signal
    urgent_waits: Signal
    again: stream.Interface
    resend_request: stream.Interface
    resend: stream.Interface
    o: stream.Interface
    granted: Signal
    stopped: stream.Interface
    throttled: Signal
    holds: Signal
    held_tenants: Signal

    def __init__(self, host: HostTables, tables: RequesterTables) -> None:
        self._host, self._tables, config = host, tables, host.config
        qp = index_bits(config.qps)
        super().__init__(
            {
                "now": In(AGE_BITS),
                "opening": sink(opening_layout(config)),
                "turn": sink(qp),
                "again": source(qp),
                "resend_request": source(resend_request_layout(config)),
                "resend": sink(resend_layout(config)),
                "o": source(grant_layout(config)),
                "granted": Out(1),
                "stopped": source(qp),
                "held_tenants": In(max(1, config.tenants)),
                **{name: In(1) for name in ("others_wait", "urgent_waits", "throttled", "holds")},
            }
        )

    def build(self, m: Module) -> None:
        config, tables = self._host.config, self._tables
        self._visit = visit = Visit(m, self, self._host, tables)
        self._lines = lines = self.add(m, "lines", Lines(config, tables.lines))
        self._pages = pages = self.add(m, "pages", LogPages(tables))
        self._again, self._out = Outbox(m, self.again), Outbox(m, self.o)
        self._stopped, self._resend_request = Outbox(m, self.stopped), Outbox(m, self.resend_request)
        # The QP to look at next, unless others wait: this one once more, or the new head of its line.
        self._follows, self._follower = Signal(name="follows"), Signal.like(visit.qp, name="follower")
        opens, disturbed = Signal(), Signal()
        m.d.comb += [lines.qp.eq(visit.qp), lines.context.eq(context_of(config, visit.route))]
        m.d.comb += [tables.scheduler.row.eq(visit.state), pages.page.eq(visit.psn[WORD_SHIFT:])]

        # Grants go at most twice as fast as the datapath, or the first QP to wake would fill the buffer
        # alone.
        wait = Signal(range(config.mtu // config.beat_bytes + 1))
        is_ahead = wait[2:].any()
        with m.If(is_ahead):
            m.d.sync += wait.eq(wait - 1)

        def begin(qp: Value) -> None:
            visit.fetch(m, qp)
            m.d.comb += [pages.look.eq(1), pages.qp.eq(qp)]
            m.d.sync += [opens.eq(self.opening.valid), disturbed.eq(0)]
            m.next = "QP"

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self._again.free):
                keeps_turn = (
                    self._follows & visit.settings.urgent & ~self.urgent_waits if config.tenants else 0
                )
                with m.If(self.opening.valid):
                    begin(self.opening.payload.qp)
                    self._defer(m)
                with m.Elif(self.throttled):
                    pass
                with m.Elif(self.others_wait & (keeps_turn == 0)):
                    m.d.comb += self.turn.ready.eq(1)
                    with m.If(self.turn.valid):
                        begin(self.turn.payload)
                        self._defer(m)
                with m.Elif(self._follows):
                    begin(self._follower)
                    m.d.sync += self._follows.eq(0)

            with m.State("QP"):
                visit.read_qp(m, self.now)
                m.d.comb += lines.look.eq(1)
                m.next = "CONTEXT"

            with m.State("CONTEXT"):
                visit.read_context(m, lines.line, pages)
                m.next = "MEASURE"

            with m.State("MEASURE"):
                visit.measure(m, pages)
                m.next = "DECIDE"

            has_room = self._out.free & self._again.free & self._stopped.free
            with m.State("DECIDE"), m.If(has_room & ~is_ahead):
                m.next = "IDLE"
                with m.If(opens):
                    self._open(m)
                with m.Elif(visit.rtx):
                    m.d.comb += self.granted.eq(1)
                with m.Elif(disturbed):
                    self._follow(m, visit.qp)
                with m.Elif(visit.number.open):
                    self._decide(m)

            with m.State("RESEND"), m.If(self.resend.valid):
                resend = self.resend.payload
                m.d.comb += self.resend.ready.eq(1)
                high = visit.psn[len(resend.psn) :] - (resend.psn >= visit.psn[: len(resend.psn)])
                with m.If(resend.found):
                    visit.choose(m, Cat(resend.psn, high), resend.slot, rtx=True)
                    m.next = "CONTEXT"
                with m.Else():
                    self._follow(m, visit.qp)
                    m.next = "IDLE"

        with m.If(self.granted):
            self._grant(m)
            m.d.sync += wait.eq(visit.length[index_bits(config.beat_bytes) + 1 :])
        with m.If(self.holds):
            m.d.sync += disturbed.eq(1)
        self.busy_while(~fsm.ongoing("IDLE"), self._follows, is_ahead)
        m.d.comb += [each.index.eq(visit.qp) for each in (tables.scheduler, tables.send_waits)]

    def _follow(self, m: Module, qp: Value) -> None:
        m.d.sync += [self._follows.eq(1), self._follower.eq(qp)]

    def _defer(self, m: Module) -> None:
        with m.If(self._follows):
            self._again.post(self._follower)
            m.d.sync += self._follows.eq(0)

    def _open(self, m: Module) -> None:
        """The pages of its last connection go first, one in each visit."""
        tables, visit, opening = self._tables, self._visit, self.opening.payload
        with m.If(self._pages.holds_any):
            m.d.comb += self._pages.free.eq(1)
        with m.Else():
            m.d.comb += [
                self.opening.ready.eq(1),
                tables.scheduler.storing.eq(1),
                tables.send_waits.storing.eq(1),
            ]
            m.d.comb += tables.scheduler.row.eq(0)
            # Its first packet asks, so that the round trip is soon known.
            long_ago = self.now ^ 1 << AGE_BITS - 1
            m.d.comb += assign(
                tables.scheduler.row, next_psn=opening.psn, slot=visit.tail, asked=1, asked_at=long_ago
            )
            with m.If(opening.new_window):
                m.d.comb += [self._lines.move.eq(Move.CLEAR), tables.charged.store(visit.context)]

    def _decide(self, m: Module) -> None:
        tables, visit, lines, pages = self._tables, self._visit, self._lines, self._pages
        state, board, row = visit.state, visit.board, tables.scheduler.row
        # A QP with a window of its own, or one that gets no answer, must not hold up those behind it.
        stands_aside = visit.is_alone & ~visit.has_bytes & ~board.must_resend
        can_send = ~visit.failed & (board.has_resends | visit.has_new) & ~stands_aside
        is_first = visit.is_head | ~lines.line.filled
        is_held = self.held_tenants.bit_select(visit.settings.tenant[: index_bits(len(self.held_tenants))], 1)
        may_go = ~visit.paused & (board.must_resend | (is_first & visit.has_bytes))

        with m.If(~state.stopped & (visit.failed | (visit.has_new & visit.is_refused))):
            m.d.comb += [row.stopped.eq(1), tables.scheduler.storing.eq(1)]
            self._follow(m, visit.qp)
        with m.Elif(visit.has_spent_page):
            m.d.comb += pages.free.eq(1)
            self._follow(m, visit.qp)
        with m.Elif(~can_send):
            with m.If(~visit.waits & ~visit.failed & (visit.has_request | board.has_losses)):
                m.d.comb += [tables.send_waits.row.eq(1), tables.send_waits.storing.eq(1)]
                self._follow(m, visit.qp)  # what it waits for may have come before that could be seen
            with m.Elif(state.in_line):
                m.d.comb += [lines.move.eq(Move.LEAVE), row.in_line.eq(0), tables.scheduler.storing.eq(1)]
                with m.If(visit.has_company):
                    self._follow(m, lines.after.head)
            with m.If(state.stopped):
                self._stopped.post(visit.qp)
        with m.Elif(may_go & is_held):
            self._again.post(visit.qp)
        with m.Elif(may_go & board.has_resends):
            self._resend_request.post(qp=visit.qp, next_psn=state.next_psn)
            m.next = "RESEND"
        with m.Elif(may_go):
            with m.If(visit.needs_page & ~pages.ready):
                self._follow(m, visit.qp)
            with m.Else():
                m.d.comb += [self.granted.eq(1), pages.take.eq(visit.needs_page)]
        with m.Elif(~state.in_line):
            m.d.comb += [lines.move.eq(Move.JOIN), row.in_line.eq(1), tables.scheduler.storing.eq(1)]
            with m.If(is_first):  # the pacer, which wakes the head, may not have seen it there
                self._follow(m, visit.qp)

    def _grant(self, m: Module) -> None:
        """A QP that finds its line empty joins it only if it has more to send."""
        tables, visit, lines = self._tables, self._visit, self._lines
        state, row, settings = visit.state, tables.scheduler.row, visit.settings
        self._out.post(
            **{
                name: getattr(visit, name)
                for name in ("qp", "context", "slot", "psn", "rtx", "length", "roce")
            },
            ack_request=visit.asks,
            is_last=visit.ends_message,
            framing=visit.route.framing,
            timestamped=settings.timestamps,
            mtu=settings.mtu,
            tenant=settings.tenant,
        )
        m.d.comb += [tables.scheduler.storing.eq(1), tables.send_waits.storing.eq(1)]
        m.d.comb += assign(row, burst=state.burst + 1, asked=visit.asks, in_line=visit.has_more)
        with m.If(visit.asks):
            m.d.comb += row.asked_at.eq(self.now)
        with m.If(~visit.rtx):
            m.d.comb += [
                tables.charged.row.eq(visit.charged + visit.size),
                tables.charged.store(visit.context),
            ]
            m.d.comb += assign(row, next_psn=state.next_psn + 1, charged=state.charged + visit.size)
            with m.If(visit.ends_message):
                m.d.comb += assign(row, index=state.index + 1, slot=visit.request.next)

        with m.If(~visit.has_more):
            with m.If(state.in_line):
                m.d.comb += lines.move.eq(Move.LEAVE)
                with m.If(visit.has_company):
                    self._follow(m, lines.after.head)
        with m.Elif(visit.ends_burst):
            m.d.comb += lines.move.eq(Move.ROTATE)
            self._follow(m, lines.after.head)
        with m.Else():
            m.d.comb += lines.move.eq(Mux(state.in_line, Move.NONE, Move.JOIN))
            self._follow(m, visit.qp)
