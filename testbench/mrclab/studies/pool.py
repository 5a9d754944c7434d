"""Calls functions in other processes, so that a crash costs one call and any call can be ended at once.

The standard pool of threads does the queueing, and each thread waits on one process's pipes. The standard
pool of processes fails every call when one worker dies, and a Dask worker may not start one.
"""

import gc
import multiprocessing
import os
import pickle
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, BinaryIO, Self, TypeVar

from mrclab.api.memory import oom_kills
from mrclab.errors import LabError, ResourceError, shortage

T = TypeVar("T")
_TAIL_LINES = 10


class Died(LabError):
    """A process ended without an answer. If a shortage explains that, it is a `ResourceError` instead."""


class Pool:
    def __init__(
        self,
        workers: int,
        *,
        reuse: bool = False,
        prepare: Callable[[], object] | None = None,
        retries: int = 0,
        scratch: Path | None = None,
    ) -> None:
        """Without `reuse`, each call has a new process, which is forked from a worker.

        A worker calls `prepare` first, so that no call pays for that. Temporary files go below `scratch`.
        """
        self._reuse, self._prepare, self._retries, self._scratch = reuse, prepare, retries, scratch
        self._threads = ThreadPoolExecutor(workers)
        self._workers: dict[int, _Worker] = {}
        self._lock, self._open = threading.Lock(), True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """What is under way is not wanted, and may take minutes."""
        with self._lock:
            self._open = False
            for worker in self._workers.values():
                worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers.values():
            worker.close()

    def submit(self, function: Callable[..., T], *arguments: object) -> Future[T]:
        return self._threads.submit(
            self._call, (self._prepare, self._reuse, function, arguments), self._retries
        )

    def _call(self, call: object, retries: int) -> Any:
        thread = threading.get_ident()
        with self._lock:
            if not self._open:
                raise CancelledError
            worker = self._workers[thread] = self._workers.get(thread) or _Worker(self._scratch)
        value, error, died = worker.call(call)
        if died:
            with self._lock:
                del self._workers[thread]
            worker.close()
        if died and retries:
            return self._call(call, retries - 1)
        if error:
            raise error
        return value


class _Worker:
    def __init__(self, scratch: Path | None) -> None:
        with ExitStack() as stack:
            directory = stack.enter_context(TemporaryDirectory(prefix="mrclab-worker-", dir=scratch))
            self._log = stack.enter_context(TemporaryFile(dir=directory))
            self._process: Any = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=os.environ | {"TMPDIR": os.path.abspath(directory)},  # noqa: PTH100
                start_new_session=True,  # Ctrl-C is for the parent to act on
            )
            stack.enter_context(self._process)
            self._stack = stack.pop_all()

    def call(self, call: object) -> tuple[Any, Exception | None, bool]:
        """The value, the error, and whether the process has died."""
        kills = oom_kills()
        self._log.truncate(self._log.seek(0))
        try:
            pickle.dump(call, self._process.stdin)
            self._process.stdin.flush()
            value, error = pickle.load(self._process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            return None, self._cause_of_death(kills), True
        except Exception as failure:  # half a message may be left in a pipe
            return None, failure, True
        return value, error, False

    def kill(self) -> None:
        """With its process group, which has the compilers of a build."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with suppress(BrokenPipeError):
            self._stack.close()

    def _cause_of_death(self, kills: int) -> LabError:
        status = self._process.wait()
        if status == -signal.SIGKILL and oom_kills() > kills:
            return ResourceError("too little memory: the system killed a worker")
        self._log.seek(0)
        tail = self._log.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
        how = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
        return shortage("\n".join(tail)) or Died("\n".join([f"its process ended with {how}", *tail]))


def _end_with_the_parent(directory: str) -> None:
    """However that ends, standard input hangs up."""
    hang_up = select.poll()
    hang_up.register(0, select.POLLHUP)
    hang_up.poll()
    shutil.rmtree(directory, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)


def _answer(answers: BinaryIO, function: Callable[[], object]) -> None:
    try:
        answer = pickle.dumps((function(), None))
    except Exception as error:
        error.add_note(traceback.format_exc())
        answer = pickle.dumps((None, error))
    answers.write(answer)
    answers.flush()


def _in_a_fork(function: Callable[[], None]) -> None:
    """If that process dies, so does this one, and in the same way."""
    with TemporaryDirectory(prefix="", ignore_cleanup_errors=True) as directory:

        def run() -> None:
            os.environ["TMPDIR"] = tempfile.tempdir = directory
            gc.freeze()  # a search for garbage would copy every page that it shares with its parent
            function()

        child = multiprocessing.get_context("fork").Process(target=run)
        child.start()
        child.join()
    if child.exitcode:
        if child.exitcode < 0:
            with suppress(OSError):  # SIGKILL has no handler to remove
                signal.signal(-child.exitcode, signal.SIG_DFL)
            signal.raise_signal(-child.exitcode)
        os._exit(child.exitcode)


def _serve() -> None:
    watch = threading.Thread(target=_end_with_the_parent, args=[os.environ["TMPDIR"]], daemon=True)
    watch.start()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a plug-in may print
    with suppress(EOFError, BrokenPipeError):
        while True:
            prepare, reuse, function, arguments = pickle.load(sys.stdin.buffer)
            if prepare:
                with suppress(LabError):  # the call meets it again, and reports it
                    prepare()
            call = partial(_answer, answers, partial(function, *arguments))
            if reuse:
                call()
            else:
                _in_a_fork(call)
    watch.join()


if __name__ == "__main__":
    _serve()
