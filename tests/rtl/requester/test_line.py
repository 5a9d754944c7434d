import random
from collections import Counter

import pytest

from mrc_rtl.requester.line import Lines, Move
from mrc_rtl.requester.state import RequesterTables
from tests.rtl.harness import simulate, small_config

QPS, CONTEXTS = 8, (0, 3, 6)


@pytest.mark.parametrize("seed", [1, 2])
def test_lines_follow_lists_through_any_joins_leaves_and_rotations(seed):
    config, rng = small_config(qps=QPS), random.Random(seed)
    table = RequesterTables(config).lines
    dut, lines, seen = Lines(config, table), {each: [] for each in CONTEXTS}, Counter()

    def ends(row):
        return [row.head, row.tail] if row.filled else []

    async def bench(ctx):
        async def move(how, who, where):
            line = lines[where]
            ctx.set(dut.qp, who)
            ctx.set(dut.context, where)
            ctx.set(dut.look, 1)
            await ctx.tick()
            ctx.set(dut.look, 0)
            if how != Move.CLEAR:
                assert ends(ctx.get(dut.line)) == line[:1] + line[-1:]
                seen[how, min(len(line), 3), line[:1] == [who]] += 1
            line[:] = [] if how == Move.CLEAR else [each for each in line if each != who]
            line += [who] if how in (Move.JOIN, Move.ROTATE) else []
            ctx.set(dut.move, how)
            assert ends(ctx.get(dut.after)) == line[:1] + line[-1:]
            await ctx.tick()
            ctx.set(dut.move, Move.NONE)

        for row in range(QPS):  # RAM starts with anything
            table.preset(ctx, row, {"filled": 1, "head": rng.randrange(QPS), "tail": rng.randrange(QPS)})
            for links in (dut.nexts, dut.priors):
                links.preset(ctx, row, rng.randrange(QPS))
        for where in CONTEXTS:
            await move(Move.CLEAR, rng.randrange(QPS), where)
        for _ in range(1000):
            who, where = rng.randrange(QPS), rng.choices(CONTEXTS, weights=(1, 2, 6))[0]
            stands = [each for each in CONTEXTS if who in lines[each]]
            if rng.random() < 0.01:
                await move(Move.CLEAR, who, where)
            elif not stands:
                await move(Move.JOIN, who, where)
            elif rng.random() < 0.5 or len(lines[stands[0]]) == 1:
                await move(Move.LEAVE, who, stands[0])
            else:
                await move(Move.ROTATE, lines[stands[0]][0], stands[0])

    simulate([dut], bench)
    assert set(seen) == {
        *((Move.JOIN, length, False) for length in (0, 1, 2, 3)),
        *((Move.LEAVE, length, True) for length in (1, 2, 3)),
        *((Move.LEAVE, length, False) for length in (2, 3)),
        *((Move.ROTATE, length, True) for length in (2, 3)),
    }
