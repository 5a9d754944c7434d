"""The local ACK timeout, and how often it may pass (7.4.1, 7.4.2)."""

from typing import Any

from amaranth import Mux, Value

from ..layouts.registers import MAX_TIMEOUT, RETRY_FOREVER, TICK_SHIFT

TIMEOUT_UNIT_SHIFT = 10 - TICK_SHIFT
"""Timeouts are multiples of 1.024 us."""


def timeout_ticks(settings: Any, retries: Value) -> Value:
    """1.024 us << timeout for the linear retries, then doubling with each retry up to a limit (Table 7-1)."""
    doublings = Mux(retries > settings.linear_retries, (retries - settings.linear_retries).as_unsigned(), 0)
    exponent = settings.timeout + doublings
    return 1 << TIMEOUT_UNIT_SHIFT << Mux(exponent > MAX_TIMEOUT, MAX_TIMEOUT, exponent)[:5]


def out_of_retries(settings: Any, retries: Value) -> Value:
    finite = settings.exponential_retries != RETRY_FOREVER
    return finite & (retries >= settings.linear_retries + settings.exponential_retries)
