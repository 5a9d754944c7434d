"""Scales, and the ticks on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

Span = tuple[float, float]
BREAK = 0.04
"""The share of an axis that stands for what is left out between two spans."""


@dataclass(frozen=True)
class Axis:
    """From values to places between 0 and 1. All its spans have the same scale."""

    label: str
    spans: Sequence[Span]
    logarithmic: bool = False

    @classmethod
    def up_to(cls, label: str, most: float) -> "Axis":
        step = _step((most or 1) / 5)
        return cls(label, [(0, step * max(1, math.ceil(most / step - 1e-9)))])

    @classmethod
    def covering(cls, label: str, least: float, most: float) -> "Axis":
        """From zero, unless the values lie decades apart."""
        if least <= 0 or most < 30 * least:
            return cls.up_to(label, most)
        span = 10.0 ** math.floor(math.log10(least)), 10.0 ** math.ceil(math.log10(most))
        return cls(f"{label}, logarithmic", [span], logarithmic=True)

    def place(self, value: float) -> float:
        if self.logarithmic:
            ((low, high),) = self.spans
            return math.log(value / low) / math.log(high / low)
        scale = (1 - BREAK * (len(self.spans) - 1)) / self._length
        passed = sum(min(max(value, low), high) - low for low, high in self.spans)
        return passed * scale + BREAK * sum(value >= low for low, _ in self.spans[1:])

    def shows(self, value: float) -> bool:
        return any(low <= value <= high for low, high in self.spans)

    def ticks(self, most: int) -> list[float]:
        if self.logarithmic:
            low, high = (round(math.log10(each)) for each in self.spans[0])
            return [10.0**power for power in range(low, high + 1)]
        step = _step(self._length / most)
        return [
            step * count
            for low, high in self.spans
            for count in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        ]

    @property
    def _length(self) -> float:
        return sum(high - low for low, high in self.spans)


def _step(least: float) -> float:
    decade = 10.0 ** math.floor(math.log10(least))
    return next(decade * each for each in (1, 2, 5, 10) if decade * each >= least * (1 - 1e-9))


def figure(value: float) -> str:
    """With three digits or more, and no exponent."""
    digits = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    written = f"{value:,.{digits}f}"
    return written.rstrip("0").rstrip(".") if "." in written else written
