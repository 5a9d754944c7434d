"""MRC 1.0 over SRv6, as the benches' scripted peer reads it.

It is written from the specification and imports nothing of the NIC, so that a misreading in the NIC's own
layouts shows as a failure. Reserved bits are fields like any other: equal packets have equal bytes.
"""

import zlib
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from typing import Self

PSNS = 1 << 24
ETHERNET_BYTES, IP_BYTES, UDP_BYTES, BTH_BYTES, ICRC_BYTES = 14, 40, 8, 12, 4
INNER_AT = ETHERNET_BYTES + IP_BYTES
UDP_AT = INNER_AT + IP_BYTES
BTH_AT = UDP_AT + UDP_BYTES
SHORTEST_TRIM = BTH_AT + BTH_BYTES
ECT, CE = 2, 3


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


_BODIES = {Op.ACK: Ack, Op.SACK: Sack, Op.NACK: Nack}


def icrc(frame: bytes) -> bytes:
    """Of a frame that still lacks it: from the inner IP header on, with the variant fields as ones."""
    ip = replace(Ip.read(frame, INNER_AT), dscp=-1, ecn=-1, flow_label=-1, hop_limit=-1)
    udp = replace(Udp.read(frame, UDP_AT), checksum=-1)
    bth = replace(Bth.read(frame, BTH_AT), variant=-1)
    covered = b"\xff" * 8 + bytes(ip) + bytes(udp) + bytes(bth) + frame[SHORTEST_TRIM:]
    return zlib.crc32(covered).to_bytes(ICRC_BYTES, "little")


@dataclass(frozen=True)
class Packet:
    ethernet: Ethernet
    outer: Ip
    inner: Ip
    udp: Udp
    bth: Bth
    body: Write | Ack | Sack | Nack
    payload: bytes = field(default=b"", repr=False)
    port: int = 0
    time_ns: int = field(default=0, compare=False)

    @classmethod
    def parse(cls, raw: bytes, port: int = 0, time_ns: int = 0) -> Self:
        """Believes no length field, and checks none: see `sized`."""
        bth = Bth.read(raw, BTH_AT)
        body = _BODIES.get(bth.opcode, Write).read(raw, SHORTEST_TRIM)
        payload = raw[SHORTEST_TRIM + body.size() : len(raw) - ICRC_BYTES - bth.pad]
        ips = Ip.read(raw, ETHERNET_BYTES), Ip.read(raw, INNER_AT)
        return cls(Ethernet.read(raw, 0), *ips, Udp.read(raw, UDP_AT), bth, body, payload, port, time_ns)

    def __bytes__(self) -> bytes:
        headers = (self.ethernet, self.outer, self.inner, self.udp, self.bth, self.body)
        frame = b"".join(map(bytes, headers)) + self.payload + bytes(-len(self.payload) % 4)
        return frame + icrc(frame)

    def but(self, **changes) -> Self:
        """A copy with other values: `but(port=1, bth={"rtx": 1})`."""
        for name, value in changes.items():
            if isinstance(value, dict):
                changes[name] = replace(getattr(self, name), **value)
        return replace(self, **changes)

    def sized(self) -> Self:
        """A copy whose lengths and pad count fit its payload."""
        pad = -len(self.payload) % 4
        length = UDP_BYTES + BTH_BYTES + self.body.size() + len(self.payload) + pad + ICRC_BYTES
        return self.but(
            outer={"length": IP_BYTES + length},
            inner={"length": length},
            udp={"length": length},
            bth={"pad": pad},
        )

    def trimmed(self, dscp: int, size: int = SHORTEST_TRIM) -> bytes:
        """What a switch leaves of it: only the outer header tells of the cut (7.5.3)."""
        return bytes(self.but(outer={"dscp": dscp, "length": size - INNER_AT}))[:size]

    @property
    def psn(self) -> int:
        return self.bth.psn

    @property
    def entropy(self) -> int:
        """Table 9-1."""
        return self.udp.source << 16 | self.inner.flow_label & 0xFFFF

    @property
    def nominal_size(self) -> int:
        """What both ends count for it (8.3.1)."""
        return self.udp.length + 40
