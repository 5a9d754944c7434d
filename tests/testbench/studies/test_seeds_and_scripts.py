"""`compare --seeds`, `mrclab.compare` and `mrclab.sweep`, on real runs of a few packets."""

import json
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pytest

import mrclab
from mrclab.report.tables import number, share
from tests.testbench.studies.stored.made import FABRIC, command

SCENARIO = {
    "fabric": FABRIC,
    "traffic": [
        {
            "id": "job",
            "pattern": "training",
            "phases": [{"compute": "9us", "collective": "broadcast", "size": 64}],
        },
        {"id": "load", "pattern": "poisson", "load": "5%", "duration": "10us", "size": "1kB"},
    ],
    "variants": {"z": {}, "a": {"fabric.link_delay": "2us"}},
}


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.json").write_text(json.dumps(SCENARIO))


def test_seeds_show_their_spread():
    done = command("compare", "s.json", "--seeds", "1-2", "--only", "a")
    assert done.exit_code == 0, done.output
    alone = [mrclab.run(SCENARIO, variant="a", seed=seed) for seed in (1, 2)]
    loads = [each["arrivals"][0]["offered_load"] for each in alone]
    text = " ".join(done.stdout.split())
    assert f"load offered load {share(fmean(loads))}±{share(stdev(loads))} " in text
    assert f"job step us {number(fmean(each['training'][0]['step_us'] for each in alone))}" in text
    assert "seeds ok 2/2" in text and "GPU idle" in text
    assert [row["load.offered_load"] for row in mrclab.load("runs/s-seeds")] == loads


def test_a_comparison_keeps_its_order_and_takes_no_stale_variant():
    study = mrclab.compare("s.json", out="out")
    assert [row["variant"] for row in study] == ["z", "a"]
    assert study.runs[0]["job.step_us"] == study.table("steps")[0]["time_us"] < study.runs[1]["job.step_us"]
    with pytest.warns(match="left out.*: z"):
        assert [
            (row["variant"], row["seed"]) for row in mrclab.compare("s.json", only="a", seed=5, out="out")
        ] == [("a", 5)]


def test_a_sweep_without_out_keeps_its_files_as_long_as_its_tables():
    vary = {"traffic[1].load": np.array([0.1]), "traffic.1.size": ["2kB"], "traffic.1.to": [["h0", "h1"]]}
    study = mrclab.sweep(SCENARIO, vary, seeds=[3]).where(load="10%")
    rows = {(row["traffic.1.load"], row["traffic.1.size"], row["seed"], row["bytes"]) for row in study.flows}
    assert rows == {(0.1, 2000, 3, 2000), (0.1, 2000, 3, 64)}
    directory = study.directory
    del study
    assert not directory.exists() and [each.name for each in Path().iterdir()] == ["s.json"]


@pytest.mark.parametrize(
    ("options", "says"),
    [("--seeds 1-2 --seed 1", "exclude"), ("--seeds 1 --pcap", "no --pcap"), ("--seeds 2-1", "rising")],
)
def test_bad_options_write_nothing(options, says):
    done = command("compare", "s.json", *options.split())
    assert (done.exit_code, says in done.stderr, Path("runs").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({}, "nothing to sweep"),
        ({"seeds": 3}, "a list, a range"),
        ({"seeds": range(10**12)}, "100,000"),
        ({"vary": {"transport.mtu": 256}}, "a list of values"),
        ({"vary": {"transport.mtu": [256, 1000]}}, "transport.mtu=1000"),
        ({"seeds": [1], "workers": 0}, "workers is from 1"),
    ],
)
def test_bad_arguments_write_nothing(arguments, says):
    with pytest.raises(mrclab.InputError, match=says):
        mrclab.sweep("s.json", out="out", **arguments)
    assert not Path("out").exists()
