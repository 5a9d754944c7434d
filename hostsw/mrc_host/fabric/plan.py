"""The address plan of a fabric: uSIDs, IPv6 and MAC addresses, static routes, and the paths between NICs.

uSIDs have the format F3216 (MRC 1.0, 11.4): a 32-bit block, then up to six of

     15     12 11   9 8               0
    |  plane  | kind |      index      |

so the first hex digit of a switch's uSID is its plane. The kinds that name a port of the switch that
reads them have only local meaning, and carry no plane.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from ipaddress import IPv6Address, IPv6Network

from mrc_host.addressing import USID_SLOTS, CodePoints, Endpoint, EvSet
from mrc_host.fabric.topology import LeafSpine, Switch, Tier

_BLOCK = IPv6Network("fcbb:bb00::/32")
_HOSTS = IPv6Network("fd00::/48")
_USID_BITS = 16
_PLANE_SHIFT = 12
_KIND_SHIFT = 9
_LOCAL_MAC = 0x02 << 40


class _Kind(IntEnum):
    LEAF = 1  # uN
    SPINE = 2  # uN
    ADJACENCY = 6  # uA: leave by this port
    NIC = 7  # the NIC on this port of the leaf; always last, and never consumed


_KIND_OF_TIER = {Tier.LEAF: _Kind.LEAF, Tier.SPINE: _Kind.SPINE}


@dataclass(frozen=True)
class Route:
    prefix: IPv6Network
    port: int


@dataclass(frozen=True)
class Plan:
    """Every address in a fabric, as a function of its topology. It holds no state."""

    topology: LeafSpine
    code_points: CodePoints = field(default_factory=CodePoints)

    def endpoint(self, host: int) -> Endpoint:
        leaf, _ = self.topology.locate(host)
        return Endpoint(self._address(host), self.mac(host), _router_mac(Tier.LEAF, leaf), self.code_points)

    def ev_set(self, source: int, destination: int, evs: int) -> EvSet:
        """At most `evs` distinct paths, equally many in each plane that is used."""
        if evs < 1:
            raise ValueError(f"evs must be at least 1, not {evs}")
        near, _ = self.topology.locate(source)
        far, downlink = self.topology.locate(destination)
        ports = min(self.topology.planes, evs)
        if near == far:
            paths, switches = 1, [_usid(_Kind.LEAF, near)]
        else:
            spines = self.topology.spines
            # The NIC numbers an EV with whole bits for the port.
            paths = min(spines, max(1, evs >> (ports - 1).bit_length()))
            # When not all spines fit, neighbouring hosts take neighbouring runs of them. Both ends
            # take the same run, so that a NIC can answer a packet through the spine by which it came.
            run = (min(source, destination) + max(near, far)) % -(-spines // paths)
            first_spine = min(run * paths, spines - paths)
            switches = [_usid(_Kind.LEAF, near), _usid(_Kind.SPINE, first_spine), _usid(_Kind.LEAF, far)]
        return EvSet(
            peer=self._address(destination),
            template=_container([*switches, _usid(_Kind.NIC, downlink)]),
            ports=ports,
            paths=paths,
            port_shift=_PLANE_SHIFT,
            port_slots=tuple(range(len(switches))),
            path_slots=() if near == far else (1,),
        )

    def mac(self, node: Switch | int) -> int:
        """The MAC address of a switch, or of a host by its number."""
        return _router_mac(node.tier, node.index) if isinstance(node, Switch) else _LOCAL_MAC | node

    def node_sid(self, switch: Switch) -> IPv6Network:
        """The prefix of a switch's uN."""
        return _prefix(_usid(_KIND_OF_TIER[switch.tier], switch.index, switch.plane))

    def adjacency_sid(self, port: int) -> IPv6Network:
        """The prefix of the uA that leaves any switch by that port."""
        return _prefix(_usid(_Kind.ADJACENCY, port))

    def routes(self, switch: Switch) -> Iterator[Route]:
        """A route to each neighbour's uSID, and one fixed path to every host's own address."""
        for port in range(switch.ports):
            neighbour = self.topology.neighbour(switch, port)
            if isinstance(neighbour, int):
                yield Route(_prefix(_usid(_Kind.NIC, port)), port)
                yield Route(IPv6Network(int(self._address(neighbour))), port)
                continue
            yield Route(self.node_sid(neighbour), port)
            if neighbour.tier is Tier.LEAF:
                yield Route(IPv6Network((_subnet(neighbour.index), 64)), port)
            elif neighbour.index == switch.index % self.topology.spines:
                yield Route(_HOSTS, port)

    def _address(self, host: int) -> IPv6Address:
        leaf, downlink = self.topology.locate(host)
        # Interface identifier 0 is the subnet's anycast address.
        return IPv6Address(_subnet(leaf) + downlink + 1)


def _subnet(leaf: int) -> int:
    return int(_HOSTS.network_address) | leaf << 64


def _router_mac(tier: Tier, index: int) -> int:
    # The same in every plane, because a NIC has one gateway for all its ports.
    return _LOCAL_MAC | _KIND_OF_TIER[tier] << 32 | index


def _usid(kind: _Kind, index: int, plane: int = 0) -> int:
    return plane << _PLANE_SHIFT | kind << _KIND_SHIFT | index


def _container(usids: list[int]) -> IPv6Address:
    slots = (usid << _USID_BITS * (USID_SLOTS - 1 - slot) for slot, usid in enumerate(usids))
    return _BLOCK.network_address + sum(slots)


def _prefix(usid: int) -> IPv6Network:
    return IPv6Network((int(_container([usid])), _BLOCK.prefixlen + _USID_BITS))
