"""A `mrclab run` that goes on until it is ended, and what Linux shows of it."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.testbench.experiment.runs import describe, flow

PATIENCE_S = 120


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Run:
    def __init__(self, process, temporary):
        self.process, self.temporary = process, temporary

    def wait_for(self, words):
        """The first line of the run's messages that has them."""
        seen = []
        for line in self.process.stderr:
            if words in line:
                return line
            seen.append(line)
        raise AssertionError(f"the run ended without {words!r}:\n{''.join(seen)}")

    def finish(self):
        """Its exit status, and the rest of its messages."""
        _, messages = self.process.communicate(timeout=PATIENCE_S)
        return self.process.returncode, messages

    def processes(self):
        """The command line of each process that has inherited this run's TMPDIR, whoever its parent is."""
        found = {}
        for directory in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"TMPDIR={self.temporary}".encode() in (directory / "environ").read_bytes().split(b"\0"):
                    found[int(directory.name)] = (directory / "cmdline").read_text()
        return found

    def switch(self):
        (pid,) = (pid for pid, command in self.processes().items() if "p0.leaf0.sock" in command)
        return pid


@contextmanager
def launched(directory, kind, path=os.environ["PATH"], **fabric):
    """h0 writes to h1, by default through one switch."""
    data = describe("100g", fabric={"leaves": 1, "spines": 0} | fabric, traffic=[flow("1GB", "h0", "h1")])
    (directory / "scenario.json").write_text(json.dumps(data))
    command = [
        sys.executable,
        "-m",
        "mrclab",
        "run",
        "scenario.json",
        "--backend=mininet",
        f"--switch={kind}",
    ]
    # Not within pytest's directory, whose path is too long for a Unix socket.
    with TemporaryDirectory() as temporary:
        process = subprocess.Popen(
            [*command, "--out=out"],
            cwd=directory,
            env=os.environ | {"TMPDIR": temporary, "PATH": path},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        with process:
            try:
                yield Run(process, Path(temporary))
            finally:
                process.kill()
