"""`mrclab.run`, and htsim's triggers on the real NIC."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mrclab
from mrclab.api.scripting import source_of

HTSIM = Path(__file__).parents[3] / "examples" / "htsim"
FABRIC = {"leaves": 2, "hosts_per_leaf": 2}


@pytest.mark.parametrize("package", ["mrclab", "mrclab.cli"])
def test_importing_the_package_imports_no_library(package):
    code = f"import sys, {package}; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "mrclab" in modules.split() and not {"amaranth", "pydantic", "numpy"} & set(modules.split())


def test_a_dictionary_runs_and_leaves_no_file(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    data = {"fabric": FABRIC, "traffic": [{"from": "h0", "to": "h2", "size": 1}]}
    results = mrclab.run(data, overrides={"traffic.0.size": np.int64(9000)}, seed=7)
    assert (results["ok"], results["flows"][0]["bytes"], results["scenario"]["seed"]) == (True, 9000, 7)
    assert (data["traffic"][0]["size"], list(tmp_path.iterdir()), capfd.readouterr().out) == (1, [], "")
    with pytest.raises(mrclab.InputError, match="did you mean 'leaves'"):
        mrclab.run(data, overrides=["fabric.leafs=2"])


def test_pythons_values_are_read_as_a_files():
    def scenario(data, overrides=()):
        return source_of(data, overrides, None, None, None).scenario()

    flow = {"from": "h0", "to": "h3", "size": 8}
    plain = {"fabric": FABRIC, "traffic": [flow]}
    shape = {"leaves": np.int64(2), "hosts_per_leaf": np.float64(2)}
    assert scenario({"fabric": shape, "traffic": (flow,)}) == scenario(plain)
    lists = source_of({"a": range(2)}, {"b": np.arange(2)}, None, None, None)
    assert lists.checked(dict) == {"a": [0, 1], "b": [0, 1]}
    assert scenario(plain, {"fabric": HTSIM / "clos16.topo"}).topology.hosts == 16
    with pytest.raises(mrclab.InputError, match="not set"):
        scenario(plain, {"traffic.0.after": {"a", "b"}})
    with pytest.raises(mrclab.InputError, match=r"overrides\['seed'\]: seed: expected a whole number"):
        scenario(plain, {"seed": 1.5})
    flow["after"] = flow
    with pytest.raises(mrclab.InputError, match="holds itself"):
        scenario(plain)


def test_triggers_start_flows_in_htsims_order(tmp_path):
    with pytest.warns(UserWarning):
        results = mrclab.run(HTSIM / "triggers.cm", topo=HTSIM / "clos16.topo", out=tmp_path)
    assert results["ok"] and results == json.loads((tmp_path / "results.json").read_text())
    start, finish = (
        {int(flow["id"]): flow[key] for flow in results["flows"]} for key in ("start_us", "finish_us")
    )
    # The multishot's first flow follows whichever ends first, which is the later in the file.
    assert finish[2] < start[3] < finish[1] < start[4]
    assert 0 < start[5] - max(finish[3], finish[4]) < 3
    assert finish[5] < start[6] == start[7]
    assert mrclab.run(tmp_path / "results.json")["flows"] == results["flows"]


def test_after_count_outlasts_failures_while_it_can():
    first = [{"id": f"f{n}", "from": f"h{n}", "to": "h3", "size": 100} for n in (0, 1, 2)]
    then = [
        {"from": "h3", "to": "h0", "size": 1, "after": ["f0", "f1", "f2"], "after_count": n} for n in (2, 3)
    ]
    first[0]["at"] = "200us"
    results = mrclab.run(
        {
            "fabric": FABRIC,
            "traffic": first + then,
            "transport": {"linear_retries": 0, "exponential_retries": 0},
            "faults": [{"kind": "drop", "flow": "f1"}],
        }
    )
    assert [flow["status"] for flow in results["flows"]] == ["ok", "qp_error", "ok", "ok", "unfinished"]
    assert results["flows"][3]["start_us"] > 200
