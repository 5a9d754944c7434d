"""The way to a Dask cluster: one that is started here, or one that is running and has the same mrclab."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

import dask
from distributed import Client, LocalCluster, Security, rpc

from mrclab.errors import InputError, LabError, MissingToolError
from mrclab.sweep.outcome import Refused
from mrclab.sweep.sources import sources_digest

_CONNECT_S = 10
_SAME = "Install the same mrclab there, with its extra 'sweep'"


@contextmanager
def local_cluster(workers: int) -> Iterator[Client]:
    """Its workers only wait for their points' processes, so they live in this one, and cannot outlive it."""
    # Even without a dashboard, each node has an HTTP server. These have no pages.
    pages: dict[str, list[str]] = {f"distributed.{node}.http.routes": [] for node in ("scheduler", "worker")}
    with (
        dask.config.set(pages),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def remote_cluster(address: str, sources: str) -> Iterator[Client]:
    try:
        asyncio.run(_knock(address))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"--scheduler {address}: cannot reach a Dask scheduler there: {error}") from None
    with Client(address, set_as_default=False) as client:
        for worker, own in client.run(by_name(sources_digest), on_error="return").items():
            if isinstance(own, ImportError):
                raise lacking(f"the worker at {worker}", own)
            # One that is lost just now is no reason to stop, and each point asks again.
            if isinstance(own, str) and own != sources:
                raise mismatch(Refused(own, worker), sources)
        yield client


async def _knock(address: str) -> None:
    """A `Client` that has failed to connect holds up the end of the process, and then prints a traceback."""
    arguments = Security().get_connection_args("client")
    async with rpc(address, timeout=_CONNECT_S, connection_args=arguments) as peer:
        if (kind := (await peer.identity())["type"]) != "Scheduler":
            raise ValueError(f"that is a {kind}")


def by_name(function: Callable[..., Any]) -> Callable[..., Any]:
    """It imports `function` only when it is called. So the scheduler needs no mrclab, and a worker that
    lacks it answers with an ImportError, where it would otherwise die of a task that it cannot read.
    """
    name = f"{function.__module__}:{function.__name__}"

    def mrclab(*arguments: object) -> object:
        return resolve_name(name)(*arguments)

    return mrclab


def lacking(worker: str, error: ImportError) -> LabError:
    return MissingToolError(f"{worker} cannot import mrclab: {error}. {_SAME}")


def mismatch(refused: Refused, sources: str) -> LabError:
    if sources_digest() != sources:
        return InputError("mrclab's sources have changed since this sweep began")
    return InputError(
        f"the worker at {refused.worker} has other mrclab sources, or another Amaranth: its digest is "
        f"{refused.sources}, and this one's {sources}. {_SAME}"
    )
