"""The benches trust their codec, so it is held to the specification's sizes and to Scapy."""

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet6 import IPv6

from tests.rtl.benches.codec import INNER_AT, Ack, Bth, Ethernet, Ip, Nack, Op, Packet, Sack, Udp, Write


@pytest.mark.parametrize(
    ("opcode", "body", "payload", "frame_bytes"),
    [
        (Op.MIDDLE, Write(1, 2, 3, 4, 5), bytes(range(256)) * 16, 4234),
        (Op.ONLY, Write(message_length=1), b"x", 142),
        (Op.ACK, Ack(msn=7), b"", 122),
        (Op.SACK, Sack(ack_psn_offset=-2, sack_offset=268, bitmap=5), b"", 154),
        (Op.NACK, Nack(reason=1), b"", 138),
    ],
    ids=["write", "padded write", "ack", "sack", "nack"],
)
def test_a_packet_has_its_size_survives_parsing_and_has_scapys_icrc(opcode, body, payload, frame_bytes):
    ip = Ip(dscp=9, ecn=3, flow_label=0xABCDE, next_header=17, source=1, destination=2)
    bth = Bth(opcode, variant=0x55, qp=0x123456, ar=1, psn=0xFEDCBA)
    packet = Packet(Ethernet(), Ip(next_header=41), ip, Udp(0xC123), bth, body, payload).sized()
    frame = bytes(packet)
    assert len(frame) == frame_bytes
    assert Packet.parse(frame) == packet

    theirs = IPv6(frame[INNER_AT:])
    assert (theirs[BTH].opcode, theirs[BTH].dqpn, theirs[BTH].ackreq) == (opcode, 0x123456, 1)
    assert (theirs[BTH].psn, theirs[BTH].padcount) == (0xFEDCBA, -len(payload) % 4)
    theirs[BTH].icrc = None
    assert bytes(theirs) == frame[INNER_AT:]
