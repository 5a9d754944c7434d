"""The moves of all ranks, played against each other with one chunk of buffer and no NIC."""

from collections import defaultdict, deque
from random import Random

import numpy as np
import pytest

from mrc_host.collectives import Algorithm, Collective, Pipeline, Work, algorithms
from mrc_host.collectives.algorithms import Action
from mrc_host.collectives.work import chunks_of

RANKS = [1, 2, 3, 5, 6, 8, 13]
COUNTS = [0, 1, 7, 64, 101]


def play(algorithm, arrays, count):
    """Ranks take turns at random. Returns the elements that each has sent."""
    queues, wires, sent = defaultdict(deque), {}, [0] * len(arrays)
    for rank, array in enumerate(arrays):
        moves = algorithm(rank, len(arrays), count)
        for chunk in chunks_of(Work(array, array, np.add), moves, Pipeline(chunk_bytes=24)):
            queues[rank, chunk.move.peer, chunk.move.action is Action.SEND].append(chunk)
    random = Random(count)
    while any(queues.values()):
        able = [
            (rank, peer, sends)
            for (rank, peer, sends), queue in queues.items()
            if queue and not queue[0].waits_for
            if ((rank, peer) not in wires if sends else (peer, rank) in wires)
        ]
        assert able, "deadlock"
        rank, peer, sends = key = random.choice(able)
        chunk = queues[key].popleft()
        if sends:
            wires[rank, peer] = chunk.work.give(chunk.move)
            sent[rank] += len(chunk.move.elements)
        else:
            chunk.work.take(chunk.move, wires.pop((peer, rank)))
        for follower in chunk.followers:
            follower.waits_for -= 1
    assert not wires
    return sent


def inputs(ranks, count):
    return np.random.default_rng(1).integers(1, 1 << 40, (ranks, count))


@pytest.mark.parametrize("algorithm", [algorithms.ring_all_reduce, algorithms.halving_doubling])
@pytest.mark.parametrize("ranks", RANKS)
def test_all_reduce(algorithm, ranks):
    for count in COUNTS:
        arrays = inputs(ranks, count)
        play(algorithm, arrays, count)
        assert (arrays == inputs(ranks, count).sum(axis=0)).all()


@pytest.mark.parametrize("ranks", RANKS)
def test_reduce_scatter_and_all_to_all_cut_as_numpy_does(ranks):
    for count in COUNTS:
        given = inputs(ranks, count)
        reduced, parts = given.copy(), np.array_split(given, ranks, axis=1)
        play(algorithms.ring_reduce_scatter, reduced, count)
        both = [np.concatenate([given[rank], np.zeros(parts[rank].size, int)]) for rank in range(ranks)]
        sizes = [each.shape[1] for each in parts]
        play(lambda rank, n, _, sizes=sizes: algorithms.exchange(rank, sizes, [sizes[rank]] * n), both, count)
        for rank, part in enumerate(parts):
            assert (np.array_split(reduced[rank], ranks)[rank] == part.sum(axis=0)).all()
            others = np.arange(ranks) != rank
            assert (both[rank][count:].reshape(part.shape)[others] == part[others]).all()


@pytest.mark.parametrize(
    "servers", [[[0, 1, 2]], [[0], [1]], [[0, 3], [1, 4], [5, 2]], [[0, 1, 2], [3, 4, 5]]]
)
def test_a_hierarchical_all_reduce_sends_only_a_block_out_of_its_server(servers):
    ranks = sum(map(len, servers))
    for count in COUNTS:
        arrays = inputs(ranks, count)
        play(lambda rank, _, count: algorithms.hierarchical(rank, servers, count), arrays, count)
        assert (arrays == inputs(ranks, count).sum(axis=0)).all()
    moves = algorithms.hierarchical(0, servers, 60)
    leaving = [
        len(each.elements) for each in moves if each.action is Action.SEND and each.peer not in servers[0]
    ]
    assert sum(leaving) == 2 * (len(servers) - 1) * 60 // ranks


@pytest.mark.parametrize("ranks", RANKS)
def test_reduce(ranks):
    play(algorithms.chain_reduce, arrays := inputs(ranks, 10), 10)
    assert (arrays[0] == inputs(ranks, 10).sum(axis=0)).all()


@pytest.mark.parametrize("ranks", RANKS)
def test_broadcast_from_every_root(ranks):
    for root in range(ranks):
        arrays = inputs(ranks, 10)
        play(lambda *own, root=root: algorithms.chain_broadcast(*own, root), arrays, 10)
        assert (arrays == inputs(ranks, 10)[root]).all()


@pytest.mark.parametrize(
    ("collective", "algorithm"),
    [
        (Collective.ALL_REDUCE, algorithms.ring_all_reduce),
        (Collective.ALL_REDUCE, algorithms.halving_doubling),
        (Collective.REDUCE_SCATTER, algorithms.ring_reduce_scatter),
        (Collective.ALL_GATHER, algorithms.ring_all_gather),
    ],
)
def test_a_rank_sends_no_more_than_bus_bandwidth_counts(collective, algorithm):
    assert play(algorithm, inputs(8, 64), 64) == [64 * collective.bus_factor(8)] * 8


@pytest.mark.parametrize("ranks", RANKS)
def test_peers_are_mutual(ranks):
    for collective in Collective:
        for algorithm in Algorithm:
            peers = [collective.peers(rank, ranks, algorithm) for rank in range(ranks)]
            assert all(rank in peers[peer] and peer != rank for rank in range(ranks) for peer in peers[rank])
