"""mrclab's exported Verilog, attached as anyone's design would be: the lab sees only its Ethernet streams.

Its clock, reset, registers and memory belong to this bench. With Verilator 5.036 or newer on PATH:

    mrclab rtl --profile fpga --out nic
    python stranger.py nic/mrc_nic.sv
"""

import sys
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles, RisingEdge
from cocotb_tools.runner import get_runner
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam, AxiStreamBus

from mrc_host.congestion import FixedWindow
from mrc_host.verbs import Context, QpAttributes, Status, WriteRequest
from mrclab.check import LAB_DSCP, Settings
from mrclab.check.monitor import MrcMonitor
from mrclab.foreign import Attachment, Flow, attach

SCENARIO = Path(__file__).with_name("exchange.yaml")


class Buffer(NamedTuple):
    address: int
    size: int


class Machine:
    """What this design needs around it, and what its driver needs. Yours will differ."""

    def __init__(self, dut: Any) -> None:
        self._dut = dut
        self._registers = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.clk, dut.rst)
        self._ram = AxiRam(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, size=1 << 32)
        self._writes: deque[Any] = deque()
        self._free = 0x4000_0000
        self.now_ns = 0

    async def power_up(self) -> None:
        self._dut.rst.value = 1
        self._dut.s_axis_tvalid.value = 0
        Clock(self._dut.clk, 25, "ns").start()
        cocotb.start_soon(self._count())
        await ClockCycles(self._dut.clk, 4)
        self._dut.rst.value = 0

    async def _count(self) -> None:
        while True:
            self._dut.now.value = self.now_ns = int(get_sim_time("ns"))
            await RisingEdge(self._dut.clk)

    def write(self, register: int, value: int) -> None:
        self._writes.append(self._registers.init_write(register, value.to_bytes(4, "little")))

    async def read(self, register: int) -> int:
        while self._writes:
            await self._writes.popleft().wait()
        return await self._registers.read_dword(register)

    def allocate(self, size: int) -> Buffer:
        address, self._free = self._free, self._free + (size | 0xFFF) + 1
        return Buffer(address, size)

    def write_memory(self, address: int, data: bytes) -> None:
        self._ram.write(address, data)

    async def read_memory(self, address: int, size: int) -> bytes:
        return self._ram.read(address, size)

    async def wait(self, deadline_ns: int | None = None) -> bool:
        await ClockCycles(self._dut.clk, 10)  # this bench polls
        return True


async def attached(dut: Any, **options: Any) -> tuple[Machine, Attachment]:
    machine = Machine(dut)
    await machine.power_up()
    rx, tx = AxiStreamBus.from_prefix(dut, "s_axis"), AxiStreamBus.from_prefix(dut, "m_axis")
    ports = {"port_up": dut.port_up, "port_room": dut.port_room}
    return machine, await attach(SCENARIO, "h1", clock=dut.clk, rx=rx, tx=tx, **ports, **options)


async def program(machine: Machine, host: Attachment) -> None:
    """Set the design up, start the run, and see to what it sends."""
    context = await Context.open(machine, host.endpoint)
    domain, senders = context.alloc_pd(), []

    async def send(qp: Any, cq: Any, flows: list[tuple[Flow, Any]]) -> None:
        for flow, region in flows:
            machine.write_memory(region.address, host.payload(flow))
            await host.due(flow)
            remote = {"remote_address": flow.address, "rkey": flow.key}
            qp.post_send(WriteRequest(address=region.address, length=flow.size, lkey=region.key, **remote))
            while not (completions := await cq.poll()):
                await machine.wait()
            host.completed(flow, ok=completions[0].status is Status.SUCCESS)

    for connection in host.connections:
        qp = domain.create_qp(cq := context.create_cq(1), max_send_wr=1)
        connection.qp_number, connection.mpr = qp.qp_num, 1  # this design chooses its own
        attributes = QpAttributes(
            dest_qp_num=connection.peer_qp_number,
            evs=connection.ev_set,
            sq_psn=connection.psn,
            rq_psn=connection.psn,
            path_mtu=connection.mtu,
            timeout=connection.timeout,
            congestion=FixedWindow(16 * connection.mtu),
        )
        qp.connect(attributes)
        flows = [
            (flow, domain.reg_mr(machine.allocate(flow.size), remote_write=True)) for flow in connection.flows
        ]
        if connection.sends:
            senders.append((qp, cq, flows))
        else:
            for flow, region in flows:
                flow.address, flow.key = region.address, region.key
    await context.flush()

    await host.start()
    for each in senders:
        cocotb.start_soon(send(*each))


@cocotb.test()
async def exchanges_with_mrclab(dut: Any) -> None:
    machine, host = await attached(dut, out="results", pcap=True)
    monitor = MrcMonitor(Settings(dscp=LAB_DSCP))  # fails the test at the design's first breach of MRC
    monitor.watch(
        dut.clk, tx=AxiStreamBus.from_prefix(dut, "m_axis"), rx=AxiStreamBus.from_prefix(dut, "s_axis")
    )
    await program(machine, host)
    results = await host.finish(read_back=lambda flow: machine.read_memory(flow.address, flow.size))
    assert results.ok and monitor.finish().packets


if __name__ == "__main__":
    from cocotb_tools.check_results import get_results

    runner = get_runner("verilator")
    runner.build(sources=[sys.argv[1]], hdl_toplevel="mrc_nic", timescale=("1ns", "1ps"))
    _, failed = get_results(runner.test(test_module=Path(__file__).stem, hdl_toplevel="mrc_nic"))
    sys.exit(failed)
