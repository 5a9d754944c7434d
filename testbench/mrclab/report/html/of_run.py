"""The page of one run."""

from collections import defaultdict
from typing import Any

from rich.table import Table

from mrclab.report import tables
from mrclab.report.analysis import counts, views
from mrclab.report.analysis.causes import Inquiry, endpoint_causes
from mrclab.report.analysis.run import Run, Transfer
from mrclab.report.html.charts import Figure
from mrclab.report.html.colours import SERIES
from mrclab.report.html.completion import completion_figures
from mrclab.report.html.fabric import fabric_figure
from mrclab.report.html.figures import EV_KEYS, Figures
from mrclab.report.html.flows import flows_of
from mrclab.report.html.library import packed
from mrclab.report.html.page import MOST_ROWS, Page, render, setting_of, verdict_of
from mrclab.report.html.ranks import rank_figures
from mrclab.report.html.timeline import TimeAxis, Timeline, events_of
from mrclab.results import Results

SLOWEST = 10
MOST_EVENTS = 50


def run_page(run: Run, name: str) -> Page:
    """`name` is what the user calls the run."""
    results, recording = run.results, run.recording
    sections: dict[str, list[Figure]] = {"Jobs": [], "Fabric": [fabric_figure(run)]}
    notes, timeline, time = [run.blind_spot], None, None
    if recording and (len(recording.samples) or len(recording.spans)):
        timeline = Timeline(run, recording)
        figures, axis = Figures(run, recording, timeline), TimeAxis([timeline])
        time = axis.to_data() | {"edges": timeline.edges}
        notes.append(axis.note)
        sections["Jobs"] = [*rank_figures(run, recording)]
        sections["Goodput"] = [figures.goodput(), figures.planes(), *figures.signals()]
        sections["Paths"] = [*figures.ev_states()]
        sections["Congestion"] = [*figures.windows(), *figures.queues()]
        if not views.peak_queues(run).any():
            notes.append("No frame had to wait in a switch, so there are no queue depths to show.")
    sections["Completion"] = [*completion_figures(_by_entry(run))]

    def case(transfer: Transfer) -> dict[str, Any]:
        inquiry = Inquiry(run, transfer)
        return {
            "inquiry": inquiry,
            "row": views.by_flow([transfer]).rows[0],
            "paths": None if run.blind_spot else views.by_path(run, inquiry.paths),
            "packets": views.packets(run, inquiry.mishaps[:MOST_ROWS]),
        }

    costs = [*results.faults, *[None] * len(run.scenario.actions)]
    return render(
        "run.html",
        name=name,
        time=time,
        **verdict_of(run),
        setting=setting_of(run),
        facts=_facts(run),
        causes=endpoint_causes(run),
        input_notes=results.notes,
        nic_drops=counts.nic_drops_in_words(results),
        sums=list(counts.reconciliation(run)),
        sections={title: own for title, own in sections.items() if own},
        notes=[*filter(None, notes)],
        events=list(zip(events_of(run), costs, strict=False)),
        later=[*filter(None, map(tables.later_losses, results.faults[:MOST_EVENTS]))],
        most_events=MOST_EVENTS,
        cases=[case(each) for each in run.slowest[:SLOWEST]],
        flows=packed(flows_of(run, timeline)) if run.transfers else None,
        ev_keys=EV_KEYS.values(),
        transfers=len(run.transfers),
        jobs=_jobs(results),
        totals=_totals(results),
        info=results.run,
    )


def _facts(run: Run) -> list[tuple[str, str, bool]]:
    """Each has its name, its value, and whether only the simulator knows it."""
    results = run.results
    facts = [("last finish" if results.ok else "run ended", f"{tables.number(float(run.end_us))} µs", False)]
    facts.append(("base RTT", f"{results.base_rtt_us:.2f} µs", False))
    if slowdowns := [each.slowdown for each in results.flows if each.slowdown and not each.warm_up]:
        facts.append(("worst slowdown", tables.number(max(slowdowns)), False))
    for key, count in counts.notable_packets(results).items():
        known = key in ("lost", "corrupted", "overrun")
        facts.append((f"data packets {counts.total_name(key)}", f"{count:,}", known))
    return facts


def _jobs(results: Results) -> list[dict[str, Any]]:
    """The tables that stand with the verdict."""
    return _cells(
        tables.training(results.training[:MOST_ROWS]),
        tables.traces(results.traces[:MOST_ROWS]),
        tables.programs(results.programs[:MOST_ROWS]),
    )


def _totals(results: Results) -> list[dict[str, Any]]:
    collectives = tables.collectives(results.collectives[:MOST_ROWS])
    if len(results.collectives) > MOST_ROWS:
        collectives.columns[0].header = f"Collective, the first {MOST_ROWS} of {len(results.collectives):,}"
    return _cells(
        tables.slowdowns(results.arrivals),
        collectives,
        tables.tenants(results.tenants[:MOST_ROWS]),
    )


def _cells(*made: Table) -> list[dict[str, Any]]:
    """Of those tables of the terminal's summary that have any."""
    return [
        {"columns": table.columns, "rows": list(zip(*(each.cells for each in table.columns), strict=True))}
        for table in made
        if table.row_count
    ]


def _by_entry(run: Run) -> dict[str, list[Transfer]]:
    entries = defaultdict(list)
    for each in run.transfers:
        entries[each.planned.group.id].append(each)
    apart = len(entries) <= len(SERIES) and len(entries) < len(run.transfers)
    return entries if apart else {"all": run.transfers}
