"""Frames of every opcode and framing for one leaf, many of them at an edge or damaged."""

import random
import struct
from ipaddress import IPv6Address

from scapy.utils import checksum

from tests.p4.frames import DSCP, FRAMINGS, PLAN

# The bytes between each opcode's BTH and its payload or iCRC.
WRITES = {0xC6: 20, 0xC7: 20, 0xC8: 20, 0xC9: 24, 0xCA: 20, 0xCB: 24}
OPCODES = WRITES | {0xD1: 4, 0xD8: 16, 0xD9: 36, 0xDC: 36, 0xDD: 20, 0xDE: 16}
OPCODES |= {0x0A: 16, 0x11: 4, 0x81: 16}  # RoCE's Write, ACK and CNP
OWN_USID = 0x1200
USIDS = [0, OWN_USID, 0x1201, 0x1400, 0x1401, 0x0200, 0x0C00, 0x0C03, 0x0C04, *[0x0E00, 0x0E01] * 2, 0x0E02]


def generated_frames(count, seed, favourites):
    """(port, frame). Most have one of the framings in `favourites`."""
    rng = random.Random(seed)
    return [
        (rng.randrange(4), _damaged(rng, _frame(rng, rng.choice([*FRAMINGS, *favourites * 6]))))
        for _ in range(count)
    ]


def _frame(rng, framing):
    sender = PLAN.endpoint(0)
    ethernet = sender.gateway_mac.to_bytes(6) + sender.mac.to_bytes(6)
    protocol, datagram = rng.choice([17] * 15 + [6]), _datagram(rng)
    ethernet += rng.choice([b""] * 7 + [b"\x81\x00" + rng.randbytes(2)])
    if framing == "ipv4":
        return ethernet + b"\x08\x00" + _ipv4(rng, protocol, datagram)
    packet = _ipv6(rng, _host(rng), protocol, datagram)
    if framing != "ipv6":
        if rng.random() < 0.1:  # as an earlier switch would have trimmed it
            packet = packet[:68]
        srh = b"" if framing == "srv6" else _srh(rng, 1 if framing == "srh" else rng.choice([2, 2, 2, 3]))
        packet = _ipv6(rng, _container(rng), 43 if srh else 41, srh + packet)
    return ethernet + b"\x86\xdd" + packet


def _datagram(rng):
    opcode = rng.choice(list(OPCODES))
    timestamped = opcode in WRITES and rng.randrange(2)
    payload = rng.choice([0, 4, 256, 1024, 4096]) if opcode in WRITES else 0
    rest = rng.randbytes(OPCODES[opcode] + 4 * timestamped + payload + 4)
    source_port = rng.choice([0xC000, 0xC001, rng.getrandbits(16)])
    udp = struct.pack(">HHHH", source_port, 4791, 20 + len(rest), 0)
    return udp + struct.pack(">BxHII", opcode, 0xFFFF, 7, timestamped << 28 | rng.getrandbits(24)) + rest


def _ipv4(rng, protocol, payload):
    options = rng.choice([b""] * 19 + [b"\1\1\1\0"])
    fields = [0x45 + len(options) // 4, _traffic_class(rng), 20 + len(options + payload), rng.getrandbits(16)]
    fields += [rng.choice([0x4000] * 8 + [0x2000, 0x0010]), _hop_limit(rng), protocol]
    addresses = bytes([10, 0, 0, 1, rng.choice([10] * 9 + [11]), 0, 4 * rng.randrange(3), rng.randrange(4)])
    start = struct.pack(">BBHHHBB", *fields)
    return start + checksum(start + addresses + options).to_bytes(2) + addresses + options + payload


def _ipv6(rng, destination, protocol, payload):
    first = 6 << 28 | _traffic_class(rng) << 20 | rng.getrandbits(20)
    start = struct.pack(">IHBB", first, len(payload), protocol, _hop_limit(rng))
    return start + PLAN.endpoint(0).address.packed + destination + payload


def _srh(rng, segments):
    left, last = rng.choice([0, 0, 1, 1, 2, 3]), rng.choice([segments - 1] * 5 + [0, segments])
    start = struct.pack(">BBBBB3x", 41, 2 * segments, rng.choice([4] * 19 + [3]), left, last)
    return start + b"".join(_container(rng) for _ in range(segments))


def _container(rng):
    if rng.random() < 0.05:
        return _host(rng)
    usids = [OWN_USID] * rng.randrange(2) + rng.choices(USIDS, k=rng.choice([0, 1, 1, 1, 2, 3, 5]))
    return (b"\xfc\xbb\xbb\x00" + b"".join(usid.to_bytes(2) for usid in usids)).ljust(16, b"\0")


def _host(rng):
    return IPv6Address(f"fd00:0:{rng.choice([0] * 9 + [1])}:{rng.randrange(3)}::{rng.randrange(4)}").packed


def _traffic_class(rng):
    return rng.choice([*vars(DSCP).values(), DSCP.trimmable, rng.randrange(64)]) << 2 | rng.randrange(4)


def _hop_limit(rng):
    return rng.choice([0, 1, 2, 255, *[64] * 12])


def _damaged(rng, frame):
    data = bytearray(frame)
    match rng.randrange(16):
        case 0:
            del data[rng.randrange(1, 140) :]
        case 1 | 2:
            data[rng.randrange(min(len(data), rng.choice([24, 110])))] ^= 1 << rng.randrange(8)
        case 4:  # as by a switch that trims to a fixed size and changes only the class
            ip = 18 if data[12] == 0x81 else 14
            shift = 2 if data[ip] >> 4 == 4 else 6
            first = int.from_bytes(data[ip : ip + 2]) & ~(0x3F << shift) | DSCP.trimmed << shift
            data[ip : ip + 2] = first.to_bytes(2)
            del data[rng.choice([128, 256]) :]
        case 3:
            data += bytes(rng.randrange(9))
    return bytes(data)
