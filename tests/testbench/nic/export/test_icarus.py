"""The exported files in a second simulator, which has X."""

import re
import shlex

from cocotb_tools.config import lib_entry

from mrclab.build.design import NicDesign
from mrclab.cosim.launch import LOG, run_cocotb
from mrclab.nic.export.files import write
from tests import icarus
from tests.testbench.nic.export import loopback_bench as bench


def test_a_transfer_under_icarus(tmp_path):
    write(NicDesign(bench.CONFIG), bench.CLOCK_HZ, tmp_path)
    whole = (tmp_path / "mrc_nic.sv").read_text()
    assert not re.search(r"[\\$]", re.sub(r"/\*.*?\*/", "", whole, flags=re.DOTALL)), "a name is not plain"

    (tmp_path / "options").write_text("+timescale+1ps/1ps\n")
    for sources in ("-f", "mrc_nic.f"), ("mrc_nic.sv",):
        icarus.run(
            "iverilog", "-g2012", "-f", "options", "-s", "mrc_nic", "-o", "nic", *sources, cwd=tmp_path
        )
    # Unlike Verilator, Icarus needs cocotb to hold back what it writes at a clock's edge.
    command = shlex.join([str(icarus.program("vvp")), "-m", lib_entry("vpi", "icarus"), "nic"])
    simulator = tmp_path / "simulate"
    simulator.write_text(f"#!/bin/sh\nCOCOTB_TRUST_INERTIAL_WRITES=0 exec {command}\n")
    simulator.chmod(0o755)
    run_cocotb(simulator, bench.__name__, directory=tmp_path)
    assert "PASS=1 FAIL=0" in (tmp_path / LOG).read_text()
