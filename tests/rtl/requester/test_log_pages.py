import random

from mrc_rtl.lib.table import Reader
from mrc_rtl.requester.log_pages import LogPages
from mrc_rtl.requester.state import RequesterTables, log_pages, shared_pages
from tests.rtl.harness import simulate, small_config, until_idle

QPS = 8


def test_qps_that_never_give_back_leave_every_other_a_page_and_no_page_is_shared():
    config, rng = small_config(qps=QPS, packet_pool=2), random.Random(1)
    tables, held, taken = RequesterTables(config), [[] for _ in range(QPS)], [0] * QPS
    dut, owners, refusals = LogPages(tables), Reader(tables.page_owners), []

    async def bench(ctx):
        await until_idle(ctx, dut)
        for _ in range(1000):
            qp = rng.randrange(QPS)
            ctx.set(dut.qp, qp)
            ctx.set(dut.look, 1)
            await ctx.tick()
            ctx.set(dut.look, 0)
            await ctx.tick().repeat(3)
            spare = shared_pages(config) - sum(len(each[1:]) for each in held)
            assert ctx.get(dut.may_take) == (len(held[qp]) < spare or not held[qp])
            if qp > 3 and held[qp] and rng.random() < 0.5:
                assert ctx.get(dut.oldest) == (taken[qp] - len(held[qp])) % (1 << len(dut.page))
                held[qp].pop(0)
                ctx.set(dut.free, 1)
            elif ctx.get(dut.may_take):
                assert ctx.get(dut.ready)
                page = ctx.get(tables.page_table.row)
                assert page in set(range(log_pages(config))).difference(*held)
                ctx.set(dut.page, taken[qp] % (1 << len(dut.page)))
                ctx.set(dut.take, 1)
                held[qp].append(page)
                taken[qp] += 1
            else:
                refusals.append(qp)
            await ctx.tick()
            ctx.set(dut.take, 0)
            ctx.set(dut.free, 0)
            assert all(ctx.get(owners.memory.data[page].qp) == qp for page in held[qp])

    simulate([dut, owners], bench)
    assert refusals
    assert min(taken[4:]) > 20
