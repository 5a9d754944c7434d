"""From the entries under `traffic` to queue pairs, and the flows and jobs that use them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from mrc_host.collectives import Pipeline
from mrclab.scenario.demands import Demand
from mrclab.scenario.entries import Group, groups_of
from mrclab.scenario.fields import Given
from mrclab.scenario.graphs.calls import ELEMENT_BYTES
from mrclab.scenario.invalid import Invalid, quoted
from mrclab.scenario.jobs import Assignment, Replay, Training
from mrclab.scenario.patterns import Message
from mrclab.scenario.schema.traffic import Teardown, TrafficEntry
from mrclab.scenario.schema.transport import Transport
from mrclab.scenario.steps import Listed

_CHUNK_PACKETS = 32


@dataclass(frozen=True, kw_only=True, slots=True)
class Flow:
    """One work request, or one on each of several QPs."""

    id: str
    group: Group
    source: int
    destination: int
    size_bytes: int
    start_ps: int
    source_offset: int
    destination_offset: int
    transport: Transport
    qp: int
    """The position of its first `QueuePair` in the scenario. Flows that share one are posted in order."""
    qps: int
    """It is split over so many, which follow each other."""
    immediate: bool
    """Each of its requests is a Write with Immediate."""
    warm_up: bool = False
    """A random arrival that only loads the fabric."""

    @property
    def parts(self) -> int:
        """The requests that carry it, each on another QP."""
        return min(self.qps, self.packets)

    @property
    def packets(self) -> int:
        return max(1, -(-self.size_bytes // self.transport.mtu))


@dataclass(frozen=True, kw_only=True, slots=True)
class QueuePair:
    """A connection. It takes one QP in the NIC at each end."""

    group: Group
    source: int
    destination: int
    transport: Transport
    initial_psn: int
    part: int
    """Which of its entry's `qps` it is."""
    ordinal: int
    """How many connections come before it between the same two hosts, in any entry and either direction."""
    flows: tuple[Flow, ...]
    """Those of which it carries all or part. A job's has none, and carries data both ways."""


@dataclass(frozen=True, kw_only=True)
class Job(Assignment):
    group: Group
    is_training: bool
    start_ps: int
    transport: Transport
    pipeline: Pipeline
    queue_pairs: tuple[QueuePair, ...]
    """In the order of its teams, and of what each has `connected`."""

    @property
    def has_arrays(self) -> bool:
        """A lone collective works on real ones, so that its sums are checked too."""
        return isinstance(self.work, Training) and not self.is_training

    @property
    def notes(self) -> list[str]:
        if not isinstance(work := self.work, Replay):
            return []
        scales = {"sizes": work.size_scale, "times": work.time_scale}
        scaled = [f"its {what} are scaled by {scale:g}" for what, scale in scales.items() if scale != 1]
        return [f"{self.group.id}: {note}" for note in (*work.outline.notes, *scaled)]

    def id_of(self, listed: Listed) -> str:
        if self.is_training:
            return f"{self.group.id}.{listed.step}.{listed.number}"
        return self.group.id + f".{listed.step}" * (len(self.work.listed) > 1)


class Traffic(NamedTuple):
    queue_pairs: tuple[QueuePair, ...]
    flows: tuple[Flow, ...]
    jobs: tuple[Job, ...]
    offered_loads: dict[str, float]
    """For each Poisson entry, that of the flows which were drawn."""
    groups: tuple[Group, ...]
    """Of each entry."""


def completed_entry(
    entry: TrafficEntry[Given], name: str, transport: Transport, demand: Demand
) -> TrafficEntry:
    defaults: dict[str, object] = {"id": name, "transport": transport}
    if entry.is_job or entry.torch:
        defaults["chunk_bytes"] = entry.chunk_bytes or _CHUNK_PACKETS * transport.mtu
        defaults["depth"] = entry.depth or Pipeline.depth
    if demand.job and isinstance(demand.job.work, Replay):
        defaults |= {"trace": str(demand.job.work.trace.path), "outline": demand.job.work.outline}
    if entry.reconnect_ps is not None:
        defaults["reconnect_by"] = entry.reconnect_by or Teardown.DESTROY
    return TrafficEntry.completed(entry, defaults)


