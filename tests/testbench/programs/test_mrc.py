"""Programs of OCP's API, which need the user's own copy of its headers."""

import subprocess
import sys

import pytest

from mrclab import InputError
from mrclab.programs.build import mrc_library
from mrclab.report.analysis.stored import read_run
from tests.testbench.experiment.runs import flow
from tests.testbench.programs.conftest import HERE
from tests.testbench.programs.lab import EXAMPLES


def test_ocp_s_benchmark_checks_its_data_despite_loss(lab, ocp, with_mrc):
    with_mrc("mrc_example", *(ocp / "examples/benchmark").glob("*.c"))
    loss = {"link": ["h1", "p0.leaf1"], "kind": "loss", "probability": "5%"}
    command = "MRC_LOG_LEVEL=DEBUG ./mrc_example -d mrc0 -n 10 -w 2 -s 65536 -F 16"
    assert lab.succeed(lab.pair(command), faults=[loss])["totals"]["lost"]
    said = lab.output("p.h1") + lab.output("p.h1", "err")
    assert (said.count("Data validation passed"), said.count("ERROR")) == (5, 0)


def test_a_controller_denies_an_ev_under_a_running_transfer(lab, with_mrc):
    with_mrc("deny", EXAMPLES / "deny.c")
    lab.succeed(flow("3MB", "h0", "h1"), lab.entry(h0="./deny 100 2"))
    assert "one of 4 EVs" in lab.output()
    recording = read_run(lab.out).recording
    evs = recording.evs[(recording.evs["connection"] == 0) & (recording.evs["sent"] > 0)]
    last_us = [
        recording.samples["start_ns"][evs["sample"][evs["path"] == path].max()] / 1000 for path in range(4)
    ]
    assert 90 <= last_us.pop(2) <= 120 and min(last_us) > 200


def test_profiles_probes_events_and_ports(lab, with_mrc):
    with_mrc("control", HERE / "control.c")
    cut = {"link": ["p0.leaf0", "p0.spine1"], "kind": "down", "one_way": True}
    results = lab.succeed(lab.pair("./control"), faults=[cut])
    used = [results["switches"][f"p0.spine{n}"].get("port1_tx_bytes", 0) > 10_000 for n in range(4)]
    assert used == [True, False, False, False]


def test_the_command_replaces_only_its_own_library(ocp, tmp_path):
    def build():
        command = [sys.executable, "-m", "mrclab", "libmrc", ocp, "--out", tmp_path]
        return subprocess.run(command, capture_output=True, text=True)

    assert build().returncode == build().returncode == 0
    (tmp_path / "lib_mrc.so").write_text("a vendor's")
    assert "is in the way" in build().stderr


def test_missing_headers_are_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*mrc\.h"):
        mrc_library(tmp_path)
