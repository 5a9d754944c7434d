import random

import pytest

from mrc_rtl.lib.free_list import FreeList
from tests.rtl.harness import simulate


@pytest.mark.parametrize(("size", "first"), [(8, 0), (12, 4), (5, 0)])
def test_no_row_is_held_twice_and_none_is_lost(size, first):
    dut, rng, rows = FreeList(size, first), random.Random(size), set(range(first, size))

    async def bench(ctx):
        held = set()
        for cycle in range(1200):
            generosity = (0.05, 0.9, 0)[cycle // 100 % 3]
            given = rng.choice(sorted(held)) if held and rng.random() < generosity else None
            takes = ctx.get(dut.available) and rng.random() < 0.7
            if takes:
                assert ctx.get(dut.row) in rows - held
                held.add(ctx.get(dut.row))
            held.discard(given)
            ctx.set(dut.take, takes)
            ctx.set(dut.give, given is not None)
            ctx.set(dut.given, given or 0)
            await ctx.tick()
            if cycle % 300 == 299:
                assert held == rows

    simulate([dut], bench)
