"""Headers on the wire. Clause and table numbers are those of the OCP MRC specification, revision 1.0."""

from typing import Any

from amaranth import Cat, Shape, Value
from amaranth.lib import data, enum


def header(**fields: Any) -> data.StructLayout:
    """A big-endian header, from its fields in the order in which they are sent."""
    return data.StructLayout(dict(reversed(fields.items())))


def size(layout: data.Layout) -> int:
    """In bytes."""
    return Shape.cast(layout).width // 8


def _swap_bytes(value: Value) -> Value:
    return Cat(value[start : start + 8] for start in reversed(range(0, len(value), 8)))


def encode(view: Any) -> Value:
    """A header's bytes as a stream carries them: the first in the lowest lane."""
    return _swap_bytes(Value.cast(view))


def decode(layout: data.StructLayout, lanes: Value) -> Any:
    """The header at the start of `lanes`."""
    return data.View(layout, _swap_bytes(lanes[: 8 * size(layout)]))


class Opcode(enum.IntEnum, shape=8):
    """Table 6-2."""

    WRITE_FIRST = 0xC6
    WRITE_MIDDLE = 0xC7
    WRITE_LAST = 0xC8
    WRITE_LAST_IMMEDIATE = 0xC9
    WRITE_ONLY = 0xCA
    WRITE_ONLY_IMMEDIATE = 0xCB
    ACK = 0xD1
    ENDPOINT_REQUEST = 0xD8
    ENDPOINT_RESPONSE = 0xD9
    SACK = 0xDC
    NACK = 0xDD
    PROBE = 0xDE


IMMEDIATES = (Opcode.WRITE_LAST_IMMEDIATE, Opcode.WRITE_ONLY_IMMEDIATE)
MESSAGE_STARTS = (Opcode.WRITE_FIRST, Opcode.WRITE_ONLY, Opcode.WRITE_ONLY_IMMEDIATE)
MESSAGE_ENDS = (Opcode.WRITE_LAST, Opcode.WRITE_ONLY, *IMMEDIATES)
WRITES = (Opcode.WRITE_FIRST, Opcode.WRITE_MIDDLE, *MESSAGE_ENDS)
FEEDBACK = (Opcode.ACK, Opcode.SACK, Opcode.NACK)
ENDPOINT_OPERATIONS = (Opcode.ENDPOINT_REQUEST, Opcode.ENDPOINT_RESPONSE)
MRC_OPCODES = range(0xC0, 0xE0)
READ_AND_ATOMIC_RESPONSES = (*range(0xCD, 0xD1), 0xD2)
"""They have these places in RC. MRC has neither operation."""
RC_OPCODE_BITS = 5
"""RoCE's RC has the low bits of MRC's opcodes for the writes and the ACK, and zeros above them."""
CNP = 0x81
"""RoCEv2's congestion notification packet."""
BECN = 0x40
"""The bit of the BTH's variant byte that a CNP has."""


class EndpointOperation(enum.IntEnum, shape=2):
    """Table 7-21."""

    PORT_STATUS = 0
    EV_PROBE = 1


class Mark(enum.IntEnum, shape=2):
    """The m field of a SACK (Table 7-15)."""

    NONE = 0
    SKIP_ONCE = 1
    ALWAYS_SKIP = 2


class NackReason(enum.IntEnum, shape=8):
    """Table 7-3."""

    TRIMMED = 0x01
    TRIMMED_LAST_HOP = 0x02
    NO_BITMAP = 0x06
    NO_PACKET_BUFFER = 0x07
    NO_RESOURCE = 0x0A
    PSN_OUT_OF_WINDOW = 0x0B
    UNEXPECTED_EVENT = 0x19


class Syndrome(enum.IntEnum, shape=8):
    """The first byte of the AETH. An ACK's credit field is always 0x1F (6.4)."""

    ACK = 0x1F
    NOT_READY = 0x21  # RoCE's RNR NAK, with the shortest timer
    SEQUENCE = 0x60  # RoCE's too
    INVALID_REQUEST = 0x61
    REMOTE_ACCESS = 0x62
    REMOTE_OPERATION = 0x63


