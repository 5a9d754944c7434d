"""Random choices that are the same in every version of Python, which promises that only of `random()`."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from random import Random
from typing import TypeVar

_T = TypeVar("_T")


class Dice:
    def __init__(self, seed: str) -> None:
        self._random = Random(seed).random

    def chance(self, probability: float) -> bool:
        return self._random() < probability

    def between(self, low: float, high: float) -> int:
        """A whole number; both ends are included."""
        return int(low) + int(self._random() * (int(high) - int(low) + 1))

    def pick(self, choices: Sequence[_T]) -> _T:
        return choices[self.between(0, len(choices) - 1)]

    def weighted(self, weights: Mapping[_T, float]) -> _T:
        point = self._random() * sum(weights.values())
        return next(
            each for each, to in zip(weights, accumulate(weights.values()), strict=True) if point < to
        )

    def some(self, probability: float, **choices: Sequence[object]) -> dict[str, object]:
        """Each key with that chance, and then one of its values. The others keep their defaults."""
        return {key: self.pick(values) for key, values in choices.items() if self.chance(probability)}
