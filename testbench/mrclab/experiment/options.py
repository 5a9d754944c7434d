"""How to run a scenario, as against what it holds: nothing here changes a result in simulated time."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

MAX_THREADS = 1024


class Backend(StrEnum):
    NATIVE = "native"
    COCOTB = "cocotb"
    MININET = "mininet"
    BOARD = "board"


class SwitchKind(StrEnum):
    BMV2 = "bmv2"
    EMBEDDED = "embedded"


class StartUnit(StrEnum):
    """Of the bare numbers with which other tools' files say when a flow starts."""

    PS = "ps"
    NS = "ns"
    US = "us"
    MS = "ms"
    S = "s"


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    out: Path = Path()
    """An existing directory for the captures and waveforms of this run."""
    backend: Backend = Backend.NATIVE
    threads: int | None = None
    """None leaves the number to the backend."""
    pcap: bool = False
    waves: bool = False
    waves_window: tuple[int, int | None] | None = None
    """From when and until when, in ps of the scenario's time. None is the whole run, with its set-up."""
    dut: int = 0
    """The number of the host whose NIC runs under cocotb, or is the board or the endpoint."""
    endpoint: str | None = None
    """Under Mininet, the command line of a program that takes the place of that NIC."""
    switch: SwitchKind = SwitchKind.BMV2
    """What runs the program under Mininet. The other backends always embed it."""
    slowdown: int | None = None
    """Under Mininet, the least wall time for each unit of the scenario's. None derives it from the load."""
    serial: str | None = None
    """The board's serial port."""
    interfaces: tuple[str, ...] = ()
    """Those of this machine to which the board is cabled."""

    @property
    def captures(self) -> Path | None:
        return self.out if self.pcap else None
