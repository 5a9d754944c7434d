"""The timeline of a job: what each of its ranks did when."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mrclab.report.analysis.run import Run
from mrclab.report.html.charts import Chart, Figure, Trace
from mrclab.report.html.colours import BLUE, GREEN, ORANGE, PURPLE
from mrclab.report.html.library import literal
from mrclab.report.html.timeline import united
from mrclab.results.recording import Activity, Recording, Table

MOST_JOBS = 8
MOST_BARS = 4_000
"""Of all jobs together. A job with more than its share is drawn as heat maps."""
MOST_CELLS = 100_000
"""Of all those together."""
MOST_ROWS = 64
"""Of a heat map. With more ranks, neighbours share a row."""
_COLOURS = {
    Activity.COMPUTE: GREEN,
    Activity.COLLECTIVE: BLUE,
    Activity.SEND: ORANGE,
    Activity.RECEIVE: PURPLE,
}
_FILLED = 0.84
"""Of a rank's row. Each activity has a lane in it, so that none hides another."""


def rank_figures(run: Run, recording: Recording) -> Iterator[Figure]:
    jobs, names = np.unique(recording.spans["job"]).tolist(), recording.names.tolist()
    planned = {job.group.id: job.hosts for job in run.scenario.jobs()}
    shown = jobs[:MOST_JOBS]
    for job in shown:
        spans = recording.spans[recording.spans["job"] == job]
        ranks = _Ranks(spans, planned.get(names[job], ()))
        if len(spans) <= MOST_BARS // len(shown):
            traces, note = ranks.bars(names), "Bars that overlap are darker."
        else:
            traces, note = ranks.shares(MOST_CELLS // len(shown))
        note += " What had not finished is left out." * (not run.results.ok)
        note += f" These are the first {len(shown)} of {len(jobs):,} jobs." * (job == shown[-1] != jobs[-1])
        title = f"The ranks of {names[job]}"
        yield Figure(title, "hosts", [ranks.chart(title, traces)], note=note, wide=True)


class _Ranks:
    def __init__(self, spans: Table, hosts: Sequence[int]) -> None:
        """`hosts` are in the order of their ranks. One that has finished nothing keeps its row."""
        others = np.setdiff1d(spans["host"], hosts).tolist()
        self._labels = [f"rank {rank}, h{host}" for rank, host in enumerate(hosts)]
        self._labels += [f"h{host}" for host in others]
        row_of = np.zeros(max([*hosts, *others]) + 1, np.int64)
        row_of[[*hosts, *others]] = np.arange(len(self._labels))
        self._spans, self._rows = spans, row_of[spans["host"]]
        self._activities = [Activity(each) for each in np.unique(spans["activity"]).tolist()]
        self._lane = _FILLED / len(self._activities)

    def _lanes(self) -> Iterator[tuple[Activity, float, Table, NDArray[np.int64]]]:
        """Each has its top within a row, its spans and their rows."""
        for place, activity in enumerate(self._activities):
            own = self._spans["activity"] == activity
            yield activity, (1 - _FILLED) / 2 + place * self._lane, self._spans[own], self._rows[own]

    def chart(self, title: str, traces: list[Trace]) -> Chart:
        count = len(self._labels)
        height = min(640, count * max(26, 13 * len(self._activities)))
        every = -(-14 * count // height)
        ticks = {"tickvals": np.arange(count)[::every] + 0.5, "ticktext": self._labels[::every]}
        axis = {"range": [count, 0], "showgrid": False, "zeroline": False, "fixedrange": every == 1, **ticks}
        layout = {"yaxis": axis, "barmode": "overlay", "hovermode": "closest", "showlegend": True}
        return Chart(title, traces, layout, height + 68, timed=True)

    def bars(self, names: Sequence[str]) -> list[Trace]:
        return [
            {
                "type": "bar",
                "orientation": "h",
                "name": activity.name.lower(),
                "base": spans["start_ns"] / 1e3,
                "x": (spans["end_ns"] - spans["start_ns"]) / 1e3,
                "y": rows + round(top + self._lane / 2, 3),
                "width": self._lane,
                "marker": {"color": f"{_COLOURS[activity]}99", "line": _outline(activity)},
                "hovertext": [
                    f"{literal(names[name])} at {self._labels[row]}<br>"
                    f"{(end - start) / 1e3:,.2f} µs, from {start / 1e3:,.2f} to {end / 1e3:,.2f}"
                    for (name, start, end), row in zip(
                        spans[["name", "start_ns", "end_ns"]].tolist(), rows.tolist(), strict=True
                    )
                ],
                "hoverinfo": "text",
            }
            for activity, top, spans, rows in self._lanes()
        ]

    def shares(self, cells: int) -> tuple[list[Trace], str]:
        """The share of each step of time in which a rank was at each activity. Also returns that in words."""
        count = len(self._labels)
        together = -(-count // MOST_ROWS)
        firsts = np.arange(0, count, together)
        stops = np.append(firsts[1:], count)
        start = int(self._spans["start_ns"].min())
        length = max(1, int(self._spans["end_ns"].max()) - start)
        step = -(-length // max(20, min(2000, cells // (len(firsts) * len(self._activities)))))
        edges = step * np.arange(-(-length // step) + 1)
        labels = [
            self._labels[first] + f" to {self._labels[stop - 1]}" * (stop > first + 1)
            for first, stop in zip(firsts.tolist(), stops.tolist(), strict=True)
        ]
        traces = []
        for activity, top, spans, rows in self._lanes():
            # The ranks lie end to end on one axis, so that one pass does them all.
            offsets = (edges[-1] + 1) * np.arange(count)
            since, until = united(*(spans[key] - start + offsets[rows] for key in ("start_ns", "end_ns")))
            totals = (until - since).cumsum()
            times = np.column_stack([since, until]).ravel()
            busy_by = np.column_stack([totals - (until - since), totals]).ravel()
            busy = np.diff(np.interp(offsets[:, None] + edges, times, busy_by)) / step
            means = np.add.reduceat(busy, firsts) / (stops - firsts)[:, None]
            name, colour = activity.name.lower(), _COLOURS[activity]
            bands = firsts[:, None] + (stops - firsts)[:, None] * np.array([top, top + self._lane])
            traces += [
                {
                    "type": "heatmap",
                    "x": (start + edges) / 1e3,
                    "z": np.ceil(100 * means - 1e-6).astype(int),
                    "bands": bands.round(3),
                    "labels": labels,
                    "colorscale": [[0, "#fff"], [1, colour]],
                    "zmin": 0,
                    "zmax": 100,
                    "hovertemplate": f"%{{text}}<br>{name}: %{{z}} % at %{{x}} µs<extra></extra>",
                    "legendgroup": name,
                },
                {"type": "bar", "name": name, "x": [None], "marker": {"color": colour}, "legendgroup": name},
            ]
        note = f"Its {len(self._spans):,} spans are too many to draw, so a colour's depth is the share of "
        note += f"each {step / 1e3:,g} µs that went to it."
        note += f" A row is the mean of {together} ranks." * (together > 1)
        return traces, note


def _outline(activity: Activity) -> Trace:
    """It keeps a bar in sight that is narrower than a pixel, and parts those that touch."""
    return {"color": _COLOURS[activity], "width": 0.7}
