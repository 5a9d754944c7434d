"""What can be said of a fabric from its plan alone. The fields are the keys of `mrclab topo --json`."""

from dataclasses import dataclass
from fractions import Fraction
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any

from mrc_host.fabric import Entry, Lpm, Plan, Routing, Switch, Tier
from mrc_host.fabric.forwarding import ROUTES, forwarding_entries
from mrc_host.fabric.usids import BLOCK, KIND_BITS, USID_BITS, Kind, node_indices
from mrclab.errors import InputError
from mrclab.scenario.fields import Given, validated
from mrclab.scenario.invalid import Invalid, within
from mrclab.scenario.loader import Source
from mrclab.scenario.names import find_switch, name_of
from mrclab.scenario.routing import plan_of
from mrclab.scenario.schema.fabric import Fabric
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.scenario.wiring import wiring_of

_SID_TABLES = ("ingress.usid.nodes", "ingress.usid.adjacencies")


@dataclass(frozen=True)
class TierSurvey:
    tier: Tier
    switches: int
    ports: int
    """Of each switch."""
    capacity_gbps: float
    """Of each switch."""
    links: int
    """Those that come up to this tier."""
    link_gbps: float
    oversubscription: float | None
    """What a switch's links can bring up, over what they can take further. None at the top."""


@dataclass(frozen=True)
class UsidRange:
    kind: str
    first: str
    last: str
    """Both in hex, in plane 0."""


@dataclass(frozen=True)
class UsidPlan:
    block: str
    plane_bits: int
    kind_bits: int
    index_bits: int
    ranges: list[UsidRange]
    example: str
    """The address of the first path from the first host to the last."""


@dataclass(frozen=True)
class Route:
    prefix: str
    action: str
    """`un`, `ua` or `udx6` for the switch's own uSIDs; else `forward`, `spread`, `bundle` or `no_route`."""
    ports: list[int]
    neighbours: list[str]
    """At the other end of each port."""


@dataclass(frozen=True)
class Survey:
    name: str
    routing: Routing
    nics: int
    planes: int
    tiers: list[TierSurvey]
    switches: int
    links: int
    hops: int
    """Switches on the longest path."""
    paths: int
    """Between the farthest two NICs, in all planes."""
    nics_per_leaf: int
    uplink_share: float | None
    """The part of a leaf's capacity upwards that one link has."""
    link_gbps_per_nic: float
    """The rates of all links, shared out: a measure of the optics."""
    usids: UsidPlan | None
    switch: str
    routes: list[Route]


def survey(path: Path, source: Source, switch: str = "p0.leaf0") -> Survey:
    """Of the fabric in a scenario file."""
    fabric, plan = source.checked(_planned)
    topology = plan.topology
    try:
        shown = find_switch(topology, switch)
    except Invalid as error:
        raise InputError(f"--switch: {path}: {error}") from None
    tiers = [_tier(fabric, plan, tier) for tier in topology.tiers]
    uplinks = len(topology.uplinks(Tier.LEAF).ports)
    return Survey(
        name=path.stem,
        routing=plan.routing,
        nics=topology.hosts,
        planes=topology.planes,
        tiers=tiers,
        switches=len(topology.switches),
        links=len(topology.links),
        hops=topology.max_hops - 1,
        paths=topology.planes * topology.paths_via(topology.summit(0, topology.hosts - 1)),
        nics_per_leaf=topology.hosts_per_leaf,
        uplink_share=1 / uplinks if uplinks else None,
        link_gbps_per_nic=sum(tier.links * tier.link_gbps for tier in tiers) / topology.hosts,
        usids=_usids(plan) if plan.routing is Routing.SRV6 else None,
        switch=shown.name,
        routes=_routes(plan, shown),
    )


def _planned(data: dict[str, Any]) -> tuple[Fabric[Given], Plan]:
    file = validated(ScenarioFile, data)
    with within("fabric"):
        return file.fabric, plan_of(file.fabric, wiring_of(file.fabric), file.seed)


def _tier(fabric: Fabric[Given], plan: Plan, tier: Tier) -> TierSurvey:
    topology = plan.topology
    down, *up = (len(ports) * fabric.rate_bps(each) for each, ports in topology.ports_by_tier(tier).items())
    return TierSurvey(
        tier=tier,
        switches=topology.planes * topology.count(tier),
        ports=topology.numbered(0, tier, 0).ports,
        capacity_gbps=(down + sum(up)) / 10**9,
        links=topology.planes * topology.links_into(tier),
        link_gbps=fabric.rate_bps(tier) / 10**9,
        oversubscription=float(Fraction(down, up[0])) if up else None,
    )


def _usids(plan: Plan) -> UsidPlan:
    topology, usids = plan.topology, plan.usids
    counts = {Kind[tier.name]: node_indices(topology, tier) for tier in topology.tiers}
    counts[Kind.ADJACENCY] = max(topology.numbered(0, tier, 0).ports for tier in topology.tiers)
    counts[Kind.NIC] = topology.hosts_per_leaf
    return UsidPlan(
        block=str(BLOCK),
        plane_bits=USID_BITS - usids.plane_shift,
        kind_bits=KIND_BITS,
        index_bits=usids.index_bits,
        ranges=[
            UsidRange(kind.name.lower(), f"{usids.usid(kind, 0):04x}", f"{usids.usid(kind, count - 1):04x}")
            for kind, count in counts.items()
        ],
        example=str(plan.ev_set(0, topology.hosts - 1, evs=1 << 16).address(port=0, path=0)),
    )


def _routes(plan: Plan, switch: Switch) -> list[Route]:
    """Read back from the entries that the switch would be given."""
    entries = list(forwarding_entries(plan, switch))
    groups = {
        each.match["group"]: [m.params["port"] for m in each.members] for each in entries if each.members
    }
    names = [name_of(plan.topology.neighbour(switch, port)) for port in range(switch.ports)]

    def route(entry: Entry) -> Route:
        match, params = entry.match["destination"], entry.params
        assert isinstance(match, Lpm)
        prefix = (IPv4Network if entry.table == ROUTES[4] else IPv6Network)(tuple(match))
        if "group" in params:
            ports = [port + params.get("offset", 0) for port in groups[params["group"]]]
        else:
            ports = [params["port"]] if "port" in params else []
        return Route(str(prefix), entry.action.rpartition(".")[2], ports, [names[port] for port in ports])

    routes = [route(entry) for entry in entries if entry.table in (*_SID_TABLES, *ROUTES.values())]
    return sorted(routes, key=lambda each: _place(each.prefix))


def _place(prefix: str) -> tuple[int, int]:
    network = ip_network(prefix)
    return int(network.network_address), network.prefixlen