def traffic_of(
    entries: Sequence[TrafficEntry],
    demands: Sequence[Demand],
    tenants: Collection[str],
    seed: int,
) -> Traffic:
    ids = [_flow_ids(entry, demand) for entry, demand in zip(entries, demands, strict=True)]
    owners: dict[str, int] = {}
    for index, names in enumerate(ids):
        for name in names:
            if owners.setdefault(name, index) != index:
                raise Invalid(f"an earlier entry already has a flow {quoted(name)}", index, "id")

    made: list[QueuePair] = []
    flows: list[Flow] = []
    jobs: list[Job] = []
    between: Counter[frozenset[int]] = Counter()
    groups = tuple(groups_of(entries, owners, tenants))
    for index, group in enumerate(groups):
        entry, demand, first = entries[index], demands[index], len(made)
        carried: list[list[Flow]] = [[] for _ in demand.pairs]
        chances = Random(f"{seed}/immediates/{index}") if entry.immediates else None
        for name, message, place in zip(ids[index], demand.messages, demand.places, strict=True):
            immediate = chances is not None and chances.random() < (entry.immediates or 0)
            flows.append(_flow(name, message, entry, group, first + entry.qps * place, immediate))
            carried[place].append(flows[-1])

        psns, psn = Random(f"{seed}/psn/{index}"), entry.transport.initial_psn
        for pair, own in zip(demand.pairs, carried, strict=True):
            shared = tuple(own)
            for part in range(entry.qps):
                made.append(
                    QueuePair(
                        group=group,
                        source=pair[0],
                        destination=pair[1],
                        transport=entry.transport,
                        initial_psn=int(psns.random() * (1 << 24)) if psn is None else psn,
                        part=part,
                        ordinal=between[frozenset(pair)],
                        flows=shared,
                    )
                )
                between[frozenset(pair)] += 1
        if demand.job:
            jobs.append(_job(entry, group, demand.job, tuple(made[first:])))
    loads = {
        entry.id: demand.load
        for entry, demand in zip(entries, demands, strict=True)
        if demand.load is not None
    }
    return Traffic(tuple(made), tuple(flows), tuple(jobs), loads, groups)


def _flow_ids(entry: TrafficEntry, demand: Demand) -> list[str]:
    numbered = entry.pattern is not None or entry.count > 1
    return [f"{entry.id}.{number}" if numbered else entry.id for number in range(len(demand.messages))]


def _flow(name: str, message: Message, entry: TrafficEntry, group: Group, qp: int, immediate: bool) -> Flow:
    return Flow(
        id=name,
        group=group,
        source=message.pair[0],
        destination=message.pair[1],
        size_bytes=message.size_bytes,
        start_ps=message.start_ps,
        source_offset=entry.source_offset,
        destination_offset=entry.destination_offset,
        transport=entry.transport,
        qp=qp,
        qps=entry.qps,
        immediate=immediate,
        warm_up=message.warm_up,
    )


def _job(entry: TrafficEntry, group: Group, assignment: Assignment, pairs: tuple[QueuePair, ...]) -> Job:
    assert entry.chunk_bytes and entry.depth
    # Slots need be no larger than the arrays, which matters where memory is small.
    largest = max(4, -(-assignment.work.largest_bytes // ELEMENT_BYTES)) * ELEMENT_BYTES
    return Job(
        **vars(assignment),
        group=group,
        is_training=entry.phases is not None,
        start_ps=entry.at_ps,
        transport=entry.transport,
        pipeline=Pipeline(qps=entry.qps, chunk_bytes=min(entry.chunk_bytes, largest), depth=entry.depth),
        queue_pairs=pairs,
    )
