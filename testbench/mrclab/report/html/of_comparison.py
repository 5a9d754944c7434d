"""The page of a scenario's variants."""

from collections.abc import Mapping

import numpy as np

from mrclab.report import comparison
from mrclab.report.analysis.causes import Inquiry
from mrclab.report.analysis.run import Run
from mrclab.report.html import charts
from mrclab.report.html.axes import Axis
from mrclab.report.html.charts import Figure, Key, styled
from mrclab.report.html.completion import completion_figures
from mrclab.report.html.page import Page, render, setting_of, verdict_of
from mrclab.report.html.timeline import Timeline
from mrclab.results.names import REPORT


def comparison_page(runs: Mapping[str, Run], name: str) -> Page:
    scenarios = {variant: run.scenario for variant, run in runs.items()}
    results = {variant: run.results for variant, run in runs.items()}
    settings = [setting_of(run) for run in runs.values()]
    variants = [
        {
            "name": variant,
            "link": f"{variant}/{REPORT}",
            "key": Key(variant, styled(place)[0], dashes=styled(place)[1]),
            "setting": settings[place],
            "slowest": Inquiry(run, run.slowest[0]) if run.slowest else None,
            "notes": run.results.notes,
            **verdict_of(run),
        }
        for place, (variant, run) in enumerate(runs.items())
    ]
    figures = [
        *_goodputs(runs),
        *completion_figures({variant: run.transfers for variant, run in runs.items()}),
    ]
    return render(
        "comparison.html",
        name=name,
        variants=variants,
        shared=[each for each in settings[0] if all(each in own for own in settings)],
        failed=[variant for variant, each in results.items() if not each.ok],
        complete=all(each.complete for each in results.values()),
        rows=comparison.rows(scenarios, results),
        warning=comparison.workload_warning(scenarios),
        figures=figures,
    )


def _goodputs(runs: Mapping[str, Run]) -> list[Figure]:
    """What has been delivered so far, which is easier to compare than rates that are sampled apart."""
    curves = {}
    for variant, run in runs.items():
        if run.recording and len(run.recording.samples):
            timeline = Timeline(run, run.recording)
            placed = timeline.sums(np.arange(len(timeline.placed)), timeline.placed).cumsum() / 1e6
            times = np.column_stack([timeline.starts, timeline.ends]).ravel()
            curves[variant] = times, np.column_stack([np.append(0, placed[:-1]), placed]).ravel(), timeline
    if not curves:
        return []
    spans = _union([span for *_, timeline in curves.values() for span in timeline.axis.spans])
    styles = {variant: styled(place) for place, variant in enumerate(runs)}
    events = [timeline.events for *_, timeline in curves.values()]
    common = [each for each in events[0] if all(each in own for own in events)]
    picture = charts.growth(
        Axis("Time (µs)", spans),
        "Delivered (MB)",
        [(variant, times, placed, *styles[variant]) for variant, (times, placed, _) in curves.items()],
        common,
    )
    legend = [Key(variant, styles[variant][0], dashes=styles[variant][1]) for variant in curves]
    note = " ".join(["The slope is the goodput.", *(f"{each.mark} is {each.words}." for each in common)])
    return [Figure("Payload delivered", "simulator", [picture], legend, note, wide=True)]


def _union(spans: list[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for low, high in sorted(spans):
        if merged and low <= merged[-1][1]:
            low, high = merged[-1][0], max(high, merged.pop()[1])
        merged.append((low, high))
    return merged
