"""What a Dask worker does with a point."""

import pickle
from concurrent.futures import wait
from dataclasses import replace

from distributed import Reschedule, get_worker
from distributed.core import Status

from mrclab.studies.pool import Pool
from mrclab.studies.sweep.outcome import Outcome, Refused
from mrclab.studies.sweep.task import refusal, run_point

_POLL_S = 0.2


def run_on_worker(sources: str, parcel: bytes, attachments: bytes) -> Outcome:
    """The parcel stays pickled until it is certain that the same code reads it as wrote it."""
    worker = get_worker()
    key = worker.get_current_task()
    if refused := refusal(sources):
        return replace(refused, worker=worker.address)
    with Pool(1) as pool:
        future = pool.submit(run_point, replace(pickle.loads(parcel), attachments=pickle.loads(attachments)))
        # Dask cannot stop a task that has begun, so the task looks for itself.
        while not wait([future], _POLL_S).done:
            task = worker.state.tasks.get(key)
            if worker.status in (Status.closing, Status.closed) or not task or task.state == "cancelled":
                raise Reschedule
    outcome = future.result()
    return replace(outcome, worker=worker.address) if isinstance(outcome, Refused) else outcome
