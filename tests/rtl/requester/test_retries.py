import pytest
from amaranth import Signal

from mrc_rtl.layouts.registers import QP_SETTINGS
from mrc_rtl.requester.retries import out_of_retries, timeout_ticks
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
