from pathlib import Path

import pytest

from mrc_rtl.config import PROFILES
from mrclab.cosim.build import run_cocotb, simulator
from mrclab.errors import LabError


def bench(directory, testcase):
    env = {"PYTHONPATH": str(Path(__file__).parent)}
    run_cocotb(
        simulator(PROFILES["fpga"].config), "harness_bench", directory=directory, testcase=testcase, env=env
    )


def test_posted_writes_keep_their_order_under_stalls(tmp_path):
    bench(tmp_path, "keeps_order_under_stalls")
    assert "PASS=1 FAIL=0" in (tmp_path / "cocotb.log").read_text()


def test_a_hang_fails_at_the_deadline_and_shows_the_log(tmp_path):
    with pytest.raises(LabError, match=r"(?s)hangs failed.*deadline of 2000 ns"):
        bench(tmp_path, "hangs")


def test_running_nothing_is_a_failure(tmp_path):
    with pytest.raises(LabError, match=r"no test ran|no results"):
        bench(tmp_path, "misspelt")
