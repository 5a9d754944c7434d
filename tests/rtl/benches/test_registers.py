"""Registers that no other case reads, and commands that have to wait for the wire."""

import cocotb

from mrc_rtl.layouts.registers import Register
from tests.rtl.benches.cases import FPGA, case, run_each
from tests.rtl.benches.headers import Request, Sack
from tests.rtl.benches.peer import bodies
from tests.rtl.benches.survey import connect


@case(profiles=FPGA)
async def the_ports_and_the_switches_read_back_and_a_gap_in_the_map_reads_as_zero(bench):
    device = bench.device
    for down in ({0}, {1}, set()):
        bench.set_ports(down=down)
        assert await bench.context.query_ports() == [port not in down for port in range(2)]
    for switches in (0x1_0002, 0x0_0001, 0):
        device.write(Register.SWITCHES, switches)
        assert await device.read(Register.SWITCHES) == switches
    assert [await device.read(gap) for gap in (0x01C, 0x0FC)] == [0, 0]


@case(profiles=FPGA)
async def a_fence_and_an_endpoint_request_wait_behind_answers_that_cannot_leave(bench):
    peer, region = await connect(bench, profile={}), bench.region(100)

    async def behind_answers(command):
        async with bench.holding(bench.harness.tx):
            bench.send(*(peer.probe(n) for n in range(20)))
            await bench.cycles(600)
            task = cocotb.start_soon(command)
            await bench.cycles(600)
            assert not task.done()
        await task
        sent = await peer.exchange()
        assert [sack.ack_psn_offset for sack in bodies(sent, Sack)] == list(range(20))
        return sent

    await behind_answers(region.mr.dereg())
    sent = await behind_answers(bench.context.controller.probe(peer.profile, timeout_ns=0))
    assert len(bodies(sent, Request)) == 4


test_registers = run_each(__name__)
