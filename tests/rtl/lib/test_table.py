import random

import pytest
from amaranth import Module, Signal

from mrc_rtl.lib.table import Table
from tests.rtl.harness import simulate, until_idle


@pytest.mark.parametrize("depth", [2, 5, 16])
def test_a_wipe_clears_every_row(depth):
    table = Table(8, depth, wipe=True)
    rows = table.memory.data

    async def bench(ctx):
        for index in range(depth):
            ctx.set(rows[index], 0xA5)
        await until_idle(ctx, table)
        assert [ctx.get(rows[index]) for index in range(depth)] == [0] * depth

    simulate([table], bench, cycles=depth + 2)


def test_a_fetch_sees_the_old_row_and_holds_it():
    m, table = Module(), Table(8, 4)
    reader = table.reader()
    storing, fetching, store_at, fetch_at = Signal(), Signal(), Signal(2), Signal(2)
    with m.If(storing):
        m.d.comb += table.store(store_at)
    with m.If(fetching):
        m.d.comb += reader.fetch(fetch_at)

    async def bench(ctx):
        rng, rows, held = random.Random(1), [0] * 4, 0
        for _ in range(300):
            inputs = (storing, fetching, store_at, fetch_at, table.row)
            stores, fetches, to, at, value = values = [rng.getrandbits(len(each)) for each in inputs]
            for signal, level in zip(inputs, values, strict=True):
                ctx.set(signal, level)
            await ctx.tick()
            if fetches:
                held = rows[at]
            if stores:
                rows[to] = value
            assert ctx.get(reader.row) == held

    simulate([m, table], bench)
