"""The time axis that all of a page's charts share: its columns, its busy stretches, and its events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrclab.report.analysis.run import Run
from mrclab.report.html.library import literal
from mrclab.results.recording import Recording
from mrclab.scenario import LinkFault
from mrclab.scenario.units import US

MOST_COLUMNS = 600
MOST_GAPS = 400
MOST_EVENTS = 24
MOST_PERIODS = 500
"""That are marked of one fault."""
_PERIODS_SEARCHED = 200_000
_MARGIN_RTTS = 15
"""Shown of a time in which nothing is delivered: enough for the first timeouts."""

Span = tuple[float, float]
Period = tuple[float, float | None]


@dataclass(frozen=True)
class Event:
    mark: str
    """Such as F1 for the first fault, and A1 for the first action."""
    words: str
    cause: LinkFault | float
    """An action has only its time."""

    @property
    def is_fault(self) -> bool:
        return isinstance(self.cause, LinkFault)

    def periods(self, end_us: float) -> list[Period]:
        """Those that began by then."""
        cause = self.cause
        periods = fault_periods(cause, end_us) if isinstance(cause, LinkFault) else [(cause, None)]
        return [each for each in islice(periods, _PERIODS_SEARCHED) if each[0] <= end_us]


def fault_periods(fault: LinkFault, end_us: float) -> Iterator[Period]:
    """When it began and ended, each time that it did. None is never."""
    for start_ps, until_ps in fault.periods(round(end_us * US) + 1):
        yield start_ps / US, None if until_ps is None else until_ps / US


def events_of(run: Run) -> list[Event]:
    faults = enumerate(run.scenario.link_faults(), start=1)
    actions = enumerate(run.scenario.actions, start=1)
    return [
        *(Event(f"F{place}", f"{each.id}: {each}", each) for place, each in faults),
        *(Event(f"A{place}", str(each), each.at_ps / US) for place, each in actions),
    ]


class Timeline:
    """Its *columns* cover the run. Each is one sample, several in a row, or a gap without any."""

    def __init__(self, run: Run, recording: Recording) -> None:
        starts, ends = recording.samples["start_ns"], recording.samples["end_ns"]
        gaps = starts - np.append(0, ends)[:-1]
        after_gap = np.argsort(-gaps, kind="stable")[: min(MOST_GAPS, np.count_nonzero(gaps > 0))]
        end = max(ends.max(initial=1), recording.spans["end_ns"].max(initial=1))
        firsts = starts[:: len(starts) // MOST_COLUMNS + 1]
        edges = np.unique([0, *firsts, *starts[after_gap], *(starts - gaps)[after_gap], *ends[-1:], end])
        self.edges: NDArray[np.float64] = edges / 1e3
        self.column_of = np.searchsorted(edges[:-1], starts, "right") - 1
        """By sample."""

        placed = np.diff(recording.progress["placed_bytes"], prepend=0)
        self.placed = self.sums(recording.progress["sample"], placed)
        """The bytes of each column."""
        self.events = events_of(run)

        delivering = recording.progress["sample"][placed > 0]
        posts = [each.start_us for each in run.transfers if each.result.start_us is not None]
        margin_us = _MARGIN_RTTS * run.results.base_rtt_us
        self.busy = united(
            np.concatenate([starts[delivering] / 1e3, recording.spans["start_ns"] / 1e3, posts])
            - margin_us / 10,
            np.concatenate([ends[delivering] / 1e3, recording.spans["end_ns"] / 1e3, posts]) + margin_us,
        )
        """The starts and the ends of the times in which something was posted, computed or delivered."""

    def __len__(self) -> int:
        return len(self.edges) - 1

    def sums(self, samples: NDArray[np.integer], values: NDArray) -> NDArray[np.float64]:
        return np.bincount(self.column_of[samples], values, len(self)).astype(float)

    def per_us(self, sums: NDArray[np.float64]) -> NDArray[np.float64]:
        return sums / np.diff(self.edges)


def united(starts: NDArray, ends: NDArray) -> tuple[NDArray, NDArray]:
    """The same times, as intervals in order that do not overlap."""
    order = np.argsort(starts, kind="stable")
    starts, reached = starts[order], np.maximum.accumulate(ends[order])
    first = starts > np.append(-np.inf, reached)[:-1]
    return starts[first], reached[np.roll(first, -1)]


class TimeAxis:
    """Of one run, or of several that are drawn together."""

    def __init__(self, timelines: Sequence[Timeline]) -> None:
        self.end_us = max(float(each.edges[-1]) for each in timelines)
        busy = united(*(np.concatenate([each.busy[side] for each in timelines]) for side in (0, 1)))
        self.stretches = _stretches(busy[0].clip(0, self.end_us), busy[1].clip(0, self.end_us), self.end_us)

        def placed(stretch: Span) -> float:
            sums = (np.interp(stretch, each.edges, np.append(0, each.placed.cumsum())) for each in timelines)
            return sum(until - since for since, until in sums)

        self.opening = max(self.stretches, key=placed)
        shared = [each for each in timelines[0].events if all(each in own.events for own in timelines[1:])]
        began = [(each, periods) for each in shared if (periods := each.periods(self.end_us))]
        self._events = sorted(began, key=lambda each: each[1][0][0])[:MOST_EVENTS]

    @property
    def events(self) -> list[Event]:
        return [each for each, _ in self._events]

    @property
    def note(self) -> str | None:
        if self.opening == (0, self.end_us):
            return None
        since, until = self.opening
        which = "the busiest stretch" if len(self.stretches) > 1 else "the part in which something happened"
        return f"The charts open on {which}: {since:,.0f} to {until:,.0f} µs of {self.end_us:,.0f}."

    def to_data(self) -> dict[str, Any]:
        def marked(periods: list[Period]) -> list[Period]:
            """From the opening stretch on, and then those before it."""
            return sorted(periods, key=lambda each: (each[1] or np.inf) < self.opening[0])[:MOST_PERIODS]

        events = [
            {"mark": each.mark, "words": literal(each.words), "fault": each.is_fault, "periods": marked(own)}
            for each, own in self._events
        ]
        return {"end": self.end_us, "stretches": self.stretches, "opening": self.opening, "events": events}


def _stretches(starts: NDArray[np.float64], ends: NDArray[np.float64], end_us: float) -> list[Span]:
    """All of the run, but for the waits that are each longer than all that remains together."""
    since, until = np.append(0, ends), np.append(starts, end_us)
    longest = np.argsort(since - until, kind="stable")
    waits = (until - since)[longest]
    count = np.flatnonzero(waits >= end_us - waits.cumsum()).max(initial=-1) + 1
    left_out = np.sort(longest[:count])
    edges = zip([0.0, *until[left_out].tolist()], [*since[left_out].tolist(), end_us], strict=True)
    return [(low, high) for low, high in edges if high > low] or [(0, end_us)]
