from collections import Counter

import pytest
from amaranth import Const, Module, Signal

from mrc_rtl.lib.random import pick_below, random_bits
from tests.rtl.harness import simulate


def test_the_generator_has_the_full_period_and_moves_only_when_told():
    m, step, seen = Module(), Signal(), []
    value = random_bits(m, Const(0, 16), step)

    async def bench(ctx):
        first = ctx.get(value)
        await ctx.tick().repeat(3)
        assert ctx.get(value) == first
        ctx.set(step, 1)
        async for *_, sample in ctx.tick().sample(value):
            seen.append(sample)
            if len(seen) == 1 << 16:
                break

    simulate([m], bench, cycles=70_000)
    assert len(set(seen)) == (1 << 16) - 1
    assert seen[-1] == seen[0]


@pytest.mark.parametrize("count", [1, 3, 16, 255, 256])
def test_picks_are_as_even_as_the_bits_allow(count):
    random, picks = Signal(8), Counter()
    pick = pick_below(random, Const(count, 9))

    async def bench(ctx):
        for value in range(256):
            ctx.set(random, value)
            picks[ctx.get(pick)] += 1

    simulate([], bench)
    assert set(picks) == set(range(count))
    assert max(picks.values()) - min(picks.values()) <= 1
