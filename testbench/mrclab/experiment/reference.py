"""The inputs of a collective, and what NumPy says that each rank must get."""

from functools import cached_property
from random import Random

import numpy as np

from mrc_host.collectives import Collective, Communicator, Work
from mrc_host.collectives.algorithms import Servers
from mrclab.scenario.graphs.calls import ELEMENT_BYTES, Call

_EXACT = 1 << 24
"""float32 holds every whole number below this, so sums that stay below it are the same in any order."""


class Reference:
    def __init__(self, call: Call, size_bytes: int, ranks: int, seed: str) -> None:
        self._call, self._ranks = call, ranks
        count = size_bytes // ELEMENT_BYTES // (ranks if call.like is Collective.ALL_GATHER else 1)
        # None is 0, or a missing addend would not show.
        self._inputs = np.random.default_rng(Random(seed).getrandbits(64)).integers(
            1, min(_EXACT // ranks, 1 << 16), (ranks, count), dtype=np.uint16
        )

    def start(self, communicator: Communicator, servers: Servers) -> Work:
        rank, array = communicator.rank, self._inputs[communicator.rank].astype(np.float32)
        match self._call.like:
            case Collective.ALL_REDUCE:
                return communicator.all_reduce(array, algorithm=self._call.algorithm, servers=servers)
            case Collective.REDUCE_SCATTER:
                return communicator.reduce_scatter(array)
            case Collective.ALL_GATHER:
                return communicator.all_gather(array)
            case Collective.ALL_TO_ALL:
                return communicator.all_to_all(array)
            case Collective.BROADCAST:
                return communicator.broadcast(array, root=self._call.root)
            case _:
                to, source = (rank + 1) % self._ranks, (rank - 1) % self._ranks
                return communicator.send_receive(array, to=to, source=source)

    def wrong(self, rank: int, result: np.ndarray) -> int:
        """How many of its elements are."""
        expected = self._expected(rank)
        return int(np.count_nonzero(result != expected)) if result.shape == expected.shape else expected.size

    def _expected(self, rank: int) -> np.ndarray:
        match self._call.like:
            case Collective.ALL_REDUCE:
                return self._sum
            case Collective.REDUCE_SCATTER:
                return np.split(self._sum, self._ranks)[rank]
            case Collective.ALL_GATHER:
                return self._inputs
            case Collective.ALL_TO_ALL:
                return np.split(self._inputs, self._ranks, axis=1)[rank]
            case Collective.BROADCAST:
                return self._inputs[self._call.root]
            case _:
                return self._inputs[rank - 1]

    @cached_property
    def _sum(self) -> np.ndarray:
        return self._inputs.sum(axis=0, dtype=np.float32)
