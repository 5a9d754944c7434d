"""Figures, and the charts in them as plotly.js takes them. scripts/charts.js adds what all have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mrclab.report import tables
from mrclab.report.html.colours import BLUE, GREY, RAMP, SERIES
from mrclab.report.html.library import literal, measured, packed

MOST_POINTS = 250
_DASHES = ("solid", "dash", "dot")

Source = Literal["hosts", "NICs", "switches", "simulator", "runs"]
Trace = dict[str, Any]


@dataclass(frozen=True)
class Chart:
    label: str
    """For those who cannot see it."""
    data: Sequence[Trace]
    """A trace may have `steps`, with a value for each column of the timeline, in place of `x` and `y`."""
    layout: Mapping[str, Any]
    height: int = 240
    """Without its legend."""
    timed: bool = False
    """Its x axis is the page's time axis."""
    half: bool = False
    """Two stand side by side in a wide figure."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """The `evs` from which the script makes a grid, or where the `links` of a fabric are drawn."""

    @property
    def packed(self) -> str:
        return packed({"data": self.data, "layout": self.layout, "timed": self.timed, **self.extras})


@dataclass(frozen=True)
class Key:
    """An entry of a legend, for colours that are not those of a trace."""

    words: str
    colour: str = ""
    shape: Literal["line", "box", "ramp", "cross", "dot"] = "line"


@dataclass(frozen=True)
class Figure:
    title: str
    source: Source
    """Who knows what it shows."""
    charts: Sequence[Chart]
    legend: Sequence[Key] = ()
    note: str | None = None
    wide: bool = False


def styled(place: int) -> dict[str, str]:
    """The line of one of several series."""
    turn, colour = divmod(place, len(SERIES))
    return {"color": SERIES[colour], "dash": _DASHES[turn % len(_DASHES)]}


def titled(label: str, **settings: Any) -> dict[str, Any]:
    """An axis."""
    return {"title": {"text": literal(label)}, **settings}


def steps(name: str, values: NDArray, line: Mapping[str, Any] | None = None, **settings: Any) -> Trace:
    """A value for each column. NaN is none."""
    return {"name": literal(name), "steps": measured(values), "line": line or {"color": BLUE}, **settings}


def spread(name: str, values: NDArray[np.float64]) -> list[Trace]:
    """The median of some rows of steps, in a band from the least to the most."""
    known = ~np.isnan(values).all(axis=0)
    least, median, most = np.zeros((3, values.shape[1]))
    least[known], median[known], most[known] = (
        each(values[:, known], axis=0) for each in (np.nanmin, np.nanmedian, np.nanmax)
    )
    band: Trace = {"line": {"width": 0}, "hoverinfo": "skip", "legendgroup": "band"}
    return [
        steps("least", least, showlegend=False, **band),
        steps("least to most", most, fill="tonexty", fillcolor=RAMP[0], **band),
        steps(
            name,
            np.where(known, median, np.nan),
            customdata=[*zip(measured(least), measured(most), strict=True)],
            hovertemplate="%{y}, from %{customdata[0]:,.4~r} to %{customdata[1]:,.4~r}",
        ),
    ]


def level(name: str, value: float, dash: str = "dot") -> Trace:
    """A threshold, or another value that holds for the whole run."""
    line = {"color": GREY, "dash": dash, "width": 1}
    return {"name": name, "level": value, "line": line, "hoverinfo": "skip"}


def over_time(label: str, traces: Sequence[Trace], height: int = 240) -> Chart:
    return Chart(f"{label} over time", traces, {"yaxis": titled(label)}, height, timed=True)


def distribution(label: str, groups: Mapping[str, tuple[Sequence[float], int]]) -> Chart:
    """Each group has its values and its count of members, so that failures keep a curve from the top."""
    traces = []
    for place, (name, (own, members)) in enumerate(groups.items()):
        if not own:
            continue
        ordered = np.sort(own)
        # The tail is what matters, so its last points are all kept.
        evenly = np.linspace(0, len(own) - 1, MOST_POINTS).astype(int)
        ranks = np.unique([*evenly, *range(max(0, len(own) - 30), len(own))])
        p50, p99, most = map(tables.number, np.quantile(ordered, [0.5, 0.99, 1], method="inverted_cdf"))
        traces.append(
            {
                "name": literal(name),
                "x": measured([ordered[0], *ordered[ranks]]),
                "y": measured([0, *100 * (ranks + 1) / members]),
                "mode": "lines+markers",
                "line": styled(place) | {"shape": "hv"},
                "marker": {"size": [0] * len(ranks) + [7], "opacity": 1, "line": {"width": 0}},
                "hovertemplate": f"%{{y}} % within %{{x}}<br>{len(own):,} of {members:,} finished: "
                f"p50 {p50}, p99 {p99}, max {most}",
            }
        )
    values = [value for each, _ in groups.values() for value in each]
    decades = 0 < 30 * min(values) <= max(values)
    across = titled(f"{label}, logarithmic", type="log") if decades else titled(label, rangemode="tozero")
    layout = {"xaxis": across, "yaxis": titled("Finished (%)", range=[0, 104]), "showlegend": len(groups) > 1}
    return Chart(f"Distribution of {label}", traces, layout)
