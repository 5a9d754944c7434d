"""The `fpga` profile's size on an ECP5, from Yosys and nextpnr."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figure import Figure
from mrc_rtl import export
from mrc_rtl.config import PROFILES

LUT_BUDGET = 43_848
"""All that an LFE5UM-45F has."""


def _tool(name: str, *arguments: str, directory: str) -> None:
    # The WebAssembly builds see only the directory that they are started in.
    program = Path(sys.executable).with_name(f"yowasp-{name}")
    done = subprocess.run([program, *arguments], cwd=directory, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{name} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def measure() -> Iterator[Figure]:
    with TemporaryDirectory() as directory:
        Path(directory, "nic.v").write_text(export.verilog(PROFILES["fpga"].config))
        script = (
            f"read_verilog -sv nic.v; synth_ecp5 -nowidelut -cmp2softlogic -top {export.TOP} -json nic.json"
        )
        _tool("yosys", "-l", "yosys.log", "-q", "-p", script, directory=directory)
        device = ("--um-45k", "--package", "CABGA381", "--out-of-context")
        _tool(
            "nextpnr-ecp5",
            *device,
            "--json",
            "nic.json",
            "--pack-only",
            "--report",
            "report.json",
            directory=directory,
        )
        cells = json.loads(Path(directory, "report.json").read_text())["utilization"]
        log = Path(directory, "yosys.log").read_text()

    luts = cells["TRELLIS_COMB"]["used"]
    yield Figure(
        "fpga profile on ECP5: LUTs, with carry chains and LUT RAM",
        f"{luts:,}",
        f"at most {LUT_BUDGET:,}",
        luts <= LUT_BUDGET,
    )
    others = {"TRELLIS_FF": "flip-flops", "DP16KD": "block RAMs", "MULT18X18D": "multipliers"}
    yield Figure("  and", ", ".join(f"{cells[cell]['used']:,} {name}" for cell, name in others.items()))
    in_flip_flops = re.findall(r"using FF mapping for memory (\S+)\.memory\d*$", log, re.MULTILINE)
    yield Figure(
        "  tables that did not become RAM", ", ".join(in_flip_flops) or "none", "none", not in_flip_flops
    )
