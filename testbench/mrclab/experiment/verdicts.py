"""From what the hosts and the kernel saw to what the results say."""

from collections.abc import Iterable, Iterator
from statistics import fmean

from mrc_host.collectives import Collective
from mrc_host.verbs import Status
from mrclab.experiment.agenda import Gate
from mrclab.experiment.counts import Counts
from mrclab.experiment.flows import Transfer
from mrclab.experiment.jobs import JobRun, Operation
from mrclab.kernel import HostReport, SinkReport
from mrclab.results import CollectiveResult, FlowResult, FlowStatus, TraceResult
from mrclab.scenario import Replay

_EXPLANATIONS = {
    Status.RETRIES_EXCEEDED: "the QP ran out of retries: its oldest packet was never acknowledged",
    Status.FLUSHED: "flushed, because an earlier request of its QP failed",
}


def flow_result(
    transfer: Transfer,
    sink: SinkReport,
    counts: Counts | None,
    *,
    ideal_ps: int,
    origin_ps: int,
    why_ended: str,
    spare: SinkReport | None = None,
) -> FlowResult:
    """`why_ended` says why the run did not wait for a flow that is unfinished."""

    def microseconds(time_ps: int | None) -> float | None:
        return None if time_ps is None else (time_ps - origin_ps) / 1e6

    flow = transfer.flow
    posted_ps, completed_ps = (
        None if ns is None else ns * 1000 for ns in (transfer.posted_ns, transfer.completed_ns)
    )
    status, message = _status(transfer, sink, completed_ps, why_ended)
    if finding := spare and _spare_finding(transfer, spare):
        status, message = "corrupt", finding
    goodput = None
    if status == "ok" and posted_ps is not None and sink.last_placed_ps is not None:
        goodput = round(8000 * flow.size_bytes / (sink.last_placed_ps - posted_ps), 3)
    slowdown = None
    if status == "ok" and completed_ps is not None and transfer.due_ns is not None:
        # Only a third-party NIC, which need not wait for our memory, can beat the ideal.
        slowdown = max(1.0, round((completed_ps - 1000 * transfer.due_ns) / ideal_ps, 3))
    return FlowResult(
        id=flow.id,
        source=f"h{flow.source}",
        destination=f"h{flow.destination}",
        bytes=flow.size_bytes,
        status=status,
        message=message,
        verified=sink.verified and (flow.size_bytes > 0 or status == "ok"),
        placed_bytes=sink.placed,
        tenant=flow.group.tenant,
        start_us=microseconds(posted_ps),
        delivered_us=None if sink.holes else microseconds(sink.last_placed_ps),
        finish_us=microseconds(completed_ps),
        goodput_gbps=goodput,
        slowdown=slowdown,
        warm_up=flow.warm_up,
        reposted=transfer.reposted,
        packets=counts.packets if counts else None,
        retransmits=counts.retransmits if counts else None,
        timeouts=counts.timeouts if counts else None,
    )


def _status(
    transfer: Transfer, sink: SinkReport, completed_ps: int | None, why_ended: str
) -> tuple[FlowStatus, str | None]:
    placed = f"{sink.placed:,} of {transfer.flow.size_bytes:,} bytes were placed"
    if sink.wrong:
        return "corrupt", f"{sink.wrong:,} bytes are wrong, the first at offset {sink.first_wrong:,}"
    if sink.placed_twice:
        return "corrupt", f"{sink.placed_twice:,} bytes were placed twice"
    if transfer.finding:
        return "corrupt", transfer.finding
    if transfer.posted_ns is None:
        return "unfinished", _held_back(transfer.gate) or f"{why_ended} before it was posted"
    if transfer.status is None or completed_ps is None:
        return "unfinished", f"{why_ended}; {placed}"
    if transfer.status is not Status.SUCCESS:
        return "qp_error", f"{_EXPLANATIONS.get(transfer.status, transfer.status.name)}; {placed}"
    if sink.holes:
        return "corrupt", f"it completed, but only {placed}; the first hole is at offset {sink.first_hole:,}"
    if sink.last_placed_ps is not None and sink.last_placed_ps > completed_ps:
        return "corrupt", "it completed before its last byte was placed"
    if transfer.receives_owed:
        return "corrupt", "it completed, but its receiver had no completion"
    return "ok", None


def _spare_finding(transfer: Transfer, spare: SinkReport) -> str | None:
    """Only a post that was then flushed may have written there, and only while its QP was open."""
    if not spare.placed:
        return None
    if not transfer.reposted:
        return f"{spare.placed:,} bytes were placed in a buffer that no request named"
    if spare.wrong or spare.placed_twice:
        return f"its first post left {spare.wrong:,} bytes wrong and {spare.placed_twice:,} placed twice"
    if transfer.closed_ns is not None and (spare.last_placed_ps or 0) // 1000 > transfer.closed_ns:
        return "bytes of its first post were placed after the receiver had closed that QP"
    return None


