import random
from functools import reduce
from operator import xor

import pytest
from amaranth import Signal

from mrc_rtl.lib import bits
from tests.rtl.harness import simulate


def check(expression, model, *inputs):
    """Compare over every combination of the (signal, values) in `inputs`."""

    def walk(ctx, given, rest):
        if not rest:
            assert ctx.get(expression) == model(*given), given
            return
        signal, values = rest[0]
        for value in values:
            ctx.set(signal, value)
            walk(ctx, (*given, value), rest[1:])

    async def bench(ctx):
        walk(ctx, (), inputs)

    simulate([], bench)


def test_index_bits():
    assert [bits.index_bits(count) for count in (1, 2, 3, 4, 5, 256, 257)] == [1, 1, 2, 2, 3, 8, 9]


@pytest.mark.parametrize("width", [1, 2, 3, 8, 25, 32])
def test_masks(width):
    count = Signal(range(width + 1))
    check(bits.ones_below(count, width), lambda n: (1 << n) - 1, (count, range(width + 1)))
    check(bits.bytes_below(count, width), lambda n: (1 << 8 * n) - 1, (count, range(width + 1)))


@pytest.mark.parametrize("width", [1, 3, 7, 8])
def test_finding_and_counting_ones(width):
    word = Signal(width)
    every = (word, range(1 << width))
    check(bits.count_ones(word), int.bit_count, every)
    check(bits.lowest_one(word), lambda n: next((1 << at for at in range(width) if n >> at & 1), 0), every)
    check(
        bits.position(word),
        lambda n: max(n.bit_length() - 1, 0),
        (word, [0, *(1 << at for at in range(width))]),
    )


@pytest.mark.parametrize("width", [1, 2, 3, 6])
def test_next_one_goes_round(width):
    word, start = Signal(width), Signal(range(width + 1))

    def model(value, first):
        return next((at % width for at in range(first, first + width) if value >> at % width & 1), 0)

    check(bits.next_one(word, start), model, (word, range(1 << width)), (start, range(width + 1)))


@pytest.mark.parametrize("width", [5, 64, 150])
def test_xor_map(width):
    rng = random.Random(width)
    columns, word = [rng.getrandbits(12) for _ in range(width)], Signal(width)

    def model(value):
        return reduce(xor, (column for at, column in enumerate(columns) if value >> at & 1), 0)

    check(bits.xor_map(columns, word, 12), model, (word, [rng.getrandbits(width) for _ in range(30)]))
