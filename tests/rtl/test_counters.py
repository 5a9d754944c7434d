import random

from amaranth.sim import Simulator

from mrc_rtl.counters import EVENTS, Counters


def test_no_event_is_missed_even_if_all_come_in_every_cycle_while_the_host_polls():
    dut, rng = Counters(), random.Random(1)
    answers = 0

    async def bench(ctx):
        nonlocal answers
        await ctx.tick().until(~dut.busy)
        counts, asked = [0] * EVENTS, 0
        ctx.set(dut.query.valid, 1)
        for cycle in range(3000):
            events = (1 << EVENTS) - 1 if cycle < 1500 else rng.getrandbits(EVENTS) & rng.getrandbits(EVENTS)
            ctx.set(dut.events, events)
            ctx.set(dut.query.payload, asked)
            _, _, answered, total = await ctx.tick().sample(dut.query.ready, dut.total)
            if answered:
                assert total == counts[asked]
                answers, asked = answers + 1, rng.randrange(EVENTS)
            counts = [count + (events >> index & 1) for index, count in enumerate(counts)]

    simulator = Simulator(dut)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    assert answers > 500
