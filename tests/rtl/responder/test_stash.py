import random

from mrc_rtl.responder.stash import ImmediateStash, Op
from tests.rtl.harness import send, simulate, small_config, until_idle

QPS, PLACES, ROWS = 4, 4, 8


def test_it_follows_a_dictionary_and_gives_every_row_back():
    dut = ImmediateStash(small_config(qps=QPS, immediates=PLACES, immediate_pool=ROWS // PLACES))
    rng, kept, most = random.Random(1), {}, []

    async def bench(ctx):
        await until_idle(ctx, dut)
        for qp in range(QPS):
            await send(ctx, dut.access, {"op": Op.RESET, "qp": qp})
        for value in range(1, 800):
            qp, rqmsn = place = rng.randrange(QPS), rng.randrange(PLACES)
            op = rng.choices([None, Op.GET, Op.REMOVE, Op.CLEAR], weights=(10, 6, 5, 1))[0]
            if op is not None:
                await send(ctx, dut.access, {"op": op, "qp": qp, "rqmsn": rqmsn})
            elif len(kept) < ROWS:
                immediate = {"valid": 1, "rqmsn": rqmsn, "immediate": value}
                await send(ctx, dut.put, {"qp": qp, "immediate": immediate})
                kept[place] = value
            if op == Op.GET:
                assert (ctx.get(dut.found.immediate) if ctx.get(dut.found.valid) else None) == kept.get(place)
            for each in list(kept):
                if (op == Op.REMOVE and each == place) or (op == Op.CLEAR and each[0] == qp):
                    del kept[each]
            assert ctx.get(dut.has_room) == (len(kept) < ROWS * 3 / 4)
            most.append(len(kept))

    simulate([dut], bench)
    assert max(most[-400:]) == ROWS
