"""Hands points to a Dask cluster, and collects what becomes of them."""

import pickle
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import replace

import dask
from distributed import Client, Future, KilledWorker, as_completed

from mrclab.errors import LabError, MissingToolError, shortage
from mrclab.progress import Progress
from mrclab.report.tables import count
from mrclab.studies.sweep.clusters import by_name, lacking, mismatch, remote_cluster
from mrclab.studies.sweep.outcome import Broken, Keep, Outcome, Refused
from mrclab.studies.sweep.parcel import Parcel
from mrclab.studies.sweep.worker import run_on_worker

_FETCH_S = 120
_POLL_S = 0.5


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
        pending = dict(zip(self._submit(parcels), parcels, strict=True))
        ended = as_completed(pending, loop=self._client.loop)
        while pending:
            self._watch_workers()
            time.sleep(_POLL_S)
            for future in ended.next_batch(block=False):
                if (outcome := _outcome(future)) is None:
                    ended.add(future)
                    continue
                parcel = pending.pop(future)
                future.release()
                if isinstance(outcome, Refused):
                    raise mismatch(outcome, parcel.sources)
                keep(parcel, outcome)

    def _submit(self, parcels: Sequence[Parcel]) -> list[Future]:
        """Many points have the same attachments, which are sent once."""
        distinct: dict[bytes, bytes] = {}
        attachments = (pickle.dumps(each.attachments) for each in parcels)
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            return self._client.map(
                by_name(run_on_worker),
                [each.sources for each in parcels],
                [pickle.dumps(replace(each, attachments=())) for each in parcels],
                [distinct.setdefault(each, each) for each in attachments],
                pure=False,
                retries=1,
            )

    def _watch_workers(self) -> None:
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
    except LabError as error:
        return Broken(str(error), error.exit_status)
    except ImportError as error:
        raise lacking("a worker", error) from None
    except Exception as error:
        if named := shortage(error):
            return Broken(f"its worker has {named}", named.exit_status)
        return Broken(f"its worker failed: {error!r}", LabError.exit_status)
    return outcome


def _lost_scheduler() -> LabError:
    return MissingToolError("the scheduler has gone, or has dropped this sweep. Start it again")
