"""The headers of MRC 1.0, as the benches' scripted peer reads them.

They are written from the specification and import nothing of the NIC, so that a misreading in the NIC's own
layouts shows as a failure. Reserved bits are fields like any other: equal headers have equal bytes.
"""

from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from typing import Self

PSNS = 1 << 24
ECT, CE = 2, 3
ENDPOINT_QP = 2
TICK_NS = 128
STAMPS = 1 << 16


class Op(IntEnum):
    FIRST = 0xC6
    MIDDLE = 0xC7
    LAST = 0xC8
    LAST_IMMEDIATE = 0xC9
    ONLY = 0xCA
    ONLY_IMMEDIATE = 0xCB
    ACK = 0xD1
    ENDPOINT_REQUEST = 0xD8
    ENDPOINT_RESPONSE = 0xD9
    SACK = 0xDC
    NACK = 0xDD
    PROBE = 0xDE


class Syndrome(IntEnum):
    ACK = 0x1F
    INVALID_REQUEST = 0x61
    REMOTE_ACCESS = 0x62
    REMOTE_OPERATION = 0x63


class Reason(IntEnum):
    TRIMMED = 0x01
    TRIMMED_LASTHOP = 0x02
    NO_BITMAP = 0x06
    NO_PKT_BUFFER = 0x07
    NO_RESOURCE = 0x0A
    PSN_OOR_WINDOW = 0x0B
    UNEXP_EVENT = 0x19


class Mark(IntEnum):
    NONE = 0
    SKIP_ONCE = 1
    ALWAYS_SKIP = 2


class Operation(IntEnum):
    PORT_STATUS = 0
    EV_PROBE = 1


def bits(width: int, default: int = 0, *, signed: bool = False) -> int:
    return field(default=default, metadata={"width": width, "signed": signed})


class Header:
    """Fields in the order of the wire, most significant bit first."""

    @classmethod
    def size(cls) -> int:
        return sum(each.metadata["width"] for each in fields(cls)) // 8

    @classmethod
    def read(cls, raw: bytes, at: int) -> Self:
        left = 8 * cls.size()
        assert len(raw) >= at + cls.size(), f"{len(raw)} bytes end before the {cls.__name__} header does"
        number, values = int.from_bytes(raw[at : at + cls.size()]), {}
        for each in fields(cls):
            width = each.metadata["width"]
            left -= width
            value = number >> left & (1 << width) - 1
            values[each.name] = value - (value >> width - 1 << width if each.metadata["signed"] else 0)
        return cls(**values)

    def __bytes__(self) -> bytes:
        number = 0
        for each in fields(self):
            width = each.metadata["width"]
            number = number << width | getattr(self, each.name) % (1 << width)
        return number.to_bytes(self.size())


@dataclass(frozen=True)
class Ethernet(Header):
    destination: int = bits(48)
    source: int = bits(48)
    ethertype: int = bits(16, 0x86DD)


@dataclass(frozen=True)
class Ip(Header):
    version: int = bits(4, 6)
    dscp: int = bits(6)
    ecn: int = bits(2)
    flow_label: int = bits(20)
    length: int = bits(16)
    next_header: int = bits(8)
    hop_limit: int = bits(8, 64)
    source: int = bits(128)
    destination: int = bits(128)


@dataclass(frozen=True)
class Ipv4(Header):
    version: int = bits(4, 4)
    words: int = bits(4, 5)
    dscp: int = bits(6)
    ecn: int = bits(2)
    length: int = bits(16)
    identification: int = bits(16)
    flags: int = bits(3, 0b010)
    fragment_offset: int = bits(13)
    hop_limit: int = bits(8, 64)
    next_header: int = bits(8)
    checksum: int = bits(16)
    source: int = bits(32)
    destination: int = bits(32)

    def summed(self) -> Self:
        """A copy with the right checksum. Modulo 0xFFFF, a number equals the sum of its 16-bit words."""
        return replace(self, checksum=-int.from_bytes(bytes(replace(self, checksum=0))) % 0xFFFF)