PSN_BITS = 24
SACK_BITS = 64
MPR_UNIT = 128
"""PSNs in one unit of a maximum PSN range (Table 6-1)."""
RCVD_BYTES_SHIFT = 8
"""A SACK counts received bytes in units of 256 (7.5.5.5)."""
NOMINAL_OVERHEAD = 40
"""Both ends count a packet as its UDP length and this much more (8.3.1)."""

ENDPOINT_QP = 2
"""Endpoint operations belong to no QP, and carry this number (7.3)."""
FIRST_PORT = 1
"""The number of the lowest port, and so its bit in a port status mask (Table 7-21, and OCP's mrc_ctl.h)."""

ETHERTYPE_IPV4 = 0x0800
ETHERTYPE_IPV6 = 0x86DD
ETHERTYPE_VLAN = 0x8100
ETHERTYPE_MAC_CONTROL = 0x8808
OPCODE_PFC = 0x0101
PROTOCOL_ROUTING = 43
ROUTING_TYPE_SRH = 4
PROTOCOL_IPV6 = 41
PROTOCOL_UDP = 17
ECN_CAPABLE = 0b10
ECN_MARKED = 0b11
ROCE_UDP_PORT = 4791
DEFAULT_PARTITION = 0xFFFF
"""A P_Key's top bit tells a full member of the partition from a limited one."""
CC_TYPE_TIMESTAMP = 2
FTYPE_TIMESTAMP = 1

ETHERNET = header(destination=48, source=48, ethertype=16)
PFC_FRAME = header(ethernet=ETHERNET, opcode=16, reserved=8, enabled=8, quanta=8 * 16)  # IEEE 802.1Qbb
IPV6 = header(
    version=4,
    dscp=6,
    ecn=2,
    flow_label=20,
    payload_length=16,
    next_header=8,
    hop_limit=8,
    source=128,
    destination=128,
)
IPV4 = header(
    version=4,
    header_words=4,
    dscp=6,
    ecn=2,
    total_length=16,
    identification=16,
    reserved=1,
    dont_fragment=1,
    fragment=14,  # "more fragments" and the offset
    hop_limit=8,
    next_header=8,
    checksum=16,
    source=32,
    destination=32,
)
SRH = header(  # RFC 8754; the segments follow
    next_header=8,
    length=8,  # of the segments, in units of 8 bytes
    routing_type=8,
    segments_left=8,
    last_entry=8,
    flags=8,
    tag=16,
)
SEGMENT_BYTES = 16
UDP = header(source_port=16, destination_port=16, length=16, checksum=16)
BTH = header(  # Table 6-3
    opcode=8,
    solicited=1,
    migration=1,
    pad=2,
    version=4,
    partition=16,
    variant=8,
    destination_qp=24,
    ack_request=1,
    reserved=1,
    rtx=1,
    timestamped=1,
    invariant=4,
    psn=PSN_BITS,
)

TRANSPORT = header(udp=UDP, bth=BTH)

