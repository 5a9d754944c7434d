"""`after` and `after_count`: whether every entry can start, and how early."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from mrclab.scenario.graphs.graph import Countdown, Graph, end_of
from mrclab.scenario.invalid import Invalid, nearest, quoted, within
from mrclab.scenario.schema.traffic import TrafficEntry


def earliest_starts(entries: Sequence[TrafficEntry], flows: Mapping[str, int]) -> dict[int, int]:
    """When each entry's wait could end if flows took no time. `flows` has the position of their entries."""
    awaited = _awaited(entries, flows)
    graph = Graph(
        len(entries),
        [end_of(other) for others in awaited for other in others],
        [index for index, others in enumerate(awaited) for _ in others],
        {index: entry.after_count for index, entry in enumerate(entries) if entry.after_count},
    )
    countdown, starts = Countdown(graph), dict.fromkeys(graph.roots(), 0)
    ends = sorted((entries[index].at_ps, index) for index in starts)
    while ends:
        time_ps, ended = heapq.heappop(ends)
        for index in countdown.passed(end_of(ended)):
            if index not in starts:
                starts[index] = time_ps
                heapq.heappush(ends, (time_ps + entries[index].at_ps, index))
    if len(starts) < len(entries):
        circle = graph.circle(np.array([index not in starts for index in range(len(entries))]))
        chain = " waits for ".join(quoted(entries[index].id) for index in (*circle, circle[0])[:5])
        raise Invalid(f"it could never start: {chain}{' ...' * (len(circle) > 4)}", circle[0], "after")
    return starts


def _awaited(entries: Sequence[TrafficEntry], flows: Mapping[str, int]) -> list[list[int]]:
    """The positions of the entries that each waits for; with `after_count`, once for each flow."""
    positions = {entry.id: index for index, entry in enumerate(entries)}
    owners = {**flows, **positions}
    flows_of: defaultdict[str, list[str]] = defaultdict(list)
    for name, index in flows.items():
        flows_of[entries[index].id].append(name)

    awaited = []
    for index, entry in enumerate(entries):
        names = entry.after or ()
        for name in names:
            if name not in owners:
                hint = nearest(name, positions, always=True)
                raise Invalid(f"there is no entry or flow {quoted(name)}; {hint}", index, "after")
        if entry.after_count is None:
            awaited.append([owners[name] for name in names])
            continue
        with within(index, "after_count"):
            for other in (entries[owners[name]] for name in names):
                if other.is_job or other.has_processes:
                    raise Invalid(
                        f"it counts flows, but 'after' names {'collectives' if other.is_job else 'programs'}"
                    )
            counted = dict.fromkeys(flow for name in names for flow in flows_of.get(name, [name]))
            if entry.after_count > len(counted):
                raise Invalid(f"'after' names only {len(counted):,} flow(s)")
        awaited.append([flows[name] for name in counted])
    return awaited
