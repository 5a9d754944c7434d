"""Turns packets into frames."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import Out

from ..counters import EVENTS
from ..layouts import wire
from ..layouts.registers import USID_SLOTS, Counter
from ..lib.bits import assign, bytes_below
from ..lib.block import Block
from ..lib.realign import aligned_layout
from ..lib.streams import Outbox, sink, source
from ..tables import HostTables
from .icrc import unsealed_layout
from .packets import outbound_layout

HOP_LIMIT = 64
EPHEMERAL_PORTS = 0xC000


def srv6_address(route: Any, ev: Any) -> Value:
    """The uSID list of one EV, generated from the QP's template (9.4.3)."""
    plane = (ev.port << route.port_shift)[:16]
    usids = [
        (route.template.word_select(USID_SLOTS - 1 - slot, 16) | Mux(route.port_slots[slot], plane, 0))
        + Mux(route.path_slots[slot], ev.path, 0)
        for slot in reversed(range(USID_SLOTS))
    ]
    return Cat(*(usid[:16] for usid in usids), route.template[16 * USID_SLOTS :])


class Framer(Block):
    """Emits each packet's headers, payload and padding. Control packets go first.

    The payloads come on `payload`, in the order of the data packets, already in the lanes that they have
    in the frame. Latency: 2 cycles. Throughput: a beat per cycle, with no gap between frames.
    """

    control: stream.Interface
    data: stream.Interface
    payload: stream.Interface
    o: stream.Interface
    events: Signal

    def __init__(self, tables: HostTables) -> None:
        self._config = config = tables.config
        self._endpoint = tables.endpoint
        self._peer = tables.peers.reader()
        self._route = tables.routes.reader()
        super().__init__(
            {
                "control": sink(outbound_layout(config)),
                "data": sink(outbound_layout(config)),
                "payload": sink(aligned_layout(config.beat_bytes)),
                "o": source(unsealed_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        config, lanes = self._config, self._config.beat_bytes
        out = Outbox(m, self.o)

        packet: Any = Signal(outbound_layout(config))
        is_control = Signal()
        framing = Signal()
        length = Signal(range(wire.PAYLOAD_AT + config.mtu + 1))  # of the frame, without its iCRC
        left = Signal.like(length)
        payload_left = Signal()
        self.busy_while(framing)

        headers = Cat(wire.encode(self._common_headers(m, packet, is_control, length)), packet.extension)
        header_beats = -(-len(headers) // config.width)
        index = Signal(range(header_beats + 1))
        header_part = Signal(config.width)
        with m.Switch(index):
            for number in range(header_beats):
                with m.Case(number):
                    m.d.comb += header_part.eq(headers[number * config.width :])

        aligned = self.payload.payload
        has_payload = payload_left & (index >= wire.PAYLOAD_AT // lanes)
        after_headers = Const(-1 << 8 * (wire.PAYLOAD_AT % lanes), config.width)
        payload_part = Signal(config.width)
        m.d.comb += payload_part.eq(
            Mux(aligned.start != 0, aligned.data & after_headers, aligned.data)
            & bytes_below(Mux(has_payload, aligned.end, 0), lanes)
        )

        last = left <= lanes
        sending = framing & out.free & (self.payload.valid | ~has_payload)
        with m.If(sending):
            out.post(
                data=header_part | payload_part,
                count=Mux(last, left, lanes),
                last=last,
                port=packet.ev.port,
                control=is_control,
                spoiled=packet.spoiled,
            )
            m.d.sync += [left.eq(left - lanes), index.eq(index + (index != header_beats)), framing.eq(~last)]
            with m.If(has_payload):
                m.d.comb += self.payload.ready.eq(1)
                m.d.sync += payload_left.eq(~aligned.last)

        def begin(port: Any, frame_length: Value, counter: Counter) -> None:
            new = port.payload
            m.d.comb += [port.ready.eq(1), self.events[counter].eq(1)]
            m.d.comb += [self._peer.fetch(new.qp), self._route.fetch(new.qp)]
            m.d.sync += [
                packet.eq(new),
                is_control.eq(port is self.control),
                framing.eq(1),
                index.eq(0),
                length.eq(frame_length),
                left.eq(frame_length),
                payload_left.eq(new.length != 0),
            ]

        control_length = Signal.like(length)
        with m.Switch(self.control.payload.opcode):
            for opcode, layout in wire.CONTROL_HEADERS.items():
                with m.Case(opcode):
                    m.d.comb += control_length.eq(wire.EXTENSION_AT + wire.size(layout))

        with m.If(~framing | (sending & last)):
            with m.If(self.control.valid):
                begin(self.control, control_length, Counter.CONTROL_SENT)
            with m.Elif(self.data.valid):
                padded = (self.data.payload.length + 3)[2:] << 2
                begin(self.data, wire.PAYLOAD_AT + padded, Counter.DATA_SENT)

    def _common_headers(self, m: Module, packet: Any, is_control: Value, length: Value) -> Any:
        endpoint, peer, route = self._endpoint, self._peer.row, self._route.row
        common: Any = Signal(wire.COMMON)

        dscp = Signal(6)  # Table 7-8
        with m.If(is_control):
            m.d.comb += dscp.eq(endpoint.dscp.control)
        with m.Elif(~route.trimmable):
            m.d.comb += dscp.eq(endpoint.dscp.no_trim)
        with m.Else():
            m.d.comb += dscp.eq(Mux(packet.rtx, endpoint.dscp.retransmit, endpoint.dscp.trimmable))

        # The switches shift the address away, so the EV also rides where the responder can echo it (7.5.2.1).
        entropy = Cat(packet.ev.path, packet.ev.port)
        udp_length = length + (wire.ICRC_BYTES - wire.UDP_AT)
        ecn = Mux(is_control, 0, wire.ECN_CAPABLE)
        for ip in (common.outer, common.inner):
            m.d.comb += assign(
                ip,
                version=6,
                dscp=dscp,
                ecn=ecn,
                flow_label=entropy,
                hop_limit=HOP_LIMIT,
                source=endpoint.address,
            )
        m.d.comb += [
            assign(
                common.ethernet,
                destination=endpoint.gateway_mac,
                source=endpoint.mac,
                ethertype=wire.ETHERTYPE_IPV6,
            ),
            assign(
                common.outer,
                payload_length=length + (wire.ICRC_BYTES - wire.INNER_AT),
                next_header=wire.PROTOCOL_IPV6,
                destination=srv6_address(route, packet.ev),
            ),
            assign(
                common.inner,
                payload_length=udp_length,
                next_header=wire.PROTOCOL_UDP,
                destination=peer.address,
            ),
            assign(
                common.udp,
                source_port=EPHEMERAL_PORTS | entropy,
                destination_port=endpoint.udp_port,
                length=Mux(packet.udp_length != 0, packet.udp_length, udp_length),
            ),
            assign(
                common.bth,
                opcode=packet.opcode,
                pad=-packet.length,
                partition=wire.DEFAULT_PARTITION,
                destination_qp=peer.qp_number,
                ack_request=packet.ack_request,
                rtx=packet.rtx,
                psn=packet.psn,
            ),
        ]
        return common
