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
    WRITE_ONLY = 0xCA
    ACK = 0xD1
    SACK = 0xDC
    NACK = 0xDD


WRITES = (Opcode.WRITE_FIRST, Opcode.WRITE_MIDDLE, Opcode.WRITE_LAST, Opcode.WRITE_ONLY)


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

ETHERTYPE_IPV6 = 0x86DD
PROTOCOL_IPV6 = 41
PROTOCOL_UDP = 17
ECN_CAPABLE = 0b10
ECN_MARKED = 0b11
DEFAULT_PARTITION = 0xFFFF
CC_TYPE_TIMESTAMP = 2

ETHERNET = header(destination=48, source=48, ethertype=16)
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

COMMON = header(ethernet=ETHERNET, outer=IPV6, inner=IPV6, udp=UDP, bth=BTH)
"""What every frame starts with: IPv6 in IPv6, the outer destination being the SRv6 path (9.3.5)."""

# What follows the BTH.
WRITE = header(  # the METH (Table 6-8) and the RETH (Table 6-5)
    rqmsn=16,
    msn=16,
    address=64,
    rkey=32,
    message_length=32,
)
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
CONTROL_HEADERS = {Opcode.ACK: AETH, Opcode.SACK: SETH, Opcode.NACK: NETH}
EXTENSION_BITS = 8 * max(size(layout) for layout in (WRITE, *CONTROL_HEADERS.values()))

# Byte offsets in a frame.
OUTER_AT = size(ETHERNET)
INNER_AT = OUTER_AT + size(IPV6)
UDP_AT = INNER_AT + size(IPV6)
EXTENSION_AT = size(COMMON)
PAYLOAD_AT = EXTENSION_AT + size(WRITE)
ICRC_BYTES = 4
