"""What a user gets from the last commit: two ways to install it, each used far from any checkout."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figure import ROOT, Figure


class Installation:
    """A new virtual environment and a copy of an example. Its build cache is `cache`."""

    def __init__(self, home: Path, requirement: str, cache: Path) -> None:
        self._home = home
        self._environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        self._environment["MRCLAB_CACHE"] = str(cache)
        home.mkdir()
        self._call(sys.executable, "-m", "venv", "venv")
        self._call("venv/bin/pip", "install", requirement)
        self._call("venv/bin/mrclab", "example", "link-failure", "example")
        self._call("venv/bin/mrclab", "example", "programs")

    def has_dissector(self) -> bool:
        done = subprocess.run(
            ["venv/bin/mrclab", "wireshark"], cwd=self._home, env=self._environment, capture_output=True
        )
        return done.stdout == (ROOT / "scripts/mrc.lua").read_bytes()

    def runs_perftest(self) -> bool:
        """It needs Debian's package perftest."""
        with self.start("perftest", "programs/perftest.yaml") as run:
            run.communicate()
        printed = (each.read_text() for each in self._home.glob("perftest/programs/*"))
        return run.returncode == 0 and any("BW average" in each for each in printed)

    def start(self, out: str, scenario: str = "example/link-failure.yaml") -> subprocess.Popen[str]:
        """In a process group of its own, with its compilers."""
        return subprocess.Popen(
            ["venv/bin/mrclab", "run", scenario, "--out", out],
            cwd=self._home,
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def _call(self, *command: str) -> None:
        subprocess.run(command, cwd=self._home, env=self._environment, check=True, stdout=subprocess.DEVNULL)


def measure() -> Iterator[Figure]:
    with TemporaryDirectory() as name:
        top = Path(name)
        clone, cache = top / "clone", top / "cache"
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=clone, check=True)
        [wheel] = clone.glob("dist/*.whl")
        from_wheel = Installation(top / "wheel", str(wheel), cache)
        yield _holds("a wheel has the Wireshark dissector", from_wheel.has_dissector())

        with from_wheel.start("killed") as victim:
            while not any(cache.glob("NIC-*.partial-*/work/*.o")) and victim.poll() is None:
                time.sleep(0.1)
            yield _holds("a first run is killed while it compiles the NIC", victim.returncode is None)
            os.killpg(victim.pid, signal.SIGKILL)
        runs = [from_wheel.start(out) for out in ("one", "other")]
        said = [run.communicate()[0] for run in runs]
        yield _holds("from a wheel, two runs at once then verify", not any(run.returncode for run in runs))
        yield _holds("  one of them builds the NIC", sum("Building NIC" in each for each in said) == 1)
        yield _holds("  nothing half built is left", not any(cache.glob("*.partial-*")))
        yield _holds("  perftest runs", from_wheel.runs_perftest())

        from_git = Installation(top / "git", f"git+{clone.as_uri()}", cache)
        run = from_git.start("out")
        text = run.communicate()[0]
        yield _holds("from a git URL, a run verifies", run.returncode == 0)
        yield _holds("  with the same builds", "Building" not in text)
        yield _holds("  perftest runs", from_git.runs_perftest())


def _holds(what: str, truth: bool) -> Figure:
    return Figure(what, "yes" if truth else "no", "yes", truth)
