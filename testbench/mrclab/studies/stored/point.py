"""One run of a study, as far as it is known without reading its files."""

from dataclasses import dataclass, field
from pathlib import Path

from mrclab.errors import InputError
from mrclab.report import comparison, summary
from mrclab.report.analysis.run import Run
from mrclab.report.analysis.stored import read_run
from mrclab.studies.sweep.grid import named


@dataclass(frozen=True)
class StoredPoint:
    settings: dict[str, str]
    """The value of each varied key, as it was typed."""
    seed: int | None
    status: str
    """As in sweep.csv."""
    message: str = ""
    path: Path | None = None
    """Of its results.json, if it has one."""
    figures: dict[str, float | None] = field(default_factory=dict)
    """By the names of their columns."""
    kept: Run | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of_run(cls, settings: dict[str, str], path: Path) -> "StoredPoint":
        run = read_run(path)
        results = run.results
        figures = {
            comparison.column_name(row): value and round(value, 9)
            for row, value in comparison.figures_of(run.scenario, results)
        }
        why = "; ".join(summary.reasons(results)[:3]) if results.complete else "interrupted"
        return cls(settings, run.scenario.seed, "ok" if results.ok else "failed", why, path, figures, run)

    def __str__(self) -> str:
        return named(self.settings, self.seed)

    def read(self) -> Run:
        """A sweep's runs are not kept: all of them together may not fit in memory."""
        if self.path is None:
            raise InputError(f"there are no results of {self}: its status is {self.status}")
        return self.kept or read_run(self.path)

    def value(self, column: str) -> float | None:
        none_failed = self.path and column.endswith(f".{comparison.FAILED}")
        return self.figures.get(column, 0 if none_failed else None)
