"""What each fault cost. For a link that went down, the traffic that it hit is told from later traffic."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import starmap, zip_longest
from typing import NamedTuple

from mrclab.experiment.workload import Workload
from mrclab.kernel import CutPacket, Kernel, Responder
from mrclab.results import FaultResult
from mrclab.scenario import FaultKind, LinkFault, QueuePair

_Span = tuple[int, float]
"""From when a flow or a collective was due until it ended, in the kernel's picoseconds."""


class _Cost(NamedTuple):
    """Of one period of a cut."""

    bypass_ps: int
    recovery_ps: float | None
    """Infinite if a packet is still missing, and None if another cut is charged with all."""
    later: list[int]
    """For each packet that later traffic lost, the `id` of its `QueuePair`."""


def fault_results(
    faults: Sequence[tuple[LinkFault, int]],
    kernel: Kernel,
    workload: Workload,
    pairs: Mapping[Responder, QueuePair],
    end_ps: int,
) -> Iterator[FaultResult]:
    """Each fault comes with the kernel's id for it. `end_ps` is in the scenario's time."""
    cut = kernel.cut_packets()
    spans = _spans(workload) if cut else {}
    for fault, number in faults:
        report = kernel.fault_report(number)
        result = FaultResult(
            id=fault.id,
            periods=fault.periods_before(end_ps) if fault.every_ps else None,
            lost=report.lost + report.corrupted,
            matched=report.matched,
            hits=report.hit,
        )
        if fault.kind is FaultKind.DOWN:
            periods = defaultdict(list)
            for each in cut[number]:
                periods[each.period_ps].append((each, id(pairs.get(each.responder))))
            result = _with_worst(result, [_cost(packets, spans, at) for at, packets in periods.items()])
        yield result


def _with_worst(result: FaultResult, costs: Sequence[_Cost]) -> FaultResult:
    later = [pair for each in costs for pair in each.later]
    recovery_ps = max((each.recovery_ps for each in costs if each.recovery_ps is not None), default=math.inf)
    return replace(
        result,
        bypass_us=max((each.bypass_ps / 1e6 for each in costs), default=None),
        recovery_us=None if recovery_ps == math.inf else recovery_ps / 1e6,
        later_lost=len(later),
        later_connections=len(set(later)),
    )


def _cost(packets: Sequence[tuple[CutPacket, int]], spans: Mapping[int, list[_Span]], at_ps: int) -> _Cost:
    """A cut hits the traffic that is due by the time of its first loss, for as long as that lasts."""
    first_ps = min(each.entered_ps for each, _ in packets)
    under_way = {
        pair: [(due, end) for due, end in spans.get(pair, [(at_ps, math.inf)]) if due <= first_ps]
        for pair in {pair for _, pair in packets}
    }
    ends = {pair: max((end for _, end in own), default=-1) for pair, own in under_way.items()}
    hit = [each for each, pair in packets if each.entered_ps <= max(ends[pair], first_ps)]
    later = [pair for each, pair in packets if each.entered_ps > max(ends[pair], first_ps) and each.lost]

    # Nothing can leave a path before it has tried it, so an idle spell after the fault does not count.
    dues = (due for own in under_way.values() for due, end in own if end >= first_ps)
    since_ps = max(at_ps, min(dues, default=at_ps))
    recoveries = [math.inf if each.recovered_ps is None else each.recovered_ps for each in hit if each.lost]
    recovery_ps = max(0, max(recoveries) - since_ps) if recoveries else None
    return _Cost(max(each.entered_ps for each in hit) - since_ps, recovery_ps, later)


def _spans(workload: Workload) -> dict[int, list[_Span]]:
    """By the `id` of each `QueuePair`."""

    def span(start_ns: int, end_ns: int | None) -> _Span:
        return 1000 * start_ns, math.inf if end_ns is None else 1000 * end_ns

    spans = {
        id(connection.pair): [
            span(each.due_ns, each.completed_ns) for each in connection.transfers if each.due_ns is not None
        ]
        for connection in workload.connections.values()
    }
    for run in workload.jobs:
        if run.operations:
            operations = [
                span(each.started_ns, each.ended_ns) for each in run.operations if each.started_ns is not None
            ]
        else:
            edges = run.sending.edges_ns
            operations = [*starmap(span, zip_longest(edges[::2], edges[1::2]))]
        spans |= dict.fromkeys(map(id, run.job.queue_pairs), operations)
    posts: defaultdict[str, list[int]] = defaultdict(list)
    for each in workload.programs:
        if each.task and (first_ns := each.account.first_post_ns) is not None:
            posts[each.program.group.id].append(each.task.caller.machine.origin_ns + first_ns)
    for _, pair, _ in workload.world.connections.all:  # it is not known when their later messages were due
        spans[id(pair)] = [span(min(posts[pair.group.id], default=0), None)]
    return spans
