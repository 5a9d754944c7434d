"""Wires together the blocks that choose paths."""

from collections.abc import Callable, Sequence
from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..ethernet.packets import outbound_layout, packet_queue
from ..events import notice_layout
from ..layouts.wire import Opcode
from ..lib.bits import assign, copy, forward
from ..lib.block import Block
from ..lib.buffers import Registers
from ..lib.streams import broadcast, chain, merge, moves, sink, source
from ..serial import TICK_BITS
from ..tables import HostTables, opening_layout
from . import messages
from .balancer import Balancer
from .dispatcher import Dispatcher
from .evs import EvTables
from .health import Health
from .messages import Fate
from .prober import Prober
from .weights import WeightFilter

NEWS_SOURCES = 3


class Paths(Block):
    """Control packets come on a stream for each of the `senders`, which are named in order of priority.

    RoCE's data does not take a port that is `paused`.
    """

    now: Signal
    port_up: Signal
    port_room: Signal
    paused: Signal
    opening: stream.Interface
    order: stream.Interface
    steering: stream.Interface
    peer_status: stream.Interface
    report: stream.Interface
    pick: stream.Interface
    choice: stream.Interface
    update: stream.Interface
    request: stream.Interface
    reply: stream.Interface
    probe: stream.Interface
    cnp: stream.Interface
    transport: stream.Interface
    reliability: stream.Interface
    control: stream.Interface
    notice: stream.Interface
    news: list[stream.Interface]
    fenced: Signal
    events: Signal

    def __init__(
        self, host: HostTables, selector: Callable[[HostTables, EvTables], Any], senders: Sequence[str]
    ) -> None:
        self._config = config = host.config
        self._senders = senders
        self.tables = EvTables(config)
        self._health = Health(host, self.tables)
        self._balancer = Balancer(host, self.tables)
        self._spray = selector(host, self.tables)
        self._weights = WeightFilter(host, self.tables) if config.steering else None
        self._prober = Prober(host, self.tables)
        self._dispatcher = Dispatcher(host, self.tables)
        super().__init__(
            {
                "now": In(TICK_BITS),
                "port_up": In(config.ports),
                "port_room": In(config.ports),
                "paused": In(config.ports),
                "opening": sink(opening_layout(config)),
                "order": sink(messages.order_layout(config)),
                "steering": sink(messages.steering_layout(config)),
                "peer_status": sink(messages.peer_status_layout(config)),
                "report": sink(messages.report_layout(config)),
                "pick": sink(messages.pick_layout(config)),
                "choice": source(messages.choice_layout(config)),
                **{name: sink(messages.dispatch_layout(config)) for name in senders},
                "control": source(outbound_layout(config)),
                "notice": source(notice_layout(config)),
                "news": source(messages.news_layout(config)).array(NEWS_SOURCES),
                "fenced": Out(1),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        config = self._config
        health, spray = self.add(m, "health", self._health), self.add(m, "spray", self._spray)
        prober, dispatcher = self.add(m, "prober", self._prober), self.add(m, "dispatcher", self._dispatcher)
        reports = self.add(m, "reports", packet_queue(config, messages.report_layout(config), 16, narrow=1))
        choices = self.add(m, "choices", Registers(messages.choice_layout(config)))
        usages = self.add(m, "usages", Registers(messages.usage_layout(config), 1 if config.narrow else 2))
        chosen = stream.Signature(messages.choice_layout(config)).create(path=("chosen",))

        balancer = self.add(m, "balancer", self._balancer)
        openings = [health.opening, balancer.opening, spray.opening, prober.opening]
        if self._weights is None:
            broadcast(m, self.opening, openings)
            chain(m, (self.pick, spray.pick), (spray.choice, chosen))
        else:
            broadcast(m, self.opening, [*openings, self._weights.opening])
            self._steer(m, self.add(m, "weights", self._weights), spray, chosen)
        m.d.comb += [chosen.ready.eq(choices.i.ready & usages.i.ready), choices.i.payload.eq(chosen.payload)]
        m.d.comb += [each.i.valid.eq(moves(chosen)) for each in (choices, usages)]
        m.d.comb += [
            forward(usages.i.payload, chosen.payload),
            usages.i.payload.port.eq(chosen.payload.ev.port),
        ]
        chain(m, (choices.o, self.choice), (usages.o, balancer.usage))
        if config.telemetry:
            self._tell(m, health.verdict, chosen)

        merge(m, [self.report, prober.report], reports.i)
        # A fence lets a round of probes end first, or the rest would take the route of the QP's successor.
        senders = [
            stream.Signature(messages.dispatch_layout(config)).create(path=(f"{name}_now",))
            for name in self._senders
        ]
        for name, sender in zip(self._senders, senders, strict=True):
            port = getattr(self, name)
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
            spray.port_room.eq(self.port_room & ~Mux(spray.pick.payload.roce, self.paused, 0)),
            self.fenced.eq(dispatcher.fenced),
            self.events.eq(health.events | spray.events),
        ]

        if "now" in spray.signature.members:  # another selector may go by the time
            m.d.comb += spray.now.eq(self.now)

        # The prober's own probes do not count as traffic, or it would keep itself going. Tail probes do.
        control, traffic = self.control.payload, prober.traffic
        is_sack = control.opcode == Opcode.SACK
        m.d.sync += traffic.valid.eq(0)
        self.busy_while(traffic.valid)
        with m.If(moves(self.control) & (is_sack | control.ack_request)):
            m.d.sync += [traffic.valid.eq(1), copy(traffic.payload, control, "qp", "ev")]
            m.d.sync += assign(
                traffic.payload, is_sack=is_sack & ~control.pathless, repeats=dispatcher.repeats
            )
        with m.Elif(moves(self.pick)):
            m.d.sync += [traffic.valid.eq(1), assign(traffic.payload, qp=self.pick.payload.qp, is_sack=0)]

    def _steer(self, m: Module, weights: WeightFilter, selector: Any, chosen: Any) -> None:
        chain(
            m,
            (self.pick, weights.pick),
            (weights.ask, selector.pick),
            (selector.choice, weights.proposal),
            (weights.choice, chosen),
        )
        with m.If(self.steering.valid & self.steering.payload.restart):
            # To the selector that is an opening. The host gives one command at a time, so it is the only one.
            m.d.comb += [
                selector.opening.valid.eq(1),
                copy(selector.opening.payload, self.steering.payload, "qp", "context"),
            ]
            m.d.comb += self.steering.ready.eq(selector.opening.ready)
        with m.Else():
            chain(m, (self.steering, weights.steering))

    def _tell(self, m: Module, verdict: stream.Interface, chosen: Any) -> None:
        judged, sent, ordered = self.news
        report = verdict.payload
        answered = (report.fate == Fate.DELIVERED) | (report.fate == Fate.MARKED)
        m.d.comb += [
            judged.valid.eq(moves(verdict)),
            forward(judged.payload, report),
            judged.payload.what.round_trip.eq(Mux(answered, report.age, 0)),
            sent.valid.eq(moves(chosen) & ~chosen.payload.pathless),
            forward(sent.payload, chosen.payload),
            sent.payload.what.sent.eq(1),
            ordered.valid.eq(moves(self.order)),
            forward(ordered.payload, self.order.payload),
        ]
        with m.If(~report.probe):
            m.d.comb += assign(
                judged.payload.what,
                answered=answered,
                marked=report.fate == Fate.MARKED,
                trimmed=(report.fate == Fate.TRIMMED) | (report.fate == Fate.REJECTED),
                lost=report.fate == Fate.LOST,
            )
