"""What a scenario's traffic takes of a NIC."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mrc_host.fabric import LeafSpine
from mrclab.scenario.demands import Demand
from mrclab.scenario.invalid import Invalid, within
from mrclab.scenario.programs import MAX_PROGRAMS, hosts_of
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.scenario.schema.nic import Nic
from mrclab.scenario.schema.traffic import TrafficEntry
from mrclab.scenario.traffic import Flow, QueuePair, Traffic
from mrclab.scenario.units import format_size

_RING_QPS = 8
_FLOW_OVERHEAD = 8 * 4096
"""Address space that a flow may take besides its buffer: alignment, guard pages and its share of queues."""


class Need(NamedTuple):
    by_host: Counter[int]
    reason: str
    """With `{host}` and `{count}` to fill in."""

    def most(self, hosts: Iterable[int]) -> tuple[int, str]:
        """What the busiest of them needs, and why."""
        host = max(hosts, key=self.by_host.__getitem__, default=-1)
        return self.by_host[host], self.reason.format(host=host, count=self.by_host[host])


def table_needs(file: ScenarioFile, demands: Sequence[Demand], topology: LeafSpine) -> dict[str, Need]:
    """For each size that grows."""
    qps: Counter[int] = Counter()
    contexts: Counter[int] = Counter()
    regions: Counter[int] = Counter()
    for index, (entry, demand) in enumerate(zip(file.traffic, demands, strict=True)):
        ends = [host for pair in demand.pairs for host in pair]
        transport = file.transport.given() | entry.transport.given()
        shares = transport.get("kind") != "roce" and transport.get("context") != "qp"
        for host in ends:
            qps[host] += entry.qps
            contexts[host] += 1 if shares else entry.qps
        if entry.has_processes:  # only a guess: a QP to each of the others, and a rank's few rings besides
            with within("traffic", index):
                hosts = hosts_of(entry, topology)
            guess = entry.qps * min(len(hosts) - 1 + _RING_QPS * bool(entry.torch), MAX_PROGRAMS)
            qps.update(dict.fromkeys(hosts, guess))
            contexts.update(dict.fromkeys(hosts, min(len(hosts) - 1, MAX_PROGRAMS) if shares else guess))
        elif job := demand.job:
            regions.update(2 * [job.hosts[rank] for team in job.teams for rank in team.members])
        elif entry.shares_regions:
            for side in zip(*demand.pairs, strict=True):
                regions.update(dict.fromkeys(side, 1))
        else:
            for host in ends:
                regions[host] += entry.count
    ports = Counter(dict.fromkeys(range(topology.hosts), file.fabric.planes))
    return {
        "ports": Need(ports, "the {count} planes need a port each"),
        "qps": Need(qps, "h{host} needs {count} QPs"),
        "contexts": Need(contexts, "h{host} needs {count} peer contexts"),
        "regions": Need(regions, "h{host} needs {count} memory regions (see 'regions: shared')"),
    }


def check_address_space(
    entries: Sequence[TrafficEntry], traffic: Traffic, nic_of: Callable[[int], Nic]
) -> None:
    """Every flow has a buffer of its own at each end, and every job its rings, for the whole run.

    A flow that may be posted again has two.
    """
    positions = {entry.id: index for index, entry in enumerate(entries)}
    buffers: list[tuple[Flow | QueuePair, int, str]] = [
        *((flow, flow.size_bytes, "size") for flow in traffic.flows),
        *((flow, flow.size_bytes, "reconnect_at") for flow in traffic.flows if flow.group.reconnect_by),
        *(
            (pair, job.pipeline.bytes_per_peer // job.pipeline.qps, "depth")
            for job in traffic.jobs
            for pair in job.queue_pairs
        ),
    ]
    taken: Counter[int] = Counter()
    for user, size, key in buffers:
        for host in (user.source, user.destination):
            taken[host] += size + _FLOW_OVERHEAD
            if taken[host] > (room := 1 << nic_of(host).address_bits):
                raise Invalid(
                    f"the buffers of h{host} do not fit the {format_size(room)} that the "
                    f"{nic_of(host).profile} profile can address. Send less, or name a larger nic.profile",
                    positions[user.group.id],
                    key,
                )
