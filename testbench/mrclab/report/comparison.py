"""The results of a scenario's variants side by side: a column for each, and a row for each figure."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, harmonic_mean, median

from rich.console import Console
from rich.text import Text

from mrc_host.collectives import Algorithm
from mrclab.report import summary, tables
from mrclab.report.analysis import counts
from mrclab.report.analysis.causes.survey import HARDWARE, endpoint_causes
from mrclab.report.analysis.run import Run
from mrclab.report.tables import number
from mrclab.results import CollectiveResult, FlowResult, ProgramResult, Results
from mrclab.results.names import RESULTS
from mrclab.scenario import Replay, Scenario, Training
from mrclab.terminal import plain

MOST_ENTRIES = 8
"""With more, their flows are taken together."""

FAILED = "failed"
"""The figure that stands in the place of an entry's others, if some of it was not delivered."""
_IDLE, _OFFERED = "GPU idle", "offered load"

Row = tuple[str, str]
"""What a figure is of, and what it is."""


def print_comparison(
    console: Console,
    scenarios: Mapping[str, Scenario],
    results: Mapping[str, Results],
    out: Path,
    page: Path | None,
) -> None:
    table = tables.blank(["", ""], list(results))
    for row in rows(scenarios, results):
        table.add_row(*map(Text, row))
    tables.print_whole(console, table)
    console.print()

    if warning := workload_warning(scenarios):
        console.print(Text(warning, "yellow"))
    summary.print_notes(console, [*dict.fromkeys(note for each in results.values() for note in each.notes)])
    for name, each in results.items():
        for cause in endpoint_causes(Run(scenarios[name], each)):
            if cause.finding.kind in HARDWARE:
                summary.print_cause(console, f"{cause.lead} in {name}", cause.finding)
        for reason in summary.reasons(each)[:3]:
            console.print(Text(f"FAILED in {name}: {reason}", "red"))
    files = f"{out / 'VARIANT' / RESULTS}" + (f" and {page}" if page else "")
    console.print(Text(plain(f"Time is simulated. Wrote {files}")), soft_wrap=True)


def rows(scenarios: Mapping[str, Scenario], results: Mapping[str, Results]) -> list[list[str]]:
    """Each has what a figure is of, unless the row before says so; what it is; and each variant's value."""
    columns = [dict(_cells(scenarios[name], each)) for name, each in results.items()]
    subjects: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for column in columns:
        for subject, figure in column:
            subjects[subject][figure] = None

    made = []
    for subject, figures in subjects.items():
        # What happened in no variant needs no row.
        values = {figure: [each.get((subject, figure), "-") for each in columns] for figure in figures}
        shown = [(figure, cells) for figure, cells in values.items() if set(cells) - {"-", "0"}]
        made += [["" if place else subject, figure, *cells] for place, (figure, cells) in enumerate(shown)]
    return made


def workload_warning(scenarios: Mapping[str, Scenario]) -> str | None:
    (first, workload), *others = ((name, _workload(each)) for name, each in scenarios.items())
    differing = [name for name, own in others if own != workload]
    return f"Not the same workload as {first}: {', '.join(differing)}." if differing else None


def _workload(scenario: Scenario) -> object:
    flows = [(f.source, f.destination, f.size_bytes, f.start_ps, f.group.after) for f in scenario.flows()]
    jobs = [(job.hosts, job.start_ps, _work(job.work)) for job in scenario.jobs()]
    return flows, jobs, [(each.host, each.command, each.start_ps) for each in scenario.programs()]


def _work(work: Training | Replay) -> object:
    """Whichever algorithms do it."""
    if isinstance(work, Replay):
        return work.outline.digest, work.size_scale, work.time_scale
    return work.steps, work.layout, [replace(each, algorithm=Algorithm.RING) for each in work.phases]


def _cells(scenario: Scenario, results: Results) -> Iterator[tuple[Row, str]]:
    failed = sum(not each.ok for each in results.traffic)
    status = "ok" if results.ok else f"{failed:,} failed" if failed else "problems"
    yield ("Run", "status"), status if results.complete else "interrupted"
    yield from ((row, written(row, value)) for row, value in figures_of(scenario, results))


def written(row: Row, value: float | None) -> str:
    return tables.share(value) if row[1] in (_IDLE, _OFFERED) else number(value)


