"""The tables of a run's summary."""

import math
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from mrclab.results import (
    ArrivalsResult,
    CollectiveResult,
    FaultResult,
    FlowResult,
    ProgramResult,
    Results,
    TenantResult,
    TraceResult,
    TrafficResult,
    TrainingResult,
)
from mrclab.scenario import Scenario

# Cells are Text, and never a str: Rich would read markup and emoji codes in the names from the user's files.


def flows(results: Iterable[FlowResult]) -> Table:
    table = blank(["Flow", "Hosts"], ["Size", "Placed us", "Gb/s", "Done us", "Resent", "RTOs"])
    table.add_column("Status", no_wrap=True)
    for flow in results:
        cells = [flow.id, f"{flow.source}>{flow.destination}", size(flow.bytes)]
        cells += map(number, (placement(flow), flow.goodput_gbps, duration(flow)))
        cells += map(number, (flow.retransmits, flow.timeouts))
        table.add_row(*map(Text, cells), _status(flow))
    return table


def collectives(results: Iterable[CollectiveResult]) -> Table:
    table = blank(["Collective", "Kind"], ["Ranks", "Size", "Time us", "Gb/s", "Bus Gb/s"])
    table.add_column("Status", no_wrap=True)
    for each in results:
        cells = [each.id, each.collective, number(each.ranks), size(each.bytes)]
        cells += map(number, (duration(each), each.algbw_gbps, each.busbw_gbps))
        table.add_row(*map(Text, cells), _status(each))
    return table


def traces(results: Iterable[TraceResult]) -> Table:
    table = blank(["Trace"], ["Ranks", "Nodes", "Moved", "Compute us", "Time us", "GPU idle"])
    table.add_column("Status", no_wrap=True)
    for each in results:
        scales = {"sizes": each.size_scale, "times": each.time_scale}
        name = ", ".join([each.id, *(f"{what} x {scale:g}" for what, scale in scales.items() if scale != 1)])
        cells = [name, number(each.ranks), number(each.nodes), size(each.bytes), number(each.compute_us)]
        cells += [number(duration(each)), share(each.gpu_idle_share)]
        table.add_row(*map(Text, cells), _status(each))
    return table


def programs(results: Iterable[ProgramResult]) -> Table:
    table = blank(["Program", "Host"], ["Time us", "Sent", "Gb/s", "Resent", "RTOs", "Exit"])
    table.add_column("Status", no_wrap=True)
    for each in results:
        cells = [each.id, each.host, number(duration(each)), size(each.bytes)]
        cells += map(number, (sending_gbps(each), each.retransmits, each.timeouts, each.exit_status))
        table.add_row(*map(Text, cells), _status(each))
    return table


def sending_gbps(program: ProgramResult) -> float | None:
    """From its first post to its last completion."""
    sending_us = (program.last_completion_us or 0) - (program.first_post_us or 0)
    return 8e-3 * program.bytes / sending_us if sending_us > 0 else None


def training(results: Iterable[TrainingResult]) -> Table:
    table = blank(["Training"], ["Ranks", "Steps", "Compute us", "Step us", "GPU idle"])
    for job in results:
        done = len(job.step_times_us)
        steps = number(done) + (f" of {job.steps:,}" if done < job.steps else "")
        cells = [job.id, number(job.ranks), steps, number(job.compute_us), number(job.step_us)]
        table.add_row(*map(Text, (*cells, share(job.gpu_idle_share))))
    return table


def slowdowns(results: Iterable[ArrivalsResult]) -> Table:
    table = blank(["Slowdown", "Sizes"], ["Load", "Offered", "Flows", "Mean", "p50", "p95", "p99", "Max"])
    for entry in results:
        classes = entry.slowdown_by_size if len(entry.slowdown_by_size) > 1 else ()
        for each in (entry.slowdown, *classes) if entry.slowdown else ():
            limit = each.up_to_bytes
            sizes = "all" if limit is None else f"to {size(limit)}" if limit <= 10**9 else "larger"
            figures = map(number, (each.flows, each.mean, each.p50, each.p95, each.p99, each.max))
            loads = ("", "") if limit else map(share, (entry.load, entry.offered_load))
            table.add_row(*map(Text, ("" if limit else entry.id, sizes, *loads, *figures)))
    return table


def tenants(results: Iterable[TenantResult]) -> Table:
    table = blank(["Tenant"], ["Senders", "Limit of each Gb/s", "Placed", "Gb/s"])
    for each in results:
        cells = [each.id, number(each.senders), number(each.rate_limit_gbps), size(each.placed_bytes)]
        table.add_row(*map(Text, (*cells, number(each.goodput_gbps))))
    return table


def faults(scenario: Scenario, results: Results) -> Table:
    directed = any(fault.hits is not None for fault in results.faults)
    repeats = any(fault.periods is not None for fault in results.faults)
    counts = [*["Periods"] * repeats, *["Hits"] * directed, "Lost"]
    table = blank(["Fault", "What"], [*counts, "Bypass us", "Recovery us"])
    described = {fault.id: str(fault) for fault in scenario.link_faults()}
    for fault in results.faults:
        counted = *[fault.periods] * repeats, *[fault.hits] * directed, fault.lost
        costs = map(number, (*counted, fault.bypass_us, fault.recovery_us))
        table.add_row(*map(Text, (fault.id, described.get(fault.id, ""), *costs)))
    return table


def later_losses(fault: FaultResult) -> str | None:
    if not fault.later_lost:
        return None
    return (
        f"{count(fault.later_connections or 0, 'QP')} met fault {fault.id} only later, and lost "
        f"{fault.later_lost:,} of its {count(fault.lost or 0, 'packet')}. Bypass and recovery leave that out."
    )


def blank(words: Iterable[str], numbers: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for header in words:
        table.add_column(Text(header), overflow="fold")
    for header in numbers:
        table.add_column(Text(header), justify="right", no_wrap=True)
    return table


def full_width(console: Console, table: Table) -> int:
    return console.measure(table, options=console.options.update_width(10_000)).maximum


def print_whole(console: Console, table: Table) -> None:
    """Figures must not be cut short, so a table that is too wide runs over."""
    width = full_width(console, table)
    table.width = width if width > console.width else None
    console.print(table, crop=False)


def duration(result: TrafficResult) -> float | None:
    return None if result.finish_us is None or result.start_us is None else result.finish_us - result.start_us


def placement(flow: FlowResult) -> float | None:
    """From its post to its last byte: the time that goes with its goodput."""
    return None if flow.delivered_us is None or flow.start_us is None else flow.delivered_us - flow.start_us


def number(value: float | None) -> str:
    if value is None:
        return "-"
    if 0 < value < 0.1:
        return f"{value:.{1 - math.floor(math.log10(value))}f}"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.1f}" if value >= 10 else f"{value:.2f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def size(count: int) -> str:
    return decimal(count).replace("bytes", "B")


def _status(result: TrafficResult) -> Text:
    status = "unverified" if result.status == "ok" and not result.ok else result.status
    return Text(status, "green" if result.ok else "red")
