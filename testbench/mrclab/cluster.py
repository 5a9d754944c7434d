"""A simulated fabric for host programs of one's own (docs/verbs.md)."""

from collections.abc import Coroutine, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from mrc_host.device import Device
from mrclab import scenario
from mrclab.errors import InputError, ResourceError
from mrclab.experiment.engine import Engine
from mrclab.experiment.fabric import Fabric
from mrclab.kernel import Ending, NicHost
from mrclab.results import names

T = TypeVar("T")

_SECOND_NS = 10**9


class BareCluster:
    """An engine's NICs, switches and links. None of its scenario's faults holds until it is `inject`ed."""

    def __init__(self, engine: Engine, captures: Path | None = None) -> None:
        self._kernel, self._captures = engine.kernel, captures
        self._fabric = Fabric(engine, captures)
        self._hosts = [host for host, _ in self._fabric.hosts if isinstance(host, NicHost)]
        self.plan = engine.scenario.plan
        self.devices: list[Device] = [host.device for host in self._hosts]
        self.base_rtt_ns = engine.scenario.base_rtt_ps // 1000
        self.switch_counters = self._fabric.switch_counters

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._kernel.close()
        if self._captures and any(self._captures.glob(names.CUT_CAPTURES)):
            raise ResourceError(f"no room on the disk for the captures in {self._captures}")

    def run(
        self, programs: Mapping[int, Coroutine[Any, Any, T]], *, limit_ns: int = _SECOND_NS
    ) -> dict[int, T]:
        """Run a program on each of these hosts, by number, and give what they return.

        It is a `TimeoutError` if one takes longer than that, or waits for what can never come.
        """
        for number in programs:
            if not 0 <= number < len(self._hosts):
                raise InputError(f"the hosts are 0 to {len(self._hosts) - 1}, not {number}")
        outcome = self._kernel.run(
            {self._hosts[number]: program for number, program in programs.items()},
            stop_ps=self._kernel.now_ps + 1000 * limit_ns,
        )
        if outcome.ending is not Ending.DONE:
            late = ", ".join(f"h{n}" for n in programs if self._hosts[n] not in outcome.results)
            why = "and nothing more can happen" if outcome.ending is Ending.QUIET else f"after {limit_ns} ns"
            raise TimeoutError(f"{late} had not returned {why}")
        return {number: outcome.results[self._hosts[number]] for number in programs}

    def call(self, host: int, program: Coroutine[Any, Any, T]) -> T:
        """`run`, for one host."""
        return self.run({host: program})[host]

    def sleep(self, nanoseconds: int) -> None:
        """Let time pass."""
        self._kernel.drain(1000 * nanoseconds)

    def inject(self, fault: scenario.LinkFault) -> None:
        self._fabric.add_fault(fault, self.now_ps)

    @property
    def now_ps(self) -> int:
        return self._kernel.now_ps


class Cluster(BareCluster):
    """The NICs, switches and links of a scenario, with nothing running on its hosts.

    `sections` are those of a scenario file: `fabric`, and any of `nic`, `host`, `faults` and `seed`.
    Time passes only in `run`, `call` and `sleep`. With `captures`, each host leaves a pcapng file there.
    """

    def __init__(self, *, captures: str | Path | None = None, **sections: Any) -> None:
        if unused := sorted(sections.keys() & {"traffic", "transport", "stop"}):
            raise InputError(f"a cluster has no '{unused[0]}': that is up to its programs")
        self._sections = sections
        described = scenario.parse(sections)
        directory = Path(captures) if captures else None
        if directory:
            directory.mkdir(parents=True, exist_ok=True)
        super().__init__(Engine(described), directory)
        for fault in described.link_faults():
            self.inject(fault)

    def add_fault(self, **entry: Any) -> None:
        """An entry of a scenario's `faults`. Its times count from now."""
        (fault,) = scenario.parse(self._sections | {"faults": [entry]}).link_faults()
        self.inject(fault)
