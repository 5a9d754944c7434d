"""What report.html costs: its size, the time that writing and opening it take, and its part in a sweep."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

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
TINY = {
    "fabric": {"planes": 1, "leaves": 2, "spines": 2, "hosts_per_leaf": 1, "link_rate": "100Gbps"},
    "nic": {"profile": "100g"},
    "traffic": [{"from": "h0", "to": "h1", "size": "10kB"}],
}
POINTS = 10
"""Points are stored one by one and alike, so a few show what each of 1,000 takes."""
_LIBRARY = b"* plotly.js v"


def measure() -> Iterator[Figure]:
    example = load(ROOT / "examples" / "link-failure.yaml").to_data()
    for name, data in (("the example", example), ("1,024 hosts", LARGE)):
        with TemporaryDirectory() as temporary:
            directory, results = Path(temporary), run(data)
            assert results.recording
            results.write(directory / names.RESULTS)
            results.recording.write(directory / names.TELEMETRY)
            yield from costs(name, directory, most_s=0.3 if data is example else None)
            if data is LARGE:
                yield from opening(name, directory / names.REPORT)
    yield from sweep()


def costs(name: str, directory: Path, most_s: float | None = None) -> Iterator[Figure]:
    """Each time in a new process, so that imports and the compiling of templates count."""
    command = [sys.executable, "-m", "benchmarks.report", str(directory)]
    seconds = median(json.loads(subprocess.check_output(command, cwd=ROOT)) for _ in range(REPEATS))
    yield at_most(f"{name}: size", (directory / names.REPORT).stat().st_size / 1e6, 15, "{:.2f} MB")
    what = f"{name}: CPU time to write it, median of {REPEATS}"
    yield at_most(what, seconds, most_s, "{:.2f} s") if most_s else Figure(what, f"{seconds:.2f} s")


def opening(name: str, path: Path) -> Iterator[Figure]:
    """From the request for the file until its last chart is drawn, each time with nothing in a cache."""
    from benchmarks.browser import CHROMIUM, chromium, opened

    what = f"{name}: time to open it in Chromium, median of {REPEATS}"
    if not CHROMIUM:
        yield Figure(what, "not measured: chromium is not on PATH", met=False)
        return
    walls, processors, sessions = [], [], []

    def count_processor_time(page: Any) -> None:
        sessions.append(page.context.new_cdp_session(page))
        sessions[-1].send("Performance.enable")

    with chromium() as browser:
        for _ in range(REPEATS):
            with opened(browser, path, count_processor_time) as page:
                walls.append(page.evaluate("performance.now()") / 1e3)
                metrics = sessions[-1].send("Performance.getMetrics")["metrics"]
                processors += [each["value"] for each in metrics if each["name"] == "ThreadTime"]
    yield at_most(what, median(walls), 3, "{:.2f} s")
    yield Figure(f"{name}: CPU time of the page's thread until then", f"{median(processors):.2f} s")


def sweep() -> Iterator[Figure]:
    with TemporaryDirectory() as temporary:
        file, out = Path(temporary, "tiny.json"), Path(temporary, "out")
        file.write_text(json.dumps(TINY))
        command = [sys.executable, "-m", "mrclab", "sweep", str(file), "--seeds", f"1-{POINTS}"]
        subprocess.run([*command, "--out", str(out)], cwd=ROOT, check=True, capture_output=True)
        copies = sum(each.read_bytes().count(_LIBRARY) for each in out.rglob("*") if each.is_file())
        stored = sum(each.stat().st_size for each in out.glob("points/*/*"))
    yield at_most(
        f"a sweep of {POINTS} points: copies of the library, besides its own page's", copies - 1, 1, "{}"
    )
    yield Figure("  the files of one point", f"{stored / POINTS / 1e3:.0f} kB")


def _write(directory: Path) -> float:
    stored, began = read_run(directory), time.process_time()
    from mrclab.report.html.of_run import run_page

    run_page(stored, directory.name).write(directory / names.REPORT)
    return time.process_time() - began


if __name__ == "__main__":
    print(_write(Path(sys.argv[1])))
