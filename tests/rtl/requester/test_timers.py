import random

import pytest
from amaranth import Signal

from mrc_rtl.layouts.registers import QP_SETTINGS
from mrc_rtl.requester.timers import Timers, out_of_retries, timeout_ticks
from mrc_rtl.serial import TICK_BITS
from tests.rtl.harness import consumer, send, simulate, small_config, until_idle

TICK_NS = 128
WRAP = 1 << TICK_BITS


@pytest.mark.parametrize("linear", [0, 3, 7])
@pytest.mark.parametrize("timeout", [0, 8, 23, 24])
def test_timeouts_follow_table_7_1(timeout, linear):
    settings, retries = Signal(QP_SETTINGS), Signal(6)
    plain = 1024 << timeout
    expected = [plain] * (1 + linear) + [min(plain << i + 1, 1024 << 24) for i in range(63 - linear)]

    async def bench(ctx):
        ctx.set(settings, {"timeout": timeout, "linear_retries": linear})
        ticks = timeout_ticks(settings, retries)
        for count, nanoseconds in enumerate(expected):
            ctx.set(retries, count)
            assert ctx.get(ticks) * TICK_NS == nanoseconds

    simulate([], bench)


@pytest.mark.parametrize(
    ("linear", "exponential", "allowed"),
    [(0, 0, 0), (7, 0, 7), (0, 1, 1), (7, 24, 31), (0, 25, 64), (7, 25, 64)],
)
def test_retries_run_out_unless_they_are_infinite(linear, exponential, allowed):
    settings, retries = Signal(QP_SETTINGS), Signal(6)

    async def bench(ctx):
        ctx.set(settings, {"linear_retries": linear, "exponential_retries": exponential})
        for count in range(64):
            ctx.set(retries, count)
            assert ctx.get(out_of_retries(settings, retries)) == (count >= allowed)

    simulate([], bench)


@pytest.mark.parametrize("qps", [2, 8])
def test_timers_expire_on_time_and_the_alarm_is_never_late(qps):
    rng, dut, expired = random.Random(qps), Timers(small_config(qps=qps)), []
    deadlines, served = {}, []

    async def set_timer(ctx, qp, deadline):
        timer = {"running": deadline is not None, "deadline": (deadline or 0) % WRAP}
        await send(ctx, dut.setting, {"qp": qp, "timer": timer})
        deadlines[qp] = deadline

    async def bench(ctx):
        await until_idle(ctx, dut)
        for now in range(WRAP - 300, WRAP + 300, 3):
            ctx.set(dut.now, now % WRAP)
            due = {qp for qp, deadline in deadlines.items() if deadline is not None and deadline <= now}
            # Settings come at any point of a search.
            for _ in range(rng.randrange(3)):
                await ctx.tick().repeat(rng.randint(1, qps))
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
                assert ctx.get(dut.alarm_set)
                assert (min(running) - ctx.get(dut.alarm)) % WRAP < WRAP // 2

    simulate([dut], bench, background=[consumer(dut.expired, expired)])
    assert set(served) == set(range(qps))
