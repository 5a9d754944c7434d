"""The results of a run, as a page for the terminal."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from mrclab.report import tables
from mrclab.report.analysis import counts
from mrclab.report.analysis.alerts import Alert, alerts_of
from mrclab.report.analysis.causes import Finding, endpoint_causes
from mrclab.report.analysis.run import Run
from mrclab.report.tables import count
from mrclab.results import Results, TrafficResult
from mrclab.results.names import REPORT, RESULTS
from mrclab.scenario import Scenario
from mrclab.scenario.units import format_rate
from mrclab.terminal import plain

MOST_ROWS = 20
SLOWEST_ROWS = 10
MOST_REASONS = 10
TOLERABLE_LATENESS = 0.05

_Row = TypeVar("_Row", bound=TrafficResult)


def print_summary(
    console: Console, scenario: Scenario, results: Results, out: Path, files: Sequence[str]
) -> None:
    # Text, and never a str: Rich would read markup and emoji codes in the names from the user's files.
    def say(line: str, style: str = "") -> None:
        console.print(Text(line, style))

    topology, run = scenario.topology, results.run
    clock = f"the wall clock's, divided by {run.slowdown:,.0f}" if run.slowdown else "simulated"
    say(
        f"{topology.hosts} hosts on {topology.planes} x {format_rate(scenario.fabric.link_rate_bps)}, "
        f"base RTT {results.base_rtt_us:.2f} us, seed {scenario.seed}. Time is {clock}."
    )

    def show(table: Table, shown: int = 0, of: int = 0, noun: str = "") -> None:
        if table.row_count:
            say("")
            console.print(table)
            if shown < of:
                say(f"{shown} of {of:,} {noun}: failures first, then the longest.", "dim")

    # Random arrivals are told of by their slowdowns.
    arrivals = {flow.id for flow in scenario.flows() if flow.group.load}
    listed = [flow for flow in results.flows if flow.id not in arrivals or not flow.ok]
    flows, collectives = _selection(listed), _selection(results.collectives)
    show(tables.flows(flows), len(flows), len(listed), "flows")
    show(tables.slowdowns(results.arrivals))
    if warm_up := sum(each.warm_up_flows for each in results.arrivals):
        say(f"This leaves out {count(warm_up, 'flow')} of the warm-up.", "dim")
    show(tables.collectives(collectives), len(collectives), len(results.collectives), "collectives")
    programs = _selection(results.programs)
    show(tables.programs(programs), len(programs), len(results.programs), "programs")
    show(tables.training(results.training))
    show(tables.traces(results.traces))
    show(tables.tenants(results.tenants))
    show(tables.faults(scenario, results))
    if any((fault.periods or 0) > 1 and fault.bypass_us is not None for fault in results.faults):
        say("Bypass and recovery are those of a fault's worst period.", "dim")
    for fault in results.faults:
        if fault.hits == 0:
            say(f"Fault {fault.id} never hit: {count(fault.matched or 0, 'packet')} matched it.", "yellow")
        if later := tables.later_losses(fault):
            say(textwrap.fill(later, console.width, subsequent_indent="  "))

    say("")
    for line in count_lines(results, console.width):
        say(line)
    # The verdict tells of unfinished flows.
    analysed = Run(scenario, results)
    print_alerts(console, [each for each in alerts_of(analysed) if each.kind != "unfinished"])
    for cause in endpoint_causes(analysed):
        print_cause(console, cause.lead, cause.finding)
    print_notes(console, results.notes)
    say(verdict(results), "bold green" if results.ok else "bold red")
    for reason in reasons(results):
        say(textwrap.fill(reason, console.width, initial_indent="  ", subsequent_indent="    "))
    # Finding everything in the cache takes a moment too.
    building = f", after {run.build_s:.0f} s of building" if run.build_s >= 2 else ""
    switches = f" with {run.switch} switches" if run.slowdown else ""
    say(f"Wall time {run.wall_s:.1f} s on the {run.backend} backend{switches}{building}.")
    if run.late_s and run.late_s > TOLERABLE_LATENESS * (run.wall_s - run.setup_s):
        say(f"The NICs fell {run.late_s:.1f} s behind, so queues built less. Raise --slowdown.", "yellow")
    named = [REPORT] * (REPORT in files)
    rest = len(files) - 1 - len(named)
    others = "".join(f"{',' if rest else ' and'} {name}" for name in named)
    others += f" and {count(rest, 'more file')}" * bool(rest)
    console.print(Text(plain(f"Wrote {out / RESULTS}{others}")), soft_wrap=True)


def print_alerts(console: Console, alerts: Sequence[Alert]) -> None:
    for alert in alerts:
        _warn(console, f"{alert.title}: {alert}")


def print_cause(console: Console, lead: str, finding: Finding) -> None:
    evidence = "; ".join(filter(None, [finding.devices, finding.simulator]))
    _warn(console, f"{lead}, {finding.title}: {evidence}. {finding.advice}.")


def print_notes(console: Console, notes: Sequence[str]) -> None:
    for note in notes:
        _warn(console, f"Note: {note}")


def _warn(console: Console, line: str) -> None:
    lines = textwrap.fill(
        plain(line), console.width, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )
    console.print(Text(lines, "yellow"), soft_wrap=True)


def _selection(rows: Sequence[_Row]) -> Sequence[_Row]:
    if len(rows) <= MOST_ROWS:
        return rows
    failed = [row for row in rows if not row.ok]
    slowest = sorted((row for row in rows if row.ok), key=lambda row: -(tables.duration(row) or 0))
    return [*failed, *slowest[:SLOWEST_ROWS]][:MOST_ROWS]


def count_lines(results: Results, width: int) -> list[str]:
    """What became of the data packets, and the frames that NICs dropped."""
    packets = [f"{n:,} {counts.total_name(key)}" for key, n in counts.notable_packets(results).items()]
    return [
        *_listed("Data packets: ", packets, width),
        *_listed("Frames dropped by NICs: ", counts.nic_drops_in_words(results), width),
    ]


def _listed(label: str, parts: Sequence[str], width: int) -> list[str]:
    # textwrap does not break at a no-break space, so no count is split.
    text = ", ".join(each.replace(" ", "\xa0") for each in parts)
    lines = textwrap.wrap(
        text, width, initial_indent=label, subsequent_indent=" " * len(label), break_on_hyphens=False
    )
    return [line.replace("\xa0", " ") for line in lines]


def verdict(results: Results) -> str:
    kinds = {"flow": len(results.flows), "collective": len(results.collectives), "trace": len(results.traces)}
    traffic = " and ".join(count(number, noun) for noun, number in kinds.items() if number)
    failed = sum(not each.ok for own in (results.flows, results.collectives, results.traces) for each in own)
    programs, astray = count(len(results.programs), "program"), sum(not each.ok for each in results.programs)
    lacking = [f"{failed:,} of {traffic} not delivered and verified"] * bool(failed or not results.programs)
    lacking += [f"{astray:,} of {programs} not ended with status 0"] * bool(
        astray or (not failed and results.programs)
    )
    if not results.complete:
        return f"INCOMPLETE: interrupted with {', and '.join(lacking)}."
    if failed or astray:
        return f"FAILED: {', and '.join(lacking)}."
    total = (
        ""
        if results.collectives or results.traces
        else f" of {decimal(sum(flow.bytes for flow in results.flows))}"
    )
    verified = "verified" if results.problems else f"every byte{total} verified"
    done = [f"{programs} ended with status 0"] * bool(results.programs)
    done += [f"{traffic} delivered and {verified}"] * bool(traffic)
    if results.problems:
        return f"FAILED: {', and '.join(done)}, but the run found problems."
    return f"OK: {', and '.join(done)}, by {results.finish_us:,.1f} us."


def reasons(results: Results) -> list[str]:
    """Why a run failed. Traffic that failed for the same reason shares a line."""
    failed = [(each.message or each.status, each.id) for each in results.traffic if not each.ok]
    first = dict(reversed(failed))
    lines = list(results.problems)
    for reason, flows in Counter(reason for reason, _ in failed).items():
        others = f" and {flows - 1:,} more" if flows > 1 else ""
        lines.append(f"{first[reason]}{others}: {reason}")
    if len(lines) > MOST_REASONS:
        lines[MOST_REASONS:] = [f"and {len(lines) - MOST_REASONS:,} more in results.json"]
    return lines