def collective_results(run: JobRun, origin_ps: int, why_ended: str) -> Iterator[CollectiveResult]:
    for operation in run.operations:
        listed, collective, ranks = operation.listed, operation.listed.collective, operation.listed.ranks
        status, message = _collective_status(run, operation, why_ended)
        start_us, finish_us = (_since(origin_ps, ns) for ns in (operation.started_ns, operation.ended_ns))
        algbw = None
        if status == "ok" and start_us is not None and finish_us is not None and finish_us > start_us:
            algbw = 8e-3 * listed.size_bytes / (finish_us - start_us)
        yield CollectiveResult(
            id=operation.id,
            collective=collective,
            algorithm=listed.algorithm if collective is Collective.ALL_REDUCE else None,
            ranks=ranks,
            bytes=listed.size_bytes,
            status=status,
            message=message,
            verified=status == "ok",
            wrong=sum(operation.wrong.values()),
            tenant=run.job.group.tenant,
            start_us=start_us,
            finish_us=finish_us,
            algbw_gbps=algbw and round(algbw, 3),
            busbw_gbps=algbw and round(algbw * collective.bus_factor(ranks), 3),
        )


def _collective_status(run: JobRun, operation: Operation, why_ended: str) -> tuple[FlowStatus, str | None]:
    if operation.wrong:
        wrong, first = sum(operation.wrong.values()), min(operation.wrong)
        what = "NumPy's result" if run.job.has_arrays else "what was sent"
        return "corrupt", f"{wrong:,} elements differ from {what}, some of them at h{first}"
    if operation.ended_ns is not None:
        return "ok", None
    if operation.started_ns is None:
        failed = run.failure and "it never started, because its job had failed"
        return "unfinished", _held_back(run.gate) or failed or f"{why_ended} before it started"
    if run.failure:
        return "qp_error", run.failure
    return "unfinished", f"{why_ended}; {operation.finished:,} of {operation.ranks:,} ranks had finished"


def cut_computations(runs: Iterable[JobRun], why_ended: str) -> Iterator[str]:
    """Where no collective is left to say so."""
    for run in runs:
        is_short = run.job.is_training and len(run.ends_ns) < len(run.job.hosts)
        if is_short and all(each.ended_ns is not None for each in run.operations):
            yield f"{run.job.group.id}: {why_ended} before its last computation had ended"


def trace_result(run: JobRun, replay: Replay, origin_ps: int, why_ended: str) -> TraceResult:
    status, message = _trace_status(run, why_ended)
    finish_ns = max(run.ends_ns) if len(run.ends_ns) == len(run.job.hosts) else None
    compute_ns, time_ns = (
        fmean(each.total_ns for each in run.computing),
        (finish_ns or 0) - (run.started_ns or 0),
    )
    return TraceResult(
        id=run.job.group.id,
        status=status,
        message=message,
        tenant=run.job.group.tenant,
        ranks=replay.outline.ranks,
        nodes=replay.outline.nodes,
        bytes=run.placed_bytes,
        size_scale=replay.size_scale,
        time_scale=replay.time_scale,
        start_us=_since(origin_ps, run.started_ns),
        finish_us=_since(origin_ps, finish_ns),
        compute_us=round(compute_ns / 1000, 3),
        gpu_idle_share=round(1 - compute_ns / time_ns, 4) if time_ns > 0 else None,
    )


def _trace_status(run: JobRun, why_ended: str) -> tuple[FlowStatus, str | None]:
    if run.corruption:
        return "corrupt", run.corruption
    if run.failure:
        return "qp_error", run.failure
    if len(run.ends_ns) == len(run.job.hosts):
        return "ok", None
    waiting = [(rank, next(iter(nodes))) for rank, nodes in enumerate(run.under_way) if nodes]
    if not waiting:
        return "unfinished", _held_back(run.gate) or f"{why_ended} before it started"
    return "unfinished", f"{why_ended}: {run.script.waiting(waiting)}"


def _since(origin_ps: int, time_ns: int | None) -> float | None:
    return None if time_ns is None else (1000 * time_ns - origin_ps) / 1e6


def _held_back(gate: Gate | None) -> str | None:
    return f"it waits for {gate.failed}, which failed" if gate and gate.failed else None


def host_problems(name: str, report: HostReport) -> list[str]:
    strays = (
        ("read", report.stray_reads, report.first_stray_read),
        ("wrote", report.stray_writes, report.first_stray_write),
    )
    return [
        f"the NIC of {name} {verb} outside its buffers {count:,} times, first at {first:#x}"
        for verb, count, first in strays
        if count
    ]
