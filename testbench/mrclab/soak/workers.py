"""Shares trials out among processes."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice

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
            if not (yield from _until_one_dies(seed, numbers[:1], 1)):
                yield Trial(numbers[0], ["the process that ran it died"], broke=True)
            numbers = numbers[1:]


def _until_one_dies(seed: int, numbers: range, jobs: int) -> Generator[Trial, None, int]:
    """Returns how many it has yielded."""
    # Ctrl-C reaches the workers too, and is this process's to act on.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(jobs, context, signal.signal, (signal.SIGINT, signal.SIG_IGN))
    unsent, done = iter(numbers), 0
    pending: deque[Future[Trial]] = deque()
    try:
        while done < len(numbers):
            more = islice(unsent, _AHEAD * jobs - len(pending))
            pending += (pool.submit(try_one, seed, number) for number in more)
            yield pending.popleft().result()
            done += 1
    except BrokenProcessPool:
        pass
    finally:
        pool.shutdown(cancel_futures=True)
    return done
