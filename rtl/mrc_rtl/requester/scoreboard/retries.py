"""The local ACK timeout, and how often it may pass (7.4.1, 7.4.2)."""

from typing import Any

from amaranth import Cat, Const, Mux, Value

from ...layouts.registers import MAX_TIMEOUT, RETRY_FOREVER, TICK_SHIFT
from ...lib.bits import minus, ones_below

TIMEOUT_UNIT_SHIFT = 10 - TICK_SHIFT
"""Timeouts are multiples of 1.024 us."""


def timeout_exponent(settings: Any, retries: Value, stretch: Value) -> Value:
    """`timeout` for the linear retries, and then one more with each retry (Table 7-1).

    An adaptive timeout is at least the first times 4 to the `stretch`.
    """
    doublings, least = (
        minus(retries, settings.linear_retries),
        Mux(settings.adaptive_timeout, stretch << 1, 0),
    )
    return settings.timeout + Mux(doublings < least, least, doublings)


def timeout_ticks(settings: Any, exponent: Value, round_trip: Value) -> Value:
    """A tick less than 1.024 us << `exponent`, up to a limit.

    An adaptive timeout is at least the first step of Table 7-1 beyond twice the `round_trip`.
    """
    twice = Mux(settings.adaptive_timeout, round_trip[TIMEOUT_UNIT_SHIFT - 1 :], 0)
    measured = Cat(twice[bit:].any() for bit in range(len(twice)))
    return Cat(Const(-1, TIMEOUT_UNIT_SHIFT), ones_below(exponent, MAX_TIMEOUT) | measured)


def out_of_retries(settings: Any, retries: Value) -> Value:
    finite = settings.exponential_retries != RETRY_FOREVER
    return finite & (retries >= settings.linear_retries + settings.exponential_retries)
