"""Checks of arguments, whose errors name the argument and not the register field behind it."""

from amaranth.lib import data

from mrc_rtl.layouts.registers import TICK_SHIFT


def within(name: str, value: int, low: int, high: int) -> int:
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {value}")
    return value


def fitting(name: str, value: int, field: data.Field) -> int:
    return within(name, value, 0, (1 << field.width) - 1)


def ticks(name: str, nanoseconds: int, field: data.Field, *, least: int = 0) -> int:
    """Rounded up, so that only 0 gives 0."""
    return -(-within(name, nanoseconds, least, (1 << field.width) - 1 << TICK_SHIFT) >> TICK_SHIFT)
