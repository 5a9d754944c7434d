"""What the fabric manager tells a NIC: who it is, and the paths to a peer."""

from dataclasses import dataclass
from ipaddress import IPv6Address

from mrc_rtl.layouts.registers import USID_SLOTS

ROCE_UDP_PORT = 4791


@dataclass(frozen=True)
class CodePoints:
    """The DSCP of each traffic class. MRC 1.0, 7.5.5.1 names them and leaves the numbers to the operator."""

    no_trim: int = 8
    trimmable: int = 10
    retransmit: int = 12
    trimmed: int = 40
    trimmed_last_hop: int = 42
    control: int = 48


@dataclass(frozen=True)
class Endpoint:
    """A NIC's identity. It is the same on every port, because planes never meet."""

    address: IPv6Address
    mac: int
    gateway_mac: int
    code_points: CodePoints = CodePoints()
    udp_port: int = ROCE_UDP_PORT


@dataclass(frozen=True)
class EvSet:
    """The paths from one NIC to another, as the template from which the NIC generates them.

    An EV is a pair (port, path). Its SRv6 address is `template`, with `port << port_shift` put into each
    uSID in `port_slots`, which has zeros there, and `path` added to each uSID in `path_slots`.
    Slot 0 follows the block.
    """

    peer: IPv6Address
    template: IPv6Address
    ports: int
    """Ports 0 to `ports` - 1 are used."""
    paths: int
    """Paths on each port. `paths` times (`ports` rounded up to a power of two) must fit the NIC's EVs."""
    port_shift: int
    port_slots: tuple[int, ...]
    path_slots: tuple[int, ...]

    def address(self, port: int, path: int) -> IPv6Address:
        """The outer destination of a packet on that EV."""

        def spread(value: int, slots: tuple[int, ...]) -> int:
            return sum(value << 16 * (USID_SLOTS - 1 - slot) for slot in slots)

        return (
            self.template + spread(port << self.port_shift, self.port_slots) + spread(path, self.path_slots)
        )
