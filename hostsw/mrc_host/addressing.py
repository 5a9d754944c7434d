"""What the fabric manager tells a NIC: who it is, and the paths to a peer."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from mrc_rtl.layouts.registers import USID_SLOTS
from mrc_rtl.layouts.wire import DEFAULT_PARTITION, ROCE_UDP_PORT

_UNSPECIFIED = IPv6Address(0)


@dataclass(frozen=True)
class CodePoints:
    """The DSCP of each traffic class. MRC 1.0, 7.5.5.1 names them and leaves the numbers to the operator."""

    no_trim: int = 8
    trimmable: int = 10
    retransmit: int = 12
    trimmed: int = 40
    trimmed_last_hop: int = 42
    control: int = 48
    """RoCE's ACKs and CNPs too."""
    lossless: int = 26
    """RoCE's data, which is never trimmed and may be paused."""
    urgent: int = 18
    """MRC's data of small urgent messages, which overtakes other data. It may be trimmed."""


class PortMacs(NamedTuple):
    """A port's own MAC address, and that of the switch which it is plugged into (11.5)."""

    mac: int
    gateway_mac: int


@dataclass(frozen=True)
class Endpoint:
    """A NIC's identity. Its IP address is the same on every port, because planes never meet."""

    address: IPv6Address | IPv4Address
    mac: int
    """A port takes only frames to its own MAC."""
    gateway_mac: int
    """These two are for the ports that `ports` leaves out."""
    code_points: CodePoints = CodePoints()
    """The DSCP of each class."""
    udp_port: int = ROCE_UDP_PORT
    """MRC's destination port. Use 4971 where a NIC on the way would take 4791 for RoCE. RoCE's is always
    4791.
    """
    announce_period_ns: int = 10_000
    """Until a port status update that has had no answer is repeated (7.4.8). With 0, none is ever sent."""
    ports: tuple[PortMacs, ...] = ()
    """The MACs of each port, from port 0 on."""
    p_key: int = DEFAULT_PARTITION
    """Of all its QPs. Two match if their low 15 bits are equal and at least one has the top bit (6.3.1)."""
    respond_on_evs: bool = False
    """Answer a peer's endpoint requests on the EVs of a QP to it, and not by plain IP (7.4.7)."""

    def macs(self, port: int) -> PortMacs:
        return self.ports[port] if port < len(self.ports) else PortMacs(self.mac, self.gateway_mac)


class EvFormat(StrEnum):
    """Where a packet carries its path (7.4.3)."""

    SRV6 = "srv6"
    """In the destination of an outer IPv6 header."""
    STRUCTURED = "structured"
    """In 32 bits that the switches read: the UDP source port above the flow label's low half (Table 9-1)."""
    ECMP = "ecmp"
    """In the UDP source port, which the flow label repeats and the switches hash."""


class Ev(NamedTuple):
    """One path of a set. Both numbers count from 0."""

    port: int
    path: int


@dataclass(frozen=True, kw_only=True)
class EvSet:
    """The paths from one NIC to another, as the templates from which the NIC generates them.

    An EV is a pair (port, path). Its entropy is `entropy + (path << entropy_shift)`. With SRv6, its address
    is `template`, with `port << port_shift` put into each uSID in `port_slots`, which has zeros there, and
    `path` added to each uSID in `path_slots`. Slot 0 follows the block.
    """

    peer: IPv6Address | IPv4Address
    ports: int
    """Ports 0 to `ports` - 1 are used."""
    paths: int
    """Paths on each port. `paths` times (`ports` rounded up to a power of two) must fit the NIC's EVs."""
    format: EvFormat = EvFormat.SRV6
    entropy: int = 0xC000_0000
    """As in Table 9-1. Only the structured format over IPv6 sends the lower half."""
    entropy_shift: int = 16
    template: IPv6Address = _UNSPECIFIED
    port_shift: int = 0
    port_slots: tuple[int, ...] = ()
    path_slots: tuple[int, ...] = ()
    srh: bool = False
    """Copy the address into an SRH, where a capture can still read it after the switches' shifts (9.2)."""

    def address(self, port: int, path: int) -> IPv6Address:
        """The outer destination of a packet on that EV."""

        def spread(value: int, slots: tuple[int, ...]) -> int:
            return sum(value << 16 * (USID_SLOTS - 1 - slot) for slot in slots)

        return (
            self.template + spread(port << self.port_shift, self.port_slots) + spread(path, self.path_slots)
        )

    def entropy_of(self, path: int) -> int:
        return self.entropy + (path << self.entropy_shift)


EvValue = int | IPv6Address | tuple[IPv6Address, IPv6Address]
"""With ECMP a UDP port, and with structured EVs their 32 bits. With SRv6 an address; or an address and the
SRH's segment, which continues the path (9.2).
"""


@dataclass(frozen=True, kw_only=True)
class ExplicitEvs:
    """The paths from one NIC to another, each spelled out (9.4.2). A QP gets them through an EV profile."""

    peer: IPv6Address | IPv4Address
    values: Sequence[Sequence[EvValue]]
    """`values[port][path]`. Ports may differ in their number of paths, and some may have none."""
    format: EvFormat = EvFormat.SRV6
    srh: bool = False
    """As in `EvSet`. Values that have a segment need it."""
