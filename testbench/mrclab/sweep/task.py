"""Runs a point in a process of its own, for a thread of this machine or of a Dask worker.

So a crash takes no other point with it, a point can be ended at any moment, and points share neither
plug-ins' modules nor code that was imported before the sources changed.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from mrclab.errors import LabError, ResourceError, shortage
from mrclab.memory import oom_kills
from mrclab.sweep.outcome import Broken, Outcome, Refused
from mrclab.sweep.sources import sources_digest

_POLL_S = 0.2
_TAIL_LINES = 10


def run_point(
    sources: str, parcel: bytes, wanted: Callable[[], bool], scratch: Path | None = None
) -> Outcome:
    """The parcel stays pickled until it is certain that the same code reads it as wrote it."""
    if (own := sources_digest()) != sources:
        return Refused(own)
    kills = oom_kills()
    status, answer, log = _attempt(parcel, wanted, scratch)
    if (status or not answer) and wanted():  # it ended without a word, which need not be the point's fault
        kills = oom_kills()
        status, answer, log = _attempt(parcel, wanted, scratch)
    if answer and not status:
        outcome: Outcome = pickle.loads(answer)
        return outcome

    tail = log.decode(errors="replace").splitlines()[-_TAIL_LINES:]
    if status == -signal.SIGKILL and oom_kills() > kills:
        return Broken("too little memory: the system killed its process", ResourceError.exit_status)
    if named := shortage("\n".join(tail)):
        return Broken(str(named), named.exit_status)
    how = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
    return Broken("\n".join([f"its process ended with {how}", *tail]), LabError.exit_status)


def _attempt(parcel: bytes, wanted: Callable[[], bool], scratch: Path | None) -> tuple[int, bytes, bytes]:
    """The exit status, and both outputs. The answer comes through a pipe, so it needs no room on a disk."""
    with TemporaryDirectory(prefix="mrclab-point-", dir=scratch) as name:
        (given := Path(name, "parcel")).write_bytes(parcel)
        theirs, ours = os.pipe()
        with (
            os.fdopen(theirs) as lifeline,
            os.fdopen(ours, "w"),
            subprocess.Popen(
                [sys.executable, "-P", "-m", "mrclab.sweep.process", given],
                stdin=lifeline,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            ) as process,
        ):
            while wanted():
                with suppress(subprocess.TimeoutExpired):
                    answer, log = process.communicate(timeout=_POLL_S)
                    return process.returncode, answer, log
            os.killpg(process.pid, signal.SIGKILL)
            return process.wait(), b"", b""
