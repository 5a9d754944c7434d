"""Lets in the packets that belong to an open QP."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import Out

from ..counters import EVENTS
from ..layouts import wire
from ..layouts.registers import Counter
from ..layouts.wire import Opcode
from ..lib.bits import assign, copy, latched
from ..lib.block import Block
from ..lib.stage import Stage
from ..lib.streams import chain, moves, sink, source
from ..tables import HostTables, is_roce
from .packets import Kind, arrival_layout, endpoint_layout
from .parser import parsed_layout


class Admission(Block):
    """Finds each packet's QP, checks that it comes from that QP's peer, and counts what is dropped.

    The whole QP number must match, and not only the bits that index the tables: the driver changes the
    others whenever it reuses an index, which shuts out the stragglers of the last connection.
    Endpoint operations need no QP and leave on `endpoint`. They are best effort, and do not wait for it.
    A `fence` goes out behind every packet that was let in before it.
    Latency: 2 cycles. Throughput: a packet every 2 cycles.
    """

    i: stream.Interface
    fence: stream.Interface
    o: stream.Interface
    endpoint: stream.Interface
    events: Signal

    def __init__(self, tables: HostTables) -> None:
        self._tables, config = tables, tables.config
        super().__init__(
            {
                "i": sink(parsed_layout(config)),
                "fence": sink(1),
                "o": source(arrival_layout(config)),
                "endpoint": source(endpoint_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        tables = self._tables
        readers = number, peer, route = (
            self.read(m, tables.numbers),
            self.read(m, tables.peers, "address"),
            self.read(m, tables.routes, "roce"),
        )
        first = stream.Signature(self.i.payload.shape()).create(path=("first",))
        chain(m, (self.i, first))
        with m.If(self.fence.valid):
            m.d.comb += [first.valid.eq(1), self.fence.ready.eq(first.ready), self.i.ready.eq(0)]
            m.d.comb += assign(first.payload.packet, kind=Kind.FENCE, beats=0)
        m.d.comb += self.events[Counter.FRAMES_RECEIVED].eq(moves(self.i))

        stage = Stage(m, self, first)
        frame = stage.event
        with m.If(stage.accepted):
            m.d.comb += [reader.fetch(self.i.payload.qp_number) for reader in readers]
        with m.If(stage.during("LOOK")):
            is_known = latched(m, "is_known", number.row.open & (number.row.qp_number == frame.qp_number))
            is_peer = latched(m, "is_peer", peer.row.address == frame.source)
            is_supported = latched(m, "is_supported", is_roce(tables.config, route.row) == frame.packet.roce)

        is_endpoint = frame.packet.kind == Kind.ENDPOINT
        m.d.comb += self.endpoint.valid.eq(stage.during("COMMIT") & is_endpoint)
        self._describe_endpoint_operation(m, frame)

        dropped = Signal()
        reason = Signal.like(frame.reason)
        with m.If(frame.packet.kind == Kind.FENCE):
            pass
        with m.Elif(frame.packet.kind == Kind.DISCARD):
            m.d.comb += [dropped.eq(1), reason.eq(frame.reason)]
        with m.Elif(is_endpoint):
            m.d.comb += [dropped.eq(~self.endpoint.ready), reason.eq(Counter.DROP_NO_BUFFER)]
        with m.Elif(~is_known):
            m.d.comb += [dropped.eq(1), reason.eq(Counter.DROP_UNKNOWN_QP)]
        with m.Elif(~is_peer):
            m.d.comb += [dropped.eq(1), reason.eq(Counter.DROP_WRONG_PEER)]
        with m.Elif(~is_supported):
            m.d.comb += [dropped.eq(1), reason.eq(Counter.DROP_UNSUPPORTED)]

        vanishes = is_endpoint | (dropped & (frame.packet.beats == 0))
        m.d.comb += [
            self.o.payload.eq(frame.packet),
            self.o.payload.qp.eq(frame.qp_number),
            self.o.valid.eq(stage.during("COMMIT") & ~vanishes),
            stage.done.eq(self.o.ready | vanishes),
        ]
        with m.If(dropped):
            m.d.comb += self.o.payload.kind.eq(Kind.DISCARD)
            with m.If(stage.commits):
                m.d.comb += self.events.bit_select(reason, 1).eq(1)

    def _describe_endpoint_operation(self, m: Module, frame: Any) -> None:
        packet, operation = frame.packet, self.endpoint.payload
        request, response = (wire.decode(layout, packet.extension) for layout in (wire.ERTH, wire.EETH))
        is_response = packet.opcode == Opcode.ENDPOINT_RESPONSE
        m.d.comb += copy(operation, packet, "port", "entropy")
        m.d.comb += assign(
            operation,
            address=frame.source,
            is_response=is_response,
            identifier=packet.psn,
            operation=Mux(is_response, response.operation, request.operation),
            port_status=request.port_status[wire.FIRST_PORT :],
        )
        timestamp = Mux(is_response, response.timestamp, packet.timestamp)
        m.d.comb += assign(
            operation.stamp,
            value=timestamp - Mux(packet.private_unit, 0, packet.arrived),
            running=~packet.private_unit,
        )
