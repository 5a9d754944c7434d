"""Draws a chart with matplotlib, at the size at which it is printed."""

import io
import math
import textwrap
from collections import Counter
from itertools import pairwise
from typing import Any

from matplotlib import style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mrclab.errors import InputError
from mrclab.studies.plot.chart import Axis, Chart, Series

FORMATS: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
"""Each with the metadata that would make the same chart differ from one day to the next."""
WIDTH_IN, HEIGHT_IN = 3.33, 2.1
"""One column of two, as ACM and USENIX set them. A legend and notes add to the height."""

_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "pdf.fonttype": 42,  # TrueType: publishers refuse Type 3
    "svg.hashsalt": "mrclab",
    "text.parse_math": False,  # a `$` in a name is text
    "savefig.dpi": 300,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "hatch.linewidth": 0.5,
}
# Okabe and Ito's colours, which the colour-blind can tell apart. In grey, the other three lists do that.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#000000", "#d55e00", "#56b4e9", "#cc79a7")
_MARKERS = "os^Dv<>p"
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2, 2)))
_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "----", "||||", "++++", "oo")
_MOST_NOTES = 4
_CROSS = "\N{MULTIPLICATION SIGN}"
_LETTER_IN, _LINE_IN = 0.058, 0.13
"""About what a letter and a line of small text take."""


def rendered(chart: Chart, form: str, size_in: tuple[float, float] | None, title: str | None) -> bytes:
    # From matplotlib's defaults, so that no matplotlibrc changes the result.
    with style.context(["default", _STYLE]):
        drawn(chart, size_in, title).savefig(file := io.BytesIO(), format=form, metadata=FORMATS[form])
    return file.getvalue()


def drawn(chart: Chart, size_in: tuple[float, float] | None = None, title: str | None = None) -> Figure:
    width = size_in[0] if size_in else WIDTH_IN
    labels = [each.label for each in chart.series if each.label]
    columns, notes = _legend_columns(labels, width), _notes(chart, width)
    height = HEIGHT_IN + _LINE_IN * (math.ceil(len(labels) / columns) + len(notes))
    figure = Figure(size_in or (width, height), layout="constrained")
    axes = figure.add_subplot(title=title or "")
    for name, axis in (("x", chart.x), ("y", chart.y)):
        if axis.log:
            _check_log(chart, name)
            axes.set(**{f"{name}scale": "log"})
    draw = {"lines": _line, "bars": _bars, "steps": _steps}[chart.form]
    handles = [draw(axes, chart, each) for each in chart.series]
    _frame(axes, chart, width)
    _crosses(axes, chart)
    if labels:
        spacing = {"columnspacing": 1.0, "handletextpad": 0.4, "handlelength": 2.6, "borderpad": 0}
        figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False, **spacing)
    if notes:
        figure.supxlabel("\n".join(notes), x=0.01, ha="left", fontsize=6.5)
    return figure


def _check_log(chart: Chart, name: str) -> None:
    if name == "x" and chart.form == "bars":
        raise InputError("--log x: these values are no numbers on a scale")
    if name == "x" and any(mark.x <= 0 for each in chart.series for mark in each.marks):
        raise InputError("--log x: 0 has no place on a log axis. Use --log y, or leave that value out")


def _look(series: Series) -> dict[str, Any]:
    lists = {"color": _COLOURS, "marker": _MARKERS, "linestyle": _DASHES}
    return {key: each[series.style % len(each)] for key, each in lists.items()}


def _heights(chart: Chart, series: Series) -> tuple[list[float], list[list[float]] | None]:
    """With how far the error bars reach below and above."""
    ys = [math.nan if y is None or (chart.y.log and y <= 0) else y for _, y, *_ in series.marks]
    if not any(mark.bar for mark in series.marks):
        return ys, None
    bars = [mark.bar or (math.nan, math.nan) for mark in series.marks]
    return ys, [[abs(bar[end] - y) for y, bar in zip(ys, bars, strict=True)] for end in (0, 1)]


def _line(axes: Axes, chart: Chart, series: Series) -> Any:
    (ys, reach), xs = _heights(chart, series), [_shifted(chart, series, mark.x) for mark in series.marks]
    if reach:
        axes.errorbar(xs, ys, reach, fmt="none", ecolor=_look(series)["color"], elinewidth=0.7, capsize=2)
    return axes.plot(xs, ys, **_look(series))[0]


def _bar_width(chart: Chart) -> float:
    return 0.75 / len(chart.series)


