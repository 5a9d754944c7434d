"""Runs points on this machine. They are reached through pipes, so no other user can hand in work."""

import pickle
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from mrclab.errors import InputError
from mrclab.sweep.outcome import CHANGED, Keep, Outcome, Refused
from mrclab.sweep.parcel import Parcel
from mrclab.sweep.task import run_point


def run_here(parcels: Sequence[Parcel], keep: Keep, *, workers: int, scratch: Path) -> None:
    """Each thread waits for one point's process. In a pool of processes, one crash would end them all."""
    over = threading.Event()

    def run(parcel: Parcel) -> Outcome:
        return run_point(parcel.sources, pickle.dumps(parcel), lambda: not over.is_set(), scratch)

    pool = ThreadPoolExecutor(workers)
    try:
        futures = {pool.submit(run, parcel): parcel for parcel in parcels}
        for future in as_completed(futures):
            if isinstance(outcome := future.result(), Refused):
                raise InputError(CHANGED)
            keep(futures.pop(future), outcome)
    finally:
        over.set()
        pool.shutdown(cancel_futures=True)
