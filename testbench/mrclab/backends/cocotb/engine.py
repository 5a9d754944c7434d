"""Keeps the NIC under cocotb and the kernel in step, cycle by cycle."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cocotb
from cocotb.task import Task, resume
from cocotb.triggers import NullTrigger
from cocotbext.axi import AxiStreamFrame

from mrclab.backends.cocotb.mailbox import Job
from mrclab.cosim import waves
from mrclab.cosim.device import CocotbDevice
from mrclab.cosim.harness import NicHarness, check_lifeline
from mrclab.experiment.engine import Engine, LabDevice, Program, Watcher, port_limits
from mrclab.experiment.options import Backend
from mrclab.kernel import Host, ReceivedFrame

_REPORT_S = 0.1
_STEP_SHARE = 64
"""While no NIC works, the kernel's step is the length of the lull so far, divided by this."""


class CocotbEngine(Engine):
    """For a thread that `cocotb.task.bridge` has started."""

    backend = Backend.COCOTB

    def __init__(self, job: Job, dut: Any) -> None:
        self._waves_window = job.options.waves_window
        if self._waves_window:
            waves.pause()
        # Steps of a cycle are too short to share out, unless the user wants to.
        super().__init__(job.scenario, job.options.threads or 1, stopwatch=job.stopwatch)
        self._dut, self._dut_number = dut, job.options.dut
        self._program: Task[None] | None = None
        self._failure: Exception | None = None
        self._arrived: ReceivedFrame | None = None
        self._report_at = 0.0

    def expect_time_zero(self, kernel_ps: int) -> None:
        if self._waves_window:  # the simulator has also counted the NIC's reset
            waves.record(self._waves_window, self._harness.clock.origin_ps + kernel_ps)

    def record(self) -> dict[str, Any]:
        record = super().record()
        record["tools"]["cocotb"] = cocotb.__version__
        record["nic_cycles"] += self._harness.cycles
        return record

    def add_host(self, number: int, capture: Path | None) -> tuple[Host, LabDevice]:
        if number != self._dut_number:
            return super().add_host(number, capture)
        config = self.scenario.hardware[number].config
        self._host = self.kernel.add_external_host(
            ports=config.ports,
            address_bits=config.address_bits,
            limits=port_limits(self.scenario, number),
            capture=capture,
        )
        resume(self._power_up)()
        return self._host, self._device

    def start(self, programs: Sequence[Program]) -> None:
        super().start([each for number, each in enumerate(programs) if number != self._dut_number])
        resume(self._start)(programs[self._dut_number])

    def advance(self, limit_ps: int, watcher: Watcher | None = None) -> bool:
        resume(self._run)(limit_ps, True, watcher)
        return self._done

    def cancel(self) -> None:
        super().cancel()
        resume(self._cancel)()

    def drain(self, duration_ps: int) -> None:
        resume(self._run)(self.kernel.now_ps + duration_ps, False, None)

    @property
    def _done(self) -> bool:
        return not self.kernel.running and (self._program is None or self._program.done())

    async def _power_up(self) -> None:
        hardware = self.scenario.hardware[self._dut_number]
        self._harness = NicHarness(
            self._dut,
            hardware.config,
            hardware.nic.clock_hz,
            self._host,
            memory_latency_ps=hardware.host.memory_latency_ps,
            deadline_ns=None,  # the experiment has its own
        )
        self._device = CocotbDevice(self._harness, reaction_ps=hardware.host.reaction_ps)
        await self._harness.reset()

    async def _start(self, program: Program) -> None:
        async def guarded() -> None:
            """An exception belongs to the experiment. Left in a task, it would end the test past it."""
            try:
                await program
            except Exception as error:
                self._failure = error

        self._program = cocotb.start_soon(guarded())
        await NullTrigger()

    async def _cancel(self) -> None:
        if self._program:
            self._program.cancel()
            await self._program.complete

    async def _run(self, limit_ps: int, until_done: bool, watcher: Watcher | None) -> None:
        harness, clock = self._harness, self._harness.clock
        # Software may just have begun something that has not reached the bus models yet.
        may_sleep = False
        while (edge_ps := clock.edge_ps) < limit_ps and not (until_done and self._done):
            self._run_kernel(edge_ps, watcher)
            self._drive_inputs()
            wake_ps = edge_ps
            if may_sleep and not self._device.busy and harness.quiet:
                wake_ps = limit_ps if (due_ps := harness.wake_ps) is None else min(due_ps, limit_ps)
            if wake_ps > edge_ps:
                await clock.skip(self._doze(wake_ps, until_done, watcher))
            else:
                await harness.cycle()
                self._send_frames(edge_ps)
                may_sleep = True
            if self._failure:
                raise self._failure
        self.kernel.run_until(min(clock.edge_ps, limit_ps))
        if watcher:
            watcher(self.kernel.now_ps, self.kernel.bytes_placed)

    def _doze(self, wake_ps: int, until_done: bool, watcher: Watcher | None) -> int:
        """Run the kernel alone until that time, or until it has something for the NIC. Returns how far.

        The kernel cannot go back, so a frame that arrives within a step waits for its end. Steps are a cycle
        long while any NIC works, and grow in a lull. They stay within a link's delay, so that a peer that
        wakes up is noticed before its frame arrives.
        """
        harness, host, kernel = self._harness, self._host, self.kernel
        period_ps, longest_ps = harness.clock.period_ps, self.scenario.fabric.link_delay_ps
        now_ps = lull_began_ps = harness.clock.edge_ps
        peer_cycles = kernel.nic_cycles
        while True:
            step_ps = min((now_ps - lull_began_ps) // _STEP_SHARE, longest_ps)
            now_ps = min(now_ps + max(1, step_ps // period_ps) * period_ps, wake_ps)
            self._run_kernel(now_ps, watcher)
            self._arrived = host.take()
            ports_changed = (host.port_up, host.port_room) != (harness.port_up, harness.port_room)
            if now_ps == wake_ps or self._arrived or ports_changed or (until_done and self._done):
                return now_ps
            if (cycles := kernel.nic_cycles) != peer_cycles:
                peer_cycles, lull_began_ps = cycles, now_ps

    def _run_kernel(self, time_ps: int, watcher: Watcher | None) -> None:
        self.kernel.run_until(time_ps)
        if (now := time.monotonic()) >= self._report_at:
            self._report_at = now + _REPORT_S
            check_lifeline()
            if watcher:
                watcher(time_ps, self.kernel.bytes_placed)

    def _drive_inputs(self) -> None:
        harness, host = self._harness, self._host
        harness.port_up, harness.port_room = host.port_up, host.port_room
        # Frames wait in the kernel's bounded FIFOs until the last beat of the one before is on the bus.
        if harness.rx.empty() and harness.rx.current_frame is None:
            frame, self._arrived = self._arrived or host.take(), None
            if frame:
                harness.rx.send_nowait(AxiStreamFrame(frame.data, tid=frame.port))

    def _send_frames(self, edge_ps: int) -> None:
        while not self._harness.tx.empty():
            frame = self._harness.tx.recv_nowait()
            self._host.inject(edge_ps, frame.tdest, frame.tdata, control=bool(frame.tuser))
