"""Names for axes and lines, and the lines that a study's keys make."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mrclab.errors import InputError
from mrclab.studies.stored.point import StoredPoint
from mrclab.studies.stored.quantities import BYTES, MICROSECONDS, SHARE, Key
from mrclab.studies.stored.study import Study, grouped, typed
from mrclab.studies.sweep.grid import VARIANT

MOST_LINES = 16
SHARES = ("gpu_idle", "offered_load")
"""The figures that are drawn in per cent."""

_SPELLINGS = {each.lower(): each for each in ("MTU", "GPU", "ECN", "QPs", "EVs", "PFC", "RTT", "NIC", "NICs")}
_FIGURES = {
    "gbps": "goodput",
    "bus_gbps": "bus bandwidth",
    "step_us": "step time",
    "gbps_sent": "sending rate",
}


class Line(NamedTuple):
    label: str
    style: int
    points: list[StoredPoint]


def lines_of(study: Study, whole: Study, but: Key | None = None) -> Iterator[Line]:
    """One for each setting of the other keys: only seeds are ever taken together.

    `study` is a part of `whole`. A line looks the same in every part that has it.
    """
    keys = [key for key in varying(study) if key is not but]
    groups = grouped(study.points, keys)
    if len(groups) > MOST_LINES:
        raise InputError(
            f"this would be {len(groups):,} lines, and {MOST_LINES} can be told apart. "
            f"Choose some with --where, such as --where {keys[-1].name}={next(iter(groups))[-1]}"
        )
    styled = keys or [key for key in varying(whole) if key.name == VARIANT and key is not but]
    order = list(grouped(whole.points, styled))
    for place, (values, points) in enumerate(groups.items()):
        style = (
            order.index(tuple(typed(points[0], key) for key in styled)) if len(order) <= MOST_LINES else place
        )
        parts = (
            value
            if key.name == VARIANT or (len(keys) == 1 and value[:1].isalpha() and key.read is str)
            else f"{_short(key, study)} {value}"
            for key, value in zip(keys, values, strict=True)
        )
        yield Line(", ".join(parts), style, points)


def varying(study: Study) -> list[Key]:
    return [key for key in study.axes.values() if len(grouped(study.points, [key])) > 1]


def key_label(key: Key, study: Study) -> str:
    """Sizes have their units at the ticks."""
    unit = (
        {SHARE: "%", MICROSECONDS: "µs", BYTES: None}.get(key.unit or "", key.unit) if key.numeric else None
    )
    return _capital(_short(key, study)) + (f" ({unit})" if unit else "")


def figure_label(column: str, others: Sequence[str]) -> str:
    subject, _, figure = column.rpartition(".")
    parts = figure.split("_")
    unit = "µs" if "us" in parts else "Gb/s" if "gbps" in parts else "%" if figure in SHARES else None
    words = _FIGURES.get(figure) or _spelt(figure.removesuffix("_us").replace("gbps", "goodput"))
    if subject == "Data packets":
        words = f"{subject} {words}"
    elif subject == "NICs" or sum(each.endswith(f".{figure}") for each in others) > 1:
        return f"{subject}: {words}" + (f" ({unit})" if unit else "")
    return _capital(words) + (f" ({unit})" if unit else "")


def lack_of(points: Sequence[StoredPoint]) -> str:
    """How many of these runs are not `ok`, and in what way."""
    words = {"failed": "failed", "error": "broke off", "missing": "missing"}
    counts = Counter(words.get(each.status, each.status) for each in points if each.status != "ok")
    if len(points) == 1:
        return "".join(f"run {word}" for word in counts)
    return ", ".join(f"{count:,} of {len(points):,} runs {word}" for word, count in counts.items())


def _short(key: Key, study: Study) -> str:
    last = key.name.rpartition(".")[2]
    alike = sum(each.rpartition(".")[2] == last for each in study.axes)
    return key.name if alike > 1 or last.isdigit() else _spelt(last)


def _spelt(name: str) -> str:
    return " ".join(_SPELLINGS.get(word, word) for word in name.split("_"))


def _capital(words: str) -> str:
    return words[:1].upper() + words[1:]