def _shifted(chart: Chart, series: Series, x: float) -> float:
    """Bars stand side by side. So do error bars, by a little, or one would hide the others."""
    place = chart.series.index(series) - (len(chart.series) - 1) / 2
    if chart.form == "bars":
        return x + place * _bar_width(chart)
    if not any(mark.bar for each in chart.series for mark in each.marks):
        return x
    low, high = min(chart.x.ticks), max(chart.x.ticks)
    share = place * min(0.012, _least_gap(chart.x) / 4 / len(chart.series))
    return x * (high / low) ** share if chart.x.log else x + share * (high - low)


def _bars(axes: Axes, chart: Chart, series: Series) -> Any:
    ys, reach = _heights(chart, series)
    return axes.bar(
        [_shifted(chart, series, mark.x) for mark in series.marks],
        ys,
        _bar_width(chart),
        yerr=reach,
        facecolor=(_look(series)["color"], 0.5),
        edgecolor="black",
        linewidth=0.5,
        hatch=_HATCHES[series.style % len(_HATCHES)],
        error_kw={"elinewidth": 0.7, "capsize": 2},
    )


def _steps(axes: Axes, chart: Chart, series: Series) -> Any:
    xs, ys = [mark.x for mark in series.marks], [mark.y or 0 for mark in series.marks]
    # A few markers, and at other places on each line.
    every = max(1, len(xs) // 6)
    first = every * (chart.series.index(series) + 1) // (len(chart.series) + 1)
    return axes.plot(xs, ys, drawstyle="steps-post", markevery=(first, every), **_look(series))[0]


def _frame(axes: Axes, chart: Chart, width_in: float) -> None:
    axes.set(xlabel=chart.x.label, ylabel=chart.y.label)
    axes.grid(axis="y" if chart.form == "bars" else "both")
    xs = [mark.x for each in chart.series for mark in each.marks]
    if chart.form == "bars":
        axes.set_xlim(-0.6, len(chart.x.ticks) - 0.4)
    elif xs:  # a value at which everything failed keeps its place
        axes.update_datalim([(min(xs), 1), (max(xs), 1)], updatey=False)
        axes.autoscale_view()
    if not chart.y.log:
        axes.set_ylim(0, 1.02 if chart.form == "steps" else None)
    for own, axis, limit in ((axes.xaxis, chart.x, axes.set_xlim), (axes.yaxis, chart.y, axes.set_ylim)):
        low, high = limit(*axis.limits)
        own.set_major_formatter(ticker.EngFormatter("B") if axis.in_bytes else lambda x, _: f"{x:,.10g}")
        if axis.log:
            own.set_minor_formatter(ticker.NullFormatter())
            if (span := high / low) < 100:
                own.set_major_locator(
                    ticker.LogLocator(subs=(1, 2, 5)) if span > 5 else ticker.MaxNLocator(5)
                )
    ticks, room_in = chart.x.ticks, width_in - 0.6
    longest_in = _LETTER_IN * (1 + max(map(len, ticks.values()), default=0))
    if chart.form == "bars":
        slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(list(ticks), ticks.values(), **(slant if longest_in * len(ticks) > room_in else {}))
    elif ticks and chart.x.limits == (None, None) and _least_gap(chart.x) * room_in >= longest_in:
        axes.set_xticks(list(ticks), ticks.values())
        axes.set_xticks([], minor=True)


def _least_gap(axis: Axis) -> float:
    """Between two of its ticks, as a share of them all."""
    xs = sorted(math.log(x) if axis.log else x for x in axis.ticks)
    return min(((b - a) / (xs[-1] - xs[0]) for a, b in pairwise(xs)), default=1)


def _crosses(axes: Axes, chart: Chart) -> None:
    """Above the frame, where they hide nothing and cannot be taken for values."""
    stacked: Counter[float] = Counter()
    for series in chart.series:
        for mark in filter(chart.lack, series.marks):
            x = _shifted(chart, series, mark.x) if chart.form == "bars" else mark.x
            axes.annotate(
                _CROSS,
                (x, 1),
                (0, 5 * stacked[x]),
                xycoords=("data", "axes fraction"),
                textcoords="offset points",
                ha="center",
                color=_look(series)["color"],
                fontweight="bold",
            )
            stacked[x] += 1


def _legend_columns(labels: list[str], width_in: float) -> int:
    """As few rows as fit, and those evenly filled."""
    for rows in range(1, len(labels)):
        columns = [labels[first : first + rows] for first in range(0, len(labels), rows)]
        if sum(0.4 + _LETTER_IN * max(map(len, each)) for each in columns) <= width_in:
            return len(columns)
    return 1


def _notes(chart: Chart, width_in: float) -> list[str]:
    lacks = chart.lacks
    if len(lacks) > _MOST_NOTES:
        lacks[_MOST_NOTES - 1 :] = [f"and {len(lacks) - _MOST_NOTES + 1:,} more"]
    return [line for each in lacks for line in textwrap.wrap(f"{_CROSS} {each}", int(width_in / 0.052))]
