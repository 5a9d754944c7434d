"""How to run a scenario, as against what it holds: nothing here changes a simulated result."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class Backend(StrEnum):
    NATIVE = "native"
    COCOTB = "cocotb"


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    out: Path
    """An existing directory for the captures and waveforms of this run."""
    backend: Backend = Backend.NATIVE
    threads: int | None = None
    """None leaves the number to the runner."""
    pcap: bool = False
    waves: bool = False
    dut: int = 0
    """The number of the host whose NIC runs under cocotb."""
