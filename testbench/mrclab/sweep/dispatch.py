"""Hands points to a Dask cluster, and collects what becomes of them."""

import pickle
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError

from distributed import Client, Future, KilledWorker

from mrclab.errors import LabError, MissingToolError, shortage
from mrclab.progress import Progress
from mrclab.sweep.clusters import by_name, lacking, mismatch, remote_cluster
from mrclab.sweep.outcome import Broken, Keep, Outcome, Refused
from mrclab.sweep.parcel import Parcel
from mrclab.sweep.worker import run_on_worker
from mrclab.tables import count

_FETCH_S = 120
_POLL_S = 1


def run_on_cluster(
    parcels: Sequence[Parcel], keep: Keep, *, address: str, wait_s: float, progress: Progress
) -> None:
    with remote_cluster(address, parcels[0].sources) as client:
        Dispatcher(client, wait_s, progress).run(parcels, keep)


class Dispatcher:
    def __init__(self, client: Client, wait_s: float, progress: Progress) -> None:
        """It gives up after `wait_s` without any worker."""
        self._client, self._wait_s, self._progress = client, wait_s, progress
        self._workers: dict[str, int] = {}
        self._deserted_since: float | None = None

    def run(self, parcels: Sequence[Parcel], keep: Keep) -> None:
        waiting = deque(parcels)
        running: dict[Future, Parcel] = {}
        news = threading.Event()
        while waiting or running:
            # Dask blames a worker's death on all its tasks, even those that only queue there. So none do.
            slots = self._slots()
            while waiting and len(running) < max(slots, 1):
                parcel = waiting.popleft()
                future = self._client.submit(
                    by_name(run_on_worker), parcel.sources, pickle.dumps(parcel), pure=False
                )
                running[future] = parcel
                future.add_done_callback(lambda _: news.set())
            news.wait(_POLL_S)
            news.clear()
            for future in [each for each in running if each.done()]:
                if (outcome := _outcome(future)) is None:
                    continue
                parcel = running.pop(future)
                future.release()
                if isinstance(outcome, Refused):
                    raise mismatch(outcome, parcel.sources)
                keep(parcel, outcome)

    def _slots(self) -> int:
        try:
            if self._client.status != "running":
                raise OSError
            workers = self._client.nthreads()
        except OSError:
            raise _lost_scheduler() from None
        for lost in self._workers.keys() - workers.keys():
            self._progress.say(f"The worker at {lost} is gone. What it had begun is run again.")
        self._workers = workers
        if workers:
            self._deserted_since = None
        elif self._deserted_since is None:
            self._deserted_since = time.monotonic()
            self._progress.say(f"The scheduler has no workers. Waiting up to {self._wait_s:g} s for one.")
        elif time.monotonic() - self._deserted_since > self._wait_s:
            raise MissingToolError(
                f"the scheduler has had no workers for {self._wait_s:g} s. Start some with `dask worker`"
            )
        return sum(workers.values())


def _outcome(future: Future) -> Outcome | None:
    """None if it was lost with its worker before it could be fetched: Dask then runs the point again."""
    try:
        outcome: Outcome = future.result(_FETCH_S)
    except TimeoutError:
        return None
    except KilledWorker as error:
        message = f"{count(error.allowed_failures + 1, 'worker')} died while running it"
        return Broken(message, LabError.exit_status)
    except CancelledError:
        raise _lost_scheduler() from None
    except ImportError as error:
        raise lacking("a worker", error) from None
    except Exception as error:
        if named := shortage(error):
            return Broken(f"its worker has {named}", named.exit_status)
        return Broken(f"its worker failed: {error!r}", LabError.exit_status)
    return outcome


def _lost_scheduler() -> LabError:
    return MissingToolError("the scheduler has gone, or has dropped this sweep. Start it again")
