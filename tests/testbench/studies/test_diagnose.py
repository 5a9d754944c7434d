"""`mrclab diagnose`, on real NICs and switches."""

import json

import pytest
from typer.testing import CliRunner

from mrclab.cli import app

FABRIC = {"planes": 2, "leaves": 2, "spines": 2, "hosts_per_leaf": 2, "link_rate": "25Gbps"}
CUT = {"link": ["p1.leaf0", "p1.spine1"], "kind": "down"}


@pytest.fixture
def diagnose(tmp_path):
    def invoke(*options, fabric=(), **sections):
        file = tmp_path / "scenario.json"
        file.write_text(json.dumps({"fabric": FABRIC | dict(fabric), **sections}))
        return CliRunner().invoke(app, ["diagnose", str(file), "--threads", "1", *map(str, options)])

    return invoke


def states(result):
    assert result.exit_code == 1, result.output
    return [(each["link"], each["state"]) for each in json.loads(result.stdout)["named"]]


@pytest.mark.parametrize("load", [0.01, 0.002])
def test_a_healthy_fabric_loses_no_probe_and_carries_no_more_than_the_load(diagnose, load):
    result = diagnose("--json", "--load", load)
    document = json.loads(result.stdout)
    assert result.exit_code == 0
    assert document["named"] == document["suspects"] == document["untested"] == []
    assert document["probes"]["lost"] == 0 < document["probes"]["sent"]
    assert 0.8 * load < document["busiest_load"] <= load


def test_a_dead_and_a_lossy_link_are_named_with_their_evidence(diagnose):
    lossy = {"link": ["h3", "p0.leaf1"], "kind": "corrupt", "probability": "5%"}
    result = diagnose("--json", faults=[CUT | {"one_way": True, "at": "5ms"}, lossy])
    assert states(result) == [(lossy["link"], "lossy"), (CUT["link"], "dead")]
    cut = json.loads(result.stdout)["named"][1]
    assert cut["upward"]["lost"] == cut["upward"]["sent"] > 0
    assert cut["downward"]["lost"] == 0 < cut["downward"]["sent"]


def test_one_of_parallel_cables_to_a_core_is_named(diagnose):
    fabric = {"planes": 1, "hosts_per_leaf": 1, "pods": 2, "cores": 1, "core_links": 2, "decapsulate": True}
    cable = ["p0.spine1", "p0.core0", 1]
    result = diagnose("--json", fabric=fabric, faults=[{"link": cable, "kind": "down"}])
    assert states(result) == [(cable, "dead")]


def test_with_the_actions_that_it_writes_a_run_loses_nothing(diagnose, tmp_path):
    faults = [{"link": ["p0.leaf1", "p0.spine0"], "kind": "loss", "probability": "30%"}]
    traffic = [{"from": "h0", "to": "h3", "size": "200kB"}]
    actions, file = tmp_path / "actions.yaml", tmp_path / "run.yaml"
    result = diagnose("--loss", "20%", "--actions", actions, faults=faults, traffic=traffic)
    assert result.exit_code == 1 and result.stdout.endswith(actions.read_text())

    def resent(more):
        file.write_text(f"fabric: {FABRIC}\ntraffic: {traffic}\nfaults: {faults}\n{more}")
        assert CliRunner().invoke(app, ["run", str(file), "--out", str(tmp_path / "out")]).exit_code == 0
        return json.loads((tmp_path / "out" / "results.json").read_text())["flows"][0]["retransmits"]

    assert resent("") > 0 == resent(actions.read_text())


def test_what_a_dead_plane_hides_is_listed(diagnose):
    result = diagnose("--loss", "30%", faults=[{"plane": 0, "kind": "down"}])
    assert "Dead or lossy: 4 of 16 links" in result.stdout
    assert "avoids the named links: 4\n  [p0.leaf0, p0.spine0]\n" in result.stdout


def test_a_fault_that_is_over_is_not_found_but_noted(diagnose):
    result = diagnose("--loss", "30%", "--at", "1ms", faults=[CUT | {"until": "1ms"}])
    assert result.exit_code == 0 and "No link is named" in result.stdout
    assert "did not hold all through the probing: p1.leaf0 <-> p1.spine1 down" in result.stderr


def test_a_probe_that_is_late_is_lost(diagnose):
    slow = [{"link": CUT["link"], "kind": "delay", "delay": "50us"}]
    assert states(diagnose("--json", "--loss", "20%", faults=slow)) == [(CUT["link"], "dead")]
    assert diagnose("--loss", "20%", "--timeout", "200us", faults=slow).exit_code == 0


@pytest.mark.parametrize(
    ("options", "fabric", "message"),
    [
        ((), {"routing": "ecmp"}, "fabric.routing: diagnose needs a source-routed fabric"),
        (("--loss", "0"), {}, "--loss: must be from 0.1% to 50%, not 0%"),
        (("--load", "much"), {}, "--load: "),
        (("--at", "5"), {}, "--at: "),
        (("--timeout", "1s"), {}, "--timeout: must be from 1us to 8ms"),
        (("--actions", __file__), {}, "must be a new file"),
    ],
)
def test_bad_input_is_refused(diagnose, options, fabric, message):
    result = diagnose(*options, fabric=fabric)
    assert result.exit_code == 2 and message in result.stderr
