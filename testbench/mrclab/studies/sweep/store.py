"""The finished points of a sweep's directory. Each is named by all that went into it, so none goes stale."""

import json
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from mrclab.errors import InputError
from mrclab.report.html.library import scripts
from mrclab.results.names import CHARTS, POINT, PROGRAM_OUTPUT, REPORT, RESULTS, TELEMETRY
from mrclab.results.output import NO_ROOM, write_whole
from mrclab.studies.sweep.grid import Point, named
from mrclab.studies.sweep.outcome import Finding, Finished

POINTS = "points"
EXTRAS = {TELEMETRY, REPORT}
_OF_A_PROGRAM = re.compile(PROGRAM_OUTPUT("[^/]+", r"[0-9]+\.(out|err)"))


class _Record(BaseModel):
    version: Literal[1]
    key: str
    sources: str
    settings: dict[str, str]
    seed: int
    finding: Finding


class Store:
    def __init__(self, out: Path) -> None:
        self._root, self._has_charts = out / POINTS, False
        records = map(_read, self._root.glob(f"*/{POINT}"))
        self._records = {each.key: each for each in records if each}

    def finding(self, point: Point) -> Finding | None:
        record = self._records.get(point.parcel.key)
        return record.finding if record else None

    def changes(self, points: Iterable[Point]) -> set[str]:
        """Why some of these are not here, although points of their names are."""
        earlier: dict[str, set[str]] = {}
        for record in self._records.values():
            earlier.setdefault(named(record.settings, record.seed), set()).add(record.sources)
        return {
            "the scenario or its files" if point.parcel.sources in sources else "mrclab's sources"
            for point in points
            if not self.finding(point) and (sources := earlier.get(str(point)))
        }

    def keep(self, point: Point, finished: Finished) -> None:
        """The record comes last: a point is there whole, or it is not there.

        Only on a full disk is it stored without its telemetry and report, and that ends the sweep.
        """
        key, directory = point.parcel.key, self._root / point.parcel.key
        record = {"version": 1, "key": key, "sources": point.parcel.sources, "settings": point.settings}
        record |= {"seed": point.seed, "finding": asdict(finished.finding)}

        def write(names: Collection[str]) -> None:
            directory.mkdir(parents=True, exist_ok=True)
            finished.results.write(directory / RESULTS)
            for name in names:
                (directory / name).parent.mkdir(exist_ok=True)
                write_whole(directory / name, finished.files[name])
            if REPORT in names and not self._has_charts:
                write_whole(self._root.with_name(CHARTS), b";\n".join(scripts()))
                self._has_charts = True
            write_whole(directory / POINT, json.dumps(record).encode())
            self._records[key] = _Record.model_validate(record)

        # A worker chooses these names.
        extras = [name for name in finished.files if name in EXTRAS or _OF_A_PROGRAM.fullmatch(name)]
        try:
            write(extras)
        except OSError as error:
            if error.errno in NO_ROOM:
                with suppress(OSError):
                    for name in extras:
                        (directory / name).unlink(missing_ok=True)
                    write(())
            raise InputError(f"Cannot write to {directory}: {error.strerror}") from None


def _read(path: Path) -> _Record | None:
    """What is damaged is run again."""
    try:
        record = _Record.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None
    return record if record.key == path.parent.name and path.with_name(RESULTS).is_file() else None
