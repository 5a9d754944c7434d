import random
import zlib

import pytest
from amaranth import Module, Signal

from mrc_rtl.ethernet import icrc
from mrc_rtl.ethernet.packets import beat_layout
from mrc_rtl.layouts.wire import Framing
from tests.rtl.harness import beats_of, consumer, number, producer, simulate, small_config

WIDTHS = [64, 128, 256, 512, 1024, 2048]
INNER_AT = 14 + 40
HEADERS = INNER_AT + 40 + 8 + 12
VARIANT_BITS = {0: 0x0F, 1: 0xFF, 2: 0xFF, 3: 0xFF, 7: 0xFF, 46: 0xFF, 47: 0xFF, 52: 0xFF}
"""From the inner IPv6 header on: traffic class, flow label, hop limit, UDP checksum and byte 4 of the BTH."""


def sealed(frame):
    covered = bytearray(frame[INNER_AT:])
    for at, mask in VARIANT_BITS.items():
        covered[at] |= mask
    crc = zlib.crc32(b"\xff" * 8 + covered)
    return frame + crc.to_bytes(4, "little")


def frames(rng, lanes):
    """One that ends in each word of a beat, from the shortest on."""
    return [rng.randbytes(HEADERS + 4 * words) for words in range(1, lanes // 4 + 2)]


def beats(frame, lanes, **sideband):
    parts = beats_of(frame, lanes)
    return [
        {"data": number(part), "count": len(part), "last": index == len(parts) - 1, **sideband}
        for index, part in enumerate(parts)
    ]


@pytest.mark.parametrize("width", WIDTHS)
def test_the_appended_icrc_is_zlib_s(width):
    rng, lanes = random.Random(width), width // 8
    dut = icrc.IcrcAppender(small_config(width=width))
    given, expected = [], []
    for frame in frames(rng, lanes):
        sideband = {"port": rng.getrandbits(1), "control": rng.getrandbits(1)}
        given += beats(frame, lanes, framing=Framing.SRV6, **sideband)
        expected += beats(sealed(frame), lanes, **sideband)

    taken = []
    simulate([dut], producer(dut.i, given, 1), consumer(dut.o, taken, len(expected), 2))
    assert [{name: beat[name] for name in expected[0]} for beat in taken] == expected


@pytest.mark.parametrize("width", WIDTHS)
def test_the_check_notices_a_flipped_bit_unless_it_may_change_on_the_way(width):
    rng, lanes = random.Random(width), width // 8
    m, enable, intact = Module(), Signal(), Signal()
    beat = Signal(beat_layout(small_config(width=width)))
    register = icrc.accumulate(m, beat, enable)
    m.d.comb += intact.eq(icrc.is_intact(register, beat.count, lanes))

    cases = [sealed(frame) for frame in frames(rng, lanes)]
    for at in (0, INNER_AT - 1, *(INNER_AT + at for at in (0, 3, 4, 7, 45, 46, 52, 53)), -5, -1):
        frame = bytearray(rng.choice(cases))
        frame[at] ^= 1 << rng.randrange(8)
        cases.append(bytes(frame))
    verdicts = []

    async def bench(ctx):
        for frame in cases:
            for each in beats(frame, lanes, framing=Framing.SRV6):
                ctx.set(beat, each)
                ctx.set(enable, 1)
                await ctx.tick()
                if rng.random() < 0.2:
                    ctx.set(enable, 0)
                    await ctx.tick()
            verdicts.append(ctx.get(intact))

    simulate([m], bench)
    assert verdicts == [frame == sealed(frame[:-4]) for frame in cases]
    assert set(verdicts) == {0, 1}
