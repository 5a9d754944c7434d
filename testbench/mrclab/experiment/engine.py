"""What a run takes place on. Here the kernel has every NIC and switch; other backends replace some."""

import time
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import mrc_p4
from mrc_host.device import Device
from mrc_host.fabric import Entry
from mrc_rtl import export
from mrclab.build.cache import OnBuild, cache_root
from mrclab.build.design import NicDesign
from mrclab.build.toolchain import toolchain, usable_cores
from mrclab.experiment.options import Backend, SwitchKind
from mrclab.kernel import Ending, Host, Kernel, NicHost, NicModel, Node, PortLimits
from mrclab.nic.plugins import design_of
from mrclab.scenario import Scenario
from mrclab.scenario.schema.nic import Nic
from mrclab.translator import SwitchProgram

Program = Coroutine[Any, Any, None]
Watcher = Callable[[int, int], None]
"""Told the time in picoseconds and the bytes placed so far, now and then."""

_HOSTS_PER_THREAD = 4
"""With fewer, threads spend their time waiting for each other."""
_T = TypeVar("_T")
_loaded: dict[object, Any] = {}


class LabDevice(Device, Protocol):
    interrupts_ns: list[int]
    """When the NIC raised each interrupt that the last `wait` answered, oldest first."""


class Switch(Protocol):
    def install(self, entries: Iterable[Entry]) -> None: ...

    def remove(self, entries: Iterable[Entry]) -> None: ...

    def read_counter(self, name: str, cells: int) -> list[tuple[int, int]]: ...


class SwitchSource(Protocol):
    """Gives a switch that runs the program for each of the topology's, in order."""

    digest: str

    def create(self, seed: int) -> Switch: ...


class Stopwatch:
    """A run's wall time, from before its builds. All processes of a machine can read one."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self.build_s: float | None = None

    def end_builds(self) -> None:
        if self.build_s is None:
            self.build_s = time.monotonic() - self._began

    @property
    def since_builds_s(self) -> float:
        return time.monotonic() - self._began - (self.build_s or 0)


class Engine:
    """The hosts and switches of a scenario, built, and a way to let the hosts' programs run."""

    backend = Backend.NATIVE

    def __init__(
        self,
        scenario: Scenario,
        threads: int | None = None,
        on_build: OnBuild | None = None,
        *,
        skip_idle: bool = True,
        model: NicModel | None = None,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        """A `model` takes the place of the scenario's NIC, whose ports it must have."""
        self.scenario, self.stopwatch = scenario, stopwatch or Stopwatch()
        # Only the kernel can sample, so it must run every NIC and switch.
        self.sampled = scenario.telemetry.enabled and self.backend is Backend.NATIVE
        self.switches = self._load_switches(on_build)
        self._designs = _designs(scenario, on_build)
        self._models = {name: model or _model_of(each, on_build) for name, each in self._designs.items()}
        self._hosts: list[NicHost] = []
        self.kernel = Kernel(
            seed=scenario.seed,
            threads=threads or max(1, min(usable_cores(), scenario.topology.hosts // _HOSTS_PER_THREAD)),
            reaction_ps=min(each.host.reaction_ps for each in scenario.hardware.kinds),
            skip_idle=skip_idle,
            on_build=on_build,
        )
        self.stopwatch.end_builds()

    def close(self) -> None:
        self.kernel.close()

    def design_of(self, host: int) -> NicDesign:
        return self._designs[self.scenario.hardware[host].name]

    def add_host(self, number: int, capture: Path | None) -> tuple[Host, LabDevice]:
        """Called once for each host, in order."""
        hardware = self.scenario.hardware[number]
        settings = hardware.host
        host = self.kernel.add_host(
            self._models[hardware.name],
            clock_hz=hardware.nic.clock_hz,
            reaction_ps=settings.reaction_ps,
            memory_latency_ps=settings.memory_latency_ps,
            stall_share=settings.memory_stalls,
            stall_ps=settings.memory_stall_ps,
            now_offset_ns=settings.uptime_ps // 1000,
            limits=port_limits(self.scenario, number),
            capture=capture,
        )
        self._hosts.append(host)
        return host, host.device

    def add_switch(self, switch: Any, latency_ps: int) -> Node:
        """Called for each that `switches` has created."""
        return self.kernel.add_switch(switch.ops, switch.handle, latency_ps=latency_ps, owner=switch)

    def start(self, programs: Sequence[Program]) -> None:
        """A program for each host, in order."""
        self.kernel.start(dict(zip(self._hosts, programs, strict=True)))

    def advance(self, limit_ps: int, watcher: Watcher | None = None) -> bool:
        """Run until the programs have all returned (True), or at most until that time."""
        return self.kernel.advance(limit_ps, watcher) is Ending.DONE

    def cancel(self) -> None:
        """Close the programs that have not returned."""
        self.kernel.cancel()

    def drain(self, duration_ps: int) -> None:
        """Let that much time pass."""
        self.kernel.drain(duration_ps)

    def expect_time_zero(self, kernel_ps: int) -> None:
        """Told before that time has come."""

    def shell_counters(self, number: int) -> Mapping[str, int]:
        """Those of a host's shell that the kernel does not keep."""
        return {}

    def record(self) -> dict[str, Any]:
        """The fields of `RunInfo` that tell what the run took place on."""
        return {
            "backend": self.backend,
            "switch": SwitchKind.EMBEDDED,
            "rtl_hash": export.source_digest(),
            "p4_hash": self.switches.digest,
            "tools": dict(toolchain().versions),
            "plugins": {
                f"hosts.{name}.{kind}" if name else kind: digest
                for name, design in self._designs.items()
                for kind, digest in design.hashes.items()
            },
            "nic_cycles": self.kernel.nic_cycles,
        }

    def _load_switches(self, on_build: OnBuild | None) -> SwitchSource:
        if directory := self.scenario.fabric.program:
            return SwitchProgram.load(on_build, directory)
        return _once(mrc_p4.COMPILED, lambda: SwitchProgram.load(on_build))


def _designs(scenario: Scenario, on_build: OnBuild | None) -> dict[str, NicDesign]:
    """By the name of each kind of hardware. Those that differ only in their clocks share one."""
    shared: dict[Nic, NicDesign] = {}
    designs = {}
    for each in scenario.hardware.in_use:
        if (nic := each.nic.model_copy(update={"clock_hz": 0})) not in shared:
            shared[nic] = design_of(each.nic, on_build, each.key)
        designs[each.name] = shared[nic]
    return designs


def _model_of(design: NicDesign, on_build: OnBuild | None) -> NicModel:
    key = (design.config, design.digest, NicModel.tuned_library(design, on_build))
    return _once(key, lambda: NicModel.build(design, on_build))


def port_limits(scenario: Scenario, host: int) -> PortLimits:
    """A port asks for data while less than one of the largest packets waits in it."""
    return PortLimits(room_bytes=scenario.hardware[host].nic.mtu)


def _once(key: object, load: Callable[[], _T]) -> _T:
    """Finding and checking a build takes longer than a small run, and a study makes thousands of those."""
    if (key := (cache_root(), key)) not in _loaded:
        _loaded[key] = load()
    loaded: _T = _loaded[key]
    return loaded
