"""One collective under way at one rank: its moves, cut into chunks that know what they wait for."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from mrc_host.collectives.algorithms import Action, Move
from mrc_host.collectives.channel import Pipeline

_LEAST_SPLIT_BYTES = 4096


class AbstractWork(ABC):
    """It need not keep its elements in an array."""

    def __init__(self, item_bytes: int) -> None:
        self.item_bytes = item_bytes
        self.on_done: Callable[[], None] = lambda: None
        """It is not called for work that is `done` from its start."""
        self._unfinished = 0

    @property
    def done(self) -> bool:
        """The result is whole, and the peers have all that this rank owes them."""
        return not self._unfinished

    @abstractmethod
    def give(self, move: Move) -> bytes: ...

    @abstractmethod
    def take(self, move: Move, data: bytes) -> None: ...


class Work(AbstractWork):
    def __init__(self, array: np.ndarray, result: np.ndarray, reduction: np.ufunc) -> None:
        super().__init__(array.itemsize)
        self.result = result
        """It is being filled in until the work is `done`."""
        self._array = array
        self._reduction = reduction

    def give(self, move: Move) -> bytes:
        return self._array[move.elements.start : move.elements.stop].tobytes()

    def take(self, move: Move, data: bytes) -> None:
        own = self._array[move.elements.start : move.elements.stop]
        received = np.frombuffer(data, own.dtype)
        if move.action is Action.REDUCE:
            self._reduction(own, received, out=own)
        else:
            own[:] = received


@dataclass(eq=False, slots=True)
class Chunk:
    work: AbstractWork
    move: Move
    waits_for: int = 0
    """The earlier chunks that touch its elements, and have not yet done so."""
    followers: list["Chunk"] = field(default_factory=list)

    @property
    def size_bytes(self) -> int:
        return len(self.move.elements) * self.work.item_bytes

    def finish(self) -> None:
        self.work._unfinished -= 1
        if self.work.done:
            self.work.on_done()


def chunks_of(work: AbstractWork, moves: Iterable[Move], pipeline: Pipeline) -> list[Chunk]:
    """In the order of the moves, which is therefore that of every element's reductions."""
    chunks = [Chunk(work, part) for move in moves for part in _cut(move, work.item_bytes, pipeline)]
    edges = sorted({edge for each in chunks for edge in (each.move.elements.start, each.move.elements.stop)})
    latest: list[Chunk | None] = [None] * len(edges)  # to touch the elements from each edge to the next
    for chunk in chunks:
        first, last = (
            bisect_left(edges, edge) for edge in (chunk.move.elements.start, chunk.move.elements.stop)
        )
        for earlier in filter(None, dict.fromkeys(latest[first:last])):
            earlier.followers.append(chunk)
            chunk.waits_for += 1
        latest[first:last] = [chunk] * (last - first)
    work._unfinished = len(chunks)
    return chunks


def _cut(move: Move, item_bytes: int, pipeline: Pipeline) -> Iterator[Move]:
    """A move of fewer chunks than there are QPs gets smaller ones, so that it still uses them all."""
    share = max(-(-len(move.elements) // pipeline.qps), _LEAST_SPLIT_BYTES // item_bytes, 1)
    length = min(share, pipeline.chunk_bytes // item_bytes)
    for start in range(0, len(move.elements), length):
        yield move._replace(elements=move.elements[start : start + length])
