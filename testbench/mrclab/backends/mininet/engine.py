"""Runs the kernel against the wall clock, and carries frames between its links and the switches' ports."""

import selectors
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import mrc_p4
from mrclab.backends.mininet import forwarder, switch_set
from mrclab.backends.mininet.pace import Pace, WallClock
from mrclab.backends.mininet.switches import Bmv2, SwitchProcess
from mrclab.backends.mininet.veth import MAX_FRAME_BYTES
from mrclab.build.cache import OnBuild
from mrclab.errors import InputError, LabError
from mrclab.experiment.engine import Engine, LabDevice, Program, SwitchSource, Watcher
from mrclab.experiment.options import RunOptions, SwitchKind
from mrclab.kernel import ExternalSwitch, Host, Node
from mrclab.progress import Progress
from mrclab.scenario import FaultKind, Scenario
from mrclab.translator import SwitchProgram

_STEP_S = 0.0005
"""Wall time between two looks at the ports."""
_WATCH_S = 0.1
_QUIET_S = 0.1


@dataclass
class _Attached:
    process: SwitchProcess
    node: ExternalSwitch
    rates_bps: dict[int, int] = field(default_factory=dict)


class Outsider(Protocol):
    """A host whose NIC the kernel does not clock, such as a board."""

    @property
    def running(self) -> bool:
        """Its program has not returned."""

    def attach(self, engine: "MininetEngine", capture: Path | None) -> tuple[Host, LabDevice]:
        """Add its end of its links to the engine's kernel."""

    def start(self, program: Program) -> None: ...

    def exchange(self) -> None:
        """At every step: carry its frames both ways, and let its program go on."""

    def cancel(self) -> None: ...

    def shell_counters(self) -> Mapping[str, int]: ...


