import random
from collections import Counter

from amaranth.lib import data

from mrc_rtl.lib.block import Block
from mrc_rtl.lib.stage import Stage
from mrc_rtl.lib.streams import sink
from mrc_rtl.lib.table import Table
from tests.rtl.harness import peek, producer, simulate


class Tally(Block):
    def __init__(self):
        self.counts = Table("counts", 8, 4, collisions=False)
        super().__init__({"i": sink(data.StructLayout({"qp": 2}))})

    def build(self, m):
        old, stage = self.read(m, self.counts), Stage(m, self, self.i, key="qp")
        with m.If(stage.accepted):
            m.d.comb += old.fetch(self.i.payload.qp)
        m.d.comb += [stage.done.eq(1), self.counts.row.eq(old.row + 1)]
        with m.If(stage.commits):
            m.d.comb += self.counts.store(stage.event.qp)


def test_an_event_sees_what_the_one_just_before_it_stored():
    dut, qps = Tally(), random.Random(1).choices(range(4), k=100)

    async def bench(ctx):
        await producer(dut.i, [{"qp": qp} for qp in qps], seed=0, stall=0)(ctx)
        await ctx.tick().repeat(3)
        assert {qp: peek(ctx, dut.counts, qp) for qp in range(4)} == Counter(qps)

    simulate([dut], bench)
