"""The way to a Dask cluster that is running and has the same mrclab."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

from distributed import Client, Security, rpc

from mrclab.errors import InputError, LabError, MissingToolError
from mrclab.studies.sweep.outcome import CHANGED, Refused
from mrclab.studies.sweep.sources import sources_digest

_CONNECT_S = 10
_SAME = "Install the same mrclab there, with its extra 'sweep'"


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
        return InputError(CHANGED)
    return InputError(
        f"the worker at {refused.worker} has other mrclab sources, or another Amaranth: its digest is "
        f"{refused.sources}, and this one's {sources}. {_SAME}"
    )
