"""The tag stripper, at each width."""

import random

import pytest

from mrc_rtl.ethernet.vlan import TagStripper
from tests.rtl.harness import beats_of, number, simulate, small_config


@pytest.mark.parametrize("width", [64, 128, 512, 2048])
def test_one_tag_goes_wherever_the_frame_ends(width):
    rng, lanes = random.Random(width), width // 8
    dut, given, expected, taken = TagStripper(small_config(width=width)), [], [], []
    for size in [*range(1, 26), *(beats * lanes + more for beats in (1, 3) for more in range(-1, 7))]:
        for ethertype in (b"\x81\x00", b"\x86\xdd"):
            # Every later word looks like a tag too.
            frame = (rng.randbytes(12) + ethertype + b"\x60\x05" + b"\x81\x00\x00\x07" * size)[:size]
            frame = frame[:20] + bytes(
                each ^ rng.getrandbits(8) * (n % 4 == 3) for n, each in enumerate(frame[20:])
            )
            given.append((rng.getrandbits(1), frame))
            tagged = ethertype == b"\x81\x00" and size >= 16
            expected.append((given[-1][0], frame[:6] + frame[16 if tagged else 12 :]))

    async def give(ctx):
        for port, frame in given:
            for index, part in enumerate(parts := beats_of(frame, lanes), 1):
                ctx.set(dut.i.tvalid, 0)
                while rng.random() < 0.2:
                    await ctx.tick()
                ctx.set(dut.i.tdata, number(part + (b"\x81\x00" * lanes)[len(part) : lanes]))
                ctx.set(dut.i.tkeep, (1 << len(part)) - 1)
                ctx.set(dut.i.tlast, index == len(parts))
                ctx.set(dut.i.tid, port)
                ctx.set(dut.i.tvalid, 1)
                await ctx.tick().until(dut.i.tready)
        ctx.set(dut.i.tvalid, 0)

    async def take(ctx):
        bus, frame = dut.o, b""
        while len(taken) < len(expected):
            ctx.set(bus.tready, ready := rng.random() < 0.7)
            sampled = await ctx.tick().sample(bus.tvalid, bus.tdata, bus.tkeep, bus.tlast, bus.tid)
            valid, data, keep, last, port = sampled[2:]
            if valid and ready:
                assert keep == (1 << (keep.bit_length() if last else lanes)) - 1 != 0
                frame += data.to_bytes(lanes, "little")[: keep.bit_length()]
                if last:
                    taken.append((port, frame[:6] + frame[12:]))  # but for the source address
                    frame = b""

    simulate([dut], give, take)
    assert taken == expected
