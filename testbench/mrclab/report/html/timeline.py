"""The time axis that all of a report's charts share: what it leaves out, its columns, and its events."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mrclab.report.analysis.run import Run
from mrclab.report.html.axes import Axis, Span, figure
from mrclab.results.recording import Recording, Table
from mrclab.scenario.units import US

MOST_COLUMNS = 120
MOST_BREAKS = 3
MOST_EVENTS = 24
_MARGIN_RTTS = 15
"""Shown of a time in which nothing is delivered: enough for the first timeouts."""


@dataclass(frozen=True)
class Event:
    mark: str
    """Such as F1 for the first fault, and A1 for the first action."""
    words: str
    at_us: float
    until_us: float | None = None

    @property
    def is_fault(self) -> bool:
        return self.mark.startswith("F")


def events_of(run: Run) -> list[Event]:
    faults = [
        Event(f"F{place}", f"{each.id}: {each}", each.at_ps / US, each.until_ps and each.until_ps / US)
        for place, each in enumerate(run.scenario.link_faults(), start=1)
    ]
    actions = enumerate(run.scenario.actions, start=1)
    return faults + [Event(f"A{place}", str(each), each.at_ps / US) for place, each in actions]


class Timeline:
    """A *column* is one sample, or several in a row."""

    def __init__(self, run: Run, recording: Recording) -> None:
        starts, ends = (recording.samples[key] / 1e3 for key in ("start_ns", "end_ns"))
        events = sorted(
            (each for each in events_of(run) if each.at_us <= ends[-1]), key=lambda each: each.at_us
        )
        self.events = events[:MOST_EVENTS]

        self.placed = np.zeros(len(starts))
        """The bytes of each sample."""
        self.placed[recording.progress["sample"]] = np.diff(recording.progress["placed_bytes"], prepend=0)
        eventful = [*zip(starts[self.placed > 0], ends[self.placed > 0], strict=True)]
        eventful += [
            (us, us) for each in self.events for us in (each.at_us, each.until_us or 0) if us <= ends[-1]
        ]
        eventful += [(each.start_us, each.start_us) for each in run.transfers if each.result.start_us]
        spans = _spans(eventful, float(ends[-1]), _MARGIN_RTTS * run.results.base_rtt_us)
        self.axis = Axis("Time (µs)", spans)
        self.end_us = float(ends[-1])

        width = sum(high - low for low, high in spans) / MOST_COLUMNS
        period = max(ends[0] - starts[0], 1e-3)
        shown = np.any([(ends > low) & (starts < high) for low, high in spans], axis=0)
        keys = (starts[shown] + 1e-4) // (period * np.ceil(width / period))
        _, firsts, columns, counts = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        self._column_of = np.full(len(starts), -1)
        self._column_of[shown] = columns
        self.starts: NDArray[np.float64] = starts[shown][firsts]
        self.ends: NDArray[np.float64] = ends[shown][firsts + counts - 1]

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def note(self) -> str | None:
        spans = self.axis.spans
        left_out = zip(
            (high for _, high in spans), [*(low for low, _ in spans[1:]), self.end_us], strict=True
        )
        gaps = [f"from {figure(since)} to {figure(until)} µs" for since, until in left_out if until > since]
        return f"Nothing was delivered {' or '.join(gaps)}, which the charts leave out." if gaps else None

    def shown(self, rows: Table) -> tuple[Table, NDArray[np.intp]]:
        """Those of the rows that are in a column, and the column of each."""
        columns = self._column_of[rows["sample"]]
        return rows[columns >= 0], columns[columns >= 0]

    def is_shown(self, samples: NDArray[np.integer]) -> NDArray[np.bool_]:
        return self._column_of[samples] >= 0

    def next_columns(self, samples: NDArray[np.integer]) -> NDArray[np.intp]:
        """The column of each, or the first that follows it. That may be one past the last."""
        columns = np.where(self._column_of < 0, len(self), self._column_of)
        return np.minimum.accumulate(columns[::-1])[::-1][samples]

    def sums(self, samples: NDArray[np.integer], values: NDArray) -> NDArray[np.float64]:
        return np.bincount(self._column_of[samples] + 1, values, len(self) + 1)[1:].astype(float)

    def gbps(self, samples: NDArray[np.integer], counts: NDArray) -> NDArray[np.float64]:
        """From counts of bytes."""
        return 8e-3 * self.sums(samples, counts) / (self.ends - self.starts)

    def during(self, column: int) -> str:
        return f"{figure(self.starts[column])} to {figure(self.ends[column])} µs"


def _spans(eventful: list[Span], end_us: float, margin_us: float) -> list[Span]:
    """All of the run, but for the few gaps that would squeeze the rest together."""
    gaps, reached = [], 0.0
    for start, end in [*sorted(eventful), (end_us + margin_us / 10, end_us)]:
        if start - margin_us / 10 > reached + margin_us:
            gaps.append((reached + margin_us, min(start - margin_us / 10, end_us)))
        reached = max(reached, end)
    gaps = sorted(gaps, key=lambda gap: gap[0] - gap[1])[:MOST_BREAKS]
    while gaps and gaps[-1][1] - gaps[-1][0] < end_us - sum(high - low for low, high in gaps):
        gaps.pop()
    edges = [0.0, *(float(edge) for gap in sorted(gaps) for edge in gap), end_us]
    return [(low, high) for low, high in zip(edges[::2], edges[1::2], strict=True) if high - low > 1e-6]