class MininetEngine(Engine):
    """The NICs, their memories, the links and their faults stay in the kernel."""

    switches: switch_set.SwitchSet

    def __init__(
        self,
        scenario: Scenario,
        options: RunOptions,
        progress: Progress,
        outsiders: Mapping[int, Outsider] | None = None,
    ) -> None:
        self.backend, self._kind = options.backend, options.switch
        self._pace = Pace.of(scenario, options.slowdown)
        # The other cores are for the switches.
        super().__init__(scenario, options.threads or 1, progress.building)
        self.clock = WallClock(self._pace.slowdown)
        self._outsiders = outsiders or {}
        self._switches: list[_Attached] = []
        # Only polled, because epoll's timeouts come in whole milliseconds.
        self._ports = selectors.DefaultSelector()
        self._rates_vary = any(fault.kind is FaultKind.SLOW for fault in scenario.link_faults())
        with ExitStack() as stack:
            stack.callback(self._ports.close)
            stack.callback(super().close)
            stack.enter_context(self.switches.started())
            progress.say(f"One microsecond takes {self._pace.slowdown / 1000:.3g} ms.")
            progress.say(
                f"P4Runtime is at {self.switches.processes[0].address} and likewise for each switch."
            )
            self._resources = stack.pop_all()

    def _load_switches(self, on_build: OnBuild | None) -> SwitchSource:
        try:
            program = mrc_p4.load(self.scenario.fabric.program or mrc_p4.COMPILED)
        except ValueError as error:
            raise InputError(str(error)) from None
        if self._kind is SwitchKind.EMBEDDED:
            # Built here, where the user can see it. The switches then find both in the cache.
            SwitchProgram(*program, on_build)
            forwarder.build_library(on_build)
        return switch_set.SwitchSet(self.scenario, self._kind, program)

    def shell_counters(self, number: int) -> Mapping[str, int]:
        return self._outsiders[number].shell_counters() if number in self._outsiders else {}

    def record(self) -> dict[str, Any]:
        record: dict[str, Any] = super().record() | {"switch": self._kind, "clock": "wall"}
        if self._kind is SwitchKind.BMV2:
            record["tools"]["bmv2"] = Bmv2.version()
        return record | {"slowdown": round(self._pace.slowdown, 3), "late_s": round(self.clock.late_s, 3)}

    def add_host(self, number: int, capture: Path | None) -> tuple[Host, LabDevice]:
        if number in self._outsiders:
            return self._outsiders[number].attach(self, capture)
        return super().add_host(number, capture)

    def add_switch(self, switch: Any, latency_ps: int) -> Node:
        attached = _Attached(switch, self.kernel.add_external_switch(latency_ps=latency_ps))
        self._switches.append(attached)
        for port, wire in enumerate(attached.process.wires):
            self._ports.register(wire, selectors.EVENT_READ, (attached, port))
        return attached.node

    def close(self) -> None:
        self._resources.close()

    def start(self, programs: Sequence[Program]) -> None:
        super().start([each for number, each in enumerate(programs) if number not in self._outsiders])
        for number, outsider in self._outsiders.items():
            outsider.start(programs[number])

    def advance(self, limit_ps: int, watcher: Watcher | None = None) -> bool:
        self._follow_the_clock(limit_ps, watcher, until_done=True)
        return not self._running

    def cancel(self) -> None:
        super().cancel()
        for outsider in self._outsiders.values():
            outsider.cancel()
        self._settle()

    def drain(self, duration_ps: int) -> None:
        self._follow_the_clock(self.kernel.now_ps + duration_ps, None, until_done=False)
        self._settle()

    @property
    def _running(self) -> bool:
        return bool(self.kernel.running) or any(each.running for each in self._outsiders.values())

    def _follow_the_clock(self, limit_ps: int, watcher: Watcher | None, *, until_done: bool) -> None:
        kernel, clock = self.kernel, self.clock
        self._set_rates()
        kernel.run_until(kernel.now_ps)  # the first call resets the NICs, which takes no time of theirs
        clock.resume(kernel.now_ps)
        step_ps, watch_at = max(1, clock.span_ps(_STEP_S)), 0.0
        while kernel.now_ps < limit_ps and (self._running or not until_done):
            end_ps = min(kernel.now_ps + step_ps, limit_ps)
            time.sleep(max(0, -clock.lag_s(end_ps)))
            kernel.run_until(end_ps)
            if self._rates_vary:
                self._set_rates()
            self._feed_switches()
            self._collect()
            for outsider in self._outsiders.values():
                outsider.exchange()
            if time.monotonic() >= watch_at:
                watch_at = time.monotonic() + _WATCH_S
                self._check_switches()
                if watcher:
                    watcher(end_ps, kernel.bytes_placed)

    def _feed_switches(self) -> None:
        for switch in self._switches:
            for frame in iter(switch.node.take, None):
                try:
                    switch.process.wires[frame.port].send(frame.data)
                except OSError as error:
                    raise LabError(f"Cannot send to {switch.process.name}: {error.strerror}") from None

    def _collect(self) -> bool:
        """Put what the switches have sent on its links. False if there was nothing."""
        any_came = False
        while ready := self._ports.select(0):
            any_came = True
            for key, _ in ready:
                switch, port = key.data
                switch.node.inject(port, switch.process.wires[port].recv(MAX_FRAME_BYTES))
        return any_came

    def _set_rates(self) -> None:
        for switch in self._switches:
            for port in range(len(switch.process.wires)):
                if (rate_bps := switch.node.rate_bps(port)) != switch.rates_bps.get(port):
                    switch.rates_bps[port] = rate_bps
                    switch.process.set_rate(port, rate_bps, self._pace)

    def _settle(self) -> None:
        """Let the queues run empty, so that only what a switch has dropped is missing from the ledger."""
        slowest_bps = min(rate for switch in self._switches for rate in switch.rates_bps.values())
        while True:
            time.sleep(_QUIET_S + 2 / self._pace.data_pps(slowest_bps))
            self._check_switches()
            if not self._collect():
                return

    def _check_switches(self) -> None:
        for switch in self._switches:
            switch.process.check()
