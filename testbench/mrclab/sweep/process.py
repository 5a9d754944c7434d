"""The process of one point: `python -m mrclab.sweep.process PARCEL`, which prints the pickled outcome."""

import os
import pickle
import shutil
import signal
import sys
import threading
import traceback
from dataclasses import replace
from pathlib import Path

from mrclab import api, comparison, runner, summary
from mrclab.errors import LabError, shortages_named
from mrclab.memory import check_memory
from mrclab.options import RunOptions
from mrclab.output import OutputDirectory
from mrclab.progress import Silent
from mrclab.sweep.outcome import Broken, Finding, Finished, Outcome, Refused
from mrclab.sweep.parcel import Parcel
from mrclab.sweep.sources import sources_digest


def _run(parcel: Parcel, directory: Path) -> Finished:
    scenario = parcel.unpack(directory)
    check_memory(scenario)
    with OutputDirectory.claim(directory / parcel.key) as out:
        # The points share out the cores.
        results = parcel.as_at_home(runner.run(scenario, RunOptions(out=out.staging, threads=1), Silent()))
        if not results.complete:
            raise KeyboardInterrupt
        why = api.stage_extras(out, scenario, results)
        files = {file.name: file.read_bytes() for file in out.staging.iterdir()}
    figures = [(*row, value) for row, value in comparison.figures_of(scenario, results)]
    finding = Finding(results.ok, summary.reasons(results), figures)
    return Finished(finding, replace(results, recording=None), files, why)


def _outcome(parcel: Parcel, directory: Path) -> Outcome:
    outcome: Outcome
    try:
        with shortages_named():
            outcome = _run(parcel, directory)
    except LabError as error:
        outcome = Broken(str(error), error.exit_status)
    except Exception:
        outcome = Broken(f"a fault in mrclab itself\n{traceback.format_exc()}", LabError.exit_status)
    # Sources are read as they are needed, so an edit since the point began may be in its results.
    return outcome if (sources := sources_digest()) == parcel.sources else Refused(sources)


def _end_with_the_worker(directory: Path) -> None:
    """It holds the other end of standard input. The process group has the compilers of a build."""
    os.read(0, 1)
    shutil.rmtree(directory, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)


def main(given: Path) -> None:
    threading.Thread(target=_end_with_the_worker, args=[given.parent], daemon=True).start()
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # a plug-in may print
        pickle.dump(_outcome(pickle.loads(given.read_bytes()), given.parent), answer)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
