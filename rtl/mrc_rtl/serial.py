"""Numbers that wrap: PSNs, and time."""

from typing import Any

from amaranth import Cat, Value

from .config import NicConfig
from .layouts.registers import TICK_SHIFT
from .layouts.wire import PSN_BITS
from .lib.bits import index_bits, saturate

NOW_BITS = 40
"""Of the time input, in nanoseconds."""
TICK_BITS = NOW_BITS - TICK_SHIFT
STAMP_BITS = 28
"""Of a packet's send time: enough to outlast the longest timeout."""
AGE_BITS = 16
"""Of the time since then, which stops counting at 8.39 ms."""

TIMESTAMP_BITS = 16
"""Of a time on the wire (6.2.2.3)."""

WORD_SHIFT = 5
WORD = 1 << WORD_SHIFT
"""PSNs in one word of a bitmap. Logic handles a word at a time, so a larger window costs only memory."""


def psn(value: Any) -> Value:
    """All PSN arithmetic is modulo 2^24 (7.5)."""
    return value[:PSN_BITS]


def before(a: Any, b: Any) -> Value:
    """PSN `a` is 1 to 2^23 behind `b`."""
    return (a - b)[PSN_BITS - 1]


def earlier(a: Any, b: Any) -> Value:
    """The same for times in ticks."""
    return (a - b)[TICK_BITS - 1]


def age(now: Value, stamp: Value) -> Value:
    return saturate((now - stamp)[:STAMP_BITS], AGE_BITS)


def short_bits(config: NicConfig) -> int:
    """Of a *short* PSN: the low bits, which are enough to order those that lie within a few windows."""
    return index_bits(config.window) + 3


def precedes(a: Value, b: Value) -> Value:
    """`before`, for two short PSNs, or for other numbers that wrap at the width of `a`."""
    return (a - b)[len(a) - 1]


def word_row(config: NicConfig, qp: Value, number: Value) -> Value:
    """Where a PSN lives in a bitmap with a ring of `config.window` bits for each QP."""
    return Cat(number[WORD_SHIFT : index_bits(config.window)], qp)
