"""Checks of arguments, whose errors name the argument and not the register field behind it."""

from amaranth.lib import data

from mrc_rtl.layouts.registers import TICK_SHIFT


def within(name: str, value: int, low: int, high: int) -> int:
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {value}")
    return value


def fitting(name: str, value: int, field: data.Field) -> int:
    return within(name, value, 0, (1 << field.width) - 1)


def partition_key(p_key: int) -> int:
    if not within("p_key", p_key, 0, 0xFFFF) & 0x7FFF:
        raise ValueError(f"p_key must not be {p_key:#06x}: with its low 15 bits at 0, it matches no key")
    return p_key


def ticks(name: str, nanoseconds: int, field: data.Field, *, least: int = 0) -> int:
    """Rounded up, so that only 0 gives 0."""
    return -(-within(name, nanoseconds, least, (1 << field.width) - 1 << TICK_SHIFT) >> TICK_SHIFT)
