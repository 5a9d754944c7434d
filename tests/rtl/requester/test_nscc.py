"""The RTL's NSCC and a floating-point model get the same signals. Neither's window is ever corrected."""

import random
from dataclasses import asdict, replace

import pytest

from mrc_host.congestion import FixedWindow, Nscc, Rule
from mrc_rtl.requester.congestion.nscc import AVERAGE_SHIFT
from mrc_rtl.requester.congestion.nscc import Nscc as NsccBlock
from mrc_rtl.serial import STAMP_BITS
from mrc_rtl.tables import HostTables
from tests.rtl.harness import peek, send, simulate, small_config
from tests.rtl.requester.nscc_model import NsccModel, Signal

QP, CONTEXT, TICK, MTU = 1, 2, 128, 4096
BASE_RTT = 96 * TICK
START = ((1 << STAMP_BITS) - 2000) * TICK
"""So that the NIC's time wraps."""
TOLERANCE = 0.02


def tunables(gbps=100, trimming=True, rules=tuple(Rule), **changes):
    """Times are whole ticks, so that only the arithmetic can differ."""
    defaults = Nscc.for_path(
        rate_bps=gbps * 10**9, base_rtt=BASE_RTT, mtu=MTU, trimming=trimming, rules=rules
    )
    return replace(defaults, **{"no_delay": 8 * TICK} | changes)


