"""What must not change a result, and the command that the README promises."""

import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from benchmarks.figure import ROOT
from mrclab import scenario
from mrclab.cli import app
from mrclab.experiment.engine import Engine
from mrclab.experiment.experiment import run_on
from mrclab.progress import Silent
from tests.testbench.experiment.runs import describe, flow


def eventful(profile):
    size, planes, late_us, for_us = ("20kB", 2, 5000, 400) if profile == "fpga" else ("200kB", 4, 200, 80)
    # Nothing but the timer can save the last flow.
    blackout = [
        {"plane": plane, "kind": "down", "at": f"{late_us}us", "until": f"{late_us + for_us}us"}
        for plane in range(planes)
    ]
    return describe(
        profile,
        fabric={"queue": "9kB"},
        traffic=[
            {"pattern": "incast", "to": "h0", "size": size},
            flow(3000, count=3, at="100us"),
            flow(9, at=f"{late_us}us"),
        ],
        faults=[
            {"plane": 0, "kind": "loss", "probability": "5%"},
            {"switch": "p1.leaf1", "kind": "down", "until": "30us"},
            *blackout,
        ],
    )


def observe(data, directory, *, threads=1, skip_idle=True):
    directory.mkdir()
    described = scenario.parse(data)
    results = run_on(Engine(described, threads, skip_idle=skip_idle), Silent(), directory)
    assert results.ok
    captures = {path.name: path.read_bytes() for path in directory.iterdir()}
    return replace(results, run=None), captures, results.run.nic_cycles


@pytest.mark.parametrize("profile", ["fpga", "400g"])
def test_skipping_idle_cycles_changes_nothing(profile, tmp_path):
    *skipped, few = observe(eventful(profile), tmp_path / "skipped")
    *clocked, many = observe(eventful(profile), tmp_path / "clocked", skip_idle=False)
    assert sum(each.timeouts or 0 for each in skipped[0].flows) > 0
    assert skipped == clocked
    assert few < many / 2


def test_stalls_and_reconnections_depend_on_neither_skipping_nor_threads(tmp_path):
    entry = {"pattern": "shift", "by": 1, "size": "9kB", "count": 3, "immediates": 1, "reconnect_at": "90us"}
    data = describe("fpga", host={"memory_stalls": "40%", "memory_stall_time": "300ns"}, traffic=[entry])
    *skipped, _ = observe(data, tmp_path / "skipped")
    *clocked, _ = observe(data, tmp_path / "clocked", threads=2, skip_idle=False)
    assert any(each.reposted for each in skipped[0].flows)
    assert skipped == clocked


def test_threads_change_nothing_and_the_seed_does(tmp_path):
    one = observe(eventful("400g"), tmp_path / "one")
    assert observe(eventful("400g"), tmp_path / "three", threads=3) == one
    assert observe(eventful("400g") | {"seed": 2}, tmp_path / "other")[1] != one[1]


def test_the_example_and_its_results_run_again(tmp_path):
    def results_of(path, out):
        done = CliRunner().invoke(app, ["run", str(path), "--out", str(out)])
        assert done.exit_code == 0, done.output
        assert "OK: 16 flows delivered and every byte of 32.0 MB verified" in done.stdout
        return json.loads((out / "results.json").read_text()) | {"run": None}

    first = results_of(ROOT / "examples/link-failure.yaml", tmp_path / "first")
    assert first["faults"][0]["lost"] == first["totals"]["retransmits"] > 0
    assert results_of(tmp_path / "first/results.json", tmp_path / "again") == first
