import random

import pytest

from mrc_rtl.serial import TICK_BITS
from mrc_rtl.timers import Timers
from tests.rtl.harness import consumer, send, simulate, until_idle

WRAP = 1 << TICK_BITS


@pytest.mark.parametrize("qps", [2, 8, 64])
def test_timers_expire_on_time_and_the_alarm_is_never_late(qps):
    rng, dut, expired = random.Random(qps), Timers(qps), []
    deadlines, served = {}, []

    async def set_timer(ctx, qp, deadline):
        timer = {"running": deadline is not None, "deadline": (deadline or 0) % WRAP}
        await send(ctx, dut.setting, {"index": qp, "timer": timer})
        deadlines[qp] = deadline

    async def bench(ctx):
        await until_idle(ctx, dut)
        for now in range(WRAP - 300, WRAP + 300, 3):
            ctx.set(dut.now, now % WRAP)
            due = {qp for qp, deadline in deadlines.items() if deadline is not None and deadline <= now}
            # Settings come at any point of a search.
            for _ in range(rng.randrange(3)):
                await ctx.tick().repeat(rng.randint(1, 8))
                await set_timer(ctx, rng.randrange(qps), rng.choice([None, now + rng.randint(1, 20)]))
            for _ in range(2):
                await ctx.tick()
                while expired or ctx.get(dut.busy):
                    if not expired:
                        await ctx.tick()
                        continue
                    qp = expired.pop()
                    assert qp in due
                    served.append(qp)
                    await set_timer(ctx, qp, rng.choice([None, now + rng.randint(1, 20)]))

            if running := [deadline for deadline in deadlines.values() if deadline is not None]:
                assert min(running) > now
                assert ctx.get(dut.alarm.running)
                assert (min(running) - ctx.get(dut.alarm.deadline)) % WRAP < WRAP // 2

    simulate([dut], bench, background=[consumer(dut.expired, expired)], cycles=100_000)
    assert len(set(served)) > qps / 2
