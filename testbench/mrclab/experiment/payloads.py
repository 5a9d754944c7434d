"""Payload that can be checked without being kept: each stream of it is a known stretch of one sequence."""

import zlib
from collections import Counter
from functools import cache
from random import Random

import numpy as np

from mrc_host.collectives import AbstractWork
from mrc_host.collectives.algorithms import Move

_PERIOD = 1_048_573
"""A prime, so that no misplacement by a size that a job would choose goes unseen."""


class Patterned(AbstractWork):
    """What a rank sends does not depend on what it has received, so this checks bytes and not sums."""

    def __init__(self, key: str, rank: int, item_bytes: int) -> None:
        """`key` is the same at all ranks, and tells this work from all other."""
        super().__init__(item_bytes)
        self.wrong = 0
        """Elements."""
        self._key, self._rank = key, rank
        self._offsets: Counter[tuple[int, int]] = Counter()

    def give(self, move: Move) -> bytes:
        return self._next(self._rank, move.peer, len(move.elements))

    def take(self, move: Move, data: bytes) -> None:
        if data != (expected := self._next(move.peer, self._rank, len(move.elements))):
            kind = f"u{self.item_bytes}"
            self.wrong += int(np.count_nonzero(np.frombuffer(data, kind) != np.frombuffer(expected, kind)))

    def _next(self, source: int, destination: int, elements: int) -> bytes:
        offset, size = self._offsets[source, destination], elements * self.item_bytes
        self._offsets[source, destination] += size
        start = (zlib.crc32(f"{self._key}/{source}/{destination}".encode()) + offset) % _PERIOD
        return _sequence(2 + size // _PERIOD)[start : start + size]


@cache
def _sequence(periods: int) -> bytes:
    return Random(0).randbytes(_PERIOD) * periods
