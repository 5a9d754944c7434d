"""Cases drawn at random, so that the transport cannot be tuned to them, and the times to hold it against."""

from benchmarks.drawn.bound import bound_us
from benchmarks.drawn.case import Case
from benchmarks.drawn.degraded import Degraded, draw_degraded
from benchmarks.drawn.families import FAMILIES, draw
from benchmarks.drawn.htsim import htsim_us

__all__ = ["FAMILIES", "Case", "Degraded", "bound_us", "draw", "draw_degraded", "htsim_us"]
