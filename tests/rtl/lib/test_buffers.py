import random

import pytest

from mrc_rtl.lib.buffers import Fifo, Registers, SkidBuffer
from tests.rtl.harness import consumer, producer, send, simulate

BUFFERS = {
    "registers": lambda: Registers(8, 3),
    "skid buffer": lambda: SkidBuffer(8),
    "short fifo": lambda: Fifo(8, 2),
    "long fifo": lambda: Fifo(8, 32),
}


@pytest.mark.parametrize("kind", BUFFERS)
@pytest.mark.parametrize(("in_stall", "out_stall"), [(0.6, 0.1), (0.1, 0.6)])
def test_a_buffer_keeps_order(kind, in_stall, out_stall):
    dut, values, taken = BUFFERS[kind](), list(random.Random(kind).randbytes(100)), []
    simulate([dut], producer(dut.i, values, 1, in_stall), consumer(dut.o, taken, len(values), 2, out_stall))
    assert taken == values


@pytest.mark.parametrize("kind", ["skid buffer", "short fifo", "long fifo"])
def test_it_passes_a_transfer_in_every_cycle(kind):
    dut, values, taken = BUFFERS[kind](), list(range(100)), []
    simulate([dut], producer(dut.i, values, 1, 0), consumer(dut.o, taken, len(values), 2, 0), cycles=104)
    assert taken == values


@pytest.mark.parametrize("depth", [2, 16, 32])
def test_a_fifo_holds_one_more_than_its_depth_and_is_busy_until_it_is_empty(depth):
    dut, taken = Fifo(8, depth), []

    async def bench(ctx):
        assert not ctx.get(dut.busy)
        for value in range(depth + 1):
            await send(ctx, dut.i, value)
            assert ctx.get(dut.busy)
        assert not ctx.get(dut.i.ready)
        await consumer(dut.o, taken, depth + 1)(ctx)
        assert not ctx.get(dut.busy)

    simulate([dut], bench, cycles=500)
    assert taken == list(range(depth + 1))
