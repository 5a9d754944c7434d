"""A table of figures whose columns say who knows them, for the terminal, JSON, CSV and the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mrclab.report import tables

Row = dict[str, Any]


def _words(value: Any) -> str:
    return "-" if value is None or value == "" else str(value)


@dataclass(frozen=True)
class Column:
    key: str
    title: str | None = None
    """One without is only for programs."""
    form: Callable[[Any], str] = tables.number
    numeric: bool = True
    simulator: bool = False
    """No device could know it."""
    shown_as: str | None = None
    """The key of what people are shown in its place."""

    def text(self, row: Row) -> str:
        return self.form(row[self.shown_as or self.key])


def words(
    key: str, title: str | None, form: Callable[[Any], str] = _words, *, simulator: bool = False
) -> Column:
    return Column(key, title, form, numeric=False, simulator=simulator)


@dataclass(frozen=True)
class Sheet:
    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    rank: Callable[[Row], Any] | None = None
    """The higher, the more a row deserves to be shown when not all are."""

    @property
    def shown_columns(self) -> list[Column]:
        return [each for each in self.columns if each.title]

    def shown_rows(self, most: int | None) -> Sequence[Row]:
        if most is None or len(self.rows) <= most:
            return self.rows
        return (sorted(self.rows, key=self.rank, reverse=True) if self.rank else self.rows)[:most]

    def to_data(self) -> list[Row]:
        """What only the simulator knows is under the key `simulator`."""
        plain, known = (
            [each.key for each in self.columns if each.simulator is side] for side in (False, True)
        )
        return [
            {key: row[key] for key in plain}
            | ({"simulator": {key: row[key] for key in known}} if known else {})
            for row in self.rows
        ]
