"""The page of one run."""

from collections import defaultdict
from typing import Any

from mrclab.report import tables
from mrclab.report.analysis import counts, views
from mrclab.report.analysis.causes import Inquiry, endpoint_causes
from mrclab.report.analysis.run import Run, Transfer
from mrclab.report.html import svg
from mrclab.report.html.charts import Figure
from mrclab.report.html.completion import completion_figures
from mrclab.report.html.fabric import fabric_figure
from mrclab.report.html.figures import Figures
from mrclab.report.html.page import MOST_ROWS, Page, render, setting_of, verdict_of
from mrclab.report.html.timeline import events_of

SLOWEST = 10
DETAILED = 3
"""So many of them get charts of their own."""
MOST_EVENTS = 50
MOST_PATHS = 64


def run_page(run: Run, name: str) -> Page:
    """`name` is what the user calls the run."""
    results = run.results
    figures = Figures(run, run.recording) if run.recording and len(run.recording.samples) else None
    sections: dict[str, list[Figure]] = {"Fabric": [fabric_figure(run)]}
    notes = [each for each in (run.blind_spot, figures and figures.timeline.note) if each]
    if figures:
        senders = run.senders()
        sections["Goodput"] = [figures.goodput(), figures.planes(), *figures.signals()]
        sections["Paths"] = [*figures.ev_states(senders, "EV states", MOST_PATHS)]
        sections["Congestion"] = [
            *figures.windows(senders, run.slowest[0] if run.slowest else None),
            *figures.queues(),
        ]
        if not views.peak_queues(run).any():
            notes.append("No frame had to wait in a switch, so there are no queue depths to show.")
    sections["Completion"] = [*completion_figures(_by_entry(run))]

    def case(place: int, transfer: Transfer) -> dict[str, Any]:
        inquiry, own = Inquiry(run, transfer), []
        if figures and place < DETAILED and inquiry.slow and len(run.transfers) > 1:
            own = [
                *figures.ev_states(transfer.connections, "Its EVs", MOST_PATHS // 2),
                *figures.windows(transfer.connections),
            ]
        return {
            "inquiry": inquiry,
            "row": views.by_flow([transfer]).rows[0],
            "figures": own,
            "paths": None if run.blind_spot else views.by_path(run, inquiry.paths),
            "packets": views.packets(run, inquiry.mishaps[:MOST_ROWS]),
        }

    costs = [*results.faults, *[None] * len(run.scenario.actions)]
    return render(
        "run.html",
        name=name,
        **verdict_of(run),
        setting=setting_of(run),
        facts=_facts(run),
        causes=endpoint_causes(run),
        input_notes=results.notes,
        nic_drops=counts.nic_drops_in_words(results),
        sums=list(counts.reconciliation(run)),
        sections={title: own for title, own in sections.items() if own},
        notes=notes,
        events=list(zip(events_of(run), costs, strict=False)),
        later=[*filter(None, map(tables.later_losses, results.faults[:MOST_EVENTS]))],
        most_events=MOST_EVENTS,
        cases=[case(place, each) for place, each in enumerate(run.slowest[:SLOWEST])],
        transfers=len(run.transfers),
        summaries=_summaries(run),
        info=results.run,
    )


def _facts(run: Run) -> list[tuple[str, str, bool]]:
    """Each has its name, its value, and whether only the simulator knows it."""
    results = run.results
    facts = [("last finish" if results.ok else "run ended", f"{tables.number(float(run.end_us))} µs", False)]
    facts.append(("base RTT", f"{results.base_rtt_us:.2f} µs", False))
    if slowdowns := [each.slowdown for each in results.flows if each.slowdown]:
        facts.append(("worst slowdown", tables.number(max(slowdowns)), False))
    for key, count in counts.notable_packets(results).items():
        known = key in ("lost", "corrupted", "overrun")
        facts.append((f"data packets {counts.total_name(key)}", f"{count:,}", known))
    return facts


def _summaries(run: Run) -> list[dict[str, Any]]:
    """The tables of the terminal's summary that have no chart here."""
    results = run.results
    made = (
        tables.slowdowns(results.arrivals),
        tables.collectives(results.collectives[:MOST_ROWS]),
        tables.programs(results.programs[:MOST_ROWS]),
        tables.training(results.training[:MOST_ROWS]),
        tables.tenants(results.tenants[:MOST_ROWS]),
    )
    return [
        {"columns": table.columns, "rows": list(zip(*(each.cells for each in table.columns), strict=True))}
        for table in made
        if table.row_count
    ]


def _by_entry(run: Run) -> dict[str, list[Transfer]]:
    entries = defaultdict(list)
    for each in run.transfers:
        entries[each.planned.group.id].append(each)
    apart = len(entries) <= len(svg.SERIES) and len(entries) < len(run.transfers)
    return entries if apart else {"all": run.transfers}
