"""Real NICs and switch processes. A busy machine makes packets late, so nothing here asserts a time."""

from pathlib import Path

import pytest

from mrclab import backends, scenario
from mrclab.experiment.options import Backend, RunOptions
from mrclab.progress import Silent
from tests.testbench.backends.mininet.needs import on_both_switches
from tests.testbench.experiment.runs import describe, flow
from tests.testbench.experiment.test_sizes import LARGEST

EXAMPLES = Path(__file__).parents[4] / "examples" / "mininet"


def deliver(data, kind, out, **options):
    options = RunOptions(out=out, backend=Backend.MININET, switch=kind, **options)
    results = backends.run(scenario.parse(data), options, Silent())
    assert results.ok, [*results.problems, *(each for each in results.flows if not each.ok)]
    return results


def total(results, suffix):
    return sum(
        n for switch in results.switches.values() for name, n in switch.items() if name.endswith(suffix)
    )


@on_both_switches
def test_adaptive_routing_leaves_a_dead_port_and_returns_to_it(kind, tmp_path):
    cut = {"link": ["p0.leaf0", "p0.spine0"], "kind": "down", "until": "1ms"}
    traffic = [flow("20kB"), flow("20kB", at="20ms")]
    data = describe(
        "fpga", fabric={"planes": 1, "spines": 2, "routing": "adaptive"}, traffic=traffic, faults=[cut]
    )
    results = deliver(data, kind, tmp_path, slowdown=100)
    assert results.faults[0].lost == 0
    assert results.switches["p0.spine0"]["port0_rx_bytes"] > 5000


@on_both_switches
def test_data_takes_every_path_and_then_avoids_a_cut(kind, tmp_path):
    data = describe(
        "fpga",
        fabric={"spines": 2},
        traffic=[flow("300kB"), flow("300kB", "h3", "h1")],
        faults=[{"link": ["p0.leaf0", "p0.spine1"], "kind": "down", "at": "300us"}],
    )
    results = deliver(data, kind, tmp_path, pcap=True, slowdown=2000)  # no queue matters here

    spines = {name: counters for name, counters in results.switches.items() if "spine" in name}
    assert len(spines) == 4
    for counters in spines.values():
        assert min(counters["port0_tx_bytes"], counters["port1_tx_bytes"]) > 10_000
    (cut,) = results.faults
    assert 0 < cut.lost <= results.totals.retransmits
    assert cut.recovery_us is not None
    assert spines["p0.spine1"]["port1_tx_bytes"] < spines["p0.spine0"]["port1_tx_bytes"]

    assert (results.run.backend, results.run.switch, results.run.clock) == ("mininet", kind, "wall")
    assert ("bmv2" in results.run.tools) == (kind == "bmv2")
    assert (tmp_path / "h2.pcapng").stat().st_size > 300_000


@on_both_switches
@pytest.mark.parametrize("trimming", [True, False])
def test_the_ledger_and_the_program_agree_on_an_incast(kind, trimming, tmp_path):
    fabric = {"leaves": 1, "spines": 0, "hosts_per_leaf": 4, "queue": "25kB", "trimming": trimming}
    marking = {"ecn_last_hop": True, "ecn_min": "4kB", "ecn_max": "12kB"}
    data = describe(
        "100g", fabric=fabric | marking, traffic=[{"pattern": "incast", "to": "h0", "size": "100kB"}]
    )
    results = deliver(data, kind, tmp_path)

    totals = results.totals
    assert 0 < totals.ecn_marked == total(results, "_ecn_marked")
    assert (totals.trimmed, totals.dropped) == (total(results, "_trimmed"), total(results, "_queue_drops"))
    assert 0 < (totals.trimmed if trimming else totals.dropped) <= totals.retransmits


@on_both_switches
@pytest.mark.parametrize("priority", ["normal", "urgent"])
def test_a_slow_link_builds_its_queue_inside_the_switch(kind, priority, tmp_path):
    data = describe(
        "100g",
        fabric={"leaves": 1, "spines": 0, "queue": "25kB"},
        traffic=[flow("100kB", "h0", "h1", priority=priority)],
        faults=[{"link": ["p0.leaf0", "h1"], "kind": "slow", "rate": "20Gbps"}],
    )
    results = deliver(data, kind, tmp_path)
    assert results.switches["p0.leaf0"]["port1_trimmed"] > 0
    assert results.flows[0].goodput_gbps < 30


@pytest.mark.parametrize("name", ["spray", "incast", "link-cut"])
def test_the_examples_load(name):
    topology = scenario.load(EXAMPLES / f"{name}.yaml").topology
    assert (topology.hosts, len(topology.switches)) == (4, 8)


@on_both_switches
def test_jumbo_frames_fit_the_veths(kind, tmp_path):
    data = describe("100g", fabric={"spines": 1}, traffic=[flow("40kB")], transport={"mtu": 8192})
    assert deliver(data | {"nic": LARGEST}, kind, tmp_path).totals.dropped == 0
