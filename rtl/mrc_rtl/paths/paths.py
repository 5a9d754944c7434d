"""Wires together the blocks that choose paths."""

from collections.abc import Callable
from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..ethernet.packets import outbound_layout
from ..events import notice_layout
from ..layouts.wire import Opcode
from ..lib.bits import assign, copy
from ..lib.block import Block
from ..lib.streams import Fifo, Outbox, broadcast, chain, merge, moves, sink, source
from ..serial import TICK_BITS
from ..tables import HostTables, opening_layout
from . import messages
from .balancer import Balancer
from .dispatcher import Dispatcher
from .evs import EvTables
from .health import Health
from .messages import Fate
from .prober import Prober
from .weigher import Weigher

NEWS_SOURCES = 3


class Paths(Block):
    """`dispatch` has `senders` inputs, in order of priority."""

    now: Signal
    port_up: Signal
    port_room: Signal
    opening: stream.Interface
    order: stream.Interface
    steering: stream.Interface
    peer_status: stream.Interface
    report: stream.Interface
    pick: stream.Interface
    choice: stream.Interface
    dispatch: list[stream.Interface]
    control: stream.Interface
    notice: stream.Interface
    news: list[stream.Interface]
    fenced: Signal
    events: Signal

    def __init__(
        self, host: HostTables, selector: Callable[[HostTables, EvTables], Any], senders: int
    ) -> None:
        self._config = config = host.config
        self.tables = EvTables(config)
        self._health = Health(host, self.tables)
        self._balancer = Balancer(host, self.tables)
        self._spray = selector(host, self.tables)
        self._weigher = Weigher(host, self.tables) if config.steering else None
        self._prober = Prober(host, self.tables)
        self._dispatcher = Dispatcher(host, self.tables)
        super().__init__(
            {
                "now": In(TICK_BITS),
                "port_up": In(config.ports),
                "port_room": In(config.ports),
                "opening": sink(opening_layout(config)),
                "order": sink(messages.order_layout(config)),
                "steering": sink(messages.steering_layout(config)),
                "peer_status": sink(messages.peer_status_layout(config)),
                "report": sink(messages.report_layout(config)),
                "pick": sink(messages.pick_layout(config)),
                "choice": source(messages.choice_layout(config)),
                "dispatch": sink(messages.dispatch_layout(config)).array(senders),
                "control": source(outbound_layout(config)),
                "notice": source(notice_layout(config)),
                "news": source(messages.news_layout(config)).array(NEWS_SOURCES),
                "fenced": Out(1),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        self.add(m, "tables", self.tables)
        health, spray = self.add(m, "health", self._health), self.add(m, "spray", self._spray)
        prober, dispatcher = self.add(m, "prober", self._prober), self.add(m, "dispatcher", self._dispatcher)
        reports = self.add(m, "reports", Fifo(messages.report_layout(self._config), 1))

        balancer = self.add(m, "balancer", self._balancer)
        openings = [health.opening, balancer.opening, spray.opening, prober.opening]
        if self._weigher is None:
            broadcast(m, self.opening, openings)
            chain(m, (self.pick, spray.pick), (spray.choice, self.choice))
        else:
            broadcast(m, self.opening, [*openings, self._weigher.opening])
            self._steer(m, self.add(m, "weigher", self._weigher), spray)
        pick: Any = Signal.like(self.pick.payload)
        with m.If(moves(self.pick)):
            m.d.sync += pick.eq(self.pick.payload)
        usage = Outbox(m, balancer.usage)  # choices come every 4 cycles at most, so it is always free
        with m.If(moves(self.choice)):
            usage.post(qp=pick.qp, context=pick.context, port=self.choice.payload.ev.port)
        if self._config.telemetry:
            self._tell(m, health.verdict, pick.qp)
        merge(m, [self.report, prober.report], reports.i)
        # A fence lets a round of probes end first, or the rest would take the route of the QP's successor.
        senders = [stream.Signature(port.payload.shape()).create() for port in self.dispatch]
        for port, sender in zip(self.dispatch, senders, strict=True):
            waits = (port.payload.way == messages.Way.FENCE) & prober.busy
            m.d.comb += [sender.payload.eq(port.payload), sender.valid.eq(port.valid & ~waits)]
            m.d.comb += port.ready.eq(moves(sender))
        merge(m, [*senders, prober.probe], dispatcher.i)
        chain(
            m,
            (reports.o, health.report),
            (self.order, health.order),
            (self.peer_status, health.peer_status),
            (health.verdict, balancer.report),
            (balancer.verdict, spray.report),
            (health.notice, self.notice),
            (dispatcher.o, self.control),
        )
        m.d.comb += [
            [block.now.eq(self.now) for block in (health, balancer, prober, dispatcher)],
            [block.port_up.eq(self.port_up) for block in (balancer, spray, prober, dispatcher)],
            spray.port_room.eq(self.port_room),
            self.fenced.eq(dispatcher.fenced),
            self.events.eq(health.events | spray.events),
        ]

        if "now" in spray.signature.members:  # another selector may go by the time
            m.d.comb += spray.now.eq(self.now)

        # The prober's own probes do not count as traffic, or it would keep itself going. Tail probes do.
        control, traffic = self.control.payload, prober.traffic
        is_sack = control.opcode == Opcode.SACK
        m.d.sync += traffic.valid.eq(0)
        self.busy_while(traffic.valid, balancer.usage.valid)
        with m.If(moves(self.control) & (is_sack | control.ack_request)):
            m.d.sync += [traffic.valid.eq(1), copy(traffic.payload, control, "qp", "ev")]
            m.d.sync += assign(
                traffic.payload, is_sack=is_sack & ~control.pathless, repeats=dispatcher.repeats
            )
        with m.Elif(moves(self.pick)):
            m.d.sync += [traffic.valid.eq(1), assign(traffic.payload, qp=self.pick.payload.qp, is_sack=0)]

    def _steer(self, m: Module, weigher: Weigher, selector: Any) -> None:
        chain(
            m,
            (self.pick, weigher.pick),
            (weigher.ask, selector.pick),
            (selector.choice, weigher.proposal),
            (weigher.choice, self.choice),
        )
        with m.If(self.steering.valid & self.steering.payload.restart):
            # To the selector that is an opening. The host gives one command at a time, so it is the only one.
            m.d.comb += [
                selector.opening.valid.eq(1),
                copy(selector.opening.payload, self.steering.payload, "qp", "context"),
            ]
            m.d.comb += self.steering.ready.eq(selector.opening.ready)
        with m.Else():
            chain(m, (self.steering, weigher.steering))

    def _tell(self, m: Module, verdict: stream.Interface, qp: Value) -> None:
        """Verdicts come at most every 2 cycles, choices every 4 and orders every 8."""
        judged, sent, ordered = self.news
        report = verdict.payload
        answered = (report.fate == Fate.DELIVERED) | (report.fate == Fate.MARKED)
        m.d.comb += [
            judged.valid.eq(moves(verdict)),
            copy(judged.payload, report, "qp", "ev"),
            judged.payload.what.round_trip.eq(Mux(answered, report.age, 0)),
            sent.valid.eq(moves(self.choice) & ~self.choice.payload.pathless),
            assign(sent.payload, qp=qp, ev=self.choice.payload.ev),
            sent.payload.what.sent.eq(1),
            ordered.valid.eq(moves(self.order)),
            copy(ordered.payload, self.order.payload, "qp", "ev"),
        ]
        with m.If(~report.probe):
            m.d.comb += assign(
                judged.payload.what,
                answered=answered,
                marked=report.fate == Fate.MARKED,
                trimmed=(report.fate == Fate.TRIMMED) | (report.fate == Fate.REJECTED),
                lost=report.fate == Fate.LOST,
            )
