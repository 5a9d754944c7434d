"""The benches trust their codec, so it is held to the specification's sizes and to Scapy."""

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrSegmentRouting
from scapy.layers.l2 import Ether

from tests.rtl.benches.codec import UDP, Framing, Packet
from tests.rtl.benches.headers import (
    Ack,
    Bth,
    Ethernet,
    Ip,
    Nack,
    Op,
    Probe,
    Request,
    Response,
    Sack,
    Tseth,
    Udp,
    Write,
)

BYTES_BEYOND_SRV6 = {
    Framing.IPV4: -60,
    Framing.IPV6: -40,
    Framing.SRV6: 0,
    Framing.SRH: 24,
    Framing.LONG_SRH: 40,
}
PACKETS = {
    "write": (Op.MIDDLE, Write(1, 2, 3, 4, 5), {"payload": bytes(range(256)) * 16}, 4234),
    "padded write": (Op.ONLY, Write(message_length=1), {"payload": b"x"}, 142),
    "immediate": (Op.ONLY_IMMEDIATE, Write(1, 2, 3), {"immediate": 9, "tseth": Tseth(7)}, 146),
    "ack": (Op.ACK, Ack(msn=7), {}, 122),
    "sack": (Op.SACK, Sack(ack_psn_offset=-2, sack_offset=268, bitmap=5), {}, 154),
    "nack": (Op.NACK, Nack(reason=1), {}, 138),
    "probe": (Op.PROBE, Probe(probe_id=3), {"tseth": Tseth(7)}, 134),
    "request": (Op.ENDPOINT_REQUEST, Request(op=1), {"tseth": Tseth(7)}, 134),
    "response": (Op.ENDPOINT_RESPONSE, Response(op=1), {}, 154),
}


@pytest.mark.parametrize("framing", Framing)
@pytest.mark.parametrize("name", PACKETS)
def test_a_packet_has_its_size_survives_parsing_and_has_scapys_checksums(name, framing):
    opcode, body, rest, frame_bytes = PACKETS[name]
    ip = Ip(dscp=9, ecn=3, flow_label=0xABCDE, next_header=UDP, source=0xFFFEFDFC, destination=2)
    bth = Bth(opcode, variant=0x55, qp=0x123456, ar=1, ts=int(name == "immediate"), psn=0xFEDCBA)
    packet = Packet(Ethernet(), None, ip, Udp(0xC123), bth, body, **rest).framed(framing, 3, (4, 5))
    frame = bytes(packet)
    assert len(frame) == frame_bytes + BYTES_BEYOND_SRV6[framing]
    assert Packet.parse(frame) == packet

    whole = Ether(frame)
    if packet.srh:
        assert whole[IPv6ExtHdrSegmentRouting].addresses == ["::4", "::5"][: len(packet.segments)]
    inner = bytes(whole.getlayer(IP) or whole.getlayer(IPv6, 2 if packet.outer else 1))
    theirs = IP(inner) if framing is Framing.IPV4 else IPv6(inner)
    assert (theirs[BTH].opcode, theirs[BTH].dqpn, theirs[BTH].ackreq) == (opcode, 0x123456, 1)
    assert (theirs[BTH].psn, theirs[BTH].padcount) == (0xFEDCBA, -len(packet.payload) % 4)
    theirs[BTH].icrc = None
    if framing is Framing.IPV4:
        theirs.chksum = theirs.len = None
    assert frame.endswith(bytes(theirs))
