"""Everything around the NIC's ports in a cocotb test."""

import logging
import os
import select
import sys
import warnings
from random import Random
from typing import Any

import cocotb
from cocotb.triggers import Event
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiStreamBus, AxiStreamSink, AxiStreamSource

from mrc_rtl.config import NicConfig
from mrc_rtl.serial import NOW_BITS
from mrclab.cosim.clock import SimClock
from mrclab.cosim.memory import HostMemory, MemorySlave
from mrclab.errors import LabError

_RESET_CYCLES = 4
_MAX_CLEARING_CYCLES = 1 << 17
_MEAN_STALL_CYCLES = 4
_NOW_MASK = (1 << NOW_BITS) - 1


class NicHarness:
    """Call `start` once in each test. Time 0 is when the NIC has cleared its tables.

    `stalls` is the share of cycles in which each channel of each bus holds back, in bursts drawn from `seed`.
    The test fails when `deadline_ns` has passed, so that a NIC that hangs does not hang the test.
    """

    def __init__(
        self,
        dut: Any,
        config: NicConfig,
        clock_hz: int,
        memory: HostMemory,
        *,
        memory_latency_ps: int = 0,
        stalls: float = 0.0,
        seed: int = 1,
        deadline_ns: int | None = 10_000_000,
        now_offset_ns: int = 0,
    ) -> None:
        if not 0 <= stalls < 1:
            raise ValueError(f"stalls must be at least 0 and below 1, not {stalls}")
        self.dut = dut
        self.config = config
        self.memory = memory
        self.stalls = stalls
        self.deadline_ns = deadline_ns
        self.now_offset_ns = now_offset_ns
        """Added to the time to give the NIC's `now`."""
        self.interrupts_ps: list[int] = []
        """The time of each interrupt so far."""
        self.interrupted = Event()
        """Set at each interrupt, and cleared by whoever waits for it."""

        # The models log every transfer, and use calls that cocotb 2 deprecates.
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
        warnings.filterwarnings("ignore", category=DeprecationWarning, module="cocotbext")
        self.clock = SimClock(dut.clk, clock_hz)
        self.registers = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.clk)
        self.slave = MemorySlave(AxiBus.from_prefix(dut, "m_axi"), self.clock, memory, memory_latency_ps)
        self.rx = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk)
        """Frames for the NIC, with the port in `tid`."""
        outgoing = AxiStreamBus.from_prefix(dut, "m_axis")
        for name in "tdata", "tkeep", "tdest", "tuser":
            setattr(outgoing, name, _ReadOnce(getattr(outgoing, name), self.clock))
        self.tx = AxiStreamSink(outgoing, dut.clk)
        """Frames from the NIC, with the port in `tdest`, and `tuser` set on control frames."""

        write, read, slave = self.registers.write_if, self.registers.read_if, self.slave
        self._sources = [write.aw_channel, write.w_channel, read.ar_channel, slave.r, slave.b, self.rx]
        self._sinks = [write.b_channel, read.r_channel, slave.ar, slave.aw, slave.w, self.tx]
        self._offers = [dut.m_axis_tvalid, dut.m_axi_arvalid, dut.m_axi_awvalid, dut.m_axi_wvalid]
        self._random = Random(seed)
        self._stalling = False
        self._cycles = 0
        self._settled = False
        self._ports = {"port_up": -1, "port_room": -1}
        self.port_up = self.port_room = (1 << config.ports) - 1
        dut.rst.value = 1

    @property
    def now_ns(self) -> int:
        return self.clock.time_ps // 1000

    @property
    def cycles(self) -> int:
        """Evaluated since time 0."""
        return self._cycles

    @property
    def port_up(self) -> int:
        """A bit for each port. All are set at first."""
        return self._ports["port_up"]

    @port_up.setter
    def port_up(self, bits: int) -> None:
        self._drive_ports("port_up", bits)

    @property
    def port_room(self) -> int:
        """A bit for each port. All are set at first."""
        return self._ports["port_room"]

    @port_room.setter
    def port_room(self, bits: int) -> None:
        self._drive_ports("port_room", bits)

    async def start(self) -> None:
        """Reset the NIC, and leave its clock running."""
        await self.reset()
        cocotb.start_soon(self._run_clock())

    async def reset(self) -> None:
        """In place of `start`, for a caller that moves time itself with `cycle` and `clock.skip`."""
        self.dut.now.value = self.now_offset_ns & _NOW_MASK
        for _ in range(_RESET_CYCLES):
            await self.clock.cycle()
        self.dut.rst.value = 0
        for _ in range(_MAX_CLEARING_CYCLES):
            await self.clock.cycle()
            if self.dut.idle.value:
                return self.clock.restart()
        raise LabError("The NIC did not become idle after reset")

    async def cycle(self) -> None:
        """Give the NIC one rising edge."""
        edge_ps = self.clock.edge_ps
        if self.deadline_ns is not None and edge_ps > self.deadline_ns * 1000:
            raise TimeoutError(f"The test was still running at its deadline of {self.deadline_ns} ns")
        if self._cycles % 64 == 0:
            check_lifeline()
        if self.stalls or self._stalling:
            self._stall()
        self.dut.now.value = (edge_ps // 1000 + self.now_offset_ns) & _NOW_MASK
        # As on every bus, what counts is the value just before the edge.
        interrupt = self.dut.irq.value
        self._settled = True
        await self.clock.cycle()
        self._cycles += 1
        if interrupt:
            self.interrupts_ps.append(edge_ps)
            self.interrupted.set()
            self._settled = False

    @property
    def quiet(self) -> bool:
        """Between cycles: edges may be left out until `wake_ps`, a new frame or a change of the ports."""
        return (
            self._settled
            and bool(self.dut.idle.value)
            and not self.dut.irq.value
            and not any(signal.value for signal in self._offers)
            and self.registers.write_if.idle()
            and self.registers.read_if.idle()
            and all(source.idle() for source in self._sources)
        )

    @property
    def wake_ps(self) -> int | None:
        """While `quiet`: the NIC's alarm or the clock's next appointment, whichever is first."""
        times = [self.clock.appointment_ps]
        if self.dut.alarm_set.value:
            edge_ns = self.clock.edge_ps // 1000
            ahead_ns = (int(self.dut.alarm.value) - edge_ns - self.now_offset_ns) & _NOW_MASK
            overdue = ahead_ns > _NOW_MASK // 2
            times.append((edge_ns if overdue else edge_ns + ahead_ns) * 1000)
        return min((time for time in times if time is not None), default=None)

    async def _run_clock(self) -> None:
        while True:
            await self.cycle()

    def _drive_ports(self, name: str, bits: int) -> None:
        if bits != self._ports[name]:
            getattr(self.dut, name).value = self._ports[name] = bits
            self._settled = False

    def _stall(self) -> None:
        """Now and then each channel draws anew whether to hold back. At 0 `stalls`, all go on at once."""
        self._stalling = bool(self.stalls)
        for channel in (*self._sources, *self._sinks):
            if not self.stalls or self._random.random() < 1 / _MEAN_STALL_CYCLES:
                channel.pause = self._random.random() < self.stalls


class _ReadOnce:
    """A signal that is fetched once in a cycle. `AxiStreamSink` asks for each anew for every byte lane."""

    def __init__(self, signal: Any, clock: SimClock) -> None:
        self._signal = signal
        self._clock = clock
        self._edge_ps: int | None = None
        self._value = 0

    def __len__(self) -> int:
        return len(self._signal)

    @property
    def value(self) -> int:
        if self._edge_ps != self._clock.edge_ps:
            self._edge_ps, self._value = self._clock.edge_ps, int(self._signal.value)
        return self._value


def check_lifeline() -> None:
    """Fail the test if `run_cocotb` has closed this process's input: nobody waits for it any more."""
    if "MRCLAB_LIFELINE" in os.environ and select.select([sys.stdin], [], [], 0)[0]:
        raise LabError("The process that started this simulator was interrupted")
