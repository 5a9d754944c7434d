"""`mrclab plot`."""

import math
import re
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrclab.cli.root import app, exit_status
from mrclab.cli.studies import KindOption, StudyArgument, WhereOption, narrowed, note, read_study
from mrclab.errors import InputError
from mrclab.terminal import plain

if TYPE_CHECKING:
    from mrclab.studies.plot.chart import Axis

_LOOK = "Looks"


class Measure(StrEnum):
    SLOWDOWN = "slowdown"
    TIME = "time"
    GOODPUT = "goodput"
    STEP = "step"


class Errors(StrEnum):
    SD = "sd"
    CI95 = "ci95"
    RANGE = "range"
    NONE = "none"


class Log(StrEnum):
    X = "x"
    Y = "y"
    XY = "xy"
    NONE = "none"


def _look(metavar: str, words: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=words, rich_help_panel=_LOOK)


@app.command(
    epilog="There is a line for each setting of the other varied keys, up to 16. Failed runs are marked."
)
def plot(
    directory: StudyArgument,
    figure: Annotated[
        str | None,
        typer.Option(
            "-y",
            "--figure",
            metavar="FIGURE",
            help="Any column of 'export DIR runs', such as resent. Or slowdown, time, goodput or step,"
            " followed by _mean, _p50, _p95, _p99 or _max. By default, the first that the runs "
            "have of p99 slowdown (of Poisson entries), step time and completion time.",
        ),
    ] = None,
    along: Annotated[
        str | None,
        typer.Option(
            "-x",
            "--against",
            metavar="KEY",
            help="A varied key. One whose values are not numbers gives bars, and so does seed.",
            show_default="the first with numbers",
        ),
    ] = None,
    cdf: Annotated[
        Measure | None, typer.Option(help="Draw the CDF of this instead, as is the default for a single run.")
    ] = None,
    tail: Annotated[
        bool, typer.Option("--tail", help="With --cdf: the share above each value, on a log axis.")
    ] = False,
    by_size: Annotated[
        bool,
        typer.Option(
            "--by-size",
            help="Draw -y against the flows' size, in up to ten bins with about as many flows each. A "
            "bin is drawn at its largest size.",
        ),
    ] = False,
    where: WhereOption = None,
    entry: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="Only the flows of this entry. By default, the first that the runs have of: Poisson "
            "entries, all flows, collectives, and each trace as a whole.",
        ),
    ] = None,
    sizes: Annotated[
        str | None, typer.Option(metavar="A:B", help="Only flows above A and up to B, as in :10kB or 1MB:.")
    ] = None,
    errors: Annotated[
        Errors,
        typer.Option(
            help="The bars around the mean of the seeds: the sample standard deviation, the mean's 95 "
            "% interval by Student's t, the range, or none."
        ),
    ] = Errors.SD,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="FILE",
            help="A .pdf, .svg or .png. It replaces any file of that name.",
            show_default="a PDF in DIR/plots",
        ),
    ] = None,
    kind: KindOption = None,
    log: Annotated[Log | None, _look("x|y|xy|none", "The log axes. By default x, if it spans much.")] = None,
    xlim: Annotated[
        str | None,
        _look("A:B", "The ends of the x axis, in its unit; sizes in bytes. Either may be left out."),
    ] = None,
    ylim: Annotated[str | None, _look("A:B", "The same for y.")] = None,
    xlabel: Annotated[str | None, _look("TEXT", "Replace the name of the x axis.")] = None,
    ylabel: Annotated[str | None, _look("TEXT", "The same for y.")] = None,
    title: Annotated[str | None, _look("TEXT", "A title above the chart.")] = None,
    inches: Annotated[
        str | None, _look("WxH", "Its size. By default 3.33 wide, one column of a paper.")
    ] = None,
) -> None:
    """Draw a run, a comparison or a sweep as a PDF, SVG or PNG.

    Only seeds are ever taken together. A CDF and --by-size pool the flows of all seeds, and have no error
    bars. Percentiles are by nearest rank, so the p99 of fewer than 100 flows is their maximum. Lines with
    error bars are shifted sideways a little, so that no bar hides another.

    A PDF embeds its TrueType font, an SVG has its letters as outlines, and a PNG has 300 dots an inch. Lines
    and bars can be told apart in grey, and a variant keeps its look under `--where`. The same data and
    matplotlib give the same bytes, whatever your `matplotlibrc` says.

    Missing data gets a cross above the frame and a note, and the exit status stays 0. If a seed lacks the
    figure, as when a flow failed, the line has a gap, because the mean of the others would flatter. So does a
    0 on a log axis. A seed that broke off or has not run is left out of the mean. A CDF with failed flows
    stops short of 1.
    """
    with exit_status():
        from mrclab.results.output import write_whole
        from mrclab.studies.plot import distributions, drawing, trends, words
        from mrclab.studies.stored.study import Kind, some

        form = out.suffix[1:].lower() if out else "pdf"
        if form not in drawing.FORMATS:
            raise InputError(f"--out {out}: name a file that ends in .pdf, .svg or .png")
        if cdf and (figure or along or by_size):
            raise InputError("--cdf takes none of -x, -y and --by-size")
        if tail and not cdf:
            raise InputError("--tail needs --cdf")
        if by_size and (
            along or (figure and figure not in distributions.OF_FLOWS) or "step" in (figure or "")
        ):
            raise InputError(
                "--by-size takes no -x, and a -y such as slowdown_p99, slowdown_mean or time_p50"
            )
        size_in, selection = _inches(inches), distributions.Selection(entry, _sizes(sizes))

        whole = read_study(directory, kind)
        study = narrowed(whole, where)
        if study.kind is Kind.RUN and not (cdf or figure or along or by_size):
            cdf = Measure.SLOWDOWN if study.points[0].read().results.arrivals else Measure.TIME
        if cdf:
            chart = distributions.cdf(list(words.lines_of(study, whole)), cdf, selection, tail=tail)
        elif by_size:
            chart = distributions.by_size(
                list(words.lines_of(study, whole)), figure or "slowdown_p99", selection
            )
        else:
            chart = trends.trend(study, whole, figure, along, errors, selection)
        x, y = _adjusted(chart.x, "x", log, xlim, xlabel), _adjusted(chart.y, "y", log, ylim, ylabel)
        chart = replace(chart, x=x, y=y)

        content = drawing.rendered(chart, form, size_in, title)
        name = "-".join([chart.name, *(where or ()), *filter(None, [entry, sizes])])
        out = out or study.directory / "plots" / (re.sub(r"[^\w.=%-]+", "_", name)[:200] + ".pdf")
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            write_whole(out, content)
        except OSError as error:
            raise InputError(f"Cannot write {out}: {error.strerror}") from None
        if chart.lacks:
            note(f"the plot is incomplete, and says so:{some(chart.lacks)}")
        print(plain(f"{chart.caption}\nWrote {out}"))


