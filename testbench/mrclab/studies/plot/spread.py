"""Error bars."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

import numpy as np

MEANINGS = {
    "sd": "the sample standard deviation",
    "ci95": "the 95% confidence interval of the mean, by Student's t",
    "range": "the least and the most",
}


def error_bar(values: Sequence[float], kind: str) -> tuple[float, float] | None:
    if len(values) < 2 or kind not in MEANINGS:
        return None
    if kind == "range":
        return min(values), max(values)
    half = stdev(values) * (student_95(len(values) - 1) / math.sqrt(len(values)) if kind == "ci95" else 1)
    return fmean(values) - half, fmean(values) + half


def student_95(freedom: int) -> float:
    """The two-sided quantile. With t = sqrt(n) tan(a), the density of a is in proportion to cos(a)^(n-1)."""
    edges = np.linspace(0, math.pi / 2, 20_001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))
