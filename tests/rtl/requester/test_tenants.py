import random
from collections import Counter

import pytest

from mrc_rtl.layouts.registers import BYTE_TIME_AT_1_MBPS
from mrc_rtl.requester.pacing import SLACK
from mrc_rtl.requester.tenants.limiter import CREDIT, Limiter
from mrc_rtl.requester.tenants.queues import TenantQueues
from mrc_rtl.tables import HostTables
from tests.rtl.harness import consumer, send, simulate, small_config, until_idle

CONFIG = small_config(qps=16, tenants=4)


def with_queues(scenario, tenants, urgent=()):
    """`tenants` has each QP's."""
    host = HostTables(CONFIG)
    dut = TenantQueues(host, 2)

    async def bench(ctx):
        async def wake(*qps):
            for qp in qps:
                await send(ctx, dut.wake[qp % 2], qp)
            await ctx.tick().repeat(2)

        async def take(count, sends=True):
            taken = []
            await consumer(dut.o, taken, count, stall=0)(ctx)
            ctx.set(dut.sent, sends)
            await ctx.tick()
            ctx.set(dut.sent, 0)
            return taken

        for qp, tenant in enumerate(tenants):
            host.settings.preset(ctx, qp, {"tenant": tenant, "urgent": qp in urgent})
        await until_idle(ctx, dut)
        await scenario(ctx, dut, wake, take)

    simulate([dut], bench)


def test_a_tenant_with_one_qp_gets_as_many_turns_as_one_with_eight():
    async def scenario(ctx, dut, wake, take):
        turns = Counter()
        await wake(*range(9))
        for _ in range(64):
            (qp,) = await take(1)
            turns[qp] += 1
            await wake(qp)
        assert turns == {0: 32, **dict.fromkeys(range(1, 9), 4)}

    with_queues(scenario, [3] + [1] * 8)


def test_a_tenant_keeps_its_turn_until_it_has_sent():
    async def scenario(ctx, dut, wake, take):
        await wake(0, 1, 2, 3)
        assert await take(1, sends=False) + await take(1) + await take(1) == [0, 1, 3]

    with_queues(scenario, [0, 0, 0, 1])


def test_urgent_qps_go_first_unless_their_tenant_is_held():
    async def scenario(ctx, dut, wake, take):
        ctx.set(dut.held, 0b10)
        await wake(0, 1, 2, 3, 0, 2)
        assert ctx.get(dut.urgent_waits)
        assert await take(2) == [1, 0]
        await ctx.tick().repeat(2)
        assert not ctx.get(dut.busy)
        ctx.set(dut.held, 0)
        assert await take(2) == [3, 2]

    with_queues(scenario, [0, 0, 1, 1], urgent={1, 3})


def test_no_wake_is_lost_or_invented_while_turns_are_taken():
    rng = random.Random(1)

    async def scenario(ctx, dut, wake, take):
        for _ in range(40):
            wakes, owed, credit = rng.choices(range(rng.choice([2, 16])), k=12), set(), Counter()
            while wakes or ctx.get(dut.busy):
                ctx.set(dut.o.ready, takes := rng.random() < 0.3)
                ctx.set(dut.wake[0].valid, bool(wakes))
                ctx.set(dut.wake[0].payload, wakes[-1] if wakes else 0)
                *_, valid, qp, woken = await ctx.tick().sample(dut.o.valid, dut.o.payload, dut.wake[0].ready)
                if woken:
                    credit[wakes[-1]] += 1
                    owed.add(wakes.pop())
                    ctx.set(dut.wake[0].valid, 0)
                if valid and takes:
                    owed.discard(qp)
                    credit[qp] -= 1
                    assert credit[qp] >= 0
            assert not owed

    with_queues(scenario, [rng.randrange(4) for _ in range(16)], urgent={2, 5, 11})


@pytest.mark.parametrize(("mbps", "packets"), [(100, 100), (20_000, 400)])
def test_a_tenant_is_held_to_its_rate_and_saves_up_only_its_credit(mbps, packets):
    host = HostTables(CONFIG)
    dut = Limiter(host)

    async def bench(ctx):
        await until_idle(ctx, dut)
        host.limits.preset(ctx, 2, {"byte_time": BYTE_TIME_AT_1_MBPS // mbps})
        ctx.set(dut.now, began := 100_000)
        for _ in range(packets):
            await send(ctx, dut.charge, {"tenant": 1, "length": 256})
            await send(ctx, dut.charge, {"tenant": 2, "length": 256})
            if ctx.get(dut.held):
                assert ctx.get(dut.held) == 0b100
                await until_idle(ctx, dut)
                ctx.set(dut.now, ctx.get(dut.alarm.deadline))
                await ctx.tick()
                await until_idle(ctx, dut)
                assert not ctx.get(dut.held)
        expected = packets * 256 * 8000 / mbps / 128 - CREDIT
        assert expected - SLACK - 1 <= ctx.get(dut.now) - began <= expected

    simulate([dut], bench)
