"""Pairs the messages that reach a rank with its receives, as MPI does: the oldest that fits comes first."""

from collections import deque
from itertools import count, product
from typing import Generic, TypeVar

from mrclab.scenario.graphs.script import ANY

_Message = TypeVar("_Message")
_T = TypeVar("_T")
_Queues = dict[tuple[int, int], deque[tuple[int, _T]]]
"""By source and tag. Each item has its age, and no queue is empty."""


class Matcher(Generic[_Message]):
    def __init__(self) -> None:
        self._posted: _Queues[int] = {}
        self._unexpected: _Queues[_Message] = {}
        self._ages = count()

    def post(self, source: int, tag: int, node: int) -> _Message | None:
        """The message for that receive, if it has come."""
        keys = [(source, tag)]
        if ANY in keys[0]:
            keys = [key for key in self._unexpected if source in (ANY, key[0]) and tag in (ANY, key[1])]
        if (message := _oldest(self._unexpected, keys)) is None:
            self._posted.setdefault((source, tag), deque()).append((next(self._ages), node))
        return message

    def arrive(self, source: int, tag: int, message: _Message) -> int | None:
        """The receive for that message, if one is waiting."""
        if (node := _oldest(self._posted, [*product((source, ANY), (tag, ANY))])) is None:
            self._unexpected.setdefault((source, tag), deque()).append((next(self._ages), message))
        return node


def _oldest(queues: _Queues[_T], keys: list[tuple[int, int]]) -> _T | None:
    key = min((each for each in keys if each in queues), key=lambda each: queues[each][0][0], default=None)
    if key is None:
        return None
    _, item = queues[key].popleft()
    if not queues[key]:
        del queues[key]
    return item
