import struct

import pytest

from mrc_host.roce import Roce
from mrc_rtl.roce.pauses import Pauses
from mrc_rtl.tables import HostTables
from tests.rtl.harness import beats_of, number, simulate, small_config, until_idle

TICKS = 1000 * 512 / 10 / 128
"""Of 1000 quanta at 10 Gb/s."""


def pfc(quanta, enabled=1 << 3, ethertype=0x8808, opcode=0x0101):
    others = [60_000] * 8
    others[3] = quanta
    return (bytes(12) + struct.pack(">HHH8H", ethertype, opcode, enabled, *others)).ljust(60, b"\0")


@pytest.mark.parametrize("width", [64, 256, 1024])
def test_a_port_is_paused_for_its_priority_until_the_quanta_or_a_zero_end_it(width):
    host = HostTables(small_config(width=width, roce=True))
    dut = Pauses(host)

    async def bench(ctx):
        async def receive(frame, port):
            beats = beats_of(frame, width // 8)
            for index, beat in enumerate(beats):
                ctx.set(dut.beat, {"data": number(beat), "last": index == len(beats) - 1, "port": port})
                ctx.set(dut.taken, 1)
                await ctx.tick()
            ctx.set(dut.taken, 0)
            await until_idle(ctx, dut)
            return await paused_at(ctx.get(dut.now))

        async def paused_at(now):
            ctx.set(dut.now, now)
            await ctx.tick()
            return ctx.get(dut.paused)

        ctx.set(host.pfc, Roce.for_link(10**10).pfc_fields())
        for other in (pfc(1000, enabled=0xF7), pfc(1000, ethertype=0x86DD), pfc(1000, opcode=1)):
            assert await receive(other, 0) == 0
        assert await receive(pfc(1000), 1) == 0b10
        assert await receive(pfc(5000), 0) == 0b11
        assert await receive(pfc(0), 0) == 0b10
        assert await paused_at(int(TICKS)) == 0b10
        assert await paused_at(int(TICKS) + 2) == 0

        await paused_at(ctx.get(dut.alarm.deadline))
        assert (await paused_at(0), ctx.get(dut.alarm.running)) == (0, 0)  # time has wrapped

    simulate([dut], bench)
