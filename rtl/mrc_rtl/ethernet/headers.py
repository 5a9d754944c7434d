"""The headers of a frame that is being sent, from Ethernet to the BTH."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data

from ..layouts import wire
from ..layouts.wire import Framing
from ..lib.bits import assign, copy, look_up
from ..tables import HostTables

HOP_LIMIT = 64

ADDRESSING = data.StructLayout(
    {
        "framing": Framing,
        "destination": 128,
        "qp_number": 24,
        "source_port": 16,
        "flow_label": 16,
        "dscp": 6,
        "ecn": 2,
        "path": 128,  # the outer destination
        "segment": 128,
        "segments_left": 1,
        "roce": 1,
        "udp_length": 16,
        "checksum": 16,  # of an IPv4 header
    }
)


def ipv4_header(m: Module, host: HostTables, to: Any, checksum: Value | int) -> Any:
    header = Signal(wire.IPV4, name="ipv4")
    m.d.comb += copy(header, to, "dscp", "ecn", "destination")
    m.d.comb += assign(
        header,
        version=4,
        header_words=wire.size(wire.IPV4) // 4,
        total_length=to.udp_length + wire.size(wire.IPV4),
        dont_fragment=1,
        hop_limit=HOP_LIMIT,
        next_header=wire.PROTOCOL_UDP,
        checksum=checksum,
        source=host.endpoint.address,
    )
    return header


def build(m: Module, host: HostTables, to: Any, packet: Any) -> dict[int, list[Value]]:
    """The headers of each framing, encoded. `to` is an ADDRESSING."""
    endpoint, macs = host.endpoint, host.macs_of(packet.ev.port)
    udp_length = to.udp_length

    def header(name: str, layout: data.StructLayout, **fields: Any) -> Any:
        signal = Signal(layout, name=name)
        m.d.comb += assign(signal, **fields)
        return signal

    def ipv6(name: str, **fields: Any) -> Any:
        # Both headers carry the class and the label, because a switch may remove the outer one.
        signal = header(name, wire.IPV6, version=6, hop_limit=HOP_LIMIT, source=endpoint.address, **fields)
        m.d.comb += copy(signal, to, "dscp", "ecn", "flow_label")
        return signal

    ethernet = header(
        "ethernet",
        wire.ETHERNET,
        destination=macs.gateway_mac,
        source=macs.mac,
        ethertype=Mux(to.framing == Framing.IPV4, wire.ETHERTYPE_IPV4, wire.ETHERTYPE_IPV6),
    )
    outer = ipv6(
        "outer",
        payload_length=udp_length
        + look_up(
            to.framing, {each: wire.UDP_AT[each] - wire.SRH_AT for each in (Framing.SRV6, Framing.SRH)}
        ),
        next_header=Mux(to.framing == Framing.SRH, wire.PROTOCOL_ROUTING, wire.PROTOCOL_IPV6),
        destination=to.path,
    )
    srh = header(
        "srh",
        wire.header(**dict(reversed(wire.SRH.members.items())), segment=128),
        next_header=wire.PROTOCOL_IPV6,
        length=wire.SEGMENT_BYTES // 8,
        routing_type=wire.ROUTING_TYPE_SRH,
        segments_left=to.segments_left,
        segment=to.segment,
    )
    inner = ipv6(
        "inner", payload_length=udp_length, next_header=wire.PROTOCOL_UDP, destination=to.destination
    )

    ipv4 = ipv4_header(m, host, to, to.checksum)
    udp = header(
        "udp",
        wire.UDP,
        source_port=to.source_port,
        destination_port=Mux(to.roce, wire.ROCE_UDP_PORT, endpoint.udp_port),
        length=Mux(packet.udp_length != 0, packet.udp_length, udp_length),
    )
    bth = header("bth", wire.BTH, pad=-packet.length, partition=host.p_key, destination_qp=to.qp_number)
    m.d.comb += copy(bth, packet, "opcode", "ack_request", "solicited", "rtx", "timestamped", "psn")
    with m.If(to.roce & (packet.opcode == wire.CNP)):
        m.d.comb += bth.variant.eq(wire.BECN)
    with m.Elif(to.roce):
        m.d.comb += assign(bth, opcode=packet.opcode[: wire.RC_OPCODE_BITS], rtx=0)

    ethernet, outer, srh, inner, ipv4, udp, bth = map(
        wire.encode, (ethernet, outer, srh, inner, ipv4, udp, bth)
    )
    between = {
        Framing.IPV6: [inner],
        Framing.IPV4: [ipv4],
        Framing.SRV6: [outer, inner],
        Framing.SRH: [outer, srh, inner],
    }
    rest = [udp, bth, packet.extension]
    return {framing: [ethernet, *headers, *rest] for framing, headers in between.items()}
