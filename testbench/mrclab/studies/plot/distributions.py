"""Charts of single flows, collectives and steps. A line has those of all its seeds together."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mrclab.errors import InputError
from mrclab.experiment.statistics import nearest_rank, percentiles
from mrclab.report import tables
from mrclab.report.analysis.run import Run
from mrclab.report.listings import STATISTICS, measured_flows
from mrclab.results import FlowResult
from mrclab.scenario.invalid import quoted
from mrclab.studies.plot.chart import Axis, Chart, Mark, Series
from mrclab.studies.plot.words import Line, lack_of
from mrclab.studies.stored.point import StoredPoint

MEASURES = {
    "slowdown": ("Slowdown", ""),
    "time": ("Completion time", " (µs)"),
    "goodput": ("Goodput", " (Gb/s)"),
    "step": ("Step time", " (µs)"),
}
OF_FLOWS = {f"{measure}_{each}": (measure, each) for measure in MEASURES for each in STATISTICS}
"""The figures that can be worked out from any run, for any entry and any sizes."""
_BINS = 10


class Sample(NamedTuple):
    size: int
    value: float | None
    """None if it failed."""


@dataclass(frozen=True)
class Selection:
    entry: str | None = None
    sizes: tuple[int, float] | None = None
    """Above the first, and up to the second."""

    def samples(self, points: Sequence[StoredPoint], measure: str) -> list[Sample]:
        low, high = self.sizes or (-1, float("inf"))
        found = (each for point in points if point.path for each in self._of(point.read(), measure))
        return [each for each in found if low < each.size <= high]

    def nothing(self, measure: str) -> InputError:
        which = f" of the entry {quoted(self.entry)}" * bool(self.entry) + " of these sizes" * bool(
            self.sizes
        )
        what = {"step": "training step", "time": "flow, collective or trace"}.get(measure, "flow")
        return InputError(f"no run has a {what}{which} to draw")

    def _of(self, run: Run, measure: str) -> Iterator[Sample]:
        """Without an entry: the random arrivals, or else all flows, the collectives, or the traces."""
        if measure == "step":
            for job in run.results.training:
                if self.entry in (None, job.id):
                    times = [*job.step_times_us, *[None] * (job.steps - len(job.step_times_us))]
                    yield from (Sample(0, each) for each in times)
            return
        entries = {self.entry} if self.entry else {each.id for each in run.results.arrivals}
        flows = [flow for entry, flow in measured_flows(run) if not entries or entry in entries]
        for flow in flows:
            if (value := _measured(flow, measure)) is not None or not flow.ok:
                yield Sample(flow.bytes, value if flow.ok else None)
        for each in run.results.collectives if measure == "time" and not flows else ():
            if not self.entry or f"{each.id}.".startswith(f"{self.entry}."):
                yield Sample(each.bytes, tables.duration(each) if each.ok else None)
        for trace in run.results.traces if measure == "time" and not flows else ():
            if self.entry == trace.id or not (self.entry or run.results.collectives):
                yield Sample(trace.bytes, tables.duration(trace) if trace.ok else None)


def _measured(flow: FlowResult, measure: str) -> float | None:
    return {"slowdown": flow.slowdown, "time": tables.duration(flow), "goodput": flow.goodput_gbps}[measure]


def statistic(samples: Sequence[Sample], name: str) -> float | None:
    """None if any failed: the survivors alone would flatter."""
    values = [each.value for each in samples if each.value is not None]
    return getattr(percentiles(values), name) if values and len(values) == len(samples) else None


def axis_of(figure: str) -> Axis:
    measure, name = OF_FLOWS[figure]
    title, unit = MEASURES[measure]
    return Axis(f"{title}, {name}{unit}")


def cdf(lines: Sequence[Line], measure: str, selection: Selection, *, tail: bool) -> Chart:
    """What failed counts as never done, so its line stops short of 1."""
    series, found = [], False
    for line in lines:
        samples = selection.samples(line.points, measure)
        values, marks = sorted(each.value for each in samples if each.value is not None), []
        for done, value in [*((0, each) for each in values[:1]), *enumerate(values, start=1)]:
            marks.append(Mark(value, (len(samples) - done if tail else done) / len(samples)))
        lacks = [lack_of(line.points), _failed(samples), "nothing to draw" * (not samples)]
        series.append(Series(line.label, line.style, marks, ", ".join(filter(None, lacks))))
        found |= bool(samples)
    if not found:
        raise selection.nothing(measure)
    xs = [mark.x for each in series for mark in each.marks]
    x = Axis("".join(MEASURES[measure]), log=bool(xs) and 0 < 30 * min(xs) <= max(xs))
    y = Axis("Share above" if tail else "CDF", log=tail)
    name = f"{measure}-{'tail' if tail else 'cdf'}"
    return Chart(name, "steps", x, y, series, "Each line has the samples of all its seeds together.")


def by_size(lines: Sequence[Line], figure: str, selection: Selection) -> Chart:
    """All lines have the same bins, each with about as many flows, and each drawn at its largest size."""
    measure, name = OF_FLOWS[figure]
    samples = [selection.samples(line.points, measure) for line in lines]
    if not (sizes := sorted(each.size for own in samples for each in own)):
        raise selection.nothing(measure)
    limits = sorted({nearest_rank(sizes, 1000 * (place + 1) // _BINS) for place in range(_BINS)})
    series = []
    for line, own in zip(lines, samples, strict=True):
        bins: list[list[Sample]] = [[] for _ in limits]
        for each in own:
            bins[bisect_left(limits, each.size)].append(each)
        marks = [
            Mark(x, statistic(it, name), None, _failed(it), tables.size(int(x)))
            for x, it in zip(limits, bins, strict=True)
            if it
        ]
        series.append(
            Series(line.label, line.style, marks, lack_of(line.points) or "nothing to draw" * (not own))
        )
    x = Axis("Flow size", log=limits[0] > 0, in_bytes=True)
    caption = (
        f"A mark is the {name} of the flows of all seeds up to its size, and above that of the mark before."
    )
    return Chart(f"{figure}-by-size", "lines", x, axis_of(figure), series, caption)


def _failed(samples: Sequence[Sample]) -> str:
    failed = sum(each.value is None for each in samples)
    return f"{failed:,} of {len(samples):,} samples failed" if failed else ""
