import random

import pytest
from amaranth import Module, Signal

from mrc_rtl.lib.block import Block
from mrc_rtl.lib.table import Reader, Table
from tests.rtl.harness import peek, simulate, until_idle


class Wiped(Block):
    def __init__(self, table):
        super().__init__({})
        self._table = table

    def build(self, m):
        self.read(m, self._table)
        self.wipe(m, self._table)


@pytest.mark.parametrize("depth", [2, 5, 16])
def test_a_wipe_clears_every_row(depth):
    table = Table("rows", 8, depth)
    dut = Wiped(table)

    async def bench(ctx):
        for index in range(depth):
            table.preset(ctx, index, 0xA5)
        await until_idle(ctx, dut)
        assert [peek(ctx, table, index) for index in range(depth)] == [0] * depth

    simulate([dut], bench, cycles=depth + 2)


def test_a_fetch_sees_the_old_row_and_holds_it():
    m, table = Module(), Table("rows", 8, 4)
    reader = Reader(table)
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

    simulate([m, reader], bench)
