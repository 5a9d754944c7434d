"""The RTL's DCQCN against the paper's equations."""

from dataclasses import replace

import pytest

from mrc_host.roce import Roce
from mrc_rtl.requester.pacing import SLACK
from mrc_rtl.roce.dcqcn import WIRE_OVERHEAD, Dcqcn
from mrc_rtl.serial import TICK_BITS
from mrc_rtl.tables import HostTables
from tests.rtl.harness import peek, send, simulate, small_config, until_idle

QP, TICK, MTU, LINE = 1, 128, 4096, 100 * 10**9
PERIOD = 400
SETTINGS = replace(
    Roce.for_link(LINE),
    increase_period_ns=PERIOD * TICK,
    alpha_period_ns=PERIOD * TICK,
    g=1 / 8,
    recovery_periods=5,
    additive_bps=LINE // 1000,
)
START = (1 << TICK_BITS) - 1000
"""So that time wraps."""


class Flow:
    def __init__(self, ctx, dut):
        self._ctx, self._dut, self.now = ctx, dut, START
        self.wait(0)

    def wait(self, ticks):
        self.now += ticks
        self._ctx.set(self._dut.now, self.now % (1 << TICK_BITS))

    async def cnp(self):
        await send(self._ctx, self._dut.cnp, QP)
        await until_idle(self._ctx, self._dut)

    async def packet(self):
        """Returns the pause that follows it."""
        ctx, dut = self._ctx, self._dut
        ctx.set(dut.charge.payload, {"qp": QP, "length": MTU})
        ctx.set(dut.charge.valid, 1)
        told = (dut.holds, dut.allowance.valid, dut.allowance.payload.pause)
        holds, paused, pause = await ctx.tick().sample(*told).until(dut.charge.ready)
        ctx.set(dut.charge.valid, 0)
        assert holds == paused
        return pause if holds else 0

    async def rate(self):
        """In Gb/s, once a packet has brought it up to date."""
        await self.packet()
        return peek(self._ctx, self._dut.states, QP).rate / 1000


def with_dcqcn(scenario, settings=SETTINGS):
    host = HostTables(small_config(roce=True, mtu=MTU))
    dut = Dcqcn(host)

    async def bench(ctx):
        host.dcqcn.preset(ctx, QP, settings.dcqcn_fields())
        ctx.set(dut.allowance.ready, 1)
        await send(ctx, dut.opening, {"qp": QP})
        await scenario(Flow(ctx, dut))

    simulate([dut], bench)


def test_cuts_and_increases_follow_the_paper():
    async def scenario(flow):
        rate, alpha = 100, 1
        assert await flow.rate() == rate
        for quiet_periods in (3, 14, 1, 7):
            await flow.cnp()
            target, rate, alpha = rate, rate * (1 - alpha / 2), alpha + (1 - alpha) * SETTINGS.g
            for stage in range(quiet_periods):
                assert await flow.rate() == pytest.approx(rate, abs=0.02)
                flow.wait(PERIOD)
                target = min(target + (0 if stage < 5 else 0.1 if stage < 10 else 1), 100)
                rate, alpha = (rate + target) / 2, alpha * (1 - SETTINGS.g)

    with_dcqcn(scenario)


def test_a_burst_of_cnps_cuts_once_in_each_period_and_keeps_the_target():
    async def scenario(flow):
        for _ in range(3):
            await flow.cnp()
            await flow.cnp()
            flow.wait(40)
        assert await flow.rate() == pytest.approx(12.5, abs=0.02)
        flow.wait(2 * PERIOD)
        assert await flow.rate() == pytest.approx(100 - 87.5 / 4, abs=0.02)
        flow.wait(70_000)
        assert await flow.rate() == 100

    with_dcqcn(scenario)


@pytest.mark.parametrize(("cuts", "gbps"), [(0, 100), (2, 25), (12, 0.1)])
def test_packets_are_paced_at_the_rate(cuts, gbps):
    async def scenario(flow):
        for _ in range(cuts):
            await flow.cnp()
        began, packets = flow.now, 60 if cuts < 12 else 4
        for _ in range(packets):
            flow.wait(await flow.packet())
        expected = packets * (MTU + WIRE_OVERHEAD) * 8 / gbps / TICK
        assert expected - 2 * SLACK - 1 <= flow.now - began <= expected

    with_dcqcn(scenario, replace(SETTINGS, cut_period_ns=0, increase_period_ns=2_000_000))