def _adjusted(axis: "Axis", name: str, log: Log | None, limits: str | None, label: str | None) -> "Axis":
    axis = replace(
        axis, log=axis.log if log is None else name in log, label=axis.label if label is None else label
    )
    if limits is None:
        return axis
    try:
        low, high = (float(each) if each.strip() else None for each in limits.split(":"))
        ends = [each for each in (0 if axis.log else None, low, high) if each is not None]
        if not all(map(math.isfinite, ends)) or ends != sorted(set(ends)):
            raise ValueError
    except ValueError:
        raise InputError(
            f"--{name}lim {limits}: write rising numbers, such as 1:20; above 0 for a log axis"
        ) from None
    return replace(axis, limits=(low, high))


def _sizes(text: str | None) -> tuple[int, float] | None:
    from mrclab.scenario.invalid import Invalid
    from mrclab.scenario.units import parse_size

    if text is None:
        return None
    low, colon, high = text.partition(":")
    try:
        if not colon:
            raise Invalid("write a range such as 10kB:1MB, :10kB or 1MB:")
        return parse_size(low) if low else -1, parse_size(high) if high else math.inf
    except Invalid as error:
        raise InputError(f"--sizes {text}: {error}") from None


def _inches(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+\.?\d*)x(\d+\.?\d*)", text)
    if not match or not all(1 <= float(each) <= 20 for each in match.groups()):
        raise InputError(f"--inches {text}: write a width and a height from 1 to 20, such as 7x2.5")
    return float(match[1]), float(match[2])
