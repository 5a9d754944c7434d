"""Charts of a figure against a varied key, with its mean and spread over the seeds."""

from collections.abc import Callable
from statistics import fmean

from mrclab.errors import InputError
from mrclab.studies.plot import distributions, spread, words
from mrclab.studies.plot.chart import Axis, Chart, Mark, Series
from mrclab.studies.plot.distributions import OF_FLOWS, Selection
from mrclab.studies.stored.point import StoredPoint
from mrclab.studies.stored.quantities import BYTES, SHARE, Key
from mrclab.studies.stored.study import SEED, Study, completed, grouped, samples
from mrclab.studies.sweep.grid import VARIANT

_FAVOURITES = ("slowdown_p99", "step_us", "longest_time_us", "time_us", "last_finish_us")

Reader = Callable[[StoredPoint], float | None]


def trend(
    study: Study, whole: Study, figure: str | None, along: str | None, errors: str, selection: Selection
) -> Chart:
    name, y, read = _figure(study, figure or _favourite(study), selection)
    key = study.key(along) if along else _first_key(study)
    texts = [text for (text,) in grouped(study.points, [key])]
    x, places = _axis(key, texts, study)

    series = []
    for line in words.lines_of(study, whole, but=key):
        marks = []
        for (text,), points in grouped(line.points, [key]).items():
            values = samples([read(each) for each in points if each.path])
            lack = words.lack_of(points) or "no value" * (not values)
            mean, bar = fmean(values) if values else None, spread.error_bar(values, errors)
            marks.append(Mark(places[text], mean, bar, lack, f"seed {text}" if key.name == SEED else text))
        series.append(Series(line.label, line.style, sorted(marks, key=lambda mark: mark.x)))
    if all(mark.y is None for each in series for mark in each.marks) and study.ok:
        raise selection.nothing(OF_FLOWS[name][0]) if name in OF_FLOWS else InputError(f"no run has {name}")

    caption = "A mark is one run."
    if (seeds := len(study) // sum(len(each.marks) for each in series)) > 1:
        bars = f", and its bar {spread.MEANINGS[errors]}" if errors in spread.MEANINGS else ""
        caption = f"A mark is the mean over {seeds:,} seeds{bars}."
    return Chart(f"{name}-by-{key.name}", "lines" if _is_scale(key) else "bars", x, y, series, caption)


def _favourite(study: Study) -> str:
    figures = study.figures
    found = (each for end in _FAVOURITES for each in figures if each.endswith(f".{end}"))
    if not figures:
        raise InputError("no run has results to draw")
    return next(found, figures[0])


def _figure(study: Study, name: str, selection: Selection) -> tuple[str, Axis, Reader]:
    figures = study.figures
    stored = [each for each in figures if each.endswith(f".{name}")]
    if name in OF_FLOWS and (len(stored) != 1 or selection != Selection()):
        measure, statistic = OF_FLOWS[name]
        return (
            name,
            distributions.axis_of(name),
            lambda point: distributions.statistic(selection.samples([point], measure), statistic),
        )
    column = completed(name, figures, "figure")
    last = column.rpartition(".")[2]
    if selection != Selection():
        raise InputError(
            "--entry and --sizes choose flows, so they need a -y such as slowdown_p99 or time_mean"
        )
    if last in OF_FLOWS and sum(each.endswith(f".{last}") for each in figures) == 1:
        axis = distributions.axis_of(last)
    else:
        axis = Axis(words.figure_label(column, figures))
    scale = 100 if last in words.SHARES else 1
    return column, axis, lambda point: None if (value := point.value(column)) is None else scale * value


def _first_key(study: Study) -> Key:
    """Numbers make a better axis than words, and variants the best lines."""
    keys = sorted(words.varying(study), key=lambda key: (not key.numeric, key.name == VARIANT))
    return next(iter([*keys, *study.axes.values()]), None) or study.key(SEED)


def _is_scale(key: Key) -> bool:
    return key.numeric and key.name != SEED


def _axis(key: Key, texts: list[str], study: Study) -> tuple[Axis, dict[str, float]]:
    """Also where each value stands on it."""
    label = words.key_label(key, study)
    if not _is_scale(key):
        places = {text: float(place) for place, text in enumerate(texts)}
        return Axis(
            "" if key.name == VARIANT else label, ticks={x: text for text, x in places.items()}
        ), places
    places = {text: float(key.values[text] or 0) * (100 if key.unit == SHARE else 1) for text in texts}
    log = len(places) > 2 and 0 < 16 * min(places.values()) <= max(places.values())
    ticks = {x: text if key.unit == BYTES else f"{x:,.10g}" for text, x in places.items()}
    return Axis(label, log=log, in_bytes=key.unit == BYTES, ticks=ticks), places
