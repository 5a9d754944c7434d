"""The page of a sweep."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from markupsafe import Markup

from mrclab.report.comparison import Row
from mrclab.report.html.axes import Axis
from mrclab.report.html.charts import HALF, Figure, Key, styled
from mrclab.report.html.frame import Frame
from mrclab.report.html.page import Page, micro, render
from mrclab.report.html.svg import short, tag, text
from mrclab.results.names import REPORT
from mrclab.studies.sweep.grid import VARIANT, named
from mrclab.studies.sweep.table import Setting, SweepTable

MOST_CURVES = 18
"""So many can be told apart."""
MOST_CHARTS = 24


class _Steps(Axis):
    """Values may be words, so they stand evenly apart and bring their own labels."""

    def ticks(self, most: int) -> list[float]:
        return []


def sweep_page(table: SweepTable, name: str) -> Page:
    word, verdict = table.verdict
    return render(
        "sweep.html", name=name, table=table, word=word, verdict=verdict, figures=_figures(table), own=REPORT
    )


def _figures(table: SweepTable) -> list[Figure]:
    """Along the first key that has several values, with a curve for each setting of the others."""
    keys = sorted((key for key, values in table.axes.items() if len(values) > 1), key=VARIANT.__eq__)
    if not keys:
        return []
    curves: dict[str, list[Setting]] = {}
    for setting in table.settings:
        curves.setdefault(named({key: setting.values[key] for key in keys[1:]}), []).append(setting)
    shown = dict(list(curves.items())[:MOST_CURVES])
    legend = [Key(name, styled(at)[0], dashes=styled(at)[1]) for at, name in enumerate(shown) if name]
    note = f"The first {len(shown)} of {len(curves):,} curves." if len(shown) < len(curves) else None
    return [
        Figure(f"{column[0]}: {micro(column[1])}", "runs", [_chart(column, keys[0], shown)], legend, note)
        for column in table.telling[:MOST_CHARTS]
        if any(each.samples(column) for curve in shown.values() for each in curve)
    ]


def _chart(column: Row, key: str, curves: Mapping[str, Sequence[Setting]]) -> Markup:
    steps = [each.values[key] for each in next(iter(curves.values()))]
    frame = Frame(_Steps(key, [(-0.5, len(steps) - 0.5)]), HALF, 170)
    most = max(value for curve in curves.values() for each in curve for value in each.samples(column))
    y = frame.vertical(Axis.up_to(micro(column[1]), most))
    room = (frame.right - frame.left) / len(steps)
    every = 1 + int(6.5 * min(16, max(map(len, steps))) / room)
    for at, step in list(enumerate(steps))[::every]:
        label = step if len(step) <= 16 else f"…{step[-15:]}"
        frame.parts.append(text(frame.x(at), frame.bottom + 17, label, "middle", tip=step))
    for place, curve in enumerate(curves.values()):
        (colour, dashes), outline, pen = styled(place), "", "M"
        # Side by side, so that no curve's bars hide another's.
        shift = (place - (len(curves) - 1) / 2) * min(4, room / 2 / len(curves))
        for at, setting in enumerate(curve):
            if not (samples := setting.samples(column)):
                pen = "M"
                continue
            x, mean = frame.x(at) + shift, y(fmean(samples))
            outline, pen = f"{outline}{pen}{short(x)} {short(mean)}", "L"
            bar = f"M{short(x)} {short(y(min(samples)))}V{short(y(max(samples)))}"
            tip = f"{named(setting.values)}: {setting.cell(column)}"
            frame.parts.append(tag("path", d=bar, stroke=colour))
            frame.parts.append(tag("circle", cx=x, cy=mean, r=3.5, fill=colour, tip=tip))
        frame.parts.append(tag("path", d=outline, stroke=colour, stroke_dasharray=dashes, class_="line"))
    return frame.picture(f"{column[1]} by {key}")
