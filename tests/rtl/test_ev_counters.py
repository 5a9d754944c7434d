import random
from collections import Counter, defaultdict

from mrc_rtl.paths.evs import EvTables
from mrc_rtl.telemetry.ev_counters import EvCounters
from tests.rtl.harness import simulate, small_config, until_idle

EVS = [(context, port, path) for context in (0, 1) for port in (0, 1) for path in (0, 1)]
COUNTS = ("sent", "answered", "marked", "trimmed", "lost")


def test_nothing_is_missed_or_told_twice_when_updates_and_takes_follow_back_to_back():
    dut, rng = EvCounters(EvTables(small_config()), sources=2), random.Random(1)
    told, taken = defaultdict(Counter), defaultdict(Counter)

    async def bench(ctx):
        await until_idle(ctx, dut)
        wanted, last_round = None, list(EVS)
        for cycle in range(3000):
            for source, period in zip(dut.news, (6, 12), strict=True):
                context, port, path = ev = rng.choice(EVS[: 2 if cycle % 400 < 200 else None])
                what = {name: rng.getrandbits(1) for name in COUNTS}
                offers = cycle % period == 0 and cycle < 2800 and rng.random() < 0.8
                ctx.set(
                    source.payload, {"context": context, "ev": {"port": port, "path": path}, "what": what}
                )
                ctx.set(source.valid, offers)
                told[ev].update(what if offers else {})
            if not wanted:
                wanted = last_round.pop() if cycle > 2900 and last_round else rng.choice(EVS)
            context, port, path = wanted
            ctx.set(dut.take.payload, {"context": context, "word": port, "bit": path})
            ctx.set(dut.take.valid, 1)
            has_counts = ctx.get(dut.changed.readers[0].memory.data[2 * context + port]) >> path & 1
            *_, ready, entry = await ctx.tick().sample(dut.take.ready, dut.taken)
            if ready:
                taken[wanted].update({name: entry.counts[name] * has_counts for name in COUNTS})
                wanted = None

    simulate([dut], bench)
    assert taken == told
    assert min(min(each.values()) for each in taken.values()) > 5
