"""One sweep in one directory: what is there is kept, what is missing is run, and all is tabled."""

from collections.abc import Callable, Sequence
from pathlib import Path

from mrclab.progress import Progress
from mrclab.report import tables
from mrclab.studies.sweep.grid import Point
from mrclab.studies.sweep.outcome import Broken, Finished, Keep
from mrclab.studies.sweep.parcel import Parcel
from mrclab.studies.sweep.store import Store
from mrclab.studies.sweep.table import Line


class Campaign:
    def __init__(self, points: Sequence[Point], out: Path, progress: Progress) -> None:
        """`out` has been claimed."""
        self._points, self._progress, self._store = points, progress, Store(out)
        self.missing = {each.parcel.key: each for each in points if not self._store.finding(each)}
        """Two spellings of one setting are run once."""
        self._broken: dict[str, Broken] = {}
        self._done = 0
        if changes := self._store.changes(points):
            what = " and ".join(sorted(changes))
            progress.say(f"Stored points are left unused, and run again: {what} have changed since.")
        stored = sum(each.parcel.key not in self.missing for each in points)
        progress.say(
            f"{tables.count(len(points), 'point')}: {stored:,} stored, {len(self.missing):,} to run."
        )

    def run(self, place: Callable[[Sequence[Parcel], Keep], None]) -> None:
        """`place` runs parcels somewhere, and tells what becomes of each."""
        if self.missing:
            place([each.parcel for each in self.missing.values()], self._keep)

    def lines(self) -> list[Line]:
        return list(map(self._line, self._points))

    def _line(self, point: Point) -> Line:
        return Line(point, self._store.finding(point) or self._broken.get(point.parcel.key))

    def _keep(self, parcel: Parcel, outcome: Finished | Broken) -> None:
        point = self.missing[parcel.key]
        if isinstance(outcome, Finished):
            self._store.keep(point, outcome)
            for remark in outcome.remarks:
                self._progress.say(f"{point}: {remark}")
        else:
            self._broken[parcel.key] = outcome
        self._done += 1
        line = self._line(point)
        why = ": " + line.message.partition("\n")[0] if line.message else ""
        self._progress.say(f"[{self._done}/{len(self.missing)}] {point}: {line.status}{why}")
