"""cocotb tests of the harness itself. test_harness.py runs them."""

import cocotb

from mrc_rtl.config import PROFILES
from mrclab.cosim.device import CocotbDevice
from mrclab.cosim.harness import NicHarness
from mrclab.cosim.memory import StoredMemory

PROFILE = PROFILES["fpga"]


async def started(dut, **options):
    harness = NicHarness(dut, PROFILE.config, PROFILE.clock_hz, StoredMemory(), **options)
    await harness.start()
    return harness, CocotbDevice(harness)


@cocotb.test()
async def keeps_order_under_stalls(dut):
    harness, device = await started(dut, stalls=0.5)
    buffer = device.allocate(4)
    device.write(0, 0)
    device.write_memory(buffer.address + 1, b"ab")
    assert await device.read_memory(buffer.address, 4) == b"\0ab\0"
    assert harness.memory.read_memory(buffer.address, 4) == bytes(4)
    await device.read(0)
    assert harness.memory.read_memory(buffer.address, 4) == b"\0ab\0"

    deadline_ns = device.now_ns + 1001
    assert not await device.wait(deadline_ns)
    assert device.now_ns == deadline_ns


@cocotb.test()
async def hangs(dut):
    _, device = await started(dut, deadline_ns=2000)
    await device.wait()
