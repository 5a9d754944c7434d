"""Tells every peer when one of this NIC's ports goes down or comes back (7.4.8)."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..events import notice_layout
from ..layouts import wire
from ..layouts.registers import EventKind
from ..layouts.wire import EndpointOperation, Opcode
from ..lib.bits import assign, index_bits, ones_below
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from ..lib.table import Table
from ..paths.messages import Way, dispatch_layout
from ..serial import TICK_BITS, earlier
from ..tables import HostTables, context_of, is_roce, opening_layout
from ..timers import TIMER

IDENTIFIER = data.StructLayout({"qp": 12, "version": 3, "announcement": 1})
ROUNDS = 8
"""An update that is not confirmed is sent this often. After that the peer must find out by its losses."""


class Announcer(Block):
    """Sends an update on the first open QP of each peer context, by a random active EV, until a response
    confirms the latest. It repeats them only after a period without any response, since peers may be slow.

    Updates may overtake each other. If an older one is answered after the latest, that is sent again.
    Cycles: 3 for each QP in a round.
    """

    now: Signal
    port_up: Signal
    opening: stream.Interface
    confirmation: stream.Interface
    update: stream.Interface
    notice: stream.Interface
    alarm: Any

    def __init__(self, host: HostTables) -> None:
        self._config = config = host.config
        self._host = host
        super().__init__(
            {
                "now": In(TICK_BITS),
                "port_up": In(config.ports),
                "opening": sink(opening_layout(config)),
                "confirmation": sink(IDENTIFIER),
                "update": source(dispatch_layout(config)),
                "notice": source(notice_layout(config)),
                "alarm": Out(TIMER),
            }
        )

    def build(self, m: Module) -> None:
        config, host = self._config, self._host
        owed = Table("owed", 1, config.qps, collisions=False)
        self._number, self._route = (
            self.read(m, host.numbers, "open"),
            self.read(m, host.routes, "ports", "roce", "context"),
        )
        self._is_owed = self.read(m, owed)
        notice, period = Outbox(m, self.notice), host.endpoint.announce_period
        announced = Signal(config.ports)
        version = Signal(IDENTIFIER["version"].width)
        versions = Table("versions", len(version), config.peer_contexts, collisions=False)
        told, context = self.read(m, versions), context_of(config, self._route.row)
        m.d.comb += [versions.row.eq(version), versions.index.eq(context)]
        qp = Signal(index_bits(config.qps))
        rounds_left = Signal(range(ROUNDS + 1))
        to_all, any_sent = Signal(), Signal()

        identifier: Any = Signal(IDENTIFIER)
        erth: Any = Signal(wire.ERTH)
        m.d.comb += [
            assign(identifier, qp=qp, version=version, announcement=1),
            assign(erth, operation=EndpointOperation.PORT_STATUS, port_status=announced << wire.FIRST_PORT),
            assign(self.update.payload, qp=qp, way=Way.ANY, opcode=Opcode.ENDPOINT_REQUEST, psn=identifier),
            self.update.payload.extension.eq(wire.encode(erth)),
            self.alarm.running.eq((rounds_left != 0) & (period != 0)),
        ]

        def owe(index: Any, update: Any) -> None:
            m.d.comb += [owed.row.eq(update), owed.store(index)]
            with m.If(update):
                m.d.sync += rounds_left.eq(ROUNDS)
                with m.If(rounds_left == 0):
                    m.d.sync += self.alarm.deadline.eq(self.now + period)

        changed = self.port_up != announced
        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.sync += [qp.eq(0), any_sent.eq(0), to_all.eq(changed)]
                with m.If(changed & notice.free):
                    m.d.sync += [announced.eq(self.port_up), version.eq(version + 1), rounds_left.eq(ROUNDS)]
                    with m.If(host.endpoint.udp_port.any()):  # until then, nobody is using the NIC
                        notice.post(kind=EventKind.PORTS_CHANGED, value=self.port_up)
                    m.next = "FETCH"
                with m.Elif(self.opening.valid):
                    m.d.comb += self._route.fetch(self.opening.payload.qp)
                    m.next = "OPEN"
                with m.Elif(self.confirmation.valid):
                    m.d.comb += self._is_owed.fetch(self.confirmation.payload.qp)
                    m.next = "CONFIRM"
                with m.Elif(self.alarm.running & ~earlier(self.now, self.alarm.deadline)):
                    m.next = "FETCH"

            with m.State("CONFIRM"):
                # On a slow link many old updates are under way. New rounds for each would flood it.
                is_stale = self.confirmation.payload.version != version
                with m.If(~(is_stale & self._is_owed.row)):
                    owe(self.confirmation.payload.qp, is_stale)
                m.d.comb += self.confirmation.ready.eq(1)
                m.d.sync += self.alarm.deadline.eq(self.now + period)
                m.next = "IDLE"

            with m.State("OPEN"):
                owe(
                    self.opening.payload.qp,
                    (ones_below(self._route.row.ports, config.ports) & ~announced).any(),
                )
                m.d.comb += [self.opening.ready.eq(1), versions.storing.eq(1)]
                m.next = "IDLE"

            with m.State("FETCH"):
                m.d.comb += [each.fetch(qp) for each in (self._number, self._is_owed, self._route)]
                m.next = "CONTEXT"

            with m.State("CONTEXT"):
                m.d.comb += told.fetch(context)
                m.next = "SEND"

            with m.State("SEND"):
                speaks = self._number.row.open & ~is_roce(config, self._route.row)
                is_owed = (to_all & (told.row != version)) | self._is_owed.row
                due = speaks & is_owed & (period != 0)
                m.d.comb += [self.update.valid.eq(due), owed.row.eq(is_owed), owed.store(qp)]
                m.d.comb += versions.storing.eq(speaks)
                with m.If(~due | self.update.ready):
                    m.d.sync += [qp.eq(qp + 1), any_sent.eq(any_sent | due)]
                    with m.If(qp >= host.last_qp):
                        m.next = "REST"
                    with m.Else():
                        m.next = "FETCH"

            with m.State("REST"):
                m.d.sync += [
                    rounds_left.eq(Mux(any_sent, rounds_left - 1, 0)),
                    self.alarm.deadline.eq(self.now + period),
                ]
                m.next = "IDLE"

        self.busy_while(~fsm.ongoing("IDLE"), changed)
