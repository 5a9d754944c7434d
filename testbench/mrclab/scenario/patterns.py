"""Who sends how much to whom, and when: the patterns of flows."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations
from random import Random
from typing import NamedTuple

from mrc_host.fabric.topology import LeafSpine
from mrclab.scenario.fields import Given
from mrclab.scenario.invalid import Invalid, within
from mrclab.scenario.names import find_host
from mrclab.scenario.schema.traffic import MAX_FLOWS, Distribution, Pattern, TrafficEntry
from mrclab.scenario.units import NS, S

Pair = tuple[int, int]
"""A source and a destination, by host number."""

# Of `Random`, only random() is promised to give the same numbers in every version of Python.


class Message(NamedTuple):
    pair: Pair
    size_bytes: int
    start_ps: int
    warm_up: bool = False


def messages_of(
    entry: TrafficEntry[Given], topology: LeafSpine, host_rate_bps: int, random: Random, earlier: int
) -> list[Message]:
    """The flows of an entry, in the order of their numbers. The scenario has `earlier` ones already."""
    if entry.pattern is Pattern.POISSON:
        messages = list(_arrivals(entry, topology, host_rate_bps, random, earlier))
        if all(each.warm_up for each in messages):
            raise Invalid("no flow arrives in that time: raise it, or the load", "duration")
        _check_flows(earlier + len(messages))
        return messages
    # Flows are counted before they are expanded, which could take all the memory there is.
    if entry.pattern is Pattern.ALL_TO_ALL:
        _check_flows(earlier + topology.hosts * (topology.hosts - 1) * entry.count)
    pairs = _pairs(entry, topology, random)
    _check_flows(earlier + len(pairs) * entry.count)
    sizes = _sizes(entry)
    return [
        Message(pair, _draw(sizes, random.random()) if entry.sizes else sizes[0][0], entry.at_ps)
        for pair in pairs
        for _ in range(entry.count)
    ]


def find_hosts(topology: LeafSpine, names: Sequence[str] | None, key: str) -> Sequence[int]:
    """All, if none are named."""
    if names is None:
        return range(topology.hosts)
    with within(key):
        hosts = [find_host(topology, name) for name in names]
        if len(set(hosts)) < len(hosts):
            raise Invalid("a host is in the list twice")
    return hosts


def _check_flows(flows: int) -> None:
    if flows > MAX_FLOWS:
        raise Invalid(f"this brings the scenario to {flows:,} flows, and the limit is {MAX_FLOWS:,}")


def _pairs(entry: TrafficEntry[Given], topology: LeafSpine, random: Random) -> list[Pair]:
    hosts = range(topology.hosts)
    if entry.destinations is not None:
        return _pairs_to(entry, topology)
    if entry.by is not None:
        if entry.by % len(hosts) == 0:
            raise Invalid(f"a shift by {entry.by} among {len(hosts)} hosts sends each to itself", "by")
        return [(host, (host + entry.by) % len(hosts)) for host in hosts]
    if entry.pattern is Pattern.ALL_TO_ALL:
        return [(source, destination) for source, destination in permutations(hosts, 2)]
    while True:
        pairs = list(enumerate(sorted(hosts, key=lambda _: random.random())))
        if all(source != destination for source, destination in pairs):
            return pairs


def _pairs_to(entry: TrafficEntry[Given], topology: LeafSpine) -> list[Pair]:
    destination, *others = find_hosts(topology, entry.destinations, "to")
    if others:
        raise Invalid("several destinations need an entry each, or 'pattern: poisson'", "to")
    sources = find_hosts(topology, entry.sources, "from")
    if entry.sources is not None:
        if len(sources) > 1 and entry.pattern is None:
            raise Invalid("several sources need 'pattern: incast'", "from")
        if destination in sources:
            raise Invalid(f"h{destination} cannot send to itself", "from")
    return [(source, destination) for source in sources if source != destination]


def _arrivals(
    entry: TrafficEntry[Given], topology: LeafSpine, host_rate_bps: int, random: Random, earlier: int
) -> Iterator[Message]:
    assert entry.load is not None and entry.duration_ps is not None
    if (entry.size_bytes is None) == (entry.sizes is None):
        raise Invalid("poisson needs exactly one of 'size' and 'sizes'")
    sizes = _sizes(entry)
    mean_bytes = sum((low + high) / 2 * (to - since) for (low, since), (high, to) in pairwise(sizes))
    if not mean_bytes:
        raise Invalid("flows of no bytes cannot make a load", "sizes" if entry.sizes else "size")

    sources, destinations = _sides(entry, topology)
    offered_bps = entry.load * host_rate_bps * busiest_hosts(entry, topology)
    gap_ps = 8 * S * mean_bytes / offered_bps
    warm_up_ps = entry.warm_up_ps or 0
    span_ps = warm_up_ps + entry.duration_ps
    _check_flows(earlier + int(min(span_ps / gap_ps, 1e30)))
    time_ps = 0.0
    while (time_ps := time_ps - gap_ps * math.log(1 - random.random())) < span_ps:
        source = destination = -1
        while source == destination:
            source, destination = (side[int(random.random() * len(side))] for side in (sources, destinations))
        start_ps = entry.at_ps + int(time_ps) // NS * NS
        yield Message((source, destination), _draw(sizes, random.random()), start_ps, time_ps < warm_up_ps)


def busiest_hosts(entry: TrafficEntry[Given], topology: LeafSpine) -> int:
    """How many hosts' links a Poisson entry's load refers to: the side with fewer has the busier links."""
    return min(map(len, _sides(entry, topology)))


def _sides(entry: TrafficEntry[Given], topology: LeafSpine) -> tuple[Sequence[int], Sequence[int]]:
    sources = find_hosts(topology, entry.sources, "from")
    destinations = find_hosts(topology, entry.destinations, "to")
    # A lone host on one side has nobody to pair with on the other.
    if len(destinations) == 1:
        sources = [host for host in sources if host not in destinations]
    elif len(sources) == 1:
        destinations = [host for host in destinations if host not in sources]
    if not sources:
        raise Invalid(f"h{destinations[0]} cannot send to itself", "from")
    return sources, destinations


def _sizes(entry: TrafficEntry[Given]) -> Distribution:
    """It starts at a share of 0."""
    sizes = entry.sizes or ((entry.size_bytes or 0, 1.0),)
    return ((sizes[0][0], 0.0), *sizes)


def _draw(sizes: Distribution, chance: float) -> int:
    above = bisect_right(sizes, chance, key=lambda point: point[1])
    (low, since), (high, to) = sizes[above - 1], sizes[above]
    return round(low + (high - low) * (chance - since) / (to - since))
