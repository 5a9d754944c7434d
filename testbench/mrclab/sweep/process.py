"""The process of one point: `python -m mrclab.sweep.process PARCEL OUTCOME`, both in a scratch directory."""

import os
import pickle
import shutil
import signal
import sys
import threading
import traceback
from dataclasses import replace
from pathlib import Path

from mrclab import api, comparison, summary
from mrclab.errors import LabError
from mrclab.options import RunOptions
from mrclab.output import RESULTS
from mrclab.progress import Silent
from mrclab.sweep.outcome import Broken, Finding, Finished, Outcome, Refused
from mrclab.sweep.parcel import Parcel
from mrclab.sweep.sources import sources_digest


def _run(parcel: Parcel, directory: Path) -> Finished:
    scenario, out = parcel.unpack(directory), directory / parcel.key
    # The points share out the cores.
    results, names = api.run_and_publish(scenario, RunOptions(out=out, threads=1), Silent())
    if not results.complete:
        raise KeyboardInterrupt
    # With the user's paths, so that it runs again where they are.
    replace(results, scenario=parcel.data()).write(out / RESULTS)
    figures = [(*row, value) for row, value in comparison.figures_of(scenario, results)]
    finding = Finding(results.ok, summary.reasons(results), figures)
    return Finished(finding, {name: (out / name).read_bytes() for name in names})


def _outcome(parcel: Parcel, directory: Path) -> Outcome:
    outcome: Outcome
    try:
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


def main(given: Path, answer: Path) -> None:
    threading.Thread(target=_end_with_the_worker, args=[given.parent], daemon=True).start()
    answer.write_bytes(pickle.dumps(_outcome(pickle.loads(given.read_bytes()), given.parent)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
