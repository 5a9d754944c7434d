"""The address plan of a fabric: uSIDs, IP and MAC addresses, and the paths between NICs.

A structured EV (MRC 1.0, 9.1) has one hop field, the path's number. It lies in the UDP source port, which
IPv4 has too.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from itertools import combinations_with_replacement
from math import gcd

from mrc_host.addressing import CodePoints, Endpoint, Ev, EvFormat, EvSet, PortMacs
from mrc_host.checks import partition_key, within
from mrc_host.fabric.topology import LeafSpine, Switch, Tier
from mrc_host.fabric.usids import Kind, UsidFormat, container
from mrc_rtl.layouts.wire import DEFAULT_PARTITION, ROCE_UDP_PORT

HOP_SHIFT = 16
FULL_WEIGHT = 100

_LEAST_HOP_BITS = 9
_ECMP_EVS_PER_PATH = 16
"""Hashes collide. With this many, no path is left out, and their loads differ by about a quarter."""
_DYNAMIC_PORTS = 1 << 14
_IPV6_HOSTS = IPv6Network("fd00::/48")
_IPV4_HOSTS = IPv4Network("10.0.0.0/8")
_LOCAL_MAC = 0x02 << 40
_MAC_PLANE_SHIFT = 24


class Routing(StrEnum):
    """How a switch chooses among equal paths for an MRC packet."""

    SRV6 = "srv6"
    STRUCTURED = "structured"
    ECMP = "ecmp"
    ADAPTIVE = "adaptive"
    """By the load of its ports. The packet names no path."""

    @property
    def ev_format(self) -> EvFormat:
        return EvFormat.ECMP if self is Routing.ADAPTIVE else EvFormat(self.value)


@dataclass(frozen=True)
class Plan:
    """Every address in a fabric, as a function of its topology and its routing. It holds no state."""

    topology: LeafSpine
    code_points: CodePoints = field(default_factory=CodePoints)
    routing: Routing = Routing.SRV6
    ip_version: int = 6
    decapsulate: bool = False
    """The last leaf removes the outer header (9.3.5.1)."""
    srh: bool = False
    """NICs copy each path into an SRH (9.2)."""
    weights: Mapping[tuple[str, str], int] = field(default_factory=dict, hash=False)
    """For ECMP. By the names of a leaf and a spine, their links' weight in percent. Others have 100."""
    seed: int = 0
    """Of the switches' hashes."""
    udp_port: int = ROCE_UDP_PORT
    p_key: int = DEFAULT_PARTITION
    """These two are every host's, as in `Endpoint`."""
    single_mac_hosts: frozenset[int] = frozenset()
    """Those that have one MAC address and one gateway for all their ports."""

    def __post_init__(self) -> None:
        within("udp_port", self.udp_port, 1, 0xFFFF)
        partition_key(self.p_key)
        object.__setattr__(self, "routing", Routing(self.routing))
        srv6 = self.routing is Routing.SRV6
        if self.ip_version not in ((6,) if srv6 else (4, 6)):
            versions = "6" if srv6 else "4 or 6"
            raise ValueError(f"ip_version must be {versions} with {self.routing}, not {self.ip_version}")
        for name, owner in ("decapsulate", Routing.SRV6), ("srh", Routing.SRV6), ("weights", Routing.ECMP):
            if getattr(self, name) and self.routing is not owner:
                raise ValueError(f"{name} is only for the routing {owner}, not for {self.routing}")
        if srv6:
            UsidFormat.of(self.topology)
        for plane, leaves in self._weights.items():
            for near, far in combinations_with_replacement(leaves, 2):
                if not any(map(min, leaves[near], leaves[far])):
                    ends = f"p{plane}.leaf{near} and " + (
                        f"p{plane}.leaf{far}" if far != near else "the others"
                    )
                    raise ValueError(f"weights of 0 leave no path between {ends}")

    @property
    def hosts(self) -> IPv6Network | IPv4Network:
        """The prefix of all hosts' addresses."""
        return _IPV6_HOSTS if self.ip_version == 6 else _IPV4_HOSTS

    def subnet(self, leaf: int) -> IPv6Network | IPv4Network:
        """The prefix of the hosts on a leaf."""
        if self.ip_version == 6:
            return IPv6Network((int(_IPV6_HOSTS.network_address) | leaf << 64, 64))
        return IPv4Network((int(_IPV4_HOSTS.network_address) | leaf << 10, 22))

    def address(self, host: int) -> IPv6Address | IPv4Address:
        leaf, downlink = self.topology.locate(host)
        # A subnet's first address is not a host's.
        return self.subnet(leaf).network_address + downlink + 1

    def endpoint(self, host: int) -> Endpoint:
        leaf, _ = self.topology.locate(host)
        planes = range(0 if host in self.single_mac_hosts else self.topology.planes)
        return Endpoint(
            self.address(host),
            self.mac(host),
            self.shared_gateway(leaf),
            self.code_points,
            self.udp_port,
            ports=tuple(
                PortMacs(self.mac(host, each), _router_mac(Tier.LEAF, leaf, each)) for each in planes
            ),
            p_key=self.p_key,
        )

    def ev_set(self, source: int, destination: int, evs: int) -> EvSet:
        """At most `evs` EVs, equally many in each plane that is used. Only with ECMP may two share a path."""
        if evs < 1:
            raise ValueError(f"evs must be at least 1, not {evs}")
        topology = self.topology
        summit = topology.summit(source, destination)
        ports, wired = min(topology.planes, evs), topology.paths_via(summit)
        # The NIC numbers an EV with whole bits for the port.
        room = max(1, evs >> (ports - 1).bit_length())
        ev_set = EvSet(
            peer=self.address(destination),
            ports=ports,
            paths=1,
            format=self.routing.ev_format,
            entropy_shift=HOP_SHIFT,
        )
        if self.routing is Routing.ADAPTIVE or (self.routing is Routing.ECMP and summit is Tier.LEAF):
            return ev_set
        if self.routing is Routing.ECMP:
            return replace(ev_set, paths=min(room, _ECMP_EVS_PER_PATH * wired, _DYNAMIC_PORTS))

        # When not all paths fit, the hosts of a leaf take neighbouring runs of them. Both ends take the
        # same run, so that a NIC can answer a packet along the path by which it came.
        paths = min(wired, room)
        (near, _), (far, downlink) = ends = topology.locate(source), topology.locate(destination)
        (low_leaf, low_port), (high_leaf, _) = sorted(ends)
        run = (low_leaf * topology.hosts_per_leaf + low_port + high_leaf) % -(-wired // paths)
        first = min(run * paths, wired - paths)
        ev_set = replace(ev_set, paths=paths, entropy=ev_set.entropy_of(first))
        if self.routing is Routing.STRUCTURED:
            return ev_set

        # There is one way up to a core and one way down from it, so the list need not name the spines.
        usid = self.usids.usid
        switches = [usid(Kind.LEAF, near)]
        if summit is not Tier.LEAF:
            top = self._summit_index(summit, near // topology.leaves_per_pod, first)
            switches += [usid(Kind[summit.name], top), usid(Kind.LEAF, far)]
        return replace(
            ev_set,
            template=container([*switches, usid(Kind.NIC, downlink)]),
            port_shift=self.usids.plane_shift if ports > 1 else 0,
            port_slots=tuple(range(len(switches))),
            path_slots=() if summit is Tier.LEAF else (1,),
            srh=self.srh,
        )

    def links_of(self, source: int, destination: int, evs: EvSet, ev: Ev) -> list[int]:
        """The positions in the topology's `links` of those that an EV of an `ev_set` is known to take.

        Where switches choose, they are only the first and the last.
        """
        number = (evs.entropy_of(ev.path) & self.hop_mask) >> HOP_SHIFT
        links = self.topology.route(source, destination, ev.port, number)
        return [links[0], links[-1]] if evs.format == EvFormat.ECMP else links

    def single_path(self, destination: int, source_port: int) -> EvSet:
        """The one EV of a RoCE QP: plain IP from that UDP port, which switches hash under any routing."""
        entropy = within("source_port", source_port, 0, 0xFFFF) << HOP_SHIFT
        peer = self.address(destination)
        return EvSet(peer=peer, ports=1, paths=1, format=EvFormat.ECMP, entropy=entropy)

    def mac(self, node: Switch | int, plane: int = 0) -> int:
        """The MAC address of a switch; or, by a host's number, of its port in that plane."""
        if isinstance(node, Switch):
            return _router_mac(node.tier, node.index, node.plane)
        return _LOCAL_MAC | (0 if node in self.single_mac_hosts else plane) << _MAC_PLANE_SHIFT | node

    def shared_gateway(self, leaf: int) -> int:
        """The MAC address that this leaf of every plane takes besides its own, for a NIC with one gateway."""
        return _router_mac(Tier.LEAF, leaf, 0)

    @cached_property
    def usids(self) -> UsidFormat:
        return UsidFormat.of(self.topology)

    @property
    def hop_mask(self) -> int:
        """The bits of an EV that hold its path's number."""
        most = self.topology.paths_via(self.topology.tiers[-1])
        return (1 << max(_LEAST_HOP_BITS, (most - 1).bit_length())) - 1 << HOP_SHIFT

    def node_sid(self, switch: Switch) -> IPv6Network:
        """The prefix of a switch's first uN."""
        return self.node_sids(switch)[0]

    def node_sids(self, switch: Switch) -> list[IPv6Network]:
        """Those of all its uNs. A spine or a core has one for each path that turns there."""
        if switch.tier is Tier.LEAF:
            return [self.usids.prefix(Kind.LEAF, switch.index, switch.plane)]
        pod = switch.index // self.topology.spines_per_pod
        paths = self.topology.paths_through(switch, switch.tier)
        return [self.summit_sid(switch.plane, switch.tier, pod, path) for path in paths]

    def summit_sid(self, plane: int, summit: Tier, pod: int, path: int) -> IPv6Network:
        """The prefix of the uN at which a path from that pod turns."""
        return self.usids.prefix(Kind[summit.name], self._summit_index(summit, pod, path), plane)

    def adjacency_sid(self, port: int) -> IPv6Network:
        """The prefix of the uA that leaves any switch by that port."""
        return self.usids.prefix(Kind.ADJACENCY, port)

    def nic_sid(self, port: int) -> IPv6Network:
        """The prefix of the uSID of the NIC on that port of any leaf."""
        return self.usids.prefix(Kind.NIC, port)

    def hash_seed(self, switch: Switch) -> int:
        """Each switch has its own, so that EVs that collide in one plane or tier need not in the next."""
        return zlib.crc32(f"{self.seed} {switch.name}".encode())

    def weighted_leaves(self, plane: int) -> list[int]:
        """Those that have a link with a weight."""
        return sorted(self._weights.get(plane, ()))

    def shares(self, leaf: Switch, far: int) -> tuple[int, ...]:
        """Each uplink's part of the hashes from a leaf to another: that of the weaker of the links by which
        a packet would leave the one and reach the other.
        """
        full, given = [FULL_WEIGHT] * self.topology.spines_per_pod, self._weights.get(leaf.plane, {})
        weights = list(map(min, given.get(leaf.index, full), given.get(far, full)))
        unit = gcd(*weights)
        return tuple(weight // unit for weight in weights) * self.topology.spine_links

    def _summit_index(self, summit: Tier, pod: int, path: int) -> int:
        return path + (pod * self.topology.paths_via(summit) if summit is Tier.SPINE else 0)

    @cached_property
    def _weights(self) -> dict[int, dict[int, list[int]]]:
        """By plane, leaf and spine of its pod, for the leaves that `weights` names."""
        planes: dict[int, dict[int, list[int]]] = {}
        spines = self.topology.spines_per_pod
        for names, weight in self.weights.items():
            leaf, spine = map(self.topology.switch, names)
            if not self.topology.is_uplink(leaf, spine):
                raise ValueError(f"weights are for a leaf and then a spine of its pod, not for {names}")
            if weight not in range(FULL_WEIGHT + 1):
                raise ValueError(f"weights are whole numbers from 0 to {FULL_WEIGHT}, not {weight!r}")
            leaves = planes.setdefault(leaf.plane, {})
            leaves.setdefault(leaf.index, [FULL_WEIGHT] * spines)[spine.index % spines] = int(weight)
        return planes


def _router_mac(tier: Tier, index: int, plane: int) -> int:
    return _LOCAL_MAC | Kind[tier.name] << 32 | plane << _MAC_PLANE_SHIFT | index
