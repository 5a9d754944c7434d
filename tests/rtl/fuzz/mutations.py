"""Ways to spoil a valid packet. Most keep its iCRC right, or they would test nothing but the CRC."""

import zlib
from dataclasses import fields
from random import Random

from mrclab.packets import icrc
from tests.rtl.benches.codec import ICRC_BYTES, Packet
from tests.rtl.benches.headers import Bth, Ethernet, Op, Reason, Syndrome, Udp, Write
from tests.rtl.benches.memory import Region
from tests.rtl.benches.peer import DSCP

LONGEST_FRAME = 65535
# A wrong envelope is dropped at the door, so the transport's headers get most of the turns.
_HEADERS = {"ethernet": 1, "outer": 1, "srh": 1, "inner": 3, "udp": 1, "tseth": 1, "bth": 8, "body": 12}
_MEANINGFUL = {
    "opcode": list(Op),
    "syndrome": list(Syndrome),
    "reason": list(Reason),
    "dscp": [DSCP.trimmed, DSCP.trimmed_last_hop],
    "ethertype": [0x0800, 0x86DD, 0x8100, 0x8808],
    "next_header": [4, 17, 41, 43],
}


class Mutator:
    """`regions` are all that exist or have existed, whether or not the packet's QP may write them."""

    def __init__(self, random: Random, config, regions: list[Region]) -> None:
        self._random, self._config, self._regions = random, config, regions

    def spoil(self, packet: Packet) -> bytes:
        random = self._random
        for _ in range(random.choice((0, 1, 1, 1, 1, 2, 3))):
            weights = (6, 1, 6, 1) if isinstance(packet.body, Write) else (12, 1, 0, 0)
            (way,) = random.choices((self._field, self._psn, self._aim, self._payload), weights)
            packet = way(packet)
        if random.random() < 0.7:
            return bytes(packet)
        return random.choice((self._bytes, self._bytes, self._resize, self._trim))(packet)

    def noise(self, packet: Packet) -> bytes:
        """Random bytes, from runts to giants: alone, behind the start of a packet, or behind its BTH."""
        random = self._random
        longest = random.choices((64, 300, 2 * self._config.mtu, LONGEST_FRAME), (100, 100, 20, 1))[0]
        size = random.choice((random.randint(1, longest), longest))
        kept = random.choice((0, Ethernet.size(), random.randrange(packet.shortest_trim), None))
        if kept is None:
            size = min(packet.shortest_trim + (size & -4), LONGEST_FRAME - 3)
            return packet.stating(size).sealed(random.randbytes(max(0, size - packet.shortest_trim - 4)))
        return (bytes(packet)[:kept] + random.randbytes(size))[:size]

    def _field(self, packet: Packet) -> Packet:
        random = self._random
        names = [name for name in _HEADERS if getattr(packet, name)]
        (name,) = random.choices(names, [_HEADERS[each] for each in names])
        header = getattr(packet, name)
        choices = fields(header)
        (field,) = random.choices(choices, [1 if "reserved" in each.name else 4 for each in choices])
        value = self._boundary(getattr(header, field.name), field.metadata["width"])
        if field.name in _MEANINGFUL and random.random() < 0.6:
            value = random.choice(_MEANINGFUL[field.name])
        return packet.but(**{name: {field.name: value}})

    def _boundary(self, old: int, width: int) -> int:
        """The edges of windows, bitmaps, MTUs and signed ranges all lie at a power of two from somewhere."""
        random = self._random
        power, near = 1 << random.randrange(width), random.choice((-1, 0, 1))
        values = (near, power + near, old ^ power, old + power + near, old - power + near)
        return random.choice((*values, old + random.randint(-8, 8), random.getrandbits(width))) % (1 << width)

    def _psn(self, packet: Packet) -> Packet:
        """To about an edge of the bitmap, of the window, or of what counts as behind."""
        random = self._random
        edge = random.choice((0, 32, 64, 128, 256, self._config.window, -self._config.window, 1 << 23))
        return packet.but(bth={"psn": packet.psn + edge + random.randint(-4, 4)})

    def _aim(self, packet: Packet) -> Packet:
        """At an edge of some region, with its key or another's, and perhaps with high address bits."""
        random, size = self._random, len(packet.payload)
        region = random.choice(self._regions)
        edge = random.choice((region.address, region.address + region.size) * 3 + (0,))
        address = (
            edge - random.choice((0, 0, size, size, size // 2)) + random.choice((0, -1, -1, 1, 1, -64, 64))
        )
        address += random.choice((0,) * 6 + (1 << 32, 1 << 63))
        key = random.choice((region.key,) * 4 + (packet.body.rkey, random.choice(self._regions).key))
        return packet.but(body={"address": address % (1 << 64), "rkey": key})

    def _payload(self, packet: Packet) -> Packet:
        random, mtu = self._random, self._config.mtu
        size = max(0, random.choice((0, len(packet.payload), 256, mtu)) + random.randint(-5, 5))
        stated = random.choice((size, packet.body.message_length))
        return packet.but(payload=random.randbytes(size), body={"message_length": stated}).sized()

    def _bytes(self, packet: Packet) -> bytes:
        random, frame = self._random, bytearray(bytes(packet))
        for _ in range(random.choice((1, 1, 2, 8))):
            at = random.randrange(min(len(frame), packet.shortest_trim + 48))
            frame[at] = random.choice((0, 0xFF, random.getrandbits(8), frame[at] ^ 1 << random.randrange(8)))
        if random.random() < 0.2:
            return bytes(frame)
        udp = packet.shortest_trim - Bth.size() - Udp.size()
        start = icrc.start(frame, udp - packet.inner.size(), udp)
        crc = zlib.crc32(frame[udp + icrc.REST_AT : -ICRC_BYTES], start)
        return bytes(frame[:-ICRC_BYTES]) + crc.to_bytes(ICRC_BYTES, "little")

    def _resize(self, packet: Packet) -> bytes:
        """Cut or stretched, mostly with lengths and an iCRC that agree."""
        random, frame = self._random, bytes(packet)
        change = random.choice((1, 4, 4, self._config.beat_bytes)) * random.randint(-8, 8)
        size = max(1, random.choice((len(frame) + change, random.randrange(len(frame)))))
        frame = (frame + random.randbytes(max(0, change)))[:size]
        if size < packet.shortest_trim + ICRC_BYTES or random.random() < 0.2:
            return frame
        return packet.stating(size).sealed(frame[packet.shortest_trim : -ICRC_BYTES])

    def _trim(self, packet: Packet) -> bytes:
        size = min(packet.shortest_trim + self._random.randint(-4, 60), len(bytes(packet)))
        return packet.trimmed(self._random.choice(_MEANINGFUL["dscp"]), size)
