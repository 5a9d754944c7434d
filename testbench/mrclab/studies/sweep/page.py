"""The page of a sweep."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from mrclab.report.comparison import Row
from mrclab.report.html.charts import Chart, Figure, styled, titled
from mrclab.report.html.library import literal, measured
from mrclab.report.html.page import Page, micro, render
from mrclab.studies.sweep.grid import VARIANT, named
from mrclab.studies.sweep.table import Setting, SweepTable

MOST_CURVES = 18
"""So many can be told apart."""
MOST_CHARTS = 24
MOST_TICKS = 12


def sweep_page(table: SweepTable, name: str) -> Page:
    word, verdict = table.verdict
    return render("sweep.html", name=name, table=table, word=word, verdict=verdict, figures=_figures(table))


def _figures(table: SweepTable) -> list[Figure]:
    """Along the first key that has several values, with a curve for each setting of the others."""
    keys = sorted((key for key, values in table.axes.items() if len(values) > 1), key=VARIANT.__eq__)
    if not keys:
        return []
    curves: dict[str, list[Setting]] = {}
    for setting in table.settings:
        curves.setdefault(named({key: setting.values[key] for key in keys[1:]}), []).append(setting)
    shown = dict(list(curves.items())[:MOST_CURVES])
    note = f"The first {len(shown)} of {len(curves):,} curves." if len(shown) < len(curves) else None
    return [
        Figure(f"{column[0]}: {micro(column[1])}", "runs", [_chart(column, keys[0], shown)], note=note)
        for column in table.telling[:MOST_CHARTS]
        if any(each.samples(column) for curve in shown.values() for each in curve)
    ]


def _chart(column: Row, key: str, curves: Mapping[str, Sequence[Setting]]) -> Chart:
    """Values may be words, so they stand evenly apart."""
    traces = []
    for place, (name, curve) in enumerate(curves.items()):
        samples = [each.samples(column) or [math.nan] for each in curve]
        # Side by side, so that no curve's bars hide another's.
        shift = (place - (len(curves) - 1) / 2) * min(0.03, 0.5 / len(curves))
        traces.append(
            {
                "name": literal(name),
                "x": [round(at + shift, 3) for at in range(len(curve))],
                "y": measured([*map(fmean, samples)]),
                "error_y": {
                    "array": measured([max(each) - fmean(each) for each in samples]),
                    "arrayminus": measured([fmean(each) - min(each) for each in samples]),
                    "width": 0,
                    "thickness": 1,
                },
                "mode": "lines+markers",
                "line": styled(place),
                "hovertext": [literal(f"{named(each.values)}: {each.cell(column)}") for each in curve],
                "hoverinfo": "text",
            }
        )
    steps = [each.values[key] for each in next(iter(curves.values()))]
    ticks = range(0, len(steps), math.ceil(len(steps) / MOST_TICKS))
    labels = [literal(steps[at] if len(steps[at]) <= 16 else f"…{steps[at][-15:]}") for at in ticks]
    across = titled(
        key,
        tickvals=[*ticks],
        ticktext=labels,
        range=[-0.5, len(steps) - 0.5],
        automargin=True,
        zeroline=False,
    )
    layout = {"xaxis": across, "yaxis": titled(micro(column[1]))}
    return Chart(f"{column[1]} by {key}", traces, layout)
