import random

import pytest

from mrc_rtl.requester.scoreboard.bitmap import Op, PsnBitmap
from mrc_rtl.serial import short_bits
from tests.rtl.harness import simulate, small_config


class Model:
    """One QP's outstanding packets. Its PSNs do not wrap."""

    def __init__(self, cack):
        self.cack = self.newest = cack
        self.arrived, self.lost = set(), set()

    def choose(self, rng, window):
        self.newest = rng.randint(max(self.newest, self.cack + 1), self.cack + window)
        op = rng.choice([each for each in Op if each != Op.WIPE])
        after, last = sorted(rng.sample(range(self.cack, self.newest + 1), 2))
        if op == Op.PASS:
            after, last = self.cack, min(last, *(each - 1 for each in self.lost), self.newest)
            op, last = (op, last) if last > after else (Op.TAKE, after + 1)
        elif op == Op.TAKE and self.lost:
            after, last = min(self.lost) - 1, min(self.lost)
        elif op in (Op.ARRIVE, Op.LOSE, Op.TAKE):
            after = last - 1
        elif op == Op.ARRIVE_SOME:
            after, last = self.cack, self.newest
        # A late SACK's bitmap starts before the outstanding packets.
        return op, after, last, rng.randint(after - 60, last), rng.getrandbits(64) & rng.getrandbits(64)

    def apply(self, op, after, last, base, bitmap):
        """The packets that it hits."""
        span = set(range(after + 1, last + 1))
        if op == Op.ARRIVE_SOME:
            span &= {base + bit for bit in range(64) if bitmap >> bit & 1}
        missing = span - self.arrived
        if op == Op.PASS:
            self.cack, self.arrived = last, self.arrived - span
            return span - missing
        if op in (Op.FIND_HOLE, Op.LOSE):
            holes = missing - self.lost
            self.lost |= holes if op == Op.LOSE else set()
            return holes
        if op == Op.FIND_LOST:
            return span & self.lost
        if op == Op.TAKE:
            self.lost -= span
        else:
            self.arrived |= span
        return missing


@pytest.mark.parametrize("window", [128, 512])
def test_operations_on_two_qps_agree_with_sets_across_the_wrap(window):
    config = small_config(window=window)
    rng, dut, wrap = random.Random(window), PsnBitmap(config), 1 << short_bits(config)
    models = [Model(wrap - 100), Model(45)]

    async def bench(ctx):
        ctx.set(dut.request.valid, 1)
        for _ in range(600):
            qp = rng.getrandbits(1)
            op, after, last, base, bitmap = request = models[qp].choose(rng, window)
            numbers = {"after": after % wrap, "last": last % wrap, "base": base % wrap}
            ctx.set(dut.request.payload, {"op": op, "qp": qp, "bitmap": bitmap, **numbers})
            total, is_done = 0, False
            while not is_done:
                outputs = dut.request.ready, dut.counted, dut.hits, dut.found, dut.first
                *_, is_done, counted, hits, found, first = await ctx.tick().sample(*outputs)
                total += counted * hits

            expected = models[qp].apply(*request)
            if op in (Op.FIND_HOLE, Op.FIND_LOST):
                assert (first if found else None) == (min(expected) % wrap if expected else None), request
            else:
                assert total == len(expected), request

    simulate([dut], bench)
    assert models[0].cack > wrap + window
