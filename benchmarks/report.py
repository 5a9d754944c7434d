"""What report.html costs: its size, and the time that writing it takes."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.figure import ROOT, Figure, at_most, run
from mrclab.report.analysis.stored import read_run
from mrclab.results import names
from mrclab.scenario import load

REPEATS = 5
LARGE = {
    "fabric": {"leaves": 32, "spines": 32, "hosts_per_leaf": 32, "link_rate": "100Gbps"},
    "nic": {"profile": "100g"},
    "traffic": [{"pattern": "permutation", "size": "50kB"}],
    "faults": [{"id": "cut", "link": ["p0.leaf0", "p0.spine1"], "kind": "down", "at": "3us"}],
}


def measure() -> Iterator[Figure]:
    example = load(ROOT / "examples" / "link-failure.yaml").to_data()
    for name, data in (("the example", example), ("1,024 hosts", LARGE)):
        with TemporaryDirectory() as temporary:
            directory, results = Path(temporary), run(data)
            assert results.recording
            results.write(directory / names.RESULTS)
            results.recording.write(directory / names.TELEMETRY)
            yield from costs(name, directory, most_s=0.3 if data is example else None)


def costs(name: str, directory: Path, most_s: float | None = None) -> Iterator[Figure]:
    """Each time in a new process, so that imports and the compiling of templates count."""
    command = [sys.executable, "-m", "benchmarks.report", str(directory)]
    seconds = median(json.loads(subprocess.check_output(command, cwd=ROOT)) for _ in range(REPEATS))
    yield at_most(f"{name}: size", (directory / names.REPORT).stat().st_size / 1e6, 15, "{:.2f} MB")
    what = f"{name}: CPU time to write it, median of {REPEATS}"
    yield at_most(what, seconds, most_s, "{:.2f} s") if most_s else Figure(what, f"{seconds:.2f} s")


def _write(directory: Path) -> float:
    stored, began = read_run(directory), time.process_time()
    from mrclab.report.html.of_run import run_page

    run_page(stored, directory.name).write(directory / names.REPORT)
    return time.process_time() - began


if __name__ == "__main__":
    print(_write(Path(sys.argv[1])))
