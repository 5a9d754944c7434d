"""A NIC that writes to itself over a cable from its output to its input. test_icarus.py runs it."""

from random import Random

import cocotb
from cocotbext.axi import AxiStreamFrame

from mrc_host.board import direct
from mrc_host.verbs import Context, Status, WriteRequest
from mrclab.cosim.device import CocotbDevice
from mrclab.cosim.harness import NicHarness
from mrclab.cosim.memory import StoredMemory
from tests.rtl.harness import small_config

CONFIG = small_config(tx_buffer=1024, rx_buffer=1024)
CLOCK_HZ = 50_000_000
LENGTH = 2 * CONFIG.mtu + 37


async def cable(harness):
    while True:
        frame = await harness.tx.recv()
        harness.rx.send_nowait(AxiStreamFrame(frame.tdata, tid=frame.tdest))


@cocotb.test()
async def a_write_arrives_and_completes(dut):
    harness = NicHarness(dut, CONFIG, CLOCK_HZ, StoredMemory(), deadline_ns=200_000)
    await harness.start()
    cocotb.start_soon(cable(harness))
    device = CocotbDevice(harness)

    context = await Context.open(device, direct.endpoint(0, peer=0))
    pd, cq = context.alloc_pd(), context.create_cq(4)
    sender, receiver = (pd.create_qp(cq, max_send_wr=1) for _ in range(2))
    for qp, peer in (sender, receiver), (receiver, sender):
        qp.connect(direct.attributes(context, 0, peer.qp_num, CONFIG.ports))
    region = pd.reg_mr(device.allocate(4096), remote_write=True)
    content, source, target = Random(1).randbytes(LENGTH), region.address + 3, region.address + 2053
    device.write_memory(source, content)

    sender.post_send(
        WriteRequest(address=source, length=LENGTH, lkey=region.key, remote_address=target, rkey=region.key)
    )
    await context.get_cq_event()
    assert [each.status for each in await cq.poll()] == [Status.SUCCESS]
    assert await device.read_memory(target - 1, LENGTH + 2) == b"\0" + content + b"\0"
