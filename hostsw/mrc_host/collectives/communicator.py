"""One rank's end of a group that runs collectives."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mrc_host.checks import within
from mrc_host.collectives import algorithms
from mrc_host.collectives.algorithms import Action, Algorithm, Move, Servers, block
from mrc_host.collectives.channel import Channel, CollectiveError, Lane, Link, Mailbox, Pipeline, Rings
from mrc_host.collectives.work import AbstractWork, Chunk, Work, chunks_of
from mrc_host.device import Device
from mrc_host.errors import StateError
from mrc_host.verbs import (
    CompletionQueue,
    Context,
    ProtectionDomain,
    QpAttributes,
    QueuePair,
    WorkCompletion,
)

Reducer = Callable[[int, Callable[[], None]], None]
"""Is told the bytes of each reduction, and calls back once its time has passed."""


@dataclass(frozen=True)
class Card:
    """What a rank tells the others out of band."""

    pipeline: Pipeline
    immediates: int
    mailboxes: Mapping[int, Sequence[Mailbox]]
    """By the peer that may write to them."""


class Communicator:
    """All ranks must start the same collectives in the same order, on arrays of the same size and type.

    Starting one copies its input and returns at once. It moves on only within `wait` or `progress`. Several
    may be under way, and each link serves them in order.
    """

    def __init__(
        self,
        context: Context,
        device: Device,
        *,
        rank: int,
        ranks: int,
        peers: Iterable[int] | None = None,
        pipeline: Pipeline | None = None,
        pd: ProtectionDomain | None = None,
        cq: CompletionQueue | None = None,
        local: Mapping[int, Link] | None = None,
        reducer: Reducer | None = None,
    ) -> None:
        """`peers` are all other ranks, unless the collectives to come need fewer: see `Collective.peers`.

        A program that shares its `cq` polls it itself, and calls `progress` and never `wait`. So must one
        with a `reducer`, or with `local` peers, which are reached without the NIC.
        """
        self.rank, self.ranks = within("rank", rank, 0, ranks - 1), ranks
        self._local, self._reducer = dict(local or {}), reducer
        others = sorted(set(range(ranks) if peers is None else peers) - {rank, *self._local})
        for peer in others:
            within("a peer", peer, 0, ranks - 1)
        self._context = context
        self._pipeline = pipeline = pipeline or Pipeline()
        self._cq = cq or context.create_cq(max(1, len(others) * pipeline.completions_per_peer))
        pd = pd or context.alloc_pd()
        rings = Rings(device, pd, max(1, len(others) * pipeline.bytes_per_peer // 2))
        self.inbox_address = rings.inboxes.address
        """Of the memory to which the peers write."""
        self._channels = {
            peer: Channel([Lane(device, pd, self._cq, pipeline, rings) for _ in range(pipeline.qps)])
            for peer in others
        }
        self._lanes = {
            lane.qp.qp_num: (peer, lane) for peer, channel in self._channels.items() for lane in channel.lanes
        }
        self._links: dict[int, Link] = {**self._channels, **self._local}
        self._sends: dict[int, deque[Chunk]] = {peer: deque() for peer in self._links}
        self._receives: dict[int, deque[Chunk]] = {peer: deque() for peer in self._links}
        self._stirred: dict[int, None] = {}
        """The peers with which something may have become possible. A set, but with an order."""
        self._connected = False
        self._failure: str | None = None
        self.received_bytes = 0

        mailboxes = {peer: [lane.mailbox for lane in each.lanes] for peer, each in self._channels.items()}
        self.card = Card(pipeline, context.attributes.immediates, mailboxes)

    @property
    def qps(self) -> list[QueuePair]:
        return [lane.qp for _, lane in self._lanes.values()]

    def connect(
        self, cards: Mapping[int, Card] | Sequence[Card], attributes: Callable[[int, int, int], QpAttributes]
    ) -> None:
        """`attributes(peer, index, dest_qp_num)` gives those of each of the QPs to a peer.

        It is posted: every rank must `flush` its context before any starts a collective.
        """
        for peer in self._channels:
            if cards[peer].pipeline != self._pipeline:
                raise ValueError(f"rank {peer} has {cards[peer].pipeline}, and this one {self._pipeline}")
            if self.rank not in cards[peer].mailboxes:
                raise ValueError(f"rank {peer} does not have rank {self.rank} among its peers")
        for peer, channel in self._channels.items():
            card = cards[peer]
            for index, (lane, mailbox) in enumerate(
                zip(channel.lanes, card.mailboxes[self.rank], strict=True)
            ):
                wanted = attributes(peer, index, mailbox.qp_num)
                lane.qp.connect(replace(wanted, immediates=None, peer_immediates=card.immediates))
                lane.open(mailbox)
        self._connected = True

    def all_reduce(
        self,
        array: ArrayLike,
        *,
        reduction: np.ufunc = np.add,
        algorithm: Algorithm = Algorithm.RING,
        servers: Servers = (),
    ) -> Work:
        """Every rank gets the same result, bit for bit."""
        own = np.array(array, order="C")
        listed = sorted(rank for each in servers for rank in each)
        if servers and (listed != [*range(self.ranks)] or len({*map(len, servers)}) > 1):
            raise ValueError(f"the servers {servers} do not divide {self.ranks} ranks evenly")
        moves = algorithms.all_reduce(self.rank, self.ranks, own.size, Algorithm(algorithm), servers)
        return self._start(own, own, moves, reduction)

    def reduce_scatter(self, array: ArrayLike, *, reduction: np.ufunc = np.add) -> Work:
        """Rank r gets part r of the flattened reduction, as `numpy.array_split` cuts it."""
        own = np.array(array, order="C").ravel()
        moves = algorithms.ring_reduce_scatter(self.rank, self.ranks, own.size)
        return self._start(own, np.array_split(own, self.ranks)[self.rank], moves, reduction)

    def all_gather(self, array: ArrayLike) -> Work:
        """Row r of the result is the array of rank r."""
        own = np.asarray(array)
        rows = np.zeros((self.ranks, *own.shape), own.dtype)
        rows[self.rank] = own
        return self._start(rows, rows, algorithms.ring_all_gather(self.rank, self.ranks, rows.size))

    def all_to_all(self, array: ArrayLike) -> Work:
        """At rank r, row s of the result is part r of the flattened array of rank s."""
        sends = [len(block(rank, self.ranks, np.size(array))) for rank in range(self.ranks)]
        work = self.exchange(array, sends, [sends[self.rank]] * self.ranks)
        work.result = work.result.reshape(self.ranks, sends[self.rank])
        return work

    def exchange(self, array: ArrayLike, sends: Sequence[int], receives: Sequence[int]) -> Work:
        """An uneven all-to-all. The flattened array has `sends[r]` elements for each rank r in turn, and the
        result `receives[r]` from each.
        """
        own, rank = np.asarray(array).ravel(), self.rank
        if (
            not len(sends) == len(receives) == self.ranks
            or sum(sends) != own.size
            or sends[rank] != receives[rank]
        ):
            raise ValueError(
                f"sends {sends} and receives {receives} do not fit {own.size:,} elements at rank {rank}"
            )
        both = np.concatenate([own, np.zeros(sum(receives), own.dtype)], dtype=own.dtype)
        result, kept = both[own.size :], own[sum(sends[:rank]) :][: sends[rank]]
        result[sum(receives[:rank]) :][: kept.size] = kept
        return self._start(both, result, algorithms.exchange(rank, sends, receives))

    def broadcast(self, array: ArrayLike, *, root: int = 0) -> Work:
        """At other ranks than the root, the array gives only the shape and the type."""
        own = np.array(array, order="C")
        within("root", root, 0, self.ranks - 1)
        return self._start(own, own, algorithms.chain_broadcast(self.rank, self.ranks, own.size, root))

    def send_receive(self, array: ArrayLike, *, to: int | None = None, source: int | None = None) -> Work:
        """Send the array, receive one like it, or both. Only the ranks concerned take part."""
        own = np.asarray(array)
        both = np.stack([own, own], dtype=own.dtype)
        moves = []
        if not to == source == self.rank:
            if to is not None:
                moves.append(Move(Action.SEND, to, range(own.size)))
            if source is not None:
                moves.append(Move(Action.STORE, source, range(own.size, both.size)))
        both = np.ascontiguousarray(both)
        return self._start(both, both[1, ...], moves)

    def start(self, work: AbstractWork, moves: Iterable[Move]) -> None:
        """Any algorithm, on elements that the work itself gives and takes."""
        self._check()
        moves = list(moves)
        if strangers := {move.peer for move in moves} - self._links.keys():
            raise ValueError(f"rank {min(strangers)} is not among the peers of rank {self.rank}")
        for chunk in chunks_of(work, moves, self._pipeline):
            queues = self._sends if chunk.move.action is Action.SEND else self._receives
            queues[chunk.move.peer].append(chunk)
            self._stirred[chunk.move.peer] = None

    async def wait(self, work: Work, deadline_ns: int | None = None) -> np.ndarray:
        """Its result. After a `TimeoutError` the work can be waited for again."""
        while True:
            await self.progress(await self._cq.poll())
            if work.done:
                return work.result
            if not await self._context.get_cq_event(deadline_ns):
                raise TimeoutError(f"rank {self.rank} was still waiting for its peers at {deadline_ns} ns")

    async def progress(self, completions: Iterable[WorkCompletion] = ()) -> None:
        """Take in completions of this communicator's QPs, and do all that can be done without waiting."""
        self._check()
        for completion in completions:
            peer, lane = self._lanes[completion.qp_num]
            lane.complete(completion)
            if lane.failure is not None:
                self._fail(f"a QP from rank {self.rank} to rank {peer} failed with {lane.failure.name}")
            self._stirred[peer] = None
        self._stirred.update(dict.fromkeys(self._local))
        while self._stirred:
            peer = next(iter(self._stirred))
            del self._stirred[peer]
            await self._serve(peer)

    async def _serve(self, peer: int) -> None:
        link, sends, receives = self._links[peer], self._sends[peer], self._receives[peer]
        while receives and not receives[0].waits_for and link.can_receive:
            chunk, data = receives.popleft(), await link.receive()
            if len(data) != chunk.size_bytes:
                self._fail(
                    f"rank {peer} sent {len(data):,} bytes where rank {self.rank} expected "
                    f"{chunk.size_bytes:,}: they disagree on a collective, or on its array"
                )
            chunk.work.take(chunk.move, data)
            self.received_bytes += len(data)
            if self._reducer and chunk.move.action is Action.REDUCE:
                self._reducer(len(data), partial(self._absorb, chunk))
            else:
                self._absorb(chunk)
        while sends and not sends[0].waits_for and link.can_send:
            chunk = sends.popleft()
            link.send(chunk.work.give(chunk.move), chunk.finish)
            self._release(chunk)
        link.give_credit()

    def _absorb(self, chunk: Chunk) -> None:
        chunk.finish()
        self._release(chunk)

    def _release(self, chunk: Chunk) -> None:
        for follower in chunk.followers:
            follower.waits_for -= 1
            self._stirred[follower.move.peer] = None

    def _start(
        self, array: np.ndarray, result: np.ndarray, moves: Iterable[Move], reduction: np.ufunc = np.add
    ) -> Work:
        self._check()
        if array.dtype.hasobject or not 0 < array.itemsize <= self._pipeline.chunk_bytes:
            raise ValueError(f"elements of type {array.dtype} cannot be sent")
        work, moves = Work(array.reshape(-1), result, reduction), list(moves)
        if any(move.action is Action.REDUCE for move in moves):
            _check_reduction(reduction, array.dtype)
        self.start(work, moves)
        return work

    def _check(self) -> None:
        if self._failure:
            raise CollectiveError(self._failure)
        if not self._connected:
            raise StateError("the communicator has not been connected")

    def _fail(self, why: str) -> None:
        self._failure = why
        raise CollectiveError(why)


def _check_reduction(reduction: np.ufunc, dtype: np.dtype) -> None:
    """Now, and not in mid-transfer."""
    empty = np.zeros(0, dtype)
    try:
        reduction(empty, empty, out=empty)
    except TypeError as error:
        raise ValueError(f"cannot reduce elements of type {dtype}: {error}") from None
