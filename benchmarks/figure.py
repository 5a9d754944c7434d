"""A measurement, and the means to run a scenario for one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrclab import runner, scenario
from mrclab.options import RunOptions
from mrclab.progress import Silent
from mrclab.results import Results

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Figure:
    what: str
    measured: str
    target: str = ""
    met: bool = True


def run(data: dict[str, Any], *, threads: int | None = None, captures: Path | None = None) -> Results:
    """A figure from a run that lost data would mean nothing, so that is an error."""
    options = RunOptions(out=captures or Path(), threads=threads, pcap=captures is not None)
    results = runner.run(scenario.parse(data), options, Silent())
    if not results.ok:
        reasons = [
            *results.problems,
            *(f"{flow.id}: {flow.message}" for flow in results.flows if not flow.ok),
        ]
        raise RuntimeError(f"The run failed: {reasons[0]}")
    return results
