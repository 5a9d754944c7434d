import random

import pytest

from mrc_rtl.lib.divider import Divider
from tests.rtl.harness import simulate, until_idle


@pytest.mark.parametrize("bits_per_cycle", [1, 2, 4])
def test_it_divides_and_saturates(bits_per_cycle):
    rng, dut = random.Random(bits_per_cycle), Divider(6, 8, bits_per_cycle)
    corners = [(0, 1), (255, 1), (256, 1), (63 * 256 - 1, 63), (63 * 256, 63), ((1 << 14) - 1, 63)]

    async def bench(ctx):
        for numerator, denominator in corners + [
            (rng.getrandbits(14), rng.randint(1, 63)) for _ in range(200)
        ]:
            ctx.set(dut.numerator, numerator)
            ctx.set(dut.denominator, denominator)
            ctx.set(dut.start, 1)
            await ctx.tick()
            ctx.set(dut.start, 0)
            await until_idle(ctx, dut)
            assert ctx.get(dut.quotient) == min(numerator // denominator, 255)

    simulate([dut], bench)
