"""Tells what a directory holds, and opens it."""

import csv
import io
from collections.abc import Callable
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from mrclab.errors import InputError
from mrclab.report.listings import number_in, text_in
from mrclab.results import names
from mrclab.scenario.text import read_text
from mrclab.studies.stored.point import StoredPoint
from mrclab.studies.stored.quantities import Key
from mrclab.studies.stored.study import Kind, Study
from mrclab.studies.sweep.grid import VARIANT
from mrclab.studies.sweep.store import POINTS
from mrclab.studies.sweep.table import VERSION

VARIANTS = Path(".mrclab", "variants.json")
"""Those of the last comparison, in order, and whether each has run. Others may be left from earlier ones."""
_COMPARED = Path(".mrclab", f"files-{names.REPORT}")
_MOST_CSV_BYTES = 1 << 30


def kinds_in(path: Path) -> list[Kind]:
    if path.is_file():
        return [Kind.SWEEP if path.suffix == ".csv" else Kind.RUN]
    signs: dict[Kind, list[str | Path]]
    signs = {Kind.RUN: [names.RESULTS], Kind.COMPARISON: [VARIANTS, _COMPARED], Kind.SWEEP: [names.SWEEP]}
    found = [kind for kind, files in signs.items() if any((path / each).exists() for each in files)]
    if Kind.RUN in found and Kind.COMPARISON in found and not _runs_in(path):  # that report is the run's
        found.remove(Kind.COMPARISON)
    return found or [Kind.COMPARISON] * bool(_runs_in(path))


def open_study(path: Path, kind: Kind | None, note: Callable[[str], None]) -> Study:
    """`path` is a directory, or its results.json or sweep.csv."""
    kinds = [kind] if kind else kinds_in(path)
    if not kinds:
        if (path / POINTS).is_dir():
            raise InputError(f"There is no {path / names.SWEEP} yet: run the same sweep again, to its end")
        raise InputError(
            f"There is no {path / names.RESULTS}: name the --out of a run, a comparison or a sweep"
        )
    if len(kinds) > 1:
        raise InputError(
            f"{path} holds a {' and a '.join(kinds)}: choose one with --kind, or in Python `kind`"
        )
    if kinds[0] is Kind.RUN:
        points = [StoredPoint.of_run({}, path if path.is_file() else path / names.RESULTS)]
    elif kinds[0] is Kind.COMPARISON:
        points = _variants(path, note)
    else:
        points = _swept(path if path.is_file() else path / names.SWEEP)
    keys = {name: Key.of(name, (each.settings[name] for each in points)) for name in points[0].settings}
    return Study(kinds[0], path.parent if path.is_file() else path, keys, points, note)


def _runs_in(directory: Path) -> list[str]:
    return sorted(each.parent.name for each in directory.glob(f"*/{names.RESULTS}"))


def _variants(directory: Path, note: Callable[[str], None]) -> list[StoredPoint]:
    present = _runs_in(directory)
    try:
        ran = TypeAdapter(dict[str, bool]).validate_json((directory / VARIANTS).read_bytes())
    except (OSError, ValidationError):
        ran = dict.fromkeys(present, True)
    if not ran:
        raise InputError(f"{directory} holds no comparison: no directory in it has a {names.RESULTS}")
    if others := [name for name in present if name not in ran]:
        note(f"left out, as no part of the last comparison in {directory}: {', '.join(others)}")
    return [
        StoredPoint.of_run({VARIANT: name}, directory / name / names.RESULTS)
        if done and name in present
        else StoredPoint({VARIANT: name}, None, "missing")
        for name, done in ran.items()
    ]


def _swept(file: Path) -> list[StoredPoint]:
    text = read_text(file, "table of a sweep", _MOST_CSV_BYTES)
    try:
        heads, *lines = ([text_in(cell) for cell in line] for line in csv.reader(io.StringIO(text)) if line)
        keys, figures = (
            heads[: heads.index("seed")],
            heads[heads.index("status") + 1 : heads.index("directory")],
        )
        rows = [dict(zip(heads, line, strict=True)) for line in lines]
        if (version := max(int(row["version"]) for row in rows)) > VERSION:
            raise InputError(f"{file} is of version {version}, not {VERSION}: upgrade mrclab")
        return [
            StoredPoint(
                {key: row[key] for key in keys},
                int(row["seed"]),
                row["status"],
                row["message"],
                file.parent / row["directory"] / names.RESULTS if row["directory"] else None,
                {name: number_in(row[name]) for name in figures},
            )
            for row in rows
        ]
    except (ValueError, KeyError, csv.Error):
        raise InputError(
            f"{file} is not as a sweep writes it, with commas between its columns and points in its numbers. "
            "Move it away and run the same sweep again: that writes it anew from the stored points"
        ) from None
