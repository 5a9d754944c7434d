"""What the packet scheduler finds out about a QP, step by step."""

from typing import Any

from amaranth import Module, Mux, Signal, Value

from ..layouts import wire
from ..layouts.queues import Status
from ..layouts.wire import PSN_BITS
from ..lib.bits import index_bits, latched
from ..lib.block import Block
from ..serial import AGE_BITS, WORD_SHIFT, precedes, short_bits
from ..tables import HostTables, context_of, is_roce, mtu_bytes
from .log_pages import LogPages
from .messages import nominal_size
from .state import BYTE_COUNT_BITS, RequesterTables

BURST = 8
"""Packets that a QP sends before it makes way for the next in its line. It asks for a SACK when it does."""


class Visit:
    """The rows of one QP and of its peer context, and what follows from them.

    Each step is called in a state of its own, in this order, and leaves its results in registers.
    """

    def __init__(self, m: Module, owner: Block, host: HostTables, tables: RequesterTables) -> None:
        self._config = config = host.config
        settings = ("mtu", "timestamps", "own_window", "probe_period", "sack_threshold", "peer_immediates")
        board = ("limit", "floor_page", "has_losses", "has_resends", "must_resend", "backing_off", "settled")
        self._of_qp = [
            owner.read(m, tables.scheduler),
            owner.read(m, tables.send_waits),
            owner.read(m, host.numbers, "open"),
            owner.read(m, host.settings, *settings, "tenant", "urgent"),
            owner.read(m, host.routes, "context", "roce", "framing"),
            owner.read(m, tables.validator, "fetched", "has_refused"),
            owner.read(m, tables.tails),
            owner.read(m, tables.completer, "rqmsn"),
            owner.read(m, tables.scoreboard, *board),
            owner.read(m, tables.acked, "newest", "is_resending"),
            owner.read(m, tables.failed),
        ]
        self._of_context = [
            owner.read(m, each) for each in (tables.windows, tables.paused, tables.charged, tables.released)
        ]
        request = ("next", "status", "last_psn", "is_single", "last_length", "has_immediate", "rqmsn")
        self._request = owner.read(m, tables.requests, *request)
        rows = (each.row for each in (*self._of_qp, *self._of_context, self._request))
        self.state, self.waits, self.number, self.settings, self.route, self._validator, self.tail = (
            next(rows) for _ in range(7)
        )
        self._completer, self.board, self._acked, self.failed = (next(rows) for _ in range(4))
        self._window, self.paused, self.charged, self._released, self.request = rows
        self.roce = is_roce(config, self.route)
        self.qp, self.context = Signal(index_bits(config.qps)), Signal(index_bits(config.peer_contexts))
        self.psn, self.rtx = Signal(PSN_BITS), Signal()
        self.slot = Signal.like(self.state.slot)

    def fetch(self, m: Module, qp: Value) -> None:
        m.d.comb += [each.fetch(qp) for each in self._of_qp]
        m.d.sync += self.qp.eq(qp)

    def choose(self, m: Module, psn: Value, slot: Value, *, rtx: bool) -> None:
        m.d.comb += self._request.fetch(slot)
        m.d.sync += [self.psn.eq(psn), self.slot.eq(slot), self.rtx.eq(rtx)]

    def read_qp(self, m: Module, now: Value) -> None:
        state, board, short = self.state, self.board, short_bits(self._config)
        context = context_of(self._config, self.route)
        m.d.comb += [each.fetch(context) for each in self._of_context]
        m.d.sync += self.context.eq(context)
        self.choose(m, state.next_psn, state.slot, rtx=False)
        self._own_bytes = latched(m, "own_bytes", (state.charged - board.settled)[:BYTE_COUNT_BITS])
        self._backlog = latched(
            m, "backlog", (self._validator.fetched - state.index)[: index_bits(self._config.requests) + 1]
        )
        self._since_asked = latched(m, "since_asked", (now - state.asked_at)[:AGE_BITS])
        self.in_range = latched(m, "in_range", ~precedes(board.limit, state.next_psn[:short]))
        self._at_limit = latched(m, "at_limit", board.limit == state.next_psn[:short])
        self._unsent = latched(m, "unsent", (state.next_psn[:short] + ~self._acked.newest)[:short])

    def read_context(self, m: Module, line: Any, pages: LogPages) -> None:
        request, settings = self.request, self.settings
        self._all_bytes = latched(m, "all_bytes", (self.charged - self._released)[:BYTE_COUNT_BITS])
        self._immediates = latched(
            m, "immediates", (request.rqmsn - self._completer.rqmsn)[: len(request.rqmsn)]
        )
        self.ends_message = latched(m, "ends_message", self.psn == request.last_psn)
        self.is_refused = latched(m, "is_refused", request.status != Status.SUCCESS)
        self.is_head = latched(m, "is_head", line.filled & (line.head == self.qp))
        self.has_company = latched(m, "has_company", line.head != line.tail)
        self.is_alone = latched(m, "is_alone", settings.own_window | self.board.backing_off)
        self.has_request = latched(m, "has_request", self._backlog.any() & ~self.state.stopped)
        # On a slow link, or behind many contexts, the responder's threshold outlasts the timer. And a small
        # window cannot spare the bytes that wait for that threshold.
        is_rare, is_small = self._since_asked > settings.probe_period, self._window <= settings.sack_threshold
        self._asks_anyway = latched(m, "asks_anyway", is_rare | is_small)
        drained = self.failed & self.state.stopped & (self._unsent == 0) & ~self._acked.is_resending
        is_done = drained | (pages.oldest != self.board.floor_page)
        self.has_spent_page = latched(m, "has_spent_page", pages.holds_any & is_done)
        self.needs_page = latched(
            m, "needs_page", ~self.rtx & ((self.psn[:WORD_SHIFT] == 0) | ~pages.holds_any)
        )

    def measure(self, m: Module, pages: LogPages) -> None:
        request, settings, ends = self.request, self.settings, self.ends_message
        in_flight = Mux(self.is_alone, self._own_bytes, self._all_bytes)
        self._slack = latched(
            m, "slack", (self._window + ~in_flight)[:BYTE_COUNT_BITS]
        )  # a byte less than the room
        length = Mux(ends, request.last_length, mtu_bytes(settings))[: self._config.mtu.bit_length()]
        size = nominal_size(
            length, wire.write_header_bytes(settings.timestamps, ends & request.has_immediate)
        )
        self.length = latched(m, "length", length)
        self.size = latched(
            m, "size", Mux(self.roce, 0, size)[: len(length) + 1]
        )  # RoCE has a rate, and no window
        has_room = (self._immediates <= settings.peer_immediates) & (~self.needs_page | pages.may_take)
        has_new = self.has_request & ~self.board.has_losses & self.in_range
        self.has_new = latched(m, "has_new", has_new & (self.is_refused | has_room))
        self.has_more = latched(m, "has_more", self.rtx | ~ends | (self._backlog != 1))
        self.ends_burst = latched(
            m, "ends_burst", self.is_head & self.has_company & (self.state.burst == BURST - 1)
        )
        # A short message can share the acknowledgement of the next, if that is sure to follow.
        shares = (
            request.is_single & ~request.has_immediate & (self._backlog != 1) & ~self._validator.has_refused
        )
        self._ends_run = latched(
            m,
            "ends_run",
            (ends & ~shares)
            | self._at_limit
            | (self.psn[:WORD_SHIFT].all() & ~pages.may_take)
            | (self.roce & (ends | self.psn[:4].all())),  # only an ACK restarts RoCE's timer
        )

    @property
    def has_bytes(self) -> Value:
        """A window may shrink after a packet that did not ask for a SACK. One more then goes, and asks."""
        return ~self._slack[-1] | ~self.state.asked

    @property
    def asks(self) -> Value:
        """A requester that may go idle after this packet must ask for a SACK (7.5.2)."""
        fills_window = self._slack[-1] | (self._slack < self.size)
        return self.rtx | self._ends_run | self.ends_burst | fills_window | self._asks_anyway
