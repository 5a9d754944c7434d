"""Every NIC is a Verilated model that the kernel clocks."""

from collections.abc import Sequence
from pathlib import Path

from mrclab.build.cache import OnBuild
from mrclab.build.toolchain import usable_cores
from mrclab.experiment.engine import LabDevice, Program, Watcher
from mrclab.kernel import Ending, Host, Kernel, NicHost, NicModel, Node, PortLimits
from mrclab.plugins import design_of
from mrclab.scenario import Scenario
from mrclab.translator import EmbeddedSwitch

_HOSTS_PER_THREAD = 4
"""With fewer, threads spend their time waiting for each other."""


class NativeEngine:
    def __init__(
        self,
        scenario: Scenario,
        threads: int | None,
        on_build: OnBuild | None,
        *,
        skip_idle: bool = True,
        model: NicModel | None = None,
    ) -> None:
        """A `model` takes the place of the scenario's NIC, whose ports it must have."""
        self._scenario = scenario
        self.design = design_of(scenario.nic, on_build)
        self.plugins = self.design.hashes
        self._model = model or NicModel.build(self.design, on_build)
        self._hosts: list[NicHost] = []
        self.kernel = Kernel(
            seed=scenario.seed,
            threads=threads or max(1, min(usable_cores(), scenario.topology.hosts // _HOSTS_PER_THREAD)),
            reaction_ps=scenario.host.reaction_ps,
            skip_idle=skip_idle,
            on_build=on_build,
        )

    def add_host(self, number: int, capture: Path | None) -> tuple[Host, LabDevice]:
        settings = self._scenario.host
        host = self.kernel.add_host(
            self._model,
            clock_hz=self._scenario.clock_hz,
            memory_latency_ps=settings.memory_latency_ps,
            stall_share=settings.memory_stalls,
            stall_ps=settings.memory_stall_ps,
            now_offset_ns=settings.uptime_ps // 1000,
            limits=port_limits(self._scenario),
            capture=capture,
        )
        self._hosts.append(host)
        return host, host.device

    def add_switch(self, switch: EmbeddedSwitch, latency_ps: int) -> Node:
        return self.kernel.add_switch(switch.ops, switch.handle, latency_ps=latency_ps, owner=switch)

    def start(self, programs: Sequence[Program]) -> None:
        self.kernel.start(dict(zip(self._hosts, programs, strict=True)))

    def advance(self, limit_ps: int, watcher: Watcher | None = None) -> bool:
        return self.kernel.advance(limit_ps, watcher) is Ending.DONE

    def cancel(self) -> None:
        self.kernel.cancel()

    def drain(self, duration_ps: int) -> None:
        self.kernel.drain(duration_ps)


def port_limits(scenario: Scenario) -> PortLimits:
    """A port asks for data while less than one of the largest packets waits in it."""
    return PortLimits(room_bytes=scenario.nic_config.mtu)
