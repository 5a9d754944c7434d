"""What a Dask worker does with a point: it runs it in a process of its own.

So a crash takes no worker with it, a point can be ended at any moment, and points on one worker's threads
share neither plug-ins' modules nor code that was imported before the sources changed.
"""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Worker, get_worker
from distributed.core import Status

from mrclab.errors import LabError
from mrclab.sweep.outcome import Broken, Outcome, Refused
from mrclab.sweep.sources import sources_digest

_POLL_S = 0.2
_TAIL_LINES = 10


def run_point(sources: str, parcel: bytes) -> Outcome:
    """The parcel stays pickled until it is certain that the same code reads it as wrote it."""
    worker = get_worker()
    if (own := sources_digest()) != sources:
        return Refused(own, worker.address)
    with TemporaryDirectory(prefix="mrclab-point-") as name:
        given, answer, log = (Path(name, each) for each in ("parcel", "outcome", "log"))
        given.write_bytes(parcel)
        status = _run([sys.executable, "-P", "-m", "mrclab.sweep.process", given, answer], log, worker)
        if status == 0 and answer.exists():
            outcome: Outcome = pickle.loads(answer.read_bytes())
            return replace(outcome, worker=worker.address) if isinstance(outcome, Refused) else outcome
        how = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
        tail = log.read_text(errors="replace").splitlines()[-_TAIL_LINES:]
        return Broken("\n".join([f"its process ended with {how}", *tail]), LabError.exit_status, killed=True)


def _run(command: list[str | Path], log: Path, worker: Worker) -> int:
    key = worker.get_current_task()
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
        ) as process,
    ):
        # Dask cannot stop a task that has begun, so the task looks whether it is still wanted.
        while worker.status not in (Status.closing, Status.closed):
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_POLL_S)
            if (task := worker.state.tasks.get(key)) is None or task.state == "cancelled":
                break
        os.killpg(process.pid, signal.SIGKILL)
        return process.wait()
