"""The EVs that a case gives the NIC, and what a packet on each must then look like (7.4.3, 9.1, 9.2)."""

from ipaddress import IPv4Address, IPv6Address
from itertools import product
from random import Random
from typing import Any

from mrc_host.addressing import EvFormat, EvSet, ExplicitEvs
from tests.rtl.benches.codec import Framing, Packet

Ev = tuple[int, int]
"""A port, and a path on it."""

_BASE = 0xD123_0000
# Its path field begins in the flow label and ends in the UDP port.
_STRUCTURED_BASE, _STRUCTURED_SHIFT = 0xA5A0_1234, 15


def usids(port: int, path: int) -> IPv6Address:
    """Through a leaf, a spine and a leaf of the port's plane."""
    return IPv6Address(f"fcbb:bb00:{port:x}101:{port:x}{0x410 + path:x}:{port:x}102:e07::")


class Route:
    """`evs` is for the verbs. With `segment`, each explicit EV goes on in its SRH."""

    def __init__(
        self,
        peer: IPv6Address | IPv4Address,
        random: Random,
        *,
        ports: int,
        paths: int = 4,
        format: EvFormat = EvFormat.SRV6,
        srh: bool = False,
        explicit: bool = False,
        segment: bool = False,
    ) -> None:
        self.ports, self.format = ports, format
        self.framing = Framing.IPV4 if peer.version == 4 else Framing.IPV6
        if format is EvFormat.SRV6:
            self.framing = Framing.SRH if srh else Framing.SRV6
        grid = list(product(range(ports), range(paths)))
        self.values: dict[Ev, Any]
        """What the controller calls each EV's value."""
        self.evs: EvSet | ExplicitEvs
        self._base, self._shift = _BASE, 16
        if explicit:
            self._base = EvSet.entropy
            self.values = {ev: self._draw(random, segment) for ev in grid}
            values = [[self.values[port, path] for path in range(paths)] for port in range(ports)]
            self.evs = ExplicitEvs(peer=peer, values=values, format=format, srh=srh)
            return
        if format is EvFormat.STRUCTURED and peer.version == 6:
            self._base, self._shift = _STRUCTURED_BASE, _STRUCTURED_SHIFT
        self.values = {ev: self._generate(ev) for ev in grid}
        template = {"template": usids(0, 0), "port_shift": 12, "port_slots": (0, 1, 2), "path_slots": (1,)}
        self.evs = EvSet(
            peer=peer,
            ports=ports,
            paths=paths,
            format=format,
            srh=srh,
            entropy=self._base,
            entropy_shift=self._shift,
            **template if format is EvFormat.SRV6 else {},
        )

    def _draw(self, random: Random, segment: bool) -> Any:
        if self.format is not EvFormat.SRV6:
            return random.getrandbits(16 if self.format is EvFormat.ECMP else 32)
        first, second = (IPv6Address(random.getrandbits(128)) for _ in range(2))
        return (first, second) if segment else first

    def _generate(self, ev: Ev) -> Any:
        if self.format is EvFormat.SRV6:
            return usids(*ev)
        entropy = self._base + (ev[1] << self._shift)
        return entropy >> 16 if self.format is EvFormat.ECMP else entropy

    def entropy(self, ev: Ev) -> tuple[int, int]:
        """The UDP source port and the flow label."""
        if self.format is EvFormat.STRUCTURED:
            return divmod(self.values[ev], 1 << 16)
        port = self.values[ev] if self.format is EvFormat.ECMP else (self._base >> 16) + ev[1]
        return port, port

    def ev(self, packet: Packet) -> Ev:
        """Which one a packet of the NIC is on. `send_on` tells whether all its fields agree."""
        for ev, value in self.values.items():
            if ev[0] != packet.port:
                continue
            if self.format is EvFormat.SRV6:
                if packet.outer.destination == int(value[0] if isinstance(value, tuple) else value):
                    return ev
            elif self.entropy(ev) == (
                packet.udp.source,
                getattr(packet.inner, "flow_label", self.entropy(ev)[1]),
            ):
                return ev
        raise AssertionError(f"it is on no EV of its QP: {packet}")

    def send_on(self, ev: Ev, packet: Packet) -> Packet:
        """A plain IPv6 packet as it must leave on that EV."""
        (port, label), value = self.entropy(ev), self.values[ev]
        packet = packet.but(port=ev[0], udp={"source": port}, inner={"flow_label": label})
        if self.format is not EvFormat.SRV6:
            return packet.framed(self.framing)
        if isinstance(value, tuple):  # a reduced SRH, which leaves the first segment out (RFC 8754, 4.1.1)
            return packet.framed(self.framing, int(value[0]), (int(value[1]),)).but(srh={"segments_left": 1})
        return packet.framed(self.framing, int(value), (int(value),))
