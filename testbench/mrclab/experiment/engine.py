"""What an experiment needs from a backend."""

from collections.abc import Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from mrc_host.device import Device
from mrc_host.fabric import Entry
from mrclab.kernel import Host, Kernel, Node

Program = Coroutine[Any, Any, None]
Watcher = Callable[[int, int], None]
"""Told the time in picoseconds and the bytes placed so far, now and then."""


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


class Engine(Protocol):
    """The hosts of a kernel, and a way to let their programs run."""

    kernel: Kernel
    plugins: dict[str, str]
    """The SHA-256 of the source of each block of the NIC that the scenario has replaced."""

    def add_host(self, number: int, capture: Path | None) -> tuple[Host, LabDevice]:
        """Called once for each host, in order."""

    def add_switch(self, switch: Any, latency_ps: int) -> Node:
        """Called for each switch that the backend's own `SwitchSource` has created."""

    def start(self, programs: Sequence[Program]) -> None:
        """A program for each host, in order."""

    def advance(self, limit_ps: int, watcher: Watcher | None = None) -> bool:
        """Run until the programs have all returned (True), or at most until that time."""

    def cancel(self) -> None:
        """Close the programs that have not returned."""

    def drain(self, duration_ps: int) -> None:
        """Let that much time pass."""
