"""report.json. The command's help describes it."""

import json
from dataclasses import asdict, dataclass, field
from math import floor
from pathlib import Path

REPORT = "report.json"
VERSION = 1


@dataclass(frozen=True)
class Usage:
    used: int
    available: int


@dataclass(frozen=True)
class Clock:
    required_mhz: float
    achieved_mhz: float

    def __post_init__(self) -> None:
        # Down, so that a clock that has missed never reads as if it had not.
        object.__setattr__(self, "achieved_mhz", floor(self.achieved_mhz * 100) / 100)

    @property
    def met(self) -> bool:
        return self.achieved_mhz >= self.required_mhz


@dataclass(frozen=True)
class Placement:
    seed: int
    clocks: dict[str, Clock]
    error: str | None = None
    """Why nextpnr gave up."""

    @property
    def problems(self) -> list[str]:
        missed = [
            f"{name} reaches {clock.achieved_mhz:g} MHz, and needs {clock.required_mhz:g}"
            for name, clock in self.clocks.items()
            if not clock.met
        ]
        return [f"With seed {self.seed}, {problem}" for problem in filter(None, (self.error, *missed))]


@dataclass
class Report:
    board: str
    device: str
    tools: dict[str, str]
    size: dict[str, Usage]
    placements: list[Placement] = field(default_factory=list)
    bitstream: str | None = None

    @property
    def problems(self) -> list[str]:
        too_large = [
            f"It needs {usage.used:,} {name.replace('_', ' ')}, and the {self.device} has {usage.available:,}"
            for name, usage in self.size.items()
            if usage.used > usage.available
        ]
        return too_large + [problem for placement in self.placements for problem in placement.problems]

    @property
    def ok(self) -> bool:
        return not self.problems

    def write(self, path: Path) -> None:
        verdict = {"version": VERSION, "ok": self.ok, "problems": self.problems}
        path.write_text(json.dumps(verdict | asdict(self), indent=2) + "\n")
