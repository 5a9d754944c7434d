"""Shares trials out among processes."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from itertools import islice

from mrclab.errors import ResourceError
from mrclab.memory import oom_kills
from mrclab.soak.trial import Trial, try_one

_AHEAD = 16
"""Scenarios handed out for each worker, so that a slow one does not hold the others up."""


def trials_of(seed: int, numbers: range, jobs: int) -> Generator[Trial, None, None]:
    """In the order of their numbers. One job runs in this process."""
    if min(jobs, len(numbers)) == 1:
        yield from (try_one(seed, number) for number in numbers)
        return
    while numbers:
        numbers = numbers[(yield from _until_one_dies(seed, numbers, jobs)) :]
        if numbers:  # any that was under way may have killed it, so the oldest is tried alone
            kills = oom_kills()
            if not (yield from _until_one_dies(seed, numbers[:1], 1)):
                if oom_kills() > kills:
                    raise ResourceError("too little memory: the system killed a worker")
                yield Trial(numbers[0], ["the process that ran it died"], broke=True)
            numbers = numbers[1:]


def _until_one_dies(seed: int, numbers: range, jobs: int) -> Generator[Trial, None, int]:
    """Returns how many it has yielded."""
    others = set(multiprocessing.active_children())
    with _signals_held():
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _begin_work)
    unsent, done = iter(numbers), 0
    pending: deque[Future[Trial]] = deque()
    # Python 3.11's pool waits for ever if one of its threads cannot start the next.
    failed: Future[Trial] = Future()
    hook, threading.excepthook = threading.excepthook, lambda death: failed.set_exception(death.exc_value)
    try:
        while done < len(numbers):
            with _signals_held():
                more = islice(unsent, _AHEAD * jobs - len(pending))
                pending += (pool.submit(try_one, seed, number) for number in more)
            wait([pending[0], failed], return_when=FIRST_COMPLETED)
            yield (failed if failed.done() else pending.popleft()).result()
            done += 1
    except BrokenProcessPool:
        pass
    finally:
        # What they are at is not wanted, and may take minutes.
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        with suppress(RuntimeError):  # it would join a thread that could not start
            pool.shutdown(cancel_futures=True)
        threading.excepthook = hook
    return done


@contextmanager
def _signals_held() -> Iterator[None]:
    """Processes that start meanwhile inherit this. Ctrl-C reaches them too, and is for this one to act on."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _begin_work() -> None:
    """The pool's workers would wait for ever for a parent that was killed."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    with suppress(RuntimeError):  # no thread is to be had, and the work needs none
        threading.Thread(target=end_with_parent, daemon=True).start()
