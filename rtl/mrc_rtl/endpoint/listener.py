"""Deals with the endpoint operations that arrive."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..ethernet.entropy import entropy_offset, path_of
from ..ethernet.packets import endpoint_layout, packet_queue
from ..events import notice_layout
from ..layouts import wire
from ..layouts.registers import ANNOUNCEMENT, Counter, EventKind
from ..layouts.wire import EndpointOperation, Opcode
from ..lib.bits import assign, copy, index_bits, latched
from ..lib.block import Block
from ..lib.streams import chain, sink, source
from ..paths.messages import Way, dispatch_layout, peer_status_layout
from ..tables import HostTables, context_of, is_roce
from .announcer import IDENTIFIER


class Listener(Block):
    """Answers each request. A port status update first goes to every open QP whose peer sent it (7.4.8).

    The answer is a `response` by plain IP. With `on_evs` it is a `reply` of the first such QP, if there is
    one, and mirrors the request's path as a SACK would (7.4.7).

    A response goes to the announcer or to the host, whichever made the request.
    Cycles: 3 for each QP that must be searched.
    """

    port_up: Signal
    on_evs: Signal
    i: stream.Interface
    response: stream.Interface
    reply: stream.Interface
    peer_status: stream.Interface
    confirmation: stream.Interface
    notice: stream.Interface
    events: Signal

    def __init__(self, host: HostTables) -> None:
        self._config = config = host.config
        self._host, self._last_qp = host, host.last_qp
        super().__init__(
            {
                "port_up": In(config.ports),
                "on_evs": In(1),
                "i": sink(endpoint_layout(config)),
                "response": source(endpoint_layout(config)),
                "reply": source(dispatch_layout(config)),
                "peer_status": source(peer_status_layout(config)),
                "confirmation": source(IDENTIFIER),
                "notice": source(notice_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        config, host = self._config, self._host
        self._number, self._peer = self.read(m, host.numbers, "open"), self.read(m, host.peers, "address")
        self._route = self.read(m, host.routes, "context", "roce", "entropy", "entropy_shift")
        queue = self.add(m, "queue", packet_queue(config, endpoint_layout(config), 16, narrow=1))
        chain(m, (self.i, queue.i))
        packet = queue.o.payload
        qp = Signal(index_bits(config.qps))
        identifier: Any = data.View(IDENTIFIER, packet.identifier)
        reply, found = self.reply.payload, Signal()
        answerer, path = Signal.like(qp), Signal.like(reply.ev.path)
        is_update = packet.operation == EndpointOperation.PORT_STATUS
        eeth: Any = Signal(wire.EETH)
        m.d.comb += [
            self.response.payload.eq(packet),
            eeth.operation.eq(packet.operation),
            copy(reply, packet, "stamp"),
            assign(reply.ev, port=packet.port, path=path),
            assign(
                reply,
                qp=answerer,
                way=Way.PREFERRED,
                opcode=Opcode.ENDPOINT_RESPONSE,
                psn=packet.identifier,
                extension=wire.encode(eeth),
            ),
            self.confirmation.payload.eq(identifier),
            assign(self.peer_status.payload, qp=qp, ports=packet.port_status),
            self.peer_status.payload.context.eq(context_of(config, self._route.row)),
            copy(self.notice.payload, packet, "port"),
            # The stamp is the time of sending less that of arrival.
            assign(
                self.notice.payload,
                kind=EventKind.ENDPOINT_RESPONSE,
                index=packet.identifier,
                value=-packet.stamp.value,
            ),
        ]

        def hand_to(port: Any) -> None:
            m.d.comb += [port.valid.eq(1), queue.o.ready.eq(port.ready)]
            with m.If(port.ready):
                m.next = "IDLE"

        with m.FSM():
            with m.State("IDLE"), m.If(queue.o.valid):
                m.d.sync += [qp.eq(0), found.eq(0)]
                with m.If(packet.is_response & (packet.identifier & ANNOUNCEMENT).any()):
                    hand_to(self.confirmation)
                with m.Elif(packet.is_response):
                    hand_to(self.notice)
                with m.Elif(is_update):
                    m.d.comb += self.events[Counter.PORT_UPDATES_RECEIVED].eq(1)
                    m.next = "FETCH"
                with m.Elif(packet.operation == EndpointOperation.EV_PROBE):
                    m.next = "ANSWER"
                    with m.If(self.on_evs):
                        m.next = "FETCH"
                with m.Else():
                    m.d.comb += [queue.o.ready.eq(1), self.events[Counter.DROP_UNSUPPORTED].eq(1)]

            with m.State("FETCH"):
                m.d.comb += [self._number.fetch(qp), self._peer.fetch(qp), self._route.fetch(qp)]
                m.next = "COMPARE"

            with m.State("COMPARE"):
                matches = latched(
                    m, "matches", self._number.row.open & (self._peer.row.address == packet.address)
                )
                offset = latched(m, "entropy_offset", entropy_offset(self._route.row, packet.entropy))
                m.next = "MATCH"

            with m.State("MATCH"):
                answers = matches & self.on_evs & ~is_roce(config, self._route.row)
                with m.If(answers & ~found):
                    m.d.sync += [
                        found.eq(1),
                        answerer.eq(qp),
                        path.eq(path_of(self._route.row, offset)),
                    ]
                m.d.comb += self.peer_status.valid.eq(matches & is_update)
                with m.If(~self.peer_status.valid | self.peer_status.ready):
                    m.d.sync += qp.eq(qp + 1)
                    with m.If((qp >= self._last_qp) | (answers & ~is_update)):
                        m.next = "ANSWER"
                    with m.Else():
                        m.next = "FETCH"

            with m.State("ANSWER"):
                with m.If(~(self.port_up >> packet.port)[0]):
                    m.d.comb += queue.o.ready.eq(1)
                    m.next = "IDLE"
                with m.Elif(found):
                    m.next = "REPLY"
                with m.Else():
                    m.next = "RESPOND"

            with m.State("REPLY"):
                hand_to(self.reply)

            with m.State("RESPOND"):
                hand_to(self.response)
