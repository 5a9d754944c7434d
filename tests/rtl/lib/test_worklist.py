import random

import pytest

from mrc_rtl.lib.worklist import Worklist
from tests.rtl.harness import consumer, send, simulate, until_idle


@pytest.mark.parametrize("size", [2, 16, 32])
def test_it_never_fills_and_queues_each_index_once(size):
    dut, rng, taken = Worklist(size, 1), random.Random(size), []
    wakes = rng.sample(list(range(size)) * 3, 3 * size)

    async def bench(ctx):
        await until_idle(ctx, dut)
        for index in wakes:
            await send(ctx, dut.wake[0], index)
        await ctx.tick().repeat(4)
        await consumer(dut.o, taken, size)(ctx)
        assert not ctx.get(dut.busy)

    simulate([dut], bench, cycles=1000)
    assert taken == list(dict.fromkeys(wakes))


@pytest.mark.parametrize("size", [2, 4, 32])
@pytest.mark.parametrize("eagerness", [0.2, 0.9])
def test_no_wake_is_lost_or_invented(size, eagerness):
    """The bursts are short, so that a later wake of the same index does not hide a lost one."""
    dut, rng = Worklist(size, 3), random.Random(size)

    async def bench(ctx):
        await until_idle(ctx, dut)
        sampled = [dut.o.valid, dut.o.payload, *(port.ready for port in dut.wake)]
        for _ in range(60):
            favourites = rng.sample(range(size), 2)
            queues = [rng.choices(favourites, k=rng.randrange(3)) for _ in dut.wake]
            owed, credit = set(), dict.fromkeys(favourites, 0)
            while any(queues) or ctx.get(dut.busy):
                ctx.set(dut.o.ready, takes := rng.random() < eagerness)
                for port, queue in zip(dut.wake, queues, strict=True):
                    ctx.set(port.valid, bool(queue))
                    ctx.set(port.payload, queue[0] if queue else 0)
                _, _, valid, index, *readies = await ctx.tick().sample(*sampled)
                for port, queue, ready in zip(dut.wake, queues, readies, strict=True):
                    if queue and ready:
                        credit[queue[0]] += 1
                        owed.add(queue.pop(0))
                        ctx.set(port.valid, 0)
                if valid and takes:
                    owed.discard(index)
                    credit[index] -= 1
                    assert credit[index] >= 0
            assert not owed

    simulate([dut], bench)
