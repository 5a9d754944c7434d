"""Nodes that wait for each other. They may be millions, so they are numbers, and the edges are in arrays."""

from array import array
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray


def start_of(node: int) -> int:
    return 2 * node


def end_of(node: int) -> int:
    return 2 * node + 1


class Graph:
    def __init__(
        self, nodes: int, events: ArrayLike, waiters: ArrayLike, enough: Mapping[int, int] | None = None
    ) -> None:
        """Each of the `waiters` waits for its event: the start or the end of a node.

        A node is ready after all its events, or after so many as `enough` says.
        """
        awaited, waiting = np.asarray(events, np.int32), np.asarray(waiters, np.int32)
        self.nodes = nodes
        self._waiters = _compact(waiting[np.argsort(awaited, kind="stable")])
        self._firsts = _compact(np.bincount(awaited + 1, minlength=2 * nodes + 1).cumsum())
        self.needs = _compact(np.bincount(waiting, minlength=nodes))
        for node, count in (enough or {}).items():
            self.needs[node] = count

    def roots(self) -> list[int]:
        return [*map(int, np.flatnonzero(np.asarray(self.needs) == 0))]

    def waiters(self, event: int) -> Sequence[int]:
        return self._waiters[self._firsts[event] : self._firsts[event + 1]]

    def circle(self, stuck: NDArray[np.bool_]) -> list[int]:
        """Some of those nodes, of which each waits for the next and the last for the first. Or none."""
        awaited = np.repeat(np.arange(2 * self.nodes) // 2, np.diff(self._firsts))
        waiters = np.asarray(self._waiters)
        among = stuck[awaited] & stuck[waiters]
        blockers = dict(zip(waiters[among].tolist(), awaited[among].tolist(), strict=True))
        while blockers:
            node, path = next(iter(blockers)), []
            while node in blockers:
                path.append(node)
                node = blockers.pop(node)
            if node in path:
                return path[path.index(node) :]
        return []


class Countdown:
    """One way through a graph. Its memory follows the nodes that are partly ready, so ranks can share one."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._missing: dict[int, int] = {}

    def passed(self, event: int) -> list[int]:
        """The nodes that this makes ready. One that needs only some of its events may come again."""
        ready, needs, missing = [], self._graph.needs, self._missing
        for node in self._graph.waiters(event):
            if left := missing.pop(node, needs[node]) - 1:
                missing[node] = left
            else:
                ready.append(node)
        return ready


def _compact(values: NDArray[np.integer]) -> "array[int]":
    """One element of these is read several times faster than one of NumPy's."""
    return array("i", values.astype(np.int32).tobytes())
