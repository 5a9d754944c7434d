"""Who sends what to whom. An algorithm is one rank's list of moves on a flat array, and knows of no NIC.

A move may overtake those before it unless they touch the same elements, or go the same way between the same
two ranks. That is all the pipelining there is. No list can deadlock, however little is buffered, because the
moves of all ranks fall into rounds within which no rank touches an element twice.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, StrEnum, auto
from itertools import accumulate
from typing import NamedTuple


class Collective(StrEnum):
    ALL_REDUCE = "all_reduce"
    REDUCE_SCATTER = "reduce_scatter"
    ALL_GATHER = "all_gather"
    ALL_TO_ALL = "all_to_all"
    BROADCAST = "broadcast"
    SEND_RECEIVE = "send_receive"

    def bus_factor(self, ranks: int) -> float:
        """What the busiest link must carry, as a share of the whole array: nccl-tests' busbw over algbw."""
        if self in (Collective.BROADCAST, Collective.SEND_RECEIVE):
            return 1
        return (2 if self is Collective.ALL_REDUCE else 1) * (ranks - 1) / ranks

    def peers(self, rank: int, ranks: int, algorithm: "Algorithm", servers: "Servers" = ()) -> set[int]:
        """Those that a rank needs QPs to. A send-receive is taken to go round the ring."""
        if self is Collective.ALL_TO_ALL:
            return set(range(ranks)) - {rank}
        if self is Collective.ALL_REDUCE and algorithm is not Algorithm.RING:
            return {move.peer for move in all_reduce(rank, ranks, 0, algorithm, servers)}
        return {(rank - 1) % ranks, (rank + 1) % ranks} - {rank}


class Algorithm(StrEnum):
    """Of an all-reduce."""

    RING = "ring"
    HALVING_DOUBLING = "halving_doubling"
    HIERARCHICAL = "hierarchical"


Servers = Sequence[Sequence[int]]
"""The ranks in each server. All have equally many; none at all means a server for each rank."""


class Action(Enum):
    SEND = auto()
    STORE = auto()
    """Receive, in place of what is there."""
    REDUCE = auto()
    """Receive, and combine with what is there."""


class Move(NamedTuple):
    action: Action
    peer: int
    elements: range


def block(index: int, blocks: int, count: int) -> range:
    """One of the parts that `numpy.array_split` makes of `count` elements. The index wraps."""
    index %= blocks
    size, longer = divmod(count, blocks)
    start = index * size + min(index, longer)
    return range(start, start + size + (index < longer))


def all_reduce(
    rank: int, ranks: int, count: int, algorithm: Algorithm, servers: Servers = ()
) -> Iterator[Move]:
    if algorithm is Algorithm.HALVING_DOUBLING:
        return halving_doubling(rank, ranks, count)
    if algorithm is Algorithm.HIERARCHICAL and servers:
        return hierarchical(rank, servers, count)
    return ring_all_reduce(rank, ranks, count)


def ring_reduce_scatter(rank: int, ranks: int, count: int) -> Iterator[Move]:
    """Leaves the reduction of block r with rank r."""
    return _ring(Action.REDUCE, rank - 1, rank, ranks, count)


def ring_all_gather(rank: int, ranks: int, count: int) -> Iterator[Move]:
    """Starts from block r at rank r."""
    return _ring(Action.STORE, rank, rank, ranks, count)


def ring_all_reduce(rank: int, ranks: int, count: int) -> Iterator[Move]:
    yield from ring_reduce_scatter(rank, ranks, count)
    yield from ring_all_gather(rank, ranks, count)


def _ring(action: Action, first: int, rank: int, ranks: int, count: int) -> Iterator[Move]:
    for step in range(ranks - 1):
        yield Move(Action.SEND, (rank + 1) % ranks, block(first - step, ranks, count))
        yield Move(action, (rank - 1) % ranks, block(first - step - 1, ranks, count))


def halving_doubling(rank: int, ranks: int, count: int) -> Iterator[Move]:
    """An all-reduce in 2 log2(n) rounds. Ranks beyond a power of two hand their arrays to a deputy."""
    whole, active = range(count), 1 << ranks.bit_length() - 1
    if rank >= active:
        yield Move(Action.SEND, rank - active, whole)
        yield Move(Action.STORE, rank - active, whole)
        return
    deputy = rank + active < ranks
    if deputy:
        yield Move(Action.REDUCE, rank + active, whole)

    # The largest exchanges are between the nearest ranks.
    rounds, kept = [], whole
    for bit in range(active.bit_length() - 1):
        low, high = kept[: len(kept) // 2], kept[len(kept) // 2 :]
        kept, given = (high, low) if rank >> bit & 1 else (low, high)
        rounds.append((rank ^ 1 << bit, kept, given))
    for peer, kept, given in rounds:
        yield Move(Action.SEND, peer, given)
        yield Move(Action.REDUCE, peer, kept)
    for peer, kept, given in reversed(rounds):
        yield Move(Action.SEND, peer, kept)
        yield Move(Action.STORE, peer, given)

    if deputy:
        yield Move(Action.SEND, rank + active, whole)


def hierarchical(rank: int, servers: Servers, count: int) -> Iterator[Move]:
    """An all-reduce in which only a rank's block of its server's sum leaves that server, along its rail."""
    own = next(each for each in servers if rank in each)
    place = own.index(rank)
    rail, part = [each[place] for each in servers], block(place, len(own), count)
    yield from _among(own, 0, ring_reduce_scatter(place, len(own), count))
    yield from _among(rail, part.start, ring_all_reduce(rail.index(rank), len(rail), len(part)))
    yield from _among(own, 0, ring_all_gather(place, len(own), count))


def _among(ranks: Sequence[int], first: int, moves: Iterator[Move]) -> Iterator[Move]:
    """Moves that were made for just these ranks, and for an array that starts at that element."""
    for action, peer, elements in moves:
        yield Move(action, ranks[peer], range(first + elements.start, first + elements.stop))


def exchange(rank: int, sends: Sequence[int], receives: Sequence[int]) -> Iterator[Move]:
    """An all-to-all with those counts for each rank. The input is followed by the output."""
    ranks, edges = len(sends), [0, *accumulate([*sends, *receives])]
    for distance in range(1, ranks):
        to, source = (rank + distance) % ranks, (rank - distance) % ranks
        yield Move(Action.SEND, to, range(edges[to], edges[to + 1]))
        yield Move(Action.STORE, source, range(edges[ranks + source], edges[ranks + source + 1]))


def chain_broadcast(rank: int, ranks: int, count: int, root: int) -> Iterator[Move]:
    if rank != root:
        yield Move(Action.STORE, (rank - 1) % ranks, range(count))
    if (rank + 1) % ranks != root:
        yield Move(Action.SEND, (rank + 1) % ranks, range(count))


def chain_reduce(rank: int, ranks: int, count: int) -> Iterator[Move]:
    """Leaves the reduction with rank 0."""
    if rank + 1 < ranks:
        yield Move(Action.REDUCE, rank + 1, range(count))
    if rank:
        yield Move(Action.SEND, rank - 1, range(count))
