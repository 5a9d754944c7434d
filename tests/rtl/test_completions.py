from mrc_rtl.completions import Completions
from mrc_rtl.layouts.queues import CQE_BYTES
from tests.rtl.harness import consumer, send, simulate, small_config

RINGS = (0x1000, 0x2000)


def test_a_burst_holds_only_the_entries_of_one_queue():
    dut, jobs = Completions(small_config(width=512), 1), []

    async def bench(ctx):
        ctx.set(dut.memory.beats.ready, 1)
        for cq, address in enumerate(RINGS):
            await send(ctx, dut.opening, {"cq": cq, "context": {"address": address, "log_entries": 4}})
        for cq in (0, 0, 1, 0):
            await send(ctx, dut.i[0], {"cq": cq})
        await ctx.tick().repeat(50)

    simulate([dut], bench, background=[consumer(dut.memory.job, jobs, stall=0)])
    written = [(each.span.address, each.span.length // CQE_BYTES) for each in jobs]
    assert written == [(RINGS[0], 2), (RINGS[1], 1), (RINGS[0] + 2 * CQE_BYTES, 1)]
