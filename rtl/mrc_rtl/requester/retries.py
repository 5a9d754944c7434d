"""The local ACK timeout, and how often it may pass (7.4.1, 7.4.2)."""

from typing import Any

from amaranth import Cat, Mux, Value

from ..layouts.registers import MAX_TIMEOUT, RETRY_FOREVER, TICK_SHIFT
from ..lib.bits import ones_below

TIMEOUT_UNIT_SHIFT = 10 - TICK_SHIFT
"""Timeouts are multiples of 1.024 us."""


def timeout_ticks(settings: Any, retries: Value, round_trip: Value, stretch: Value | int = 0) -> Value:
    """1.024 us << timeout for the linear retries, then doubling with each retry up to a limit (Table 7-1).

    An adaptive one is at least the first step of that table beyond twice the `round_trip`, and at least
    the first timeout times 4 to the `stretch`.
    """
    doublings = Mux(retries > settings.linear_retries, (retries - settings.linear_retries).as_unsigned(), 0)
    least = Mux(settings.adaptive_timeout, stretch << 1, 0)
    exponent = settings.timeout + Mux(doublings < least, least, doublings)
    steps = ones_below(Mux(exponent > MAX_TIMEOUT, MAX_TIMEOUT, exponent)[:5], MAX_TIMEOUT)
    twice = Mux(settings.adaptive_timeout, round_trip[TIMEOUT_UNIT_SHIFT - 1 :], 0)
    measured = Cat(twice[bit:].any() for bit in range(len(twice)))
    return (steps | measured) + 1 << TIMEOUT_UNIT_SHIFT


def out_of_retries(settings: Any, retries: Value) -> Value:
    finite = settings.exponential_retries != RETRY_FOREVER
    return finite & (retries >= settings.linear_retries + settings.exponential_retries)
