"""Whole frames, in each of MRC's framings. Like its headers, this imports nothing of the NIC."""

import zlib
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Self

from tests.rtl.benches.headers import (
    Ack,
    Bth,
    Ethernet,
    Header,
    Ip,
    Ipv4,
    Nack,
    Op,
    Probe,
    Request,
    Response,
    Sack,
    Srh,
    Tseth,
    Udp,
    Write,
)

ICRC_BYTES, METH_BYTES, IMMEDIATE_BYTES, SEGMENT_BYTES = 4, 4, 4, 16
UDP, IP_IN_IP, ROUTING = 17, 41, 43
OPCODES = {
    Ack: Op.ACK,
    Sack: Op.SACK,
    Nack: Op.NACK,
    Probe: Op.PROBE,
    Request: Op.ENDPOINT_REQUEST,
    Response: Op.ENDPOINT_RESPONSE,
}
_BODIES = {opcode: body for body, opcode in OPCODES.items()}


class Framing(Enum):
    IPV4 = auto()
    IPV6 = auto()
    """Also what is left of SRv6 when a switch has removed the outer header."""
    SRV6 = auto()
    SRH = auto()
    LONG_SRH = auto()
    """With two segments."""


class _Reader:
    def __init__(self, raw: bytes) -> None:
        self._raw, self.at = raw, 0

    def header(self, kind: type[Header]):
        self.at += kind.size()
        return kind.read(self._raw, self.at - kind.size())

    def take(self, size: int) -> bytes:
        self.at += size
        return self._raw[self.at - size : self.at]

    def through_bth(self) -> dict:
        """The fields of a `Packet`."""
        ethernet, outer, srh, segments = self.header(Ethernet), None, None, ()
        inner = self.header(Ipv4 if ethernet.ethertype == 0x0800 else Ip)
        if inner.next_header == ROUTING:
            srh = self.header(Srh)
            segments = tuple(int.from_bytes(self.take(SEGMENT_BYTES)) for _ in range(srh.length // 2))
        if inner.next_header in (ROUTING, IP_IN_IP):
            outer, inner = inner, self.header(Ip)
        names = {"ethernet": ethernet, "outer": outer, "srh": srh, "segments": segments, "inner": inner}
        return names | {"udp": self.header(Udp), "bth": self.header(Bth)}


@dataclass(frozen=True)
class Packet:
    ethernet: Ethernet
    outer: Ip | None
    inner: Ip | Ipv4
    udp: Udp
    bth: Bth
    body: Write | Ack | Sack | Nack | Probe | Request | Response
    payload: bytes = field(default=b"", repr=False)
    port: int = 0
    srh: Srh | None = None
    segments: tuple[int, ...] = ()
    tseth: Tseth | None = None
    immediate: int | None = None
    time_ns: int = field(default=0, compare=False)

    @classmethod
    def parse(cls, raw: bytes, port: int = 0, time_ns: int = 0) -> Self:
        """Believes no length field of IP or UDP, and checks none: see `sized`."""
        reader = _Reader(raw)
        parts = reader.through_bth()
        bth = parts["bth"]
        if kind := _BODIES.get(bth.opcode):
            parts["body"] = reader.header(kind)
            parts["tseth"] = reader.header(Tseth) if kind in (Probe, Request) else None
        else:
            meth = reader.take(METH_BYTES)
            parts["tseth"] = reader.header(Tseth) if bth.ts else None
            parts["body"] = Write.read(meth + reader.take(Write.size() - METH_BYTES), 0)
            if bth.opcode in (Op.LAST_IMMEDIATE, Op.ONLY_IMMEDIATE):
                parts["immediate"] = int.from_bytes(reader.take(IMMEDIATE_BYTES))
        payload = raw[reader.at : len(raw) - ICRC_BYTES - bth.pad]
        return cls(**parts, payload=payload, port=port, time_ns=time_ns)

    def __bytes__(self) -> bytes:
        return self.sealed(self._after_bth())

    def sealed(self, after_bth: bytes) -> bytes:
        """Its headers through the BTH, then those bytes, then the iCRC of RoCEv2."""
        variant = {"checksum" if isinstance(self.inner, Ipv4) else "flow_label": -1}
        masked = self.but(
            inner={"dscp": -1, "ecn": -1, "hop_limit": -1, **variant},
            udp={"checksum": -1},
            bth={"variant": -1},
        )
        icrc = zlib.crc32(b"\xff" * 8 + masked._covered_headers() + after_bth).to_bytes(ICRC_BYTES, "little")
        return self._before_inner() + self._covered_headers() + after_bth + icrc

    def _before_inner(self) -> bytes:
        headers = [bytes(each) for each in (self.ethernet, self.outer, self.srh) if each]
        return b"".join(headers + [segment.to_bytes(SEGMENT_BYTES) for segment in self.segments])

    def _covered_headers(self) -> bytes:
        return bytes(self.inner) + bytes(self.udp) + bytes(self.bth)

    def _after_bth(self) -> bytes:
        body, tseth = bytes(self.body), bytes(self.tseth or b"")
        at = METH_BYTES if isinstance(self.body, Write) else len(body)
        immediate = b"" if self.immediate is None else self.immediate.to_bytes(IMMEDIATE_BYTES)
        return body[:at] + tseth + body[at:] + immediate + self.payload + bytes(-len(self.payload) % 4)

    def but(self, **changes) -> Self:
        """A copy with other values: `but(port=1, bth={"rtx": 1})`. `first` is the outermost IP header."""
        if "first" in changes:
            changes["outer" if self.outer else "inner"] = changes.pop("first")
        resum = isinstance(changes.get("inner"), dict) and "checksum" not in changes["inner"]
        for name, value in changes.items():
            if isinstance(value, dict):
                changes[name] = replace(getattr(self, name), **value)
        if resum and isinstance(self.inner, Ipv4):
            changes["inner"] = changes["inner"].summed()
        return replace(self, **changes)

    def framed(self, framing: Framing, path: int = 0, segments: tuple[int, ...] = (0, 0)) -> Self:
        """A copy of an IPv6 packet in another framing, sized. `path` is the outer destination."""
        packet = self.but(outer=None, srh=None, segments=())
        if framing is Framing.IPV4:
            kept = ("dscp", "ecn", "hop_limit", "next_header", "source", "destination")
            inner = Ipv4(**{name: getattr(self.inner, name) for name in kept})
            return packet.but(ethernet={"ethertype": 0x0800}, inner=inner).sized()
        if framing is not Framing.IPV6:
            packet = packet.but(outer=replace(self.inner, next_header=IP_IN_IP, destination=path))
        if count := {Framing.SRH: 1, Framing.LONG_SRH: 2}.get(framing):
            srh = Srh(length=2 * count, last_entry=count - 1)
            packet = packet.but(outer={"next_header": ROUTING}, srh=srh, segments=segments[:count])
        return packet.sized()

    def stating(self, size: int) -> Self:
        """A copy whose length fields all say that the frame has `size` bytes."""
        udp_length = size - self.shortest_trim + Udp.size() + Bth.size()
        packet = self.but(inner={"length": udp_length}, udp={"length": udp_length})
        return packet.but(first={"length": self._first_length(size)})

    def sized(self) -> Self:
        """A copy whose lengths and pad count fit its payload."""
        size = self.shortest_trim + len(self._after_bth()) + ICRC_BYTES
        return self.stating(size).but(bth={"pad": -len(self.payload) % 4})

    def trimmed(self, dscp: int, size: int | None = None) -> bytes:
        """What a switch leaves of it: only the outermost IP header tells of the cut (7.5.3)."""
        size = size or self.shortest_trim
        return bytes(self.but(first={"dscp": dscp, "length": self._first_length(size)}))[:size]

    def _first_length(self, size: int) -> int:
        return size - Ethernet.size() - (0 if isinstance(self.inner, Ipv4) else Ip.size())

    @property
    def shortest_trim(self) -> int:
        """Its bytes up to the end of the BTH."""
        return len(self._before_inner()) + self.inner.size() + Udp.size() + Bth.size()

    @property
    def psn(self) -> int:
        return self.bth.psn

    @property
    def entropy(self) -> int:
        """Table 9-1. IPv4 has no flow label, which counts as zero (7.5.2.1)."""
        return self.udp.source << 16 | getattr(self.inner, "flow_label", 0) & 0xFFFF

    @property
    def timestamp(self) -> int:
        return self.tseth.tx_timestamp if self.tseth and self.tseth.ftype == 1 else 0

    @property
    def nominal_size(self) -> int:
        """What both ends count for it (8.3.1)."""
        return self.udp.length + 40
