"""From a list of links to the `fabric` that is wired alike, or to the reason why none is."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mrc_host.fabric import Tier
from mrclab.errors import InputError
from mrclab.scenario import units
from mrclab.scenario.importers.lines import Imported, Note
from mrclab.scenario.invalid import Invalid

_T = TypeVar("_T")
_Graph = Mapping[int, Counter[int]]
"""The neighbours of each node, with the number of cables to each."""

_RATE_KEYS = ("link_rate", "spine_rate", "core_rate")


class Cable(NamedTuple):
    line: int
    ends: tuple[int, int]
    rate_bps: int
    delay_ps: int
    loss: float


@dataclass
class Clos(Imported):
    hosts: dict[int, int] = field(default_factory=dict)
    """The number of each node that is a host."""
    faults: dict[int, dict[str, Any]] = field(default_factory=dict)
    """Of the links that lose packets, by their lines."""


class _Plane(NamedTuple):
    shape: dict[str, int]
    tiers: list[list[int]]
    """The hosts, leaves, spines and cores, each in the order of their numbers in a fabric."""


def clos_of(path: Path, nodes: int, switches: set[int], cables: list[Cable], note: Note) -> Clos:
    graph: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for a, b in (cable.ends for cable in cables):
        graph[a][b] += 1
        graph[b][a] += 1
    try:
        planes = _planes(graph, nodes, switches)
        places = {
            node: (level, f"p{number}.{list(Tier)[level - 1]}{index}" if level else f"h{index}")
            for number, plane in enumerate(planes)
            for level, tier in enumerate(plane.tiers)
            for index, node in enumerate(tier)
        }
        by_tier: defaultdict[int, list[Cable]] = defaultdict(list)
        for cable in cables:
            by_tier[min(places[end][0] for end in cable.ends)].append(cable)
        tiers = [by_tier[level] for level in sorted(by_tier)]
        fabric = {"planes": len(planes)} | planes[0].shape | _rates(tiers)
    except Invalid as error:
        raise InputError(f"{path}: this is not a Clos that mrclab can build: {error}") from None

    means = [Fraction(sum(cable.delay_ps for cable in tier), len(tier)) for tier in tiers]
    fabric["link_delay"] = units.format_time(round(sum(means) / len(means)))
    if len({cable.delay_ps for cable in cables}) > 1:
        note(f"{path}: the delays differ. All get {fabric['link_delay']}, the mean over the longest paths")
    clos = Clos(path, fabric, hosts={node: host for host, node in enumerate(planes[0].tiers[0])})
    if moved := [f"node {node} is h{host}" for node, host in clos.hosts.items() if node != host]:
        note(
            f"{path}: hosts are numbered leaf by leaf, so {', '.join(moved[:3])}{', ...' * (len(moved) > 3)}"
        )
    seen: Counter[frozenset[int]] = Counter()
    for cable in cables:
        (a, b), pair = cable.ends, frozenset(cable.ends)
        if cable.loss:
            link = [places[a][1], places[b][1], *[str(seen[pair])] * (graph[a][b] > 1)]
            clos.faults[cable.line] = {"kind": "loss", "link": link, "probability": cable.loss}
        seen[pair] += 1
    return clos


def _rates(tiers: list[list[Cable]]) -> dict[str, Any]:
    """Rates that are left out follow the tier below, also when --set changes that."""
    rates, below = {}, None
    for key, cables in zip(_RATE_KEYS, tiers, strict=False):
        by_line = {cable.line: units.format_rate(cable.rate_bps) for cable in cables}
        if (
            rate := _same(by_line, "the link on line {} has {}", "the links of a tier have one rate")
        ) != below:
            rates[key] = below = rate
    return rates


def _planes(graph: _Graph, nodes: int, switches: set[int]) -> list[_Plane]:
    """A plane is the switches that reach each other without passing a host."""
    if len(graph) < nodes:
        raise Invalid(f"node {next(node for node in range(nodes) if node not in graph)} has no link")
    hosts = graph.keys() - switches
    if not hosts:
        raise Invalid("all its nodes are switches")
    _refuse_links_within(graph, hosts, "hosts")
    planes, left = [], set(switches)
    while left:
        members = edge = {min(left)}
        while edge := _neighbours(graph, edge) - hosts - members:
            members = members | edge
        left -= members
        planes.append(_plane(graph, hosts, members))
        if (planes[-1].shape, planes[-1].tiers[0]) != (planes[0].shape, planes[0].tiers[0]):
            raise Invalid(
                f"the plane of switch {min(members)} is not wired as that of switch {min(switches)}"
            )
    return planes


def _plane(graph: _Graph, hosts: set[int], switches: set[int]) -> _Plane:
    for host in sorted(hosts):
        if (links := sum(count for node, count in graph[host].items() if node in switches)) != 1:
            raise Invalid(
                f"host {host} has {links} links to switch {min(switches)} and those that it reaches. "
                "A host has one link to each plane, and planes meet only in the hosts"
            )
    leaves = _neighbours(graph, hosts) & switches
    spines = _neighbours(graph, leaves) - hosts - leaves
    cores = _neighbours(graph, spines) - leaves - spines
    for tier, name in (leaves, "leaves"), (spines, "spines"), (cores, "cores"):
        _refuse_links_within(graph, tier, name)
    if beyond := switches - leaves - spines - cores:
        raise Invalid(f"switch {min(beyond)} is above the third tier")

    under = {leaf: sorted(graph[leaf].keys() & hosts) for leaf in sorted(leaves)}
    sizes = {leaf: len(each) for leaf, each in under.items()}
    shape = {"leaves": len(leaves), "spines": len(spines)}
    shape["hosts_per_leaf"] = _same(sizes, "switch {} has {} host(s)", "all leaves have as many")
    pods = _blocks(graph, sorted(leaves, key=under.__getitem__), spines)
    ordered = [leaf for pod in pods.values() for leaf in pod]
    tiers = [[host for leaf in ordered for host in under[leaf]], ordered, sorted(spines)]
    if spines:
        shape["spine_links"] = _cables(graph, leaves, spines)
    if cores:
        groups = _blocks(graph, sorted(spines), cores)
        tiers[2] = []
        for pod in pods:
            for above, group in groups.items():
                if len(own := pod.intersection(group)) != 1:
                    raise Invalid(
                        f"switch {min(above)} is linked to {len(own)} spines in the pod of switch "
                        f"{pods[pod][0]}, but a core is linked to one spine of every pod"
                    )
                tiers[2] += own
        tiers.append([core for row in zip(*map(sorted, groups), strict=True) for core in row])
        shape |= {"pods": len(pods), "cores": len(cores), "core_links": _cables(graph, spines, cores)}
    return _Plane(shape, tiers)


def _blocks(graph: _Graph, lower: list[int], upper: set[int]) -> dict[frozenset[int], list[int]]:
    """The `lower` switches by those above them. The blocks are of one size, and have no switch in common."""
    above = {node: frozenset(graph[node].keys() & upper) for node in lower}
    counts = {node: len(each) for node, each in above.items()}
    _same(counts, "switch {} is linked up to {} switch(es)", "all of a tier are linked to as many")
    blocks: dict[frozenset[int], list[int]] = {}
    for node in lower:
        blocks.setdefault(above[node], []).append(node)
    owners: dict[int, int] = {}
    for shared, (first, *_) in blocks.items():
        for node in shared:
            if owners.setdefault(node, first) != first:
                raise Invalid(
                    f"switches {owners[node]} and {first} share some switches above them, but not all"
                )
    sizes = {block[0]: len(block) for block in blocks.values()}
    _same(sizes, "switch {} is one of {} under the same switches", "all pods are alike")
    return blocks


def _cables(graph: _Graph, lower: set[int], upper: set[int]) -> int:
    counts = {f"{a} and {b}": graph[a][b] for a in sorted(lower) for b in graph[a] if b in upper}
    return _same(counts, "switches {} have {} link(s)", "all bundles of a tier are alike")


def _neighbours(graph: _Graph, nodes: Iterable[int]) -> set[int]:
    return {other for node in nodes for other in graph[node]}


def _refuse_links_within(graph: _Graph, tier: set[int], name: str) -> None:
    for node in sorted(tier):
        if peers := graph[node].keys() & tier:
            raise Invalid(f"nodes {node} and {min(peers)} are linked, and both are {name}")


def _same(values: Mapping[Any, _T], each_has: str, rule: str) -> _T:
    first, *others = values.items()
    for other in others:
        if other[1] != first[1]:
            raise Invalid(f"{each_has.format(*first)} and {each_has.format(*other)}, but {rule}")
    return first[1]
