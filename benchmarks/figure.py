"""A measurement, and the means to run a scenario for one."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrclab import backends, scenario
from mrclab.experiment.options import RunOptions
from mrclab.progress import Silent
from mrclab.report import summary
from mrclab.results import Results
from mrclab.scenario.overrides import apply_override

ROOT = Path(__file__).resolve().parent.parent
SEEDS = range(1, 6)
overrides: list[str] = []
"""From `--set`, for every scenario."""


@dataclass(frozen=True)
class Figure:
    what: str
    measured: str
    target: str = ""
    met: bool = True


def at_least(what: str, value: float, least: float, form: str) -> Figure:
    return Figure(what, form.format(value), f"at least {form.format(least)}", value >= least)


def at_most(what: str, value: float, most: float, form: str) -> Figure:
    return Figure(what, form.format(value), f"at most {form.format(most)}", value <= most)


def run(data: dict[str, Any], *, threads: int | None = None, captures: Path | None = None) -> Results:
    """A figure from a run that lost data would mean nothing, so that is an error."""
    data = deepcopy(data)
    for setting in overrides:
        apply_override(data, setting)
    options = RunOptions(out=captures or Path(), threads=threads, pcap=captures is not None)
    results = backends.run(scenario.parse(data), options, Silent())
    if not results.ok:
        raise RuntimeError(f"The run failed: {summary.reasons(results)[0]}")
    return results


def run_seeds(data: dict[str, Any]) -> list[Results]:
    return [run(data | {"seed": seed}, threads=1) for seed in SEEDS]
