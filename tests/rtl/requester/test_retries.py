from itertools import product

import pytest
from amaranth import Const, Signal

from mrc_rtl.layouts.registers import QP_SETTINGS
from mrc_rtl.requester.scoreboard.retries import out_of_retries, timeout_exponent, timeout_ticks
from mrc_rtl.serial import AGE_BITS
from tests.rtl.harness import simulate

TICK_NS = 128


@pytest.mark.parametrize("linear", [0, 3, 7])
@pytest.mark.parametrize("timeout", [0, 8, 23, 24])
def test_timeouts_follow_table_7_1(timeout, linear):
    settings, retries = Signal(QP_SETTINGS), Signal(6)
    plain = 1024 << timeout
    expected = [plain] * (1 + linear) + [min(plain << i + 1, 1024 << 24) for i in range(63 - linear)]

    async def bench(ctx):
        ctx.set(settings, {"timeout": timeout, "linear_retries": linear})
        ticks = 1 + timeout_ticks(
            settings, timeout_exponent(settings, retries, Const(0)), Const(-1, AGE_BITS)
        )
        for count, nanoseconds in enumerate(expected):
            ctx.set(retries, count)
            assert ctx.get(ticks) * TICK_NS == nanoseconds

    simulate([], bench)


@pytest.mark.parametrize("timeout", [0, 5, 14, 24])
def test_an_adaptive_timeout_is_the_first_step_beyond_twice_the_round_trip(timeout):
    settings, retries, round_trip = Signal(QP_SETTINGS), Signal(6), Signal(AGE_BITS)
    edges = [(1 << bit) - less for bit in range(AGE_BITS) for less in (0, 1)]

    async def bench(ctx):
        ctx.set(settings, {"timeout": timeout, "adaptive_timeout": 1})
        ticks = 1 + timeout_ticks(settings, timeout_exponent(settings, retries, Const(0)), round_trip)
        for count, measured in product((0, 3), (*edges, (1 << AGE_BITS) - 1)):
            ctx.set(retries, count)
            ctx.set(round_trip, measured)
            steps = (1024 << step for step in range(min(timeout + count, 24), 25))
            assert ctx.get(ticks) * TICK_NS == next(each for each in steps if each > 2 * measured * TICK_NS)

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
