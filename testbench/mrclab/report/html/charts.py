"""Charts over time, distributions and grids, as SVG."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from mrclab.report.html import svg
from mrclab.report.html.axes import Axis, figure
from mrclab.report.html.frame import Frame
from mrclab.report.html.svg import short, tag, text
from mrclab.report.html.timeline import Event, Timeline

FULL, HALF = 1080, 526
"""Widths on the page."""
MOST_POINTS = 250
_DASHES = (None, "7 3", "2 3")

Source = Literal["hosts", "NICs", "switches", "simulator", "runs"]


@dataclass(frozen=True)
class Key:
    """An entry of a legend."""

    words: str
    colour: str = ""
    shape: Literal["line", "box", "ramp", "cross", "dot"] = "line"
    dashes: str | None = None


@dataclass(frozen=True)
class Figure:
    title: str
    source: Source
    """Who knows what it shows."""
    pictures: Sequence[Markup]
    legend: Sequence[Key] = ()
    note: str | None = None
    wide: bool = False


@dataclass(frozen=True)
class Series:
    name: str
    values: NDArray[np.float64]
    """For each column. NaN is none."""
    colour: str = svg.BLUE
    dashes: str | None = None
    filled: bool = False
    floor: NDArray[np.float64] | None = None
    """It is a band from these up to the values."""

    @property
    def key(self) -> Key:
        if self.floor is not None:
            return Key(self.name, svg.RAMP[0], "box")
        return Key(self.name, self.colour, dashes=self.dashes)


def limit_key(words: str) -> Key:
    return Key(words, svg.GREY, dashes="2 3")


def styled(place: int) -> tuple[str, str | None]:
    """The colour and the dashes of one of several series."""
    turn, colour = divmod(place, len(svg.SERIES))
    return svg.SERIES[colour], _DASHES[turn % len(_DASHES)]


def over_time(
    timeline: Timeline,
    label: str,
    series: Sequence[Series],
    *,
    width: int = HALF,
    limits: Sequence[float] = (),
    idle: float | None = 0,
) -> Markup:
    """Steps, one for each column. Between columns that lie apart, the value is `idle`, or the one before."""
    most = max(float(np.nanmax(each.values, initial=0)) for each in series)
    frame = Frame(timeline.axis, width, 170)
    y = frame.vertical(Axis.up_to(label, max([most, *limits])))
    lefts, rights = ([frame.x(us) for us in edges.tolist()] for edges in (timeline.starts, timeline.ends))

    def runs(values: NDArray[np.float64]) -> Iterator[list[tuple[float, float]]]:
        points: list[tuple[float, float]] = []
        for left, right, value in zip(lefts, rights, values.tolist(), strict=True):
            if value != value:
                yield points
                points = []
                continue
            if points and left > points[-1][0] + 0.05:
                level = points[-1][1] if idle is None else y(idle)
                points += [(points[-1][0], level), (left, level)]
            points += [(left, y(value)), (right, y(value))]
        yield points

    for each in series:
        if each.floor is not None:
            outlines = (
                top + base[::-1] for top, base in zip(runs(each.values), runs(each.floor), strict=True)
            )
            frame.parts.append(tag("path", d="".join(map(_steps, outlines)), fill=svg.RAMP[0]))
            continue
        lines = [points for points in runs(each.values) if points]
        if each.filled:
            areas = ([(line[0][0], y(0)), *line, (line[-1][0], y(0))] for line in lines)
            frame.parts.append(tag("path", d="".join(map(_steps, areas)), fill=each.colour, opacity="0.13"))
        frame.parts.append(_line("".join(map(_steps, lines)), each.colour, each.dashes))
    for value in limits:
        frame.rule(y(value), "limit")
    for column, (left, right) in enumerate(zip(lefts, rights, strict=True)):
        told = [_told(each, column) for each in series if not np.isnan(each.values[column])]
        tip = "\n".join([f"{label}, {timeline.during(column)}", *told])
        frame.parts.append(
            tag("rect", x=left, y=frame.top, width=right - left, height=frame.height, class_="hover", tip=tip)
        )
    frame.mark(timeline.events)
    return frame.picture(f"{label} over time")


def distribution(label: str, groups: Mapping[str, tuple[Sequence[float], int]], width: int = HALF) -> Markup:
    """Each group has its values and its count of members, so that failures keep a curve from the top."""
    values = [value for each, _ in groups.values() for value in each]
    frame = Frame(Axis.covering(label, min(values), max(values)), width, 170)
    y = frame.vertical(Axis("Finished (%)", [(0, 100)]))
    for place, (name, (own, members)) in enumerate(groups.items()):
        if not own:
            continue
        ordered = np.sort(own)
        # The tail is what matters, so its last points are all kept.
        spread = np.linspace(0, len(own) - 1, MOST_POINTS).astype(int)
        ranks = np.unique([*spread, *range(max(0, len(own) - 30), len(own))]).tolist()
        points = [(frame.x(ordered[0]), y(0))]
        for rank in ranks:
            points += [
                (frame.x(ordered[rank]), points[-1][1]),
                (frame.x(ordered[rank]), y(100 * (rank + 1) / members)),
            ]
        p50, p99 = np.quantile(ordered, [0.5, 0.99], method="inverted_cdf")
        tip = f"{name}: {len(own):,} of {members:,}; "
        tip += f"p50 {figure(p50)}, p99 {figure(p99)}, max {figure(ordered[-1])}"
        colour, dashes = styled(place)
        frame.parts.append(_line(_steps(points), colour, dashes, tip))
        frame.parts.append(tag("circle", cx=points[-1][0], cy=points[-1][1], r=3.5, fill=colour, tip=tip))
    return frame.picture(f"Distribution of {label}")


def growth(
    axis: Axis,
    label: str,
    curves: Sequence[tuple[str, NDArray[np.float64], NDArray[np.float64], str, str | None]],
    events: Sequence[Event],
) -> Markup:
    """Each curve has a name, times, values that only rise, a colour and dashes."""
    frame = Frame(axis, FULL, 220)
    y = frame.vertical(Axis.up_to(label, max(values[-1] for _, _, values, *_ in curves)))
    for name, times, values, colour, dashes in curves:
        last = int(values.argmax())
        points = (f"{short(frame.x(times[at]))} {short(y(values[at]))}" for at in range(last + 1))
        tip = f"{name}: {label} {figure(values[last])} by {figure(times[last])} µs"
        frame.parts.append(_line("M" + "L".join(points), colour, dashes, tip))
        frame.parts.append(
            tag("circle", cx=frame.x(times[last]), cy=y(values[last]), r=3.5, fill=colour, tip=tip)
        )
    frame.mark(events)
    return frame.picture(f"{label} over time")


def grid(
    timeline: Timeline,
    label: str,
    names: Sequence[str],
    cell: Callable[[int, int], tuple[str, str, str | None]],
) -> Markup:
    """A row for each name. For a row and a column, `cell` gives a fill, words, and a stripe's fill."""
    pitch = min(20, max(12, 256 // len(names)))
    frame = Frame(timeline.axis, FULL, pitch * len(names), left=112)
    lefts, rights = ([frame.x(us) for us in edges.tolist()] for edges in (timeline.starts, timeline.ends))
    for row, name in enumerate(names):
        top, cells = frame.top + row * pitch, [cell(row, column) for column in range(len(timeline))]
        frame.parts.append(
            tag("rect", x=frame.left, y=top, width=frame.right - frame.left, height=pitch - 1, fill=svg.EMPTY)
        )
        frame.parts.append(text(frame.left - 7, top + pitch / 2 + 3.5, name, "end"))
        first = 0
        for column, (fill, words, stripe) in enumerate(cells):
            # Cells that are alike make one. A state lasts through a gap between samples; traffic does not.
            lasts = fill not in svg.RAMP
            if cells[column + 1 : column + 2] == [cells[column]] and (
                lasts or rights[column] == lefts[column + 1]
            ):
                continue
            left, right = (
                lefts[first],
                lefts[column + 1] if lasts and column + 1 < len(cells) else rights[column],
            )
            tip = f"{name}, {figure(timeline.starts[first])} to {figure(timeline.ends[column])} µs: {words}"
            if fill != svg.EMPTY:
                frame.parts.append(
                    tag("rect", x=left, y=top, width=right - left, height=pitch - 1, fill=fill, tip=tip)
                )
            if stripe:
                height = pitch * 2 // 5
                box = {"x": left, "y": top + pitch - 1 - height, "width": right - left, "height": height}
                frame.parts.append(tag("rect", fill=stripe, tip=tip, **box))
            first = column + 1
    frame.mark(timeline.events)
    return frame.picture(label)


def _told(series: Series, column: int) -> str:
    since = "" if series.floor is None else f"{figure(series.floor[column])} to "
    return f"{series.name}: {since}{figure(series.values[column])}"


def _line(outline: str, colour: str, dashes: str | None, tip: str | None = None) -> Markup:
    return tag("path", d=outline, stroke=colour, stroke_dasharray=dashes, class_="line", tip=tip)


def _steps(points: Sequence[tuple[float, float]]) -> str:
    """Each point is level with the one before, or right above or below it."""
    if not points:
        return ""
    moves = (
        (f"H{short(x)}" if x != x0 else "") + (f"V{short(y)}" if y != y0 else "")
        for (x0, y0), (x, y) in pairwise(points)
    )
    return f"M{short(points[0][0])} {short(points[0][1])}{''.join(moves)}"
