# amaranth: UnusedElaboratable=no
import random

import pytest

from mrc_rtl.shell.frame_fifo import FrameFifo
from tests.rtl.harness import consumer, producer, send, simulate

DEPTH = 8


def frame(name, beats, bad=False):
    return [
        {"data": 100 * name + index, "last": index == beats - 1, "bad": bad and index == beats - 1}
        for index in range(beats)
    ]


def contents(beats):
    return [beat["data"] for beat in beats]


def test_only_good_frames_come_out_and_none_is_lost_to_stalls():
    rng = random.Random(1)
    frames = [frame(name, rng.randint(1, DEPTH), bad=rng.random() < 0.3) for name in range(100)]
    good = [beat for each in frames if not each[-1]["bad"] for beat in each]
    fifo, taken = FrameFifo(4, DEPTH, lossy=False), []
    sender = producer(fifo.i, [beat for each in frames for beat in each], seed=1)
    simulate([fifo], sender, consumer(fifo.o, taken, len(good), stall=0.6))
    assert contents(taken) == contents(good)


def test_a_frame_waits_for_its_end_and_then_leaves_without_a_pause():
    fifo = FrameFifo(4, DEPTH, lossy=False)

    async def bench(ctx):
        ctx.set(fifo.o.ready, 1)
        for beat in frame(1, 4):
            await ctx.tick().repeat(3)
            assert not ctx.get(fifo.o.valid)
            await send(ctx, fifo.i, beat)
        shown = []
        for _ in range(6):
            shown.append(ctx.get(fifo.o.valid))
            await ctx.tick()
        assert shown == [0, 1, 1, 1, 1, 0]

    simulate([fifo], bench)


@pytest.mark.parametrize("too_long", [5, 6, 3 * DEPTH])
def test_a_frame_that_does_not_fit_is_dropped_whole_and_counted_once(too_long):
    """One beat of the first frame is in the output register, which leaves room for four."""
    fifo, taken, overflows = FrameFifo(4, DEPTH, lossy=True), [], []

    async def bench(ctx):
        for beat in [*frame(1, 5), *frame(2, too_long), *frame(3, 4)]:
            ctx.set(fifo.i.payload, beat)
            ctx.set(fifo.i.valid, 1)
            assert ctx.get(fifo.i.ready)
            overflows.append(ctx.get(fifo.overflowed))
            await ctx.tick()
        ctx.set(fifo.i.valid, 0)
        await consumer(fifo.o, taken, 9)(ctx)

    simulate([fifo], bench)
    assert contents(taken) == contents(frame(1, 5) + frame(3, 4))
    assert sum(overflows) == 1


@pytest.mark.parametrize("begun", [2, DEPTH + 2])
def test_an_abandoned_frame_costs_the_next_nothing_even_if_it_had_overflowed(begun):
    fifo, taken = FrameFifo(4, DEPTH, lossy=True), []

    async def bench(ctx):
        await producer(fifo.i, frame(1, begun + 1)[:begun], seed=1)(ctx)
        ctx.set(fifo.abandon, 1)
        await ctx.tick()
        ctx.set(fifo.abandon, 0)
        await producer(fifo.i, frame(2, 3) + frame(3, 3), seed=2)(ctx)

    simulate([fifo], bench, consumer(fifo.o, taken, 3))
    assert contents(taken) == contents(frame(2, 3))


def test_the_depth_is_a_power_of_two():
    with pytest.raises(ValueError, match="not 12"):
        FrameFifo(4, 12, lossy=True)
