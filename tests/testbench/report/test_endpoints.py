"""Causes in the hosts: each is named with its key, in the run's own summary and report too."""

import html
import json
import re

import pytest

from tests.testbench.report.cases import ran, stats

IN_THE_HOSTS = {"nic", "host_memory", "congestion_control", "own_qp", "way_back"}


@pytest.mark.parametrize(
    ("name", "kind", "key", "words"),
    [
        ("window", "nic", "nic.window", "its window of 512 packets"),
        ("requests", "nic", "nic.requests", "its limit of 256 requests"),
        ("latency", "host_memory", "nic.tx_buffer", "at a latency of 5us"),
        ("stalls", "host_memory", "host.memory_stalls", "stalls for 80%"),
        ("datapath", "nic", "nic.profile", "carry 128.0 Gb/s"),
        ("trimmed-once", "congestion_control", "transport.gain", "its window averaged"),
        ("way-back", "way_back", "faults.0", "sent again"),
        ("lost-ack", "way_back", "faults.0", "sent again"),
    ],
)
def test_the_cause_is_named_everywhere(name, kind, key, words):
    directory, summary = ran(name)
    slowest = stats(name)["flows"][0]
    assert slowest["likely_cause"] == kind, slowest["findings"]
    assert key in slowest["findings"][0]["keys"]
    causes = re.search(r'<div id="causes">.*?</div>', (directory / "report.html").read_text(), re.DOTALL)[0]
    for text in (" ".join(summary.split()), html.unescape(causes)):
        assert f"Likely cause for {slowest['id']}" in text and words in text and key in text


def test_roce_flows_on_one_link_are_told_of_its_queue():
    for each in stats("collision")["flows"]:
        assert each["likely_cause"] == "queueing"
        assert "waited for p0.leaf0 > p0.spine0" in each["findings"][0]["simulator"]


def test_a_fault_counts_the_packets_that_it_has_corrupted():
    results = json.loads((ran("blame")[0] / "results.json").read_text())
    [rot] = (each for each in results["faults"] if each["id"] == "rot")
    assert rot["lost"] == results["totals"]["corrupted"] > 0


def test_only_a_later_flow_waits_in_its_qp():
    last, _, first = stats("behind")["flows"]
    assert (last["likely_cause"], last["findings"][0]["keys"]) == ("own_qp", ["traffic.0.count"])
    assert "behind 2 earlier flows" in last["findings"][0]["devices"] and first["findings"] == []
    assert "cause for" not in ran("behind")[1]


def test_an_overrun_is_the_nics_doing_and_no_loss_of_the_fabric():
    findings = [each for row in stats("overrun")["flows"] for each in row["findings"]]
    assert any(each["kind"] == "nic" and "frames reached h0 faster" in each["devices"] for each in findings)
    assert "loss" not in [each["kind"] for each in findings]


@pytest.mark.parametrize("name", ["healthy", "harmless", "one-path", "cut", "incast", "narrow", "victim"])
def test_hosts_that_held_nothing_back_are_not_blamed(name):
    for row in stats(name)["flows"]:
        kinds = {each["kind"] for each in row["findings"]}
        assert row["likely_cause"] not in IN_THE_HOSTS and kinds & IN_THE_HOSTS <= {"congestion_control"}
    assert "cause for" not in ran(name)[1]


@pytest.mark.parametrize(
    ("name", "symptom"), [("way-back", "loss"), ("stalls", "congestion"), ("behind", "sharing")]
)
def test_a_symptom_is_not_put_down_to_the_fabric(name, symptom):
    assert symptom not in [each["kind"] for each in stats(name)["flows"][0]["findings"]]
