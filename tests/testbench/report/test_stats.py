"""From a slow flow to its path, its link and its packet."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.testbench.report.cases import HOSTILE, SCENARIOS, mrclab, output, ran, results, stats

DISSECTOR = Path(__file__).parents[3] / "scripts" / "mrc.lua"


def test_the_slowest_flow_comes_first_with_its_cause():
    slow, calm = stats("cut")["flows"]
    assert (slow["id"], slow["likely_cause"], calm["likely_cause"]) == (HOSTILE, "loss", None)
    finding, lost = slow["findings"][0], results("cut")["totals"]["lost"]
    assert finding["devices"] == f"{lost} packets declared lost on plane 1 path 2"
    assert finding["simulator"] == f"{lost} lost on p1.leaf0 > p1.spine2 (fault @cut)"


def test_a_host_has_a_row_for_each_path():
    paths = {(row["plane"], row["path"]): row for row in stats("cut", "--host", "h0")["paths"]}
    flow = results("cut")["flows"][0]
    assert len(paths) == 8
    assert sum(row["sent"] for row in paths.values()) == flow["packets"] + flow["retransmits"]
    assert sum(row["share"] for row in paths.values()) == pytest.approx(1)
    assert {key: row["state"] for key, row in paths.items() if row["state"] != "good"} == {
        (1, 2): "assumed_bad",
        (0, 3): "denied",
    }
    assert paths[1, 2]["switches"] == ["p1.leaf0", "p1.spine2", "p1.leaf1"]
    assert 1 <= paths[0, 0]["round_trip_us"] / results("cut")["base_rtt_us"] < 2
    assert not any("simulator" in row for row in paths.values())


def test_a_path_names_only_the_switches_that_a_host_can_know():
    assert stats("limits", "--host", "h0")["paths"][0]["switches"] == ["p0.leaf0", None, "p0.leaf1"]
    (only,) = stats("roce", "--host", "h0")["paths"]
    assert (only["sent"] > 49, only["lost"]) == (True, None)
    tiers = [name[3:7] for name in stats("mixed", "--flow", "late")["paths"][0]["switches"]]
    assert tiers == ["leaf", "spin", "core", "spin", "leaf"]


def test_planes_and_links_keep_the_simulator_apart():
    lost = results("cut")["totals"]["lost"]
    planes = stats("cut", "--by", "plane", "--host", "h0")["planes"]
    assert [(row["lost"], row["simulator"]["destroyed"]) for row in planes] == [(0, 0), (lost, lost)]
    links = {row["link"]: row for row in stats("cut", "--by", "link")["links"]}
    cut = links["p1.leaf0 > p1.spine2"]
    assert (cut["simulator"]["destroyed"], cut["simulator"]["faults"]) == (lost, ["@cut"])
    assert cut["bytes"] == results("cut")["switches"]["p1.leaf0"]["port4_tx_bytes"]
    assert "Destroyed*" in output("stats", "cut", "--by", "link")


def test_the_link_of_an_incast_is_full():
    busiest = max(stats("incast", "--by", "link")["links"], key=lambda row: row["load"])
    assert busiest["link"] == "p0.leaf0 > h0" and 0.8 < busiest["load"] <= 1
    assert busiest["trimmed"] == results("incast")["totals"]["trimmed"]


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs Wireshark: tshark is not on PATH")
@pytest.mark.parametrize(("name", "flow"), [("cut", HOSTILE), ("roce", "flow")])
def test_the_filter_finds_the_lost_packet_and_its_resend(name, flow):
    (row,) = (each["simulator"] for each in stats(name, "--flow", flow)["packets"])
    assert row["filter"] in output("stats", name, "--flow", flow)
    command = ["tshark", "-n", "-X", f"lua_script:{DISSECTOR}", "-r", ran(name)[0] / row["capture"]]
    command += ["-Y", row["filter"], "-T", "fields", "-eframe.time_epoch", "-eframe.len"]
    found = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    (sent, length), (_, again) = (line.split() for line in found.splitlines())
    assert int(length) == int(again) > 4096
    assert 0 <= row["first_us"] - round(1e6 * float(sent) - results(name)["run"]["time_zero_us"], 3) < 3


@pytest.mark.parametrize(
    ("name", "flow", "kind", "words"),
    [
        ("incast", "incast.1", "sharing", "2 other transfers to h0"),
        ("limits", "tenant", "limit", "its tenant small may send 10Gbps"),
        ("limits", "window", "limit", "its window of 20.0 kB"),
        ("limits", "plane", "limit", "only 1 of the 2 planes"),
        ("limits", "late", "faulty_link", "h3 -> p0.leaf1 delay 15us"),
        ("roce", "flow", "loss", "1 lost on h0 > p0.leaf0 (fault drop)"),
        ("victim", "victim", "pauses", "p0.leaf1 > p0.spine0 was paused"),
        ("stalled", "stalled", "loss", "lost on p0.leaf1 > h2 (fault down)"),
        ("unsampled", "flow", "loss", "packets resent"),
    ],
)
def test_likely_causes(name, flow, kind, words):
    (row,) = stats(name, "--flow", flow)["flows"]
    assert row["likely_cause"] == kind, row["findings"]
    assert words in f"{row['findings'][0]['devices']} {row['findings'][0]['simulator']}"


def test_of_many_qps_the_most_troubled_are_looked_at(monkeypatch):
    monkeypatch.setattr("mrclab.report.analysis.causes.evidence.MOST_QPS", 2)
    found = stats("mixed", "--flow", results("mixed")["collectives"][0]["id"])
    assert len({(row["host"], row["qp"]) for row in found["paths"] if row["sent"]}) == 2
    assert "the 2 most troubled" in found["flows"][0]["caveat"]


@pytest.mark.parametrize("name", ["healthy", "one-path", "mixed"])
def test_a_healthy_run_has_no_alerts(name):
    assert stats(name)["alerts"] == []


@pytest.mark.parametrize(
    ("name", "kind", "subject", "printed"),
    [
        ("cut", "retransmit_rate", "h0", "Retransmit rate: "),
        ("unsampled", "retransmit_rate", "h0", "Retransmit rate: "),
        ("incast", "hot_spot", "p0.leaf0 > h0", "Hot spot: p0.leaf0 > h0"),
        ("stalled", "unfinished", "stalled", "FAILED: 2 of 2 flows"),
    ],
)
def test_alerts(name, kind, subject, printed):
    assert (kind, subject) in [(each["kind"], each["subject"]) for each in stats(name)["alerts"]]
    assert printed in ran(name)[1]


def test_an_idle_uplink_among_busy_ones_is_an_imbalance(tmp_path):
    data = results("healthy")
    data["switches"]["p0.leaf0"]["port3_tx_bytes"] //= 4
    (tmp_path / "results.json").write_text(json.dumps(data))
    (alert,) = json.loads(mrclab("stats", tmp_path, "--json").stdout)["alerts"]
    assert (alert["kind"], alert["subject"]) == ("imbalance", "p0.leaf0 > p0.spine1")


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_view_of_every_run(name):
    traffic = [each["id"] for key in ("flows", "collectives") for each in results(name)[key]]
    assert [row["id"] for row in stats(name, "--by", "flow")["flows"]] == traffic
    assert "The slowest flows" in output("stats", name)
    assert "h0 > p0.leaf0" in output("stats", name, "--by", "link", "--host", "h0")
    for each in (traffic[0], traffic[-1]):
        assert each in output("stats", name, "--flow", each)


@pytest.mark.parametrize(
    ("name", "arguments", "says"),
    [
        ("cut", ["--flow", "clam"], "calm"),
        ("cut", ["--host", "h9"], "--host"),
        ("cut", ["--flow", "calm", "--by", "link"], "neither"),
        ("unsampled", ["--host", "h0"], "telemetry.enabled"),
    ],
)
def test_bad_options(name, arguments, says):
    done = mrclab("stats", ran(name)[0], *arguments)
    assert (done.exit_code, says in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("content", "says"),
    [(None, "There is no"), ("[]", "damaged"), ('{"version": 1', "damaged"), ('{"version": 9}', "upgrade")],
)
def test_a_directory_without_results(tmp_path, content, says):
    if content:
        (tmp_path / "results.json").write_text(content)
    done = mrclab("stats", tmp_path)
    assert (done.exit_code, says in done.stderr) == (2, True), done.stderr


def test_the_samples_of_another_run_are_refused(tmp_path):
    shutil.copy(ran("cut")[0] / "results.json", tmp_path)
    shutil.copy(ran("incast")[0] / "telemetry.npz", tmp_path)
    assert "not from the same run" in mrclab("stats", tmp_path).stderr
