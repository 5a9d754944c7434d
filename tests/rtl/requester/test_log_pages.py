"""How the packet log's pages are shared."""

from mrc_rtl.requester.log_pages import LogPages
from mrc_rtl.requester.state import RequesterTables, shared_pages
from tests.rtl.harness import simulate, small_config, until_idle


def test_every_qp_gets_a_page_however_many_the_others_have_taken():
    config = small_config(qps=8, packet_pool=2)
    dut, taken = LogPages(RequesterTables(config)), [0] * config.qps

    async def strobe(ctx, signal):
        ctx.set(signal, 1)
        await ctx.tick()
        ctx.set(signal, 0)
        await ctx.tick().repeat(3)

    async def bench(ctx):
        await until_idle(ctx, dut)
        for qp in range(config.qps):
            ctx.set(dut.qp, qp)
            await strobe(ctx, dut.look)
            while ctx.get(dut.may_take):
                assert ctx.get(dut.ready)
                await strobe(ctx, dut.take)
                taken[qp] += 1
                await strobe(ctx, dut.look)

    simulate([dut], bench)
    assert shared_pages(config) == 8
    assert taken == [5, 3, 2, 1, 1, 1, 1, 1]