@dataclass(frozen=True)
class Srh(Header):
    """RFC 8754, up to its segments."""

    next_header: int = bits(8, 41)
    length: int = bits(8)
    routing_type: int = bits(8, 4)
    segments_left: int = bits(8)
    last_entry: int = bits(8)
    flags: int = bits(8)
    tag: int = bits(16)


@dataclass(frozen=True)
class Udp(Header):
    source: int = bits(16)
    destination: int = bits(16, 4791)
    length: int = bits(16)
    checksum: int = bits(16)


@dataclass(frozen=True)
class Bth(Header):
    opcode: int = bits(8)
    se_m: int = bits(2)
    pad: int = bits(2)
    version: int = bits(4)
    p_key: int = bits(16, 0xFFFF)
    variant: int = bits(8)
    qp: int = bits(24)
    ar: int = bits(1)
    reserved: int = bits(1)
    rtx: int = bits(1)
    ts: int = bits(1)
    invariant: int = bits(4)
    psn: int = bits(24)


@dataclass(frozen=True)
class Write(Header):
    """METH and RETH."""

    rqmsn: int = bits(16)
    msn: int = bits(16)
    address: int = bits(64)
    rkey: int = bits(32)
    message_length: int = bits(32)


@dataclass(frozen=True)
class Tseth(Header):
    tx_timestamp: int = bits(16)
    tsr: int = bits(1)
    reserved: int = bits(11)
    ftype: int = bits(4, 1)


@dataclass(frozen=True)
class Ack(Header):
    """AETH."""

    syndrome: int = bits(8, Syndrome.ACK)
    msn: int = bits(24)


@dataclass(frozen=True)
class Sack(Header):
    """SETH and CC_STATE. Bit i of the bitmap stands for PSN cack_psn + sack_offset + i."""

    reserved0: int = bits(9)
    m: int = bits(2)
    reserved1: int = bits(3)
    pr: int = bits(1)
    reserved2: int = bits(1)
    ack_psn_offset: int = bits(16, signed=True)
    entropy: int = bits(32)
    spdcid: int = bits(16)
    dpdcid: int = bits(16)
    reserved3: int = bits(8)
    cack_psn: int = bits(24)
    cc_type: int = bits(4)
    cc_fl: int = bits(4)
    mpr: int = bits(8)
    sack_offset: int = bits(16, signed=True)
    bitmap: int = bits(64)
    tx_timestamp: int = bits(16)
    reserved4: int = bits(1)
    ooo_count: int = bits(15)
    restore_cwnd: int = bits(1)
    rcv_cwnd_pen: int = bits(7)
    rcvd_bytes: int = bits(24)


@dataclass(frozen=True)
class Nack(Header):
    """NETH."""

    reserved0: int = bits(16)
    reason: int = bits(8)
    vendor_info: int = bits(8)
    entropy: int = bits(32)
    spdcid: int = bits(16)
    dpdcid: int = bits(16)
    reserved1: int = bits(8)
    nack_psn: int = bits(24)
    cc_type: int = bits(4, 2)
    cc_fl: int = bits(4)
    reserved2: int = bits(8)
    tx_timestamp: int = bits(16)


@dataclass(frozen=True)
class Probe(Header):
    """PETH, up to the last word, which is laid out as a TSETH."""

    reserved0: int = bits(24)
    vendor_info: int = bits(8)
    probe_id: int = bits(16)
    reserved1: int = bits(16)
    spdcid: int = bits(16)
    dpdcid: int = bits(16)


@dataclass(frozen=True)
class Request(Header):
    """ERTH, likewise."""

    reserved0: int = bits(14)
    op: int = bits(2)
    reserved1: int = bits(8)
    vendor_info: int = bits(8)
    port_status_mask: int = bits(32)
    reserved2: int = bits(32)


@dataclass(frozen=True)
class Response(Header):
    """EETH, with the 18 reserved bits that its drawing has and Table 7-23 lacks."""

    reserved0: int = bits(12)
    op: int = bits(2)
    reserved1: int = bits(18 + 6 * 32)
    tx_timestamp: int = bits(16)
    reserved2: int = bits(48)
