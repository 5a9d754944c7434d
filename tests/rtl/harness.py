"""Runs blocks on Amaranth's simulator, and drives their streams."""

import random

from amaranth import ClockDomain, Module
from amaranth.sim import Simulator

from mrc_rtl.config import NicConfig

PSN_MODULUS = 1 << 24

_PERIOD = 1e-8


def small_config(**changes):
    sizes = {"width": 64, "ports": 2, "qps": 2, "window": 128, "evs": 4, "mtu": 256, "requests": 2}
    memories = {"regions": 2, "cqs": 2, "tx_buffer": 16384, "rx_buffer": 16384}
    return NicConfig(**sizes | memories | changes)


def simulate(parts, *benches, background=(), cycles=50_000):
    """Run until every bench has returned. One that still waits after `cycles` fails the test."""
    top = Module()
    top.domains.sync = ClockDomain()
    top.submodules += parts

    async def watchdog(ctx):
        await ctx.delay(cycles * _PERIOD)
        raise AssertionError(f"not finished after {cycles} cycles")

    simulator = Simulator(top)
    simulator.add_clock(_PERIOD)
    # In this order, what the background took at a clock edge is there when the benches look.
    for bench in (watchdog, *background):
        simulator.add_testbench(bench, background=True)
    for bench in benches:
        simulator.add_testbench(bench)
    simulator.run()


async def until_idle(ctx, block):
    while ctx.get(block.busy):
        await ctx.tick()


def peek(ctx, table, index):
    """A row, from a copy that has all its fields."""
    whole = next(reader for reader in table.readers if reader.row.shape() == table.row.shape())
    return ctx.get(whole.memory.data[index])


async def send(ctx, port, payload):
    ctx.set(port.payload, payload)
    ctx.set(port.valid, 1)
    await ctx.tick().until(port.ready)
    ctx.set(port.valid, 0)


def producer(port, payloads, seed, stall=0.3):
    async def bench(ctx):
        rng = random.Random(seed)
        for payload in payloads:
            while rng.random() < stall:
                await ctx.tick()
            await send(ctx, port, payload)

    return bench


def consumer(port, taken, count=None, seed=0, stall=0.3):
    """Appends `count` transfers to `taken`, or all of them, and holds the port to the stream rules."""

    async def bench(ctx):
        rng = random.Random(seed)
        offered = None
        while len(taken) != count:
            ready = rng.random() >= stall
            ctx.set(port.ready, ready)
            *_, valid, payload = await ctx.tick().sample(port.valid, port.payload)
            if offered is not None:
                assert valid, "an offer was withdrawn"
                assert payload == offered, "an offer was changed"
            offered = payload if valid and not ready else None
            if valid and ready:
                taken.append(payload)
        ctx.set(port.ready, 0)

    return bench


def beats_of(content, lanes):
    return [content[start : start + lanes] for start in range(0, len(content), lanes)]


def number(content):
    """Bytes as a bus carries them: the first in the lowest lane."""
    return int.from_bytes(content, "little")
