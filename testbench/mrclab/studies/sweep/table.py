"""The table of a sweep: a line for each point in CSV, and for each setting over its seeds for people."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from statistics import fmean, stdev

from rich.console import Console
from rich.table import Table
from rich.text import Text

from mrclab.report import comparison, tables
from mrclab.report.analysis.series import inert
from mrclab.report.comparison import Row
from mrclab.studies.sweep.grid import Point
from mrclab.studies.sweep.outcome import Broken, Finding
from mrclab.studies.sweep.store import POINTS
from mrclab.terminal import plain

VERSION = 1
MOST_TROUBLES = 8


@dataclass(frozen=True)
class Line:
    point: Point
    result: Finding | Broken | None
    """None if the sweep did not get to it."""

    @property
    def status(self) -> str:
        if isinstance(self.result, Finding):
            return "ok" if self.result.ok else "failed"
        return "error" if self.result else "missing"

    @property
    def message(self) -> str:
        if isinstance(self.result, Finding):
            return "; ".join(self.result.reasons[:3])
        return self.result.message if self.result else ""

    @property
    def directory(self) -> str:
        return f"{POINTS}/{self.point.parcel.key}" if isinstance(self.result, Finding) else ""

    @cached_property
    def figures(self) -> dict[Row, float | None]:
        own = self.result.figures if isinstance(self.result, Finding) else []
        return {(subject, figure): value for subject, figure, value in own}

    def value(self, column: Row) -> float | None:
        return self.figures.get(column, 0 if self.figures and column[1] == comparison.FAILED else None)


@dataclass(frozen=True)
class Setting:
    """The points that differ only in their seeds."""

    values: dict[str, str]
    lines: Sequence[Line]

    @property
    def tally(self) -> str:
        return f"{sum(each.status == 'ok' for each in self.lines):,}/{len(self.lines):,}"

    def samples(self, column: Row) -> list[float]:
        """None if a seed that ran lacks the figure: the survivors alone would flatter."""
        values = [each.value(column) for each in self.lines if each.figures]
        return [] if None in values else [each for each in values if each is not None]

    def cell(self, column: Row) -> str:
        samples = self.samples(column)
        if len(set(samples)) <= 1:
            return comparison.written(column, samples[0] if samples else None)
        return "±".join(comparison.written(column, each) for each in (fmean(samples), stdev(samples)))


class SweepTable:
    def __init__(self, axes: dict[str, list[str]], lines: Sequence[Line]) -> None:
        self.axes, self.lines = axes, lines
        groups = groupby(lines, lambda line: line.point.settings)
        self.settings = [Setting(values, list(own)) for values, own in groups]
        columns = list(dict.fromkeys(column for line in lines for column in line.figures))
        subjects = list(dict.fromkeys(subject for subject, _ in columns))
        self.columns = sorted(columns, key=lambda column: subjects.index(column[0]))
        self.telling = [each for each in self.columns if any(line.value(each) for line in lines)]
        """What happened at no point needs no column, except in a file that programs read."""
        self.troubles = [each for each in lines if each.status in ("failed", "error")]

    @property
    def exit_status(self) -> int:
        broken = [each.result.exit_status for each in self.lines if isinstance(each.result, Broken)]
        return max(broken, default=int(bool(self.troubles)))

    @property
    def verdict(self) -> tuple[str, str]:
        points = tables.count(len(self.lines), "point")
        if lacking := sum(not each.figures for each in self.lines):
            return "INCOMPLETE", f"no results for {lacking:,} of {points}. The same command runs just those."
        if self.troubles:
            return "FAILED", f"not all was delivered and verified at {len(self.troubles):,} of {points}."
        return "OK", f"{points}, with all traffic delivered and verified."

    @property
    def legend(self) -> str:
        several = len(self.lines) > len(self.settings)
        return (
            "Time is simulated." + " A cell is the mean over the seeds ± their standard deviation." * several
        )

    def write(self, path: Path) -> None:
        names = map(comparison.column_name, self.columns)
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(
                map(inert, [*self.axes, "seed", "status", *names, "directory", "message", "version"])
            )
            for line in self.lines:
                cells = [*line.point.settings.values(), line.point.seed, line.status]
                cells += [
                    *map(_rounded, map(line.value, self.columns)),
                    line.directory,
                    line.message,
                    VERSION,
                ]
                writer.writerow(map(inert, cells))

    def print(self, console: Console) -> None:
        shown = min(1, len(self.telling))
        while (
            shown < len(self.telling) and tables.full_width(console, self._table(shown + 1)) <= console.width
        ):
            shown += 1
        tables.print_whole(console, self._table(shown))
        console.print()
        console.print(Text(self.legend))
        if rest := len(self.telling) - shown:
            console.print(Text(f"Too narrow for {tables.count(rest, 'more figure')}, which the files have."))
        self._print_verdict(console)

    def print_side_by_side(self, console: Console, warning: str | None) -> None:
        """As a comparison has it: a column for each setting, and a row for each figure."""
        table = tables.blank(["", ""], [plain(", ".join(each.values.values())) for each in self.settings])
        table.add_row(*map(Text, ["Run", "seeds ok", *(each.tally for each in self.settings)]))
        above = "Run"
        for column in self.telling:
            subject, figure = column
            cells = [
                "" if subject == above else subject,
                figure,
                *(each.cell(column) for each in self.settings),
            ]
            table.add_row(*(Text(plain(cell)) for cell in cells))
            above = subject
        tables.print_whole(console, table)
        console.print()
        console.print(Text(self.legend))
        if warning:
            console.print(Text(warning, "yellow"))
        self._print_verdict(console)

    def _print_verdict(self, console: Console) -> None:
        for line in self.troubles[:MOST_TROUBLES]:
            told = f"{line.status.upper()} at {line.point}: {line.message}"
            console.print(Text(plain(told), "red"), soft_wrap=True)
        word, sentence = self.verdict
        console.print(Text(f"{word}: {sentence}", "bold green" if word == "OK" else "bold red"))

    def _table(self, figures: int) -> Table:
        columns = self.telling[:figures]
        heads = ["\n".join([subject, *figure.split(" ", 1)]) for subject, figure in columns]
        table = tables.blank(map(plain, self.axes), ["OK", *map(plain, heads)])
        for each in self.settings:
            cells = [*each.values.values(), each.tally, *map(each.cell, columns)]
            table.add_row(*(Text(plain(cell)) for cell in cells))
        return table


def _rounded(value: float | None) -> float | None:
    """Without the noise that a difference of floats leaves in the last digits."""
    return value and round(value, 9)
