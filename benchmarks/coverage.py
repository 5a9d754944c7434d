"""Verilator's line coverage of the exported NIC, under its cocotb benches."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.figure import ROOT, Figure, at_least
from mrc_rtl import export
from mrc_rtl.config import PROFILES
from mrclab.build.design import NicDesign
from mrclab.build.toolchain import toolchain

PROFILE = "fpga"
OUT = ROOT / "runs/coverage"
"""Keeps the Verilog with its counts, in `annotated/`."""
_MERGED = "merged.dat"


class Point(NamedTuple):
    instance: str
    hits: int


def measure() -> Iterator[Figure]:
    _run_benches()
    _merge()
    points = list(_points(OUT / _MERGED))
    missed = Counter(_block(each.instance) for each in points if not each.hits)
    covered = len(points) - missed.total()
    what = f"{covered:,} of the {len(points):,} points of {PROFILE}, with none excluded"
    yield at_least(what, covered / len(points), 0.95, "{:.1%}")
    totals = Counter(_block(each.instance) for each in points)
    for block, count in missed.most_common():
        yield Figure(f"  missed in {block}", f"{count} of {totals[block]}")


def _run_benches() -> None:
    """What a failing case has covered has not been shown to work, so that is an error."""
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)
    options = ["-q", "-k", f"{PROFILE}-", "--basetemp", str(OUT / "benches")]
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "tests/rtl/benches"],
        cwd=ROOT,
        env=os.environ | {"BENCH_COVERAGE": "1"},
        capture_output=True,
        text=True,
    )
    if ran.returncode:
        raise RuntimeError(f"The benches failed:\n{ran.stdout}{ran.stderr}")


def _merge() -> None:
    tools = toolchain()
    program = tools.verilator.with_name("verilator_coverage")
    (OUT / "nic.v").write_text(NicDesign(PROFILES[PROFILE].config).verilog())
    tools.run([program, "--write", _MERGED, *OUT.glob("benches/*/coverage.dat")], cwd=OUT)
    tools.run([program, "--annotate", "annotated", "--annotate-min", "1", "--annotate-points", _MERGED], OUT)


def _points(path: Path) -> Iterator[Point]:
    """A line has a point's fields, each as \\x01 name \\x02 value, and then its count."""
    for fields, hits in re.findall(r"^C '(.*)' (\d+)$", path.read_text(), re.MULTILINE):
        named = dict(each.split("\x02") for each in fields.split("\x01")[1:])
        yield Point(named["h"], int(hits))


def _block(instance: str) -> str:
    """The first two levels of the hierarchy."""
    return ".".join(instance.partition(export.TOP)[2].split(".")[1:3]) or export.TOP
