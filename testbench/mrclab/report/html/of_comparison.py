"""The page of a scenario's variants."""

from collections.abc import Mapping, Sequence

import numpy as np

from mrclab.report import comparison
from mrclab.report.analysis.causes import Inquiry
from mrclab.report.analysis.run import Run
from mrclab.report.html.charts import Figure, Key, over_time, styled
from mrclab.report.html.completion import completion_figures
from mrclab.report.html.library import literal, measured
from mrclab.report.html.page import Page, render, setting_of, verdict_of
from mrclab.report.html.timeline import TimeAxis, Timeline
from mrclab.results.names import REPORT


def comparison_page(runs: Mapping[str, Run], name: str) -> Page:
    scenarios = {variant: run.scenario for variant, run in runs.items()}
    results = {variant: run.results for variant, run in runs.items()}
    settings = [setting_of(run) for run in runs.values()]
    variants = [
        {
            "name": variant,
            "link": f"{variant}/{REPORT}",
            "key": Key(variant, styled(place)["color"]),
            "setting": settings[place],
            "slowest": Inquiry(run, run.slowest[0]) if run.slowest else None,
            "notes": run.results.notes,
            **verdict_of(run),
        }
        for place, (variant, run) in enumerate(runs.items())
    ]
    timelines = {
        variant: Timeline(run, run.recording)
        for variant, run in runs.items()
        if run.recording and len(run.recording.samples)
    }
    axis = TimeAxis([*timelines.values()]) if timelines else None
    figures = [
        *([_delivered(timelines, axis, [*runs])] if axis else []),
        *completion_figures({variant: run.transfers for variant, run in runs.items()}),
    ]
    return render(
        "comparison.html",
        name=name,
        time=axis.to_data() if axis else None,
        variants=variants,
        shared=[each for each in settings[0] if all(each in own for own in settings)],
        failed=[variant for variant, each in results.items() if not each.ok],
        complete=all(each.complete for each in results.values()),
        rows=comparison.rows(scenarios, results),
        warning=comparison.workload_warning(scenarios),
        figures=figures,
    )


def _delivered(timelines: Mapping[str, Timeline], axis: TimeAxis, variants: Sequence[str]) -> Figure:
    """What has been delivered so far, which is easier to compare than rates that are sampled apart."""
    traces = []
    for variant, timeline in timelines.items():
        placed = np.append(0, timeline.placed.cumsum()) / 1e6
        count = int(placed.argmax()) + 1
        traces.append(
            {
                "name": literal(variant),
                "x": timeline.edges[:count],
                "y": measured(placed[:count]),
                "mode": "lines+markers",
                "line": styled(variants.index(variant)),
                "marker": {"size": [0] * (count - 1) + [7], "opacity": 1, "line": {"width": 0}},
                "showlegend": True,
            }
        )
    notes = ["The slope is the goodput.", *(f"{each.mark} is {each.words}." for each in axis.events)]
    note = " ".join(filter(None, [*notes, axis.note]))
    chart = over_time("Delivered (MB)", traces, 320)
    return Figure("Payload delivered", "simulator", [chart], note=note, wide=True)
