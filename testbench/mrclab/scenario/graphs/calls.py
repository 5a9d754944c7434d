"""A collective as a node names it, and the moves that it takes at each rank."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mrc_host.collectives import Algorithm, Collective, algorithms
from mrc_host.collectives.algorithms import Action, Move, Servers, block

ELEMENT_BYTES = 4
"""Arrays are of float32."""

_LIKE = {
    "reduce": Collective.BROADCAST,
    "barrier": Collective.ALL_GATHER,
    "gather": Collective.ALL_TO_ALL,
    "scatter": Collective.ALL_TO_ALL,
}
"""Those that only traces have, each with a collective that needs the same QPs. Their root is rank 0."""


@dataclass(frozen=True, kw_only=True)
class Call:
    name: str
    team: str
    algorithm: Algorithm = Algorithm.RING
    root: int = 0
    sized_by_input: bool = False
    """The size of an all-gather is then one rank's part, and not the whole as nccl-tests counts."""
    weights: tuple[float, ...] = ()
    """Of an all-to-all: how much goes to each rank, against the others."""
    combines: bool = False
    """That much comes back from each rank instead."""

    @property
    def like(self) -> Collective:
        return _LIKE.get(self.name) or Collective(self.name)

    @property
    def is_even(self) -> bool:
        """All ranks must give it the same size."""
        return self.like is not Collective.ALL_TO_ALL

    def moved_bytes(self, size: int, ranks: int) -> int:
        """What all ranks receive, for a whole array of that size."""
        if self.like is Collective.BROADCAST or self.name == "gather":
            return size * (ranks - 1)
        return round(size * self.like.bus_factor(ranks) * (1 if self.name == "scatter" else ranks))

    def moves(self, rank: int, ranks: int, size_at: Callable[[int], int], servers: Servers) -> Iterable[Move]:
        """`size_at` gives the bytes that each rank has named."""

        def count_at(other: int) -> int:
            return max(1, -(-size_at(other) // ELEMENT_BYTES))

        def part(source: int, destination: int) -> int:
            if self.name == "gather":
                return count_at(source) * (destination == 0)
            if self.name == "scatter" and source:
                return 0
            if self.weights:
                expert = source if self.combines else destination
                return round(count_at(source) * self.weights[expert] / total)
            return len(block(destination, ranks, count_at(source)))

        count, total = count_at(rank), sum(self.weights)
        if self.name == "reduce":
            return algorithms.chain_reduce(rank, ranks, count)
        match self.like:
            case Collective.ALL_REDUCE:
                return algorithms.all_reduce(rank, ranks, count, self.algorithm, servers)
            case Collective.REDUCE_SCATTER:
                return algorithms.ring_reduce_scatter(rank, ranks, count)
            case Collective.ALL_GATHER:
                return algorithms.ring_all_gather(rank, ranks, count * (ranks if self.sized_by_input else 1))
            case Collective.BROADCAST:
                return algorithms.chain_broadcast(rank, ranks, count, self.root)
            case Collective.ALL_TO_ALL:
                others = range(ranks)
                return algorithms.exchange(
                    rank, [part(rank, each) for each in others], [part(each, rank) for each in others]
                )
            case Collective.SEND_RECEIVE:
                return [
                    Move(Action.SEND, (rank + 1) % ranks, range(count)),
                    Move(Action.STORE, (rank - 1) % ranks, range(count, 2 * count)),
                ]
