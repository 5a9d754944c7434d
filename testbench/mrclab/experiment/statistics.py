"""What the results say of whole entries and tenants."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean

from mrc_rtl.config import MAX_MESSAGE_BYTES
from mrclab.experiment.jobs import JobRun
from mrclab.experiment.workload import Workload
from mrclab.kernel import SinkReport
from mrclab.results import ArrivalsResult, FlowResult, Percentiles, TenantResult, TrainingResult
from mrclab.scenario import Group, Scenario, Training

_SIZE_CLASSES = (10**4, 10**5, 10**6, MAX_MESSAGE_BYTES)


def training_result(run: JobRun, training: Training, origin_ps: int) -> TrainingResult:
    """A step lasts from the end of the one before to its own, both at the last rank."""
    job = run.job
    ends_ns = [max(ends) for ends in run.step_ends_ns.values() if len(ends) == len(job.hosts)]
    times_us = tuple((end - start) / 1000 for start, end in pairwise([run.started_ns or 0, *ends_ns]))
    compute_us = training.compute_ps / 1e6
    step_us = fmean(times_us) if times_us else None
    return TrainingResult(
        id=job.group.id,
        ranks=len(job.hosts),
        steps=training.steps,
        compute_us=compute_us,
        step_times_us=times_us,
        step_us=step_us and round(step_us, 3),
        start_us=None if run.started_ns is None else (1000 * run.started_ns - origin_ps) / 1e6,
        finish_us=(1000 * ends_ns[-1] - origin_ps) / 1e6 if len(ends_ns) == training.steps else None,
        gpu_idle_share=round(1 - compute_us / step_us, 4) if step_us else None,
    )


def arrivals_results(scenario: Scenario, results: Sequence[FlowResult]) -> Iterator[ArrivalsResult]:
    groups: defaultdict[Group, list[FlowResult]] = defaultdict(list)
    for flow, result in zip(scenario.flows(), results, strict=True):
        if flow.group.load is not None:
            groups[flow.group].append(result)
    for group, arrived in groups.items():
        flows = [each for each in arrived if not each.warm_up]
        classes: list[list[float]] = [[] for _ in _SIZE_CLASSES]
        for each in flows:
            if each.slowdown is not None:
                classes[bisect_left(_SIZE_CLASSES, each.bytes)].append(each.slowdown)
        slowdowns = [slowdown for own in classes for slowdown in own]
        yield ArrivalsResult(
            id=group.id,
            load=group.load or 0,
            offered_load=round(scenario.offered_loads[group.id], 4),
            warm_up_flows=len(arrived) - len(flows),
            flows=len(flows),
            failed=len(flows) - len(slowdowns),
            slowdown=percentiles(slowdowns) if slowdowns else None,
            slowdown_by_size=tuple(
                percentiles(own, size) for size, own in zip(_SIZE_CLASSES, classes, strict=True) if own
            ),
        )


def percentiles(values: Sequence[float], up_to_bytes: int | None = None) -> Percentiles:
    ordered = sorted(values)
    return Percentiles(
        up_to_bytes=up_to_bytes,
        flows=len(ordered),
        mean=round(fmean(ordered), 3),
        p50=nearest_rank(ordered, 500),
        p95=nearest_rank(ordered, 950),
        p99=nearest_rank(ordered, 990),
        max=ordered[-1],
    )


def nearest_rank(ordered: Sequence[float], per_mille: int) -> float:
    """The least value that at least that share of all do not exceed."""
    return ordered[math.ceil(per_mille * len(ordered) / 1000) - 1]


def tenant_results(
    scenario: Scenario, workload: Workload, sinks: Sequence[SinkReport]
) -> Iterator[TenantResult]:
    for name, tenant in scenario.tenants.items():
        flows = [
            (each, sink)
            for each, sink in zip(workload.transfers, sinks, strict=True)
            if each.flow.group.tenant == name
        ]
        jobs = [run for run in workload.jobs if run.job.group.tenant == name]
        placed = sum(sink.placed for _, sink in flows) + sum(run.placed_bytes for run in jobs)
        starts_ns = [
            *(each.posted_ns for each, _ in flows if each.posted_ns is not None),
            *(run.started_ns for run in jobs if run.started_ns is not None),
        ]
        ends_ns = [
            *(sink.last_placed_ps / 1000 for _, sink in flows if sink.last_placed_ps is not None),
            *(run.last_placed_ns for run in jobs if run.last_placed_ns is not None),
        ]
        yield TenantResult(
            id=name,
            rate_limit_gbps=tenant.rate_limit_bps and tenant.rate_limit_bps / 1e9,
            senders=len({each.flow.source for each, _ in flows}.union(*(run.job.hosts for run in jobs))),
            placed_bytes=placed,
            goodput_gbps=round(8 * placed / (max(ends_ns) - min(starts_ns)), 3) if ends_ns else None,
        )
