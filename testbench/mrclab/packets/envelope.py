"""A frame's headers up to the BTH's QP. The packets of one path have them alike, so they are read once."""

from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_address
from struct import Struct
from struct import error as StructError

from mrclab.packets import icrc
from mrclab.packets.headers import Tunnel

IPV4_TYPE, IPV6_TYPE = 0x0800, 0x86DD
IPV4_NEXT, UDP_NEXT, IPV6_NEXT, ROUTING_NEXT = 4, 17, 41, 43
IPV4 = Struct(">BBHHHBBH4s4s")
IPV6 = Struct(">IHBB16s16s")
UDP_TO_QP = Struct(">HHHHBBHI")

_VLAN_TYPES = (0x8100, 0x88A8, 0x9100)
_OPTIONS_NEXT = (0, 60)  # hop-by-hop and destination
_MRC = 0b110  # an opcode's three high bits
_MOST_KNOWN, _MOST_SIZES = 1 << 14, 4


class Incomplete(ValueError):
    """The frame ends before its BTH does, so it cannot be told whether it is MRC."""


@dataclass(slots=True)
class Envelope:
    source: str
    destination: str
    flow_label: int
    dscp: int
    ecn: int
    tunnel: Tunnel | None
    macs: bytes
    source_port: int
    port: int
    udp_length: int
    udp_checksum: int
    opcode: int
    pad: int
    partition: int
    qp: int
    odd_bits: int
    udp_at: int
    outer_end: int
    end: int
    """Where the IP lengths end the datagram. A trim shortens the outermost, or none."""
    crc: int
    """The iCRC so far."""


_known: dict[bytes, Envelope] = {}
_sizes: list[int] = []  # of the latest keys


def envelope_of(frame: bytes) -> Envelope | None:
    """None if the frame is not UDP with an opcode of MRC's."""
    for size in _sizes:
        if envelope := _known.get(frame[:size]):
            return envelope
    try:
        envelope = _read(frame)
    except (IndexError, StructError):
        raise Incomplete(f"the frame ends after {len(frame)} bytes, before its headers do") from None
    if envelope:
        size = envelope.udp_at + UDP_TO_QP.size
        if size not in _sizes:
            _sizes[:] = [size, *_sizes[: _MOST_SIZES - 1]]
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        _known[frame[:size]] = envelope
    return envelope


@lru_cache(maxsize=1 << 12)
def _address(packed: bytes) -> str:
    return str(ip_address(packed))


def _read(frame: bytes) -> Envelope | None:
    at, kind = 14, frame[12] << 8 | frame[13]
    while kind in _VLAN_TYPES:
        at, kind = at + 4, frame[at + 2] << 8 | frame[at + 3]
    following = IPV6_NEXT if kind == IPV6_TYPE else IPV4_NEXT if kind == IPV4_TYPE else None

    layers, ends, srhs = [], [], []
    while following != UDP_NEXT:
        if following == IPV6_NEXT:
            first, length, following, _, source, destination = IPV6.unpack_from(frame, at)
            if first >> 28 != 6:
                return None
            ip, at, traffic_class, label = at, at + IPV6.size, first >> 20 & 0xFF, first & 0xFFFFF
            ends.append(at + length)
        elif following == IPV4_NEXT:
            first, traffic_class, length, _, fragment, _, following, _, source, destination = (
                IPV4.unpack_from(frame, at)
            )
            if not 0x45 <= first <= 0x4F or fragment & 0x3FFF:
                return None
            ip, at, label = at, at + 4 * (first & 0xF), 0
            ends.append(ip + length)
        elif following == ROUTING_NEXT or following in _OPTIONS_NEXT:
            after = at + 8 + 8 * frame[at + 1]
            if following == ROUTING_NEXT:
                srhs.append(frame[at:after])
            following, at = frame[at], after
            continue
        else:
            return None
        layers.append((_address(source), _address(destination), label, traffic_class >> 2, traffic_class & 3))

    if len(layers) > 2 or frame[at + 8] >> 5 != _MRC:
        return None
    source_port, port, udp_length, checksum, opcode, flags, partition, qp = UDP_TO_QP.unpack_from(frame, at)
    tunnel = Tunnel(*layers[0], tuple(srhs)) if len(layers) > 1 else None
    return Envelope(
        *layers[-1], tunnel, frame[:12], source_port, port, udp_length, checksum, opcode, flags >> 4 & 3,
        partition, qp & 0xFFFFFF, flags << 16 | qp >> 24 << 8, at, ends[0], min(ends),
        icrc.start(frame, ip, at),
    )  # fmt: skip
