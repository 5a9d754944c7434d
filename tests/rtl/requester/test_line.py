import random
from collections import Counter

import pytest
from amaranth import Module, Signal

from mrc_rtl.lib.table import Table
from mrc_rtl.requester.line import Lines, Move
from mrc_rtl.requester.state import line_layout
from tests.rtl.harness import simulate, small_config

QPS, CONTEXTS = 8, (0, 3, 6)


@pytest.mark.parametrize("seed", [1, 2])
def test_lines_follow_lists_through_any_joins_leaves_and_rotations(seed):
    config, rng = small_config(qps=QPS), random.Random(seed)
    table, qp, context, looks = Table(line_layout(config), QPS), Signal(3), Signal(3), Signal()
    dut, sender = Lines(config, table, qp, context), Module()
    with sender.If(looks):
        sender.d.comb += dut.look(context)
    lines, seen = {each: [] for each in CONTEXTS}, Counter()

    def head(row):
        return [row.head] if row.filled else []

    async def bench(ctx):
        async def move(how, who, where):
            line, was = lines[where], list(lines[where])
            ctx.set(qp, who)
            ctx.set(context, where)
            ctx.set(looks, 1)
            await ctx.tick()
            ctx.set(looks, 0)
            if how != Move.CLEAR:
                assert head(ctx.get(dut.row)) == line[:1]
                seen[how, min(len(line), 3), line[:1] == [who]] += 1
            if who in line:
                assert ctx.get(dut.has_company) == (len(line) > 1)
            line[:] = [] if how == Move.CLEAR else [each for each in line if each != who]
            line += [who] if how in (Move.JOIN, Move.ROTATE) else []

            ctx.set(dut.move.payload, how)
            ctx.set(dut.move.valid, 1)
            for cycle in reversed(range(3 if how == Move.JOIN and was else 1)):
                *_, ready, after = await ctx.tick().sample(dut.move.ready, dut.after)
                assert ready == (cycle == 0)
            ctx.set(dut.move.valid, 0)
            if how != Move.JOIN:
                assert head(after) == line[:1]
            assert head(ctx.get(table.memory.data[where])) == line[:1]

        for row in range(QPS):  # RAM starts with anything
            ctx.set(table.memory.data[row], {"filled": 1, "head": rng.randrange(QPS)})
            for links in (dut._nexts, dut._priors):
                ctx.set(links.memory.data[row], rng.randrange(QPS))
        for where in CONTEXTS:
            await move(Move.CLEAR, rng.randrange(QPS), where)
        for _ in range(1000):
            who, where = rng.randrange(QPS), rng.choices(CONTEXTS, weights=(1, 2, 6))[0]
            stands = [each for each in CONTEXTS if who in lines[each]]
            if rng.random() < 0.01:
                await move(Move.CLEAR, who, where)
            elif not stands:
                await move(Move.JOIN, who, where)
            elif rng.random() < 0.5:
                await move(Move.LEAVE, who, stands[0])
            else:
                await move(Move.ROTATE, lines[stands[0]][0], stands[0])

    simulate([table, dut, sender], bench)
    assert set(seen) == {
        *((Move.JOIN, length, False) for length in (0, 1, 2, 3)),
        *((how, length, True) for how in (Move.LEAVE, Move.ROTATE) for length in (1, 2, 3)),
        *((Move.LEAVE, length, False) for length in (2, 3)),
    }
