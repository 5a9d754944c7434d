"""Multiplication in stages."""

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from .bits import latched
from .block import Block

_DIGIT_BITS = 17
"""What the 18-bit signed multipliers of every FPGA take."""


class Multiplier(Block):
    """Takes its factors on `start`, and is then `busy` for 2 cycles: one for the partial products, and one
    for their sum. `product` holds until the next.
    """

    start: Signal
    a: Signal
    b: Signal
    product: Signal

    def __init__(self, a_bits: int, b_bits: int) -> None:
        super().__init__({"start": In(1), "a": In(a_bits), "b": In(b_bits), "product": Out(a_bits + b_bits)})

    def build(self, m: Module) -> None:
        multiplying, adding = Signal(), Signal()
        m.d.sync += [multiplying.eq(self.start), adding.eq(multiplying)]
        self.busy_while(multiplying, adding)
        with m.If(self.start):
            a, b = latched(m, "factor_a", self.a), latched(m, "factor_b", self.b)
        with m.If(multiplying):
            partials = [
                latched(m, f"partial_{i}_{j}", a[i : i + _DIGIT_BITS] * b[j : j + _DIGIT_BITS]) << i + j
                for i in range(0, len(a), _DIGIT_BITS)
                for j in range(0, len(b), _DIGIT_BITS)
            ]
        with m.If(adding):
            m.d.sync += self.product.eq(sum(partials[1:], partials[0]))