# What follows the BTH.
METH = header(rqmsn=16, msn=16)  # Table 6-8
TSETH = header(timestamp=16, private_unit=1, reserved=11, ftype=4)  # Table 6-6
RETH = header(address=64, rkey=32, message_length=32)  # Table 6-5
IMMEDIATE_BYTES = 4
WRITE = header(meth=METH, reth=RETH, immediate=8 * IMMEDIATE_BYTES)
TIMESTAMPED_WRITE = header(meth=METH, tseth=TSETH, reth=RETH, immediate=8 * IMMEDIATE_BYTES)
ROCE_WRITE = header(reth=RETH, immediate=8 * IMMEDIATE_BYTES)  # each only where the opcode calls for it
CNP_BYTES = 16
AETH = header(syndrome=8, msn=24)
SETH = header(  # with its CC_STATE (7.5.5.5)
    reserved0=9,
    m=2,
    reserved1=3,
    probe_reply=1,
    reserved2=1,
    ack_psn_offset=16,
    entropy=32,
    requester_qp=16,
    responder_qp=16,
    reserved3=8,
    cack_psn=PSN_BITS,
    cc_type=4,
    cc_flags=4,
    mpr=8,
    sack_offset=16,
    bitmap=SACK_BITS,
    timestamp=16,
    reserved4=1,
    ooo_count=15,
    restore_cwnd=1,
    cwnd_penalty=7,
    rcvd_bytes=24,
)
NETH = header(  # 7.5.5.6
    reserved0=16,
    reason=8,
    vendor=8,
    entropy=32,
    requester_qp=16,
    responder_qp=16,
    reserved1=8,
    psn=PSN_BITS,
    cc_type=4,
    cc_flags=4,
    reserved2=8,
    timestamp=16,
)
PETH = header(  # 7.5.5.7
    reserved0=24,
    vendor=8,
    probe_id=16,
    reserved1=16,
    requester_qp=16,
    responder_qp=16,
    tseth=TSETH,
)
ERTH = header(  # 7.5.6.1
    reserved0=14,
    operation=2,
    reserved1=8,
    vendor=8,
    port_status=32,
    reserved2=32,
    tseth=TSETH,
)
EETH = header(reserved0=12, operation=2, reserved1=210, timestamp=16, reserved2=48)  # 7.5.6.2
CONTROL_HEADERS = {
    Opcode.ACK: AETH,
    Opcode.ENDPOINT_REQUEST: ERTH,
    Opcode.ENDPOINT_RESPONSE: EETH,
    Opcode.SACK: SETH,
    Opcode.NACK: NETH,
    Opcode.PROBE: PETH,
}
EXTENSION_BITS = 8 * max(size(layout) for layout in (TIMESTAMPED_WRITE, *CONTROL_HEADERS.values()))
ICRC_BYTES = 4
MIN_FRAME_BYTES = 60


def write_header_bytes(timestamped: Any, immediate: Any) -> Any:
    """Between a write's BTH and its payload. For flags that are numbers or signals."""
    return size(METH) + size(RETH) + timestamped * size(TSETH) + immediate * IMMEDIATE_BYTES


def roce_header_bytes(opcode: Value) -> Value:
    """The same for RoCE, which has an RETH only at the start of a message."""
    return opcode.matches(*MESSAGE_STARTS) * size(RETH) + opcode.matches(*IMMEDIATES) * IMMEDIATE_BYTES


def control_header_bytes(*, roce: bool) -> dict[int, int]:
    """By opcode."""
    sizes: dict[int, int] = {opcode: size(layout) for opcode, layout in CONTROL_HEADERS.items()}
    return sizes | {CNP: CNP_BYTES} if roce else sizes


class Framing(enum.IntEnum, shape=3):
    """What lies between the Ethernet header and the UDP header (7.4.3, 9.3.5.1)."""

    IPV6 = 0
    IPV4 = 1
    SRV6 = 2  # IPv6 in IPv6, the outer destination being the path
    SRH = 3  # and between the two, an SRH with one segment
    LONG_SRH = 4  # with two, as from a sender that also lists the first; only received


# Byte offsets in a frame.
OUTER_AT = size(ETHERNET)
SRH_AT = OUTER_AT + size(IPV6)
IP_AT = {
    Framing.IPV6: OUTER_AT,
    Framing.IPV4: OUTER_AT,
    Framing.SRV6: SRH_AT,
    Framing.SRH: SRH_AT + size(SRH) + SEGMENT_BYTES,
    Framing.LONG_SRH: SRH_AT + size(SRH) + 2 * SEGMENT_BYTES,
}
"""Of the header that has the hosts' own addresses."""
UDP_AT = {each: at + size(IPV4 if each is Framing.IPV4 else IPV6) for each, at in IP_AT.items()}
EXTENSION_AT = {each: at + size(TRANSPORT) for each, at in UDP_AT.items()}
LONGEST_HEADERS = max(EXTENSION_AT.values()) + EXTENSION_BITS // 8