def with_nscc(settings, scenario, width=64):
    """Runs `scenario(tell)`, where `tell` gives a signal and returns the allowance."""
    host = HostTables(small_config(width=width, qps=4))
    dut = NsccBlock(host)

    async def bench(ctx):
        async def answer(port, payload, qp=QP, context=CONTEXT):
            await send(ctx, port, payload | {"qp": qp, "context": context})
            (allowance,) = await ctx.tick().sample(dut.allowance.payload).until(dut.allowance.valid)
            assert (allowance.qp, allowance.context) == (qp, context)
            return allowance

        async def tell(signal, **subject):
            fields = asdict(signal)
            ctx.set(dut.now, fields.pop("now") // TICK % (1 << STAMP_BITS))
            rtt = {"has_rtt": signal.rtt is not None, "rtt": (signal.rtt or 0) // TICK}
            return await answer(dut.signal, fields | rtt, **subject)

        tell.average = lambda: peek(ctx, dut.states, CONTEXT).average * TICK / 2**AVERAGE_SHIFT
        tell.opening = lambda **subject: answer(dut.opening, {}, **subject)
        for qp in (0, QP):
            host.congestion.preset(ctx, qp, settings.fields())
        ctx.set(dut.allowance.ready, 1)
        ctx.set(dut.now, START // TICK)
        await tell.opening()
        await scenario(tell)

    simulate([dut], bench, cycles=200_000)


def bottleneck(rng, gbps, window, *, trimming, last_hop):
    """Signals from a queue that is shared with flows that come and go. `window()` is this flow's."""
    now, rate, base = START, gbps / 8, BASE_RTT - 6 * TICK
    for sharers in (1, 2, 3, 1, 30, 8, 1, 2):
        ends = now + (40 if sharers == 3 else 14) * BASE_RTT
        while now < ends:
            delay = max(0, sharers * window() / rate - base) * rng.uniform(0.9, 1.1)
            size = (MTU + 84) * min(1 + window() // MTU, gbps // 25)
            now += TICK * (1 + int(size * sharers / rate / TICK))
            signal = Signal(now, in_flight=window())
            if trimming and delay > base and rng.random() > base / delay:
                yield replace(signal, lost=MTU, trimmed=True, last_hop=last_hop, resent=sharers > 8)
                continue
            delay = min(delay, base if trimming else 5 * base)
            marked = not last_hop and rng.uniform(0.2, 0.8) < delay / base
            rtt = None if rng.random() < 0.05 else base + int(delay) // TICK * TICK
            lost = MTU * (rng.random() < 0.02)
            yield replace(signal, sacked=True, delivered=size, marked=marked, rtt=rtt, lost=lost)


@pytest.mark.parametrize(
    ("gbps", "trimming", "last_hop", "rules"),
    [
        *((100, *path, tuple(Rule)) for path in [(True, False), (True, True), (False, False)]),
        (800, True, False, tuple(Rule)),
        (100, True, True, ()),
        (100, False, False, ()),
        # With these, any two switches differ in some case.
        (100, True, False, (Rule.LOW_START, Rule.QUICK_AVERAGE)),
        (100, True, True, (Rule.LOW_START, Rule.UNMARKED_LAST_HOP)),
    ],
    ids=lambda each: (
        ("all" if each == tuple(Rule) else "+".join(each) or "none") if isinstance(each, tuple) else None
    ),
)
def test_the_window_follows_the_floating_point_model(gbps, trimming, last_hop, rules):
    settings = tunables(gbps, trimming, rules, target_delay=48 * TICK)
    model, errors = NsccModel(settings, START), []

    async def scenario(tell):
        windows = [int(model.window)]
        signals = bottleneck(
            random.Random(gbps), gbps, lambda: windows[-1], trimming=trimming, last_hop=last_hop
        )
        for signal in signals:
            allowance = await tell(signal)
            windows.append(allowance.window)
            model.take(signal, average=tell.average())
            errors.append(abs(windows[-1] / model.window - 1))
            assert bool(allowance.pause) == bool(model.longest_pause)
            assert allowance.pause * TICK <= model.longest_pause + TICK

    with_nscc(settings, scenario, width=64 if gbps == 100 and rules == tuple(Rule) else 2048)
    assert len(errors) > 300
    assert max(errors) < TOLERANCE
    assert model.rules >= {"nearer", "fast", "proportional", "quick adapt", "loss"}
    assert ("multiplicative" in model.rules) == (not last_hop or Rule.UNMARKED_LAST_HOP in rules)
    assert ("unmarked queue" in model.rules) == (last_hop and Rule.UNMARKED_LAST_HOP in rules)
    assert ("back off" in model.rules) == (trimming and Rule.BACKOFF in rules)


@pytest.mark.parametrize(("low_start", "packets"), [(False, 40), (True, 30)])
def test_a_window_belongs_to_the_context_and_starts_afresh_with_it(low_start, packets):
    async def scenario(tell):
        loss = Signal(START, lost=MTU)
        assert (await tell.opening(qp=0, context=QP)).window == packets * MTU
        for count, qp in enumerate((QP, 0, QP), 1):
            assert (await tell(loss, qp=qp)).window == (packets - count) * MTU
        assert (await tell(Signal(START), qp=0, context=QP)).window == packets * MTU
        assert (await tell.opening()).window == packets * MTU

    with_nscc(tunables(max_cwnd=40 * MTU, low_start=low_start), scenario)


@pytest.mark.parametrize("restore", [False, True])
def test_a_penalty_of_64_halves_the_window_in_a_round_trip(restore):
    settings = tunables(max_cwnd=40 * MTU, eta=0, low_start=False)

    async def scenario(tell):
        sack = Signal(START, sacked=True, delivered=MTU, rtt=BASE_RTT + 20 * TICK)
        for _ in range(40):
            allowance = await tell(replace(sack, penalty=64))
        assert allowance.window == 20 * MTU
        assert (await tell(replace(sack, restore=restore, delivered=0))).window == (
            40 if restore else 20
        ) * MTU

    with_nscc(settings, scenario)


def test_the_rules_of_table_8_1():
    settings = tunables(disable_qa=True, eta=0, adjust_bytes_threshold=0)
    early, late = BASE_RTT + 20 * TICK, 3 * BASE_RTT

    async def scenario(tell):
        async def change(count, **fields):
            nonlocal now
            before = (await tell(Signal(now))).window
            for _ in range(count):
                now += 4 * TICK
                after = (await tell(Signal(now, sacked=True, delivered=MTU, **fields))).window
            return after - before

        now = START
        assert await change(100, marked=True, rtt=late) < 0
        assert await change(10, marked=True, rtt=early) == 0
        window = (await tell(Signal(now))).window
        assert await change(1, rtt=late) == pytest.approx(settings.fi * MTU / window, abs=2)
        window = (await tell(Signal(now))).window
        proportional = settings.alpha * (settings.target_delay - 20 * TICK) * MTU / window
        assert await change(1, rtt=early) == pytest.approx(proportional, abs=2)

    with_nscc(settings, scenario)


def test_a_context_that_is_trimmed_at_its_least_window_pauses_ever_longer_but_never_after_a_delivery():
    settings, pauses = tunables(max_cwnd=3 * MTU), []

    async def scenario(tell):
        trim = Signal(START, lost=MTU, trimmed=True, last_hop=True)
        for packets in (2, 1):
            assert (await tell(replace(trim, in_flight=packets * MTU))).pause == 0
        pauses.extend([(await tell(trim)).pause * TICK for _ in range(40)])
        sack = Signal(START, sacked=True, delivered=MTU)
        allowance = await tell(replace(sack, rtt=2 * BASE_RTT))
        assert allowance.window < MTU and allowance.pause == 0
        allowance = await tell(replace(sack, rtt=BASE_RTT))
        assert allowance.window >= MTU and allowance.pause == 0
        assert 0 < (await tell(trim)).pause * TICK <= settings.backoff + TICK

    with_nscc(settings, scenario)
    assert all(
        0 < pause <= min(2**count - 1, 15) * settings.backoff + TICK for count, pause in enumerate(pauses, 1)
    )
    assert len(set(pauses)) > 30
    assert max(pauses) > 10 * settings.backoff


def test_without_congestion_control_the_window_is_fixed():
    async def scenario(tell):
        for signal in (
            Signal(START, lost=MTU, trimmed=True),
            Signal(START, sacked=True, delivered=MTU, penalty=127),
        ):
            allowance = await tell(signal)
            assert (allowance.window, allowance.pause) == (12345, 0)

    with_nscc(FixedWindow(12345), scenario)
