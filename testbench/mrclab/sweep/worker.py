"""What a Dask worker does with a point."""

from dataclasses import replace

from distributed import get_worker
from distributed.core import Status

from mrclab.sweep.outcome import Outcome, Refused
from mrclab.sweep.task import run_point


def run_on_worker(sources: str, parcel: bytes) -> Outcome:
    worker = get_worker()
    key = worker.get_current_task()

    def wanted() -> bool:
        """Dask cannot stop a task that has begun, so the task looks for itself."""
        task = worker.state.tasks.get(key)
        closing = worker.status in (Status.closing, Status.closed)
        return not closing and task is not None and task.state != "cancelled"

    outcome = run_point(sources, parcel, wanted)
    return replace(outcome, worker=worker.address) if isinstance(outcome, Refused) else outcome
