"""Wall time and memory of large runs. Each is in a process of its own, once the NIC is built."""

import json
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import figure
from benchmarks.figure import ROOT, Figure, at_least, at_most

HTSIM_SHIFT1024_US = 191.4
"""uet-htsim at 40ccb05 with `-sender_cc_only -paths 128`, seed 1."""
REPEATS = 3

# Linux starts a process's peak of memory at its parent's, so the parent must be a small one.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    results: dict[str, Any]

    @property
    def wall_s(self) -> float:
        """Without Python's start and the writing of results, which would flatter a ratio or hide it."""
        return self.results["run"]["wall_s"]

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s and {self.gigabytes:.3f} GB"


def shift1024() -> Iterator[Figure]:
    flows, fabric = (ROOT / "examples/htsim" / name for name in ("shift1024.cm", "clos1024.topo"))
    _build()
    cost = _mrclab(flows, "--topo", fabric, "--threads", "2")
    last = max(flow["finish_us"] for flow in cost.results["flows"])
    yield at_most(f"last finish at {last:.1f} us", last / HTSIM_SHIFT1024_US, 1.08, "{:.3f} x htsim")
    yield at_most("peak memory", cost.gigabytes, 4, "{:.2f} GB")
    what = f"{cost.results['run']['nic_cycles']:,} NIC cycles in {cost.seconds:.1f} s"
    if htsim := shutil.which("htsim_uec"):
        with TemporaryDirectory() as directory:
            command = [htsim, "-tm", str(flows), "-topo", str(fabric), "-sender_cc_only", "-paths", "128"]
            theirs, _ = _measured(command, directory)
        yield at_most(f"{what}, and htsim's {theirs:.1f} s", cost.seconds / theirs, 3, "{:.1f} x")
    else:
        yield Figure(what, "put htsim_uec on PATH to compare")


def threads() -> Iterator[Figure]:
    _build()
    turns = [[_shift(leaves=8, size="4MB", threads=count) for count in (1, 2)] for _ in range(REPEATS)]
    one, two = (median(cost.wall_s for cost in costs) for costs in zip(*turns, strict=True))
    yield at_least(
        f"64 hosts in {one:.1f} s on one thread, and {two:.1f} s on two", one / two, 1.7, "{:.2f} x"
    )
    same = len({repr(cost.results | {"run": None}) for turn in turns for cost in turn}) == 1
    yield Figure("the same results", "yes" if same else "no", "yes", same)


def growth() -> Iterator[Figure]:
    """The small run comes before each large one, so that a slow spell of the machine meets both."""
    _build()
    larger: dict[str, Callable[[], Cost]] = {
        "hosts": lambda: _shift(leaves=80, size="1MB"),
        "bytes": lambda: _shift(leaves=8, size="10MB"),
        "flows": lambda: _shift(leaves=8, size="1MB", flows=10),
    }
    small, large = [], defaultdict(list)
    for name in [*larger] * REPEATS:
        small.append(_shift(leaves=8, size="1MB"))
        large[name].append(larger[name]())
    base = _median(small)
    yield Figure("64 hosts, each with one flow of 1 MB", str(base))
    for name, cost in zip(large, map(_median, large.values()), strict=True):
        yield at_most(f"ten times the {name}, {cost}: time", cost.wall_s / base.wall_s, 12, "{:.1f} x")
        # Peak memory varies by a percent or two between equal runs.
        yield at_most(
            "  memory", cost.gigabytes / base.gigabytes, 1.02 if name == "bytes" else 12, "{:.2f} x"
        )


def largest() -> Iterator[Figure]:
    _build()
    cost = _shift(leaves=128, per_leaf=64, size="100kB", threads=2)
    what = f"{len(cost.results['flows']):,} NICs verify 100 kB each in {cost.seconds:.0f} s"
    yield at_most(what, cost.gigabytes, 16, "{:.1f} GB")


def _median(costs: Sequence[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.wall_s)[len(costs) // 2]


def _build() -> None:
    _shift(leaves=2, size="1kB")


def _shift(*, leaves: int, size: str, per_leaf: int = 8, flows: int = 1, threads: int = 1) -> Cost:
    """Every host writes to the next leaf, through a fabric that does not block."""
    scenario = {
        "fabric": {"leaves": leaves, "spines": per_leaf, "hosts_per_leaf": per_leaf},
        "traffic": [{"pattern": "shift", "by": per_leaf, "size": size}] * flows,
    }
    with TemporaryDirectory() as directory:
        file = Path(directory, "shift.yaml")
        file.write_text(json.dumps(scenario))
        return _mrclab(file, "--threads", str(threads))


def _mrclab(*arguments: str | Path) -> Cost:
    """A run that does not verify every byte ends with a status that is an error here."""
    settings = [f"--set={setting}" for setting in figure.overrides]
    with TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "mrclab", "run", *arguments, *settings, "--out", "out"]
        seconds, gigabytes = _measured(command, directory)
        return Cost(seconds, gigabytes, json.loads(Path(directory, "out/results.json").read_text()))


def _measured(command: Sequence[str | Path], directory: str) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in GB."""
    launch, began = [sys.executable, "-S", "-c", _LAUNCHER], time.monotonic()
    done = subprocess.run([*launch, *command], cwd=directory, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return time.monotonic() - began, int(done.stdout) * 1024 / 1e9