def column_name(row: Row) -> str:
    """As files and programs have it."""
    subject, figure = row
    return f"{subject}.{re.sub(r'[ -]', '_', figure.replace('Gb/s', 'gbps').lower())}"


def figures_of(scenario: Scenario, results: Results) -> Iterator[tuple[Row, float | None]]:
    yield ("Run", "last finish us"), results.finish_us if results.ok else None

    entries: defaultdict[str, list[FlowResult]] = defaultdict(list)
    for flow, result in zip(scenario.flows(), results.flows, strict=True):
        if flow.group.load is None:
            entries[flow.group.id].append(result)
    if len(entries) > MOST_ENTRIES:
        entries = defaultdict(list, Flows=[flow for flows in entries.values() for flow in flows])
    for name, flows in entries.items():
        yield from (((name, figure), value) for figure, value in _flow_figures(flows))

    for entry in results.arrivals:
        yield (entry.id, _OFFERED), entry.offered_load
        if entry.failed:
            yield (entry.id, FAILED), entry.failed
        elif entry.slowdown:
            for key in ("p50", "p99", "max", "mean", "p95"):
                yield (entry.id, f"slowdown {key}"), getattr(entry.slowdown, key)

    collectives = iter(results.collectives)
    for job in scenario.jobs():
        own = [next(collectives) for _ in job.work.listed]
        if job.has_arrays:
            yield from (((job.group.id, figure), value) for figure, value in _collective_figures(own))
    for each in results.training:
        if len(each.step_times_us) == each.steps:
            yield (each.id, "step us"), each.step_us
            yield (each.id, _IDLE), each.gpu_idle_share
    for trace in results.traces:
        scales = {"sizes scaled to %": trace.size_scale, "times scaled to %": trace.time_scale}
        yield from (((trace.id, what), 100 * scale) for what, scale in scales.items() if scale != 1)
        if trace.ok:
            yield (trace.id, "time us"), tables.duration(trace)
            yield (trace.id, _IDLE), trace.gpu_idle_share
        else:
            yield (trace.id, FAILED), 1

    programs: defaultdict[str, list[ProgramResult]] = defaultdict(list)
    for program in results.programs:
        programs[program.id].append(program)
    for name, ran in programs.items():
        if all(each.ok for each in ran):
            yield (name, "longest us"), max(tables.duration(each) or 0 for each in ran)
            yield (name, "Gb/s sent"), sum(tables.sending_gbps(each) or 0 for each in ran)

    for tenant in results.tenants:
        yield (f"Tenant {tenant.id}", "Gb/s"), tenant.goodput_gbps
    for fault in results.faults[:MOST_ENTRIES]:
        yield (f"Fault {fault.id}", "recovery us"), fault.recovery_us
        yield (f"Fault {fault.id}", "lost later"), fault.later_lost
    for key, count in counts.data_packets(results).items():
        yield ("Data packets", counts.total_name(key)), count
    dropped = sum(hosts.total() for hosts in counts.nic_drops(results).values())
    yield ("NICs", "frames dropped"), dropped


def _flow_figures(flows: Sequence[FlowResult]) -> Iterator[tuple[str, float]]:
    """None if a flow failed: the survivors alone would flatter."""
    if not all(flow.ok for flow in flows):
        yield FAILED, sum(not flow.ok for flow in flows)
        return
    times, rates = (
        [tables.duration(flow) or 0.0 for flow in flows],
        [flow.goodput_gbps or 0.0 for flow in flows],
    )
    if len(flows) == 1:
        yield from (
            ("time us", times[0]),
            ("placed us", tables.placement(flows[0]) or 0.0),
            ("Gb/s", rates[0]),
        )
    else:
        yield from (("median time us", median(times)), ("longest time us", max(times)))
        yield from (("mean Gb/s", fmean(rates)), ("least Gb/s", min(rates)))


def _collective_figures(collectives: Sequence[CollectiveResult]) -> Iterator[tuple[str, float]]:
    if not all(each.ok for each in collectives):
        yield FAILED, sum(not each.ok for each in collectives)
        return
    yield "time us", fmean(tables.duration(each) or 0 for each in collectives)
    # They have one size, so this is the rate that goes with their mean time.
    yield "bus Gb/s", harmonic_mean([each.busbw_gbps or 0 for each in collectives])
