"""The runs of a study, and its tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from mrclab.errors import InputError
from mrclab.report import listings, tables
from mrclab.report.analysis.run import Run
from mrclab.report.analysis.sheets import Row
from mrclab.report.listings import Listing
from mrclab.scenario.invalid import nearest, quoted
from mrclab.studies.stored.point import StoredPoint
from mrclab.studies.stored.quantities import Key
from mrclab.studies.sweep.grid import normal_key

SEED = "seed"
TABLES = ("runs", "summary", *listings.NAMES)
_MOST_NAMED = 5


class Kind(StrEnum):
    RUN = "run"
    COMPARISON = "comparison"
    SWEEP = "sweep"


@dataclass(frozen=True, repr=False)
class Study:
    """A run, a comparison or a sweep, as `mrclab.load`, `compare` and `sweep` return it.

    Its tables are lists of dictionaries, with None for an empty cell. It iterates as `runs` does, so
    `pandas.DataFrame(study)` works. `kind` is "run", "comparison" or "sweep", and `directory` is where its
    files are. A sweep's `runs` and `summary` need only its sweep.csv; the other tables read the runs' files
    each time.
    """

    kind: Kind
    directory: Path
    axes: dict[str, Key]
    points: Sequence[StoredPoint]
    note: Callable[[str], None]
    """Is told of whatever a table leaves out."""
    scratch: object = field(default=None, compare=False)
    """A temporary directory, which goes when the last study that uses it does."""

    def __repr__(self) -> str:
        return f"<{self.kind} of {tables.count(len(self), 'run')} in {self.directory}>"

    def __len__(self) -> int:
        return len(self.points)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.runs)

    @property
    def ok(self) -> bool:
        """Whether every run is `ok`."""
        return all(each.status == "ok" for each in self.points)

    @property
    def varied(self) -> dict[str, str | None]:
        """Each varied key, with the unit that the tables have it in."""
        return {name: key.unit for name, key in self.axes.items()}

    @property
    def runs(self) -> list[Row]:
        return self.table("runs")

    @property
    def summary(self) -> list[Row]:
        return self.table("summary")

    @property
    def flows(self) -> list[Row]:
        return self.table("flows")

    @property
    def slowdowns(self) -> list[Row]:
        return self.table("slowdowns")

    def table(self, name: str, *, host: str | None = None) -> list[Row]:
        """Any table that `mrclab export` prints as CSV."""
        columns, rows = self.listing(name, host)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def where(self, conditions: Mapping[str, Any] | None = None, /, **more: Any) -> "Study":
        """Only the runs at which each key, or `seed`, has that value or one of a list, as in
        `where(variant="roce", load=[0.2, 0.4])`. It also takes a dictionary.
        """
        points = self.points
        for name, wanted in {**(conditions or {}), **more}.items():
            key, kept = self.key(name), set[str]()
            for each in wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]:
                if not (spellings := key.spellings(each)):
                    raise InputError(f"{key.name} is never {quoted(each)}; {nearest(each, key.values)}")
                kept.update(spellings)
            points = [each for each in points if typed(each, key) in kept]
        if not points:
            raise InputError("no run meets all of these conditions")
        return replace(self, points=points)

    def key(self, name: str) -> Key:
        """A varied key or the seed, by its name or by the end of it."""
        keys = self.axes | {
            SEED: Key.of(SEED, (str(each.seed) for each in self.points if each.seed is not None))
        }
        return keys[completed(normal_key(name), keys, "varied key")]

    @property
    def figures(self) -> list[str]:
        names = list(dict.fromkeys(name for each in self.points for name in each.figures))
        subjects = list(dict.fromkeys(name.rpartition(".")[0] for name in names))
        return sorted(names, key=lambda name: subjects.index(name.rpartition(".")[0]))

    def one_run(self, what: str) -> Run:
        if len(self) > 1:
            first = self.points[0]
            conditions = {**first.settings, **({SEED: first.seed} if self.kind is Kind.SWEEP else {})}
            options = " ".join(f"--where {key}={value}" for key, value in conditions.items())
            raise InputError(
                f"{what} is of one run, and there are {len(self):,}. Choose one, as in {options}"
            )
        return self.points[0].read()

    def listing(self, name: str, host: str | None = None) -> Listing:
        """The rows of a study's runs come one run at a time, each after the run's varied keys and seed."""
        if name not in TABLES:
            raise InputError(f"there is no table {quoted(name)}; {nearest(name, TABLES)}")
        if host is not None and name not in listings.BY_HOST:
            raise InputError(f"--host does not narrow {name}")
        if name in ("runs", "summary"):
            return self._runs() if name == "runs" else self._summary()
        if self.kind is Kind.RUN:
            return listings.listing(self.points[0].read(), name, host)
        parts = self._parts(name, host)
        first = next(parts)
        own = first[1].columns

        def rows() -> Iterator[Sequence[Any]]:
            for each in ([first], parts):
                for point, part in each:
                    lead = [*self._values(point), point.seed]
                    yield from ([*lead, *row] for row in part.rows)

        return Listing([*(f"varied.{key}" if key in own else key for key in self.axes), SEED, *own], rows())

    def _parts(self, name: str, host: str | None) -> Iterator[tuple[StoredPoint, Listing]]:
        """One run that lacks a table does not cost those of the others."""
        lacking: list[str] = []
        for point in self.points:
            try:
                if point.path is None:
                    raise InputError(f"its status is {point.status}")
                yield point, listings.listing(point.read(), name, host)
            except InputError as error:
                lacking.append(f"{point}: {error}")
        if len(lacking) == len(self):
            raise InputError(lacking[0])
        if lacking:
            self.note(
                f"{name} has no rows of {len(lacking):,} of {tables.count(len(self), 'run')}{some(lacking)}"
            )

    def _values(self, point: StoredPoint) -> list[Any]:
        return [key.values[point.settings[name]] for name, key in self.axes.items()]

    def _runs(self) -> Listing:
        figures = self.figures
        rows = (
            [
                *(*self._values(each), each.seed, each.status, *map(each.value, figures)),
                *(each.path and str(each.path.parent), each.message or None),
            ]
            for each in self.points
        )
        return Listing([*self.axes, SEED, "status", *figures, "directory", "message"], rows)

    def _summary(self) -> Listing:
        figures = self.figures

        def row(points: Sequence[StoredPoint]) -> Iterator[Any]:
            yield from (*self._values(points[0]), len(points), sum(each.status == "ok" for each in points))
            for name in figures:
                values = samples([each.value(name) for each in points if each.path])
                yield round(fmean(values), 9) if values else None
                yield round(stdev(values), 9) if len(values) > 1 else None

        columns = [f"{name}{end}" for name in figures for end in ("", ".sd")]
        settings = grouped(self.points, list(self.axes.values())).values()
        return Listing([*self.axes, "seeds", "seeds_ok", *columns], (list(row(each)) for each in settings))


def typed(point: StoredPoint, key: Key) -> str:
    return str(point.seed) if key.name == SEED else point.settings[key.name]


def grouped(points: Iterable[StoredPoint], keys: Sequence[Key]) -> dict[tuple[str, ...], list[StoredPoint]]:
    groups: dict[tuple[str, ...], list[StoredPoint]] = {}
    for point in points:
        groups.setdefault(tuple(typed(point, key) for key in keys), []).append(point)
    return groups


def samples(values: Sequence[float | None]) -> list[float]:
    """None if a seed that ran lacks the figure: the survivors alone would flatter."""
    return [] if None in values else [each for each in values if each is not None]


def completed(name: str, names: Iterable[str], what: str) -> str:
    """The one of `names` that is `name`, or that ends in a dot and `name`."""
    known = list(names)
    found = (
        [name]
        if name in known
        else [each for each in known if f".{each}".lower().endswith(f".{name}".lower())]
    )
    if len(found) > 1:
        raise InputError(f"{quoted(name)} could be {' or '.join(found)}: write one of them")
    if not found:
        raise InputError(f"there is no {what} {quoted(name)}; choose from {', '.join(known)}")
    return found[0]


def some(lines: Sequence[str]) -> str:
    """The end of a message."""
    more = [f"and {len(lines) - _MOST_NAMED:,} more"] * (len(lines) > _MOST_NAMED)
    return "".join(f"\n  {each}" for each in (*lines[:_MOST_NAMED], *more))
