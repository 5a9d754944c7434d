import itertools
import random

import pytest

from mrc_rtl.dma.bursts import BurstSplitter
from tests.rtl.harness import consumer, producer, simulate, small_config


def bursts(address, length, lanes):
    """(address, beats) of each. AXI4 allows 256 beats, within a page of 4 KiB."""
    beats = range(address // lanes, (address + length - 1) // lanes + 1)
    pages = [
        list(group) for _, group in itertools.groupby(beats, lambda beat: beat // min(256, 4096 // lanes))
    ]
    return [(page[0] * lanes, len(page)) for page in pages]


@pytest.mark.parametrize(("width", "mtu"), [(64, 4096), (128, 4096), (512, 1024), (1024, 256), (1024, 4096)])
def test_spans_become_the_bursts_that_hold_them(width, mtu):
    rng, lanes = random.Random(width), width // 8
    dut = BurstSplitter(small_config(width=width, mtu=mtu), clients=2)
    offsets = (0, 1, lanes - 1, 2047, 2048, 4096 - mtu, 4096 - lanes, 4095)
    spans = [((1 << 32) - 4096 + offset, n) for offset in offsets for n in (0, 1, 2, lanes, mtu - 1, mtu)]
    spans += [(rng.getrandbits(63), rng.randint(1, mtu)) for _ in range(50)]

    requests, expected = [], []
    for address, length in spans:
        client = rng.getrandbits(1)
        requests.append({"span": {"address": address, "length": length}, "client": client})
        parts = bursts(address, length, lanes) if length else ["empty"]
        expected += [(part, client, index == len(parts) - 1) for index, part in enumerate(parts)]

    taken = []
    simulate([dut], producer(dut.i, requests, 1), consumer(dut.o, taken, len(expected), 2))
    got = [
        ("empty" if burst.tag.empty else (burst.address, burst.len + 1), burst.tag.client, burst.tag.last)
        for burst in taken
    ]
    assert got == expected
