"""Runs one point. Each has a new process, so that points share no plug-in's modules."""

import logging
import traceback
from dataclasses import replace
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path
from tempfile import mkdtemp

from mrclab import backends
from mrclab.api import runs as api
from mrclab.api.memory import check_memory
from mrclab.errors import LabError, shortages_named
from mrclab.experiment.options import RunOptions
from mrclab.kernel.native import build_library
from mrclab.progress import Silent
from mrclab.report import comparison, summary
from mrclab.results.names import CHARTS
from mrclab.results.output import OutputDirectory
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.studies.sweep.outcome import Broken, Finding, Finished, Outcome, Refused
from mrclab.studies.sweep.parcel import Parcel
from mrclab.studies.sweep.sources import sources_digest

_MOST_WARNINGS = 1000


def _run(parcel: Parcel, directory: Path) -> Finished:
    logging.getLogger("mrclab").addHandler(warnings := BufferingHandler(_MOST_WARNINGS))
    scenario = parcel.unpack(directory)
    check_memory(scenario)
    with OutputDirectory.claim(directory / parcel.key) as out:
        # The points share out the cores.
        results = parcel.as_at_home(backends.run(scenario, RunOptions(out=out.staging, threads=1), Silent()))
        if not results.complete:
            raise KeyboardInterrupt
        why = api.stage_extras(out, scenario, results, shared_scripts=f"../../{CHARTS}")
        files = {
            str(file.relative_to(out.staging)): file.read_bytes()
            for file in out.staging.rglob("*")
            if file.is_file()
        }
    figures = [(*row, value) for row, value in comparison.figures_of(scenario, results)]
    finding = Finding(results.ok, summary.reasons(results), figures)
    remarks = [each.getMessage() for each in warnings.buffer] + ([why] if why else [])
    return Finished(finding, replace(results, recording=None), files, remarks)


@cache
def prepare() -> None:
    """What every point would do alike, and which takes far longer than a small one."""
    import numpy.ma  # noqa: F401 (np.unique imports it on first use)

    import mrclab.backends.native
    import mrclab.report.html.of_run  # noqa: F401
    from mrclab.report.html.page import compile_templates

    compile_templates()
    ScenarioFile.model_rebuild()
    build_library()


def refusal(sources: str) -> Refused | None:
    return None if (own := sources_digest()) == sources else Refused(own)


def run_point(parcel: Parcel) -> Outcome:
    """For a `Pool`, which removes its temporary files."""
    if refused := refusal(parcel.sources):
        return refused
    outcome: Outcome
    try:
        with shortages_named():
            outcome = _run(parcel, Path(mkdtemp()))
    except LabError as error:
        outcome = Broken(str(error), error.exit_status)
    except Exception:
        outcome = Broken(f"a fault in mrclab itself\n{traceback.format_exc()}", LabError.exit_status)
    # Sources are read as they are needed, so an edit since the point began may be in its results.
    return refusal(parcel.sources) or outcome
