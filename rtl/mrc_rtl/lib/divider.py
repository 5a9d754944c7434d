"""Long division."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from .block import Block


class Divider(Block):
    """Takes its operands on `start`, and is then `busy` for `quotient_bits / bits_per_cycle` cycles.

    The denominator must stay as it is meanwhile. A quotient that does not fit comes out as all ones.
    """

    start: Signal
    numerator: Signal
    denominator: Signal
    quotient: Signal

    def __init__(self, denominator_bits: int, quotient_bits: int, bits_per_cycle: int) -> None:
        if quotient_bits % bits_per_cycle:
            raise ValueError(f"{quotient_bits} bits cannot be found {bits_per_cycle} at a time")
        self._bits_per_cycle = bits_per_cycle
        super().__init__(
            {
                "start": In(1),
                "numerator": In(denominator_bits + quotient_bits),
                "denominator": In(denominator_bits),
                "quotient": Out(quotient_bits),
            }
        )

    def build(self, m: Module) -> None:
        quotient, cycles = self.quotient, len(self.quotient) // self._bits_per_cycle
        remainder = Signal.like(self.denominator)
        left = Signal(range(cycles + 1))
        self.busy_while(left != 0)

        # The numerator's low bits leave `quotient` at the top as the result's enter at the bottom.
        high: Value = remainder
        low: Value = quotient
        for step in range(self._bits_per_cycle):
            trial = Signal(len(remainder) + 2, name=f"trial{step}")
            m.d.comb += trial.eq(Cat(low[-1], high) - self.denominator)
            high = Mux(trial[-1], Cat(low[-1], high), trial)[: len(remainder)]
            low = Cat(~trial[-1], low[:-1])

        with m.If(self.start):
            m.d.sync += [Cat(quotient, remainder).eq(self.numerator), left.eq(cycles)]
        with m.Elif((left == cycles) & (remainder >= self.denominator)):
            m.d.sync += [quotient.eq(-1), left.eq(0)]
        with m.Elif(left != 0):
            m.d.sync += [remainder.eq(high), quotient.eq(low), left.eq(left - 1)]
