"""Runs cocotb tests in a simulator, as a child process."""

import os
import re
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from xml.etree import ElementTree

from cocotb_tools.config import pygpi_entry_point

from mrc_rtl.export import TOP
from mrclab.cosim.interpreter import interpreter
from mrclab.errors import LabError

LOG = "cocotb.log"
_TAIL_LINES = 60
_POLL_S = 0.1
_WIND_UP_S = 5


def run_cocotb(
    simulator: Path,
    module: str,
    *,
    directory: Path,
    testcase: str | None = None,
    env: Mapping[str, str] | None = None,
    seed: int | None = None,
    waves: Path | None = None,
    meanwhile: Callable[[], None] | None = None,
) -> None:
    """Run the cocotb tests of `module`, or just `testcase`. Raises if one fails or none ran.

    The module is found on this process's `sys.path`, then on a PYTHONPATH in `env`. The log goes to
    `directory`. `seed` (1 by default) is cocotb's, and decides what the NIC's RAMs hold at the start. `waves`
    names an FST file, and needs a simulator built for it. `meanwhile` is called several times a second.
    """
    directory = directory.absolute()
    directory.mkdir(parents=True, exist_ok=True)
    verdicts = directory / "results.xml"
    verdicts.unlink(missing_ok=True)
    seed = 1 if seed is None else seed

    variables = _environment(env or {}) | {
        "COCOTB_TEST_MODULES": module,
        "COCOTB_RESULTS_FILE": str(verdicts),
        "COCOTB_RANDOM_SEED": str(seed),
    }
    if testcase:
        # A parametrised test has its arguments after a slash.
        variables["COCOTB_TEST_FILTER"] = rf"\.{re.escape(testcase)}(/.*)?$"
    # Verilator's seed has 31 bits, and 0 would make it choose one.
    command = [str(simulator), "+verilator+rand+reset+2", f"+verilator+seed+{(seed - 1) % (2**31 - 1) + 1}"]
    if waves:
        command += ["--trace", "--trace-file", str(waves.absolute())]

    status = _run(command, variables, directory, meanwhile)
    if problem := _problem(status, verdicts):
        tail = (directory / LOG).read_text(errors="replace").splitlines()[-_TAIL_LINES:]
        raise LabError("\n".join([f"{module}: {problem}. The end of {directory / LOG}:", *tail]))


def _environment(extra: Mapping[str, str]) -> dict[str, str]:
    # Those of another testbench could leave tests out without a word.
    selectors = ("COCOTB_TEST_FILTER", "COCOTB_TESTCASE")
    inherited = {name: value for name, value in os.environ.items() if name not in selectors}
    python = interpreter()
    paths = [*python.path, extra.get("PYTHONPATH", "")]
    return {
        **inherited,
        **extra,
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "GPI_USERS": f"{python.library};{pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": python.executable,
        "COCOTB_TOPLEVEL": TOP,
        "TOPLEVEL_LANG": "verilog",
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
    }


def _run(
    command: list[str], env: Mapping[str, str], directory: Path, meanwhile: Callable[[], None] | None
) -> int:
    with (directory / LOG).open("w") as log:
        # In a group of its own, it hears of Ctrl-C only from here. Its input closes when this process is
        # gone, however that came about, and a harness then ends its test.
        child = subprocess.Popen(
            command,
            cwd=directory,
            env={**env, "MRCLAB_LIFELINE": "1"},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
    assert child.stdin
    try:
        while True:
            try:
                return child.wait(_POLL_S)
            except subprocess.TimeoutExpired:
                if meanwhile:
                    meanwhile()
    finally:
        # Given a moment, it completes its waveform.
        try:
            child.stdin.close()
            child.wait(_WIND_UP_S)
        except subprocess.TimeoutExpired:
            pass
        finally:
            child.kill()
            child.wait()


def _problem(status: int, verdicts: Path) -> str | None:
    if status or not verdicts.is_file():
        return f"the simulator ended with status {status}{'' if verdicts.is_file() else ' and no results'}"
    ran = [case for case in ElementTree.parse(verdicts).iter("testcase") if case.find("skipped") is None]
    failed = [case.attrib["name"] for case in ran if any(child.tag in ("failure", "error") for child in case)]
    if failed:
        return f"{', '.join(failed)} failed"
    return None if ran else "no test ran"
