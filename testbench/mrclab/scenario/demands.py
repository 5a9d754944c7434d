"""What each entry under `traffic` asks for, as far as that is known before the NIC has been chosen."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from heapq import heappush, heapreplace
from random import Random
from typing import NamedTuple

from mrc_host.fabric.topology import LeafSpine
from mrclab.scenario.entries import check_keys
from mrclab.scenario.fields import Given
from mrclab.scenario.invalid import Invalid, within
from mrclab.scenario.jobs import Assignment, assignment_of
from mrclab.scenario.patterns import Message, Pair, busiest_hosts, messages_of
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.scenario.schema.traffic import TrafficEntry
from mrclab.scenario.servers import Servers
from mrclab.scenario.units import S

MAX_QUEUE_PAIRS = 1_000_000
MAX_HOST_QPS = 4096
_SHARING = 16


class Demand(NamedTuple):
    pairs: list[Pair]
    """Each gets the entry's `qps`. Where flows have their own, the same two hosts are here several times."""
    messages: list[Message]
    places: list[int]
    """For each message, the position of its pair."""
    load: float | None = None
    """Of Poisson arrivals, as they were drawn after the warm-up."""
    job: Assignment | None = None


def demands_of(
    file: ScenarioFile, topology: LeafSpine, servers: Servers, own_qps: Mapping[int, int]
) -> list[Demand]:
    """`own_qps` is the `nic.qps` of the hosts that have one of their own."""
    host_rate_bps = file.fabric.host_rate_bps
    demands, flows, qps = [], 0, 0
    for index, entry in enumerate(file.traffic):
        with within(index):
            check_keys(entry)
            if entry.has_processes:
                demands.append(Demand([], [], []))
            elif entry.is_job:
                job = assignment_of(entry, topology, servers)
                demands.append(
                    Demand([pair for team in job.teams for pair in job.connected(team)], [], [], job=job)
                )
            else:
                random = Random(f"{file.seed}/traffic/{index}")
                messages = messages_of(entry, topology, host_rate_bps, random, flows)
                load = _load(entry, messages, topology, host_rate_bps)
                demands.append(_dealt(messages, 1, host_rate_bps)._replace(load=load))
                flows += len(messages)
            if (qps := qps + entry.qps * len(demands[-1].pairs)) > MAX_QUEUE_PAIRS:
                raise Invalid(
                    f"this brings the scenario to {qps:,} QPs, and the limit is {MAX_QUEUE_PAIRS:,}"
                )

    if not any(entry.has_qp_per_flow for entry in file.traffic):
        return demands
    pool = _largest_pool(file.traffic, demands, file.nic.qps or MAX_HOST_QPS, own_qps)
    return [
        _dealt(each.messages, pool, host_rate_bps)._replace(load=each.load) if entry.has_qp_per_flow else each
        for entry, each in zip(file.traffic, demands, strict=True)
    ]


def _load(
    entry: TrafficEntry[Given], messages: Sequence[Message], topology: LeafSpine, host_rate_bps: int
) -> float | None:
    if entry.duration_ps is None:
        return None
    rate_bps = 8 * S * sum(each.size_bytes for each in messages if not each.warm_up) / entry.duration_ps
    return rate_bps / (host_rate_bps * busiest_hosts(entry, topology))


def _dealt(messages: list[Message], pool: int, host_rate_bps: int) -> Demand:
    """Two hosts get up to `pool` places. With all taken, a flow gets the one that should be free first."""
    pairs: list[Pair] = []
    places = []
    pools: defaultdict[Pair, list[tuple[int, int]]] = defaultdict(list)
    for message in messages:
        own = pools[message.pair]
        # A long flow shares its links with others, and so holds its QP for longer than it would alone.
        free_ps = message.start_ps + 8 * S * message.size_bytes * _SHARING // host_rate_bps
        if len(own) < pool:
            places.append(len(pairs))
            pairs.append(message.pair)
            heappush(own, (free_ps, places[-1]))
        else:
            places.append(own[0][1])
            heapreplace(own, (free_ps, places[-1]))
    return Demand(pairs, messages, places)


def _largest_pool(
    entries: Sequence[TrafficEntry[Given]],
    demands: Sequence[Demand],
    host_qps: int,
    own_qps: Mapping[int, int],
) -> int:
    """The most QPs that two hosts can have for an entry's flows, before some NIC runs out. At least 1."""
    fixed: Counter[int] = Counter()
    wanted: list[tuple[Pair, int]] = []
    for entry, demand in zip(entries, demands, strict=True):
        if entry.has_qp_per_flow:
            wanted += Counter(each.pair for each in demand.messages).items()
        else:
            for pair in demand.pairs:
                fixed.update(dict.fromkeys(pair, entry.qps))

    def too_large(pool: int) -> bool:
        taken = fixed.copy()
        for (source, destination), flows in wanted:
            taken[source] += min(flows, pool)
            taken[destination] += min(flows, pool)
        return any(qps > own_qps.get(host, host_qps) for host, qps in taken.items())

    return max(1, bisect_left(range(1, max(flows for _, flows in wanted) + 1), True, key=too_large))
