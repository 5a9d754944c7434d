import random

from mrc_rtl.requester.congestion.merger import SignalMerger
from tests.rtl.harness import consumer, producer, simulate, small_config, until_idle


def test_merging_keeps_every_byte_and_mark_and_each_loss_apart():
    dut, rng, taken = SignalMerger(small_config()), random.Random(1), []
    sacks = [
        {"context": index // 7 % 2, "sacked": 1, "delivered": rng.randrange(5000), "marked": index == 30}
        for index in range(300)
    ]
    signals = [{"context": each["context"], "lost": 100} if rng.random() < 0.1 else each for each in sacks]
    signals[30] = sacks[30]

    async def bench(ctx):
        await producer(dut.i, signals, seed=1, stall=0.1)(ctx)
        await until_idle(ctx, dut)

    simulate([dut], bench, background=[consumer(dut.o, taken, stall=0.9)])
    assert len(taken) < len(signals) / 2
    assert [each.lost for each in taken if each.lost] == [each["lost"] for each in signals if "lost" in each]
    assert sum(each.marked for each in taken) == 1
    for context in (0, 1):
        told = sum(each.get("delivered", 0) for each in signals if each["context"] == context)
        assert sum(each.delivered for each in taken if each.context == context) == told
