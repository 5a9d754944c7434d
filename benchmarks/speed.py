"""Wall time. These figures depend on the machine, which should be otherwise idle."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.figure import ROOT, Figure, at_least, at_most, run
from benchmarks.report import TINY

REPEATS = 3
PAIRS = 15
POINTS = 100
EXAMPLE = ("scripts/run", "run", "examples/link-failure.yaml")


def cycles() -> Iterator[Figure]:
    """Every NIC sends and receives at the full rate of its links, for long enough to be tuned."""
    for profile, planes in (("100g", 1), ("400g", 4)):
        data = {
            "fabric": {
                "planes": planes,
                "leaves": 4,
                "spines": 4,
                "hosts_per_leaf": 4,
                "link_rate": "100Gbps",
            },
            "nic": {"profile": profile},
            "traffic": [{"pattern": "shift", "by": 4, "size": "64MB"}],
        }
        runs = [run(data, threads=1).run for _ in range(REPEATS)]
        seconds = median(each.wall_s for each in runs)
        speed = (runs[0].nic_cycles or 0) / seconds
        what = f"16 busy {profile} NICs on one core, median of {REPEATS}, at {16 * 64 / seconds:.1f} MB/s"
        yield at_least(what, round(speed, -3), 500_000, "{:,.0f} NIC cycles/s")


def point() -> Iterator[Figure]:
    """With the sweep's own start and its report, shared among the points."""
    with TemporaryDirectory() as directory:
        Path(directory, "tiny.json").write_text(json.dumps(TINY))
        for points in (1, POINTS):  # the first builds what is missing
            command = [sys.executable, "-m", "mrclab", "sweep", "tiny.json", "--seeds", f"1-{points}"]
            began = sum(os.times()[2:4])
            subprocess.run([*command, "--out", str(points)], cwd=directory, check=True, capture_output=True)
    seconds = (sum(os.times()[2:4]) - began) / POINTS
    yield at_most(f"processor time for each of a sweep's {POINTS} tiny points", seconds, 0.3, "{:.2f} s")


def telemetry() -> Iterator[Figure]:
    """In processor time, over many pairs of runs, because the difference is smaller than a machine varies."""
    fabric = {"planes": 4, "leaves": 8, "spines": 8, "hosts_per_leaf": 8}
    cases = {
        "a permutation": {"pattern": "permutation", "size": "1MB"},
        "an incast": {"pattern": "incast", "to": "h0", "size": "200kB"},
        "one flow": {"from": "h0", "to": "h63", "size": "32MB"},
    }

    def seconds(traffic: dict[str, str], enabled: bool) -> float:
        began = time.process_time()
        results = run({"fabric": fabric, "traffic": [traffic], "telemetry": {"enabled": enabled}}, threads=1)
        with TemporaryDirectory() as directory:
            if results.recording:
                results.recording.write(Path(directory, "telemetry.npz"))
        return time.process_time() - began

    for name, traffic in cases.items():
        turns = [(seconds(traffic, False), seconds(traffic, True)) for _ in range(PAIRS)]
        added = median(sampled / without - 1 for without, sampled in turns)
        yield at_most(f"{name} on 64 hosts, median of {PAIRS} pairs: adds", added, 0.1, "{:.1%}")


def _time_example(checkout: Path, out: Path, environment: dict[str, str] | None = None) -> float:
    began = time.monotonic()
    subprocess.run([*EXAMPLE, "--out", out], cwd=checkout, env=environment, check=True, capture_output=True)
    return time.monotonic() - began


def example() -> Iterator[Figure]:
    with TemporaryDirectory() as directory:
        _time_example(ROOT, Path(directory))  # builds what is missing
        seconds = median(_time_example(ROOT, Path(directory)) for _ in range(REPEATS))
    yield Figure(f"the example once built, median of {REPEATS}", f"{seconds:.1f} s", "10 s", seconds <= 10)


def fresh() -> Iterator[Figure]:
    """A clone of the last commit, with no cached Python packages, Verilator (unless on PATH) or builds."""
    with TemporaryDirectory() as directory:
        clone, cache = Path(directory, "clone"), Path(directory, "cache")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        environment = {name: value for name, value in os.environ.items() if name != "MRCLAB_CACHE"}
        seconds = _time_example(clone, Path(directory, "out"), environment | {"XDG_CACHE_HOME": str(cache)})
    yield Figure(
        "the example from a fresh clone, with empty caches", f"{seconds:.0f} s", "300 s", seconds <= 300
    )
