"""Pseudo-random choices."""

from amaranth import Module, Signal, Value

from .bits import xor_map

_TAPS = 0xB400  # x^16 + x^14 + x^13 + x^11 + 1, which is primitive


def _after_16_steps(state: int) -> int:
    for _ in range(16):
        state = state >> 1 ^ (_TAPS if state & 1 else 0)
    return state


def random_bits(m: Module, seed: Value, step: Value) -> Value:
    """16 bits that are all new after each `step`. They stand still otherwise, as an idle NIC must."""
    lfsr = Signal(16, init=1)
    with m.If(step):
        m.d.sync += lfsr.eq(xor_map([_after_16_steps(1 << bit) for bit in range(16)], lfsr, 16))
    return lfsr ^ seed


def pick_below(random: Value, count: Value) -> Value:
    """Scale random bits to 0 .. count - 1."""
    return (random * count)[len(random) :]
