import itertools
import random

import pytest

from mrc_rtl.lib.realign import Realigner
from tests.rtl.harness import beats_of, consumer, number, producer, simulate


@pytest.mark.parametrize(
    ("lanes", "lengths", "stall"), [(4, range(1, 13), 0), (8, (1, 2, 7, 8, 9, 16), 0.3), (16, (17,), 0.3)]
)
def test_every_run_moves_between_every_two_lanes(lanes, lengths, stall):
    rng = random.Random(lanes)
    dut = Realigner(lanes, max(lengths))
    runs = list(itertools.product(range(lanes), range(lanes), lengths))
    rng.shuffle(runs)

    moves, beats, expected = [], [], []
    for from_lane, to_lane, length in runs:
        content = rng.randbytes(length)
        moves.append({"from_lane": from_lane, "to_lane": to_lane, "length": length})
        among_junk = rng.randbytes(from_lane) + content + rng.randbytes(-(from_lane + length) % lanes)
        beats += map(number, beats_of(among_junk, lanes))
        parts = beats_of(bytes(to_lane) + content, lanes)
        for index, part in enumerate(parts):
            start = 0 if index else to_lane
            expected.append((start, part[start:], index == len(parts) - 1))

    taken = []
    simulate(
        [dut],
        producer(dut.move, moves, 1, stall),
        producer(dut.i, beats, 2, stall),
        consumer(dut.o, taken, len(expected), 3, stall),
    )
    got = [
        (beat.start, beat.data.to_bytes(lanes, "little")[beat.start : beat.end], beat.last) for beat in taken
    ]
    assert got == expected
