"""Cases that a transport tuned to a permutation and an incast gets wrong. Times are simulated."""

import pytest

from mrc_rtl.layouts.registers import EvState
from tests.testbench.experiment.runs import deliver, describe, flow

SLOW_PORT = {"link": ["h2", "p0.leaf1"], "kind": "slow", "rate": "25Gbps"}
WIRE_GBPS = 96.2


def last(results):
    return max(each.finish_us for each in results.flows)


def assumed_bad(results):
    return sum(nic.get("evs_assumed_bad", 0) for nic in results.nics.values())


def sent_by_port(results, ports=4):
    evs = results.recording.evs
    return [int(evs["sent"][evs["port"] == port].sum()) for port in range(ports)]


def test_an_all_to_all_keeps_every_link_busy():
    traffic = [{"pattern": "all_to_all", "size": 128_000}]
    results = deliver(describe("100g", fabric={"hosts_per_leaf": 4}, traffic=traffic))
    assert last(results) < 1.05 * 7 * 128_000 * 8 / WIRE_GBPS / 1000 + 15
    assert assumed_bad(results) == 0


@pytest.mark.parametrize(("context", "least", "most"), [("peer", 0.85, 1.18), ("qp", 1.5, 20)])
def test_sixteen_qps_are_as_loud_as_one_unless_each_has_a_context(context, least, most):
    traffic = [flow("3MB", "h1", "h2"), flow("3MB", "h0", "h2", qps=16)]
    one, many = deliver(describe("100g", traffic=traffic, transport={"context": context})).flows
    assert least < one.finish_us / many.finish_us < most


def test_a_slow_port_carries_what_it_can_unless_planes_are_loaded_equally():
    def with_load(plane_load):
        keys = {"traffic": [flow("12MB")], "faults": [SLOW_PORT], "transport": {"plane_load": plane_load}}
        return deliver(describe(**keys))

    by_capacity, equal = with_load("capacity"), with_load("equal")
    slow, *others = sent_by_port(by_capacity)
    assert by_capacity.flows[0].goodput_gbps > 3 * WIRE_GBPS * 0.97
    assert 0.1 < slow / max(others) < 0.45
    assert min(others) > 0.97 * max(others)
    assert equal.flows[0].goodput_gbps < 0.9 * by_capacity.flows[0].goodput_gbps


def test_a_plane_gets_its_share_back():
    results = deliver(describe(traffic=[flow("40MB")], faults=[SLOW_PORT | {"until": "60us"}]))
    evs, samples = results.recording.evs, results.recording.samples
    late = evs[samples["start_ns"][evs["sample"]] > 750_000]
    assert late["sent"][late["port"] == 0].sum() > 0.23 * late["sent"].sum()


def test_healthy_planes_stay_even_under_an_incast():
    results = deliver(describe(traffic=[{"pattern": "incast", "to": "h0", "size": "4MB"}]))
    sent = sent_by_port(results)
    assert min(sent) > 0.9 * max(sent)
    assert last(results) < 1.05 * 3 * 4e6 * 8 / (4 * WIRE_GBPS) / 1000 + 15
    assert assumed_bad(results) == 0


def test_a_slow_link_causes_no_storm_of_resends():
    fault = SLOW_PORT | {"rate": "500Mbps"}
    (result,) = deliver(describe("100g", traffic=[flow("500kB")], faults=[fault])).flows
    assert result.timeouts < 10
    assert result.finish_us < 1.12 * 500_000 * 8 / (0.005 * WIRE_GBPS) / 1000


def test_dead_ways_back_are_found_within_a_short_flow():
    faults = [{"link": ["p0.leaf1", f"p0.spine{n}"], "kind": "down", "one_way": True} for n in range(3)]
    results = deliver(describe("100g", traffic=[flow("2MB")], faults=faults))
    assert results.flows[0].goodput_gbps > 83
    assert results.nics["h2"]["evs_assumed_bad"] == assumed_bad(results) == 3


def test_a_new_qp_knows_the_port_that_its_peer_has_lost():
    keys = {
        "traffic": [flow("1MB", at="50us", reconnect_at="30us")],
        "faults": [{"link": ["h2", "p0.leaf1"], "kind": "down", "at": "5us"}],
    }
    assert deliver(describe(**keys)).totals.lost == 0


def test_telemetry_shows_a_dead_path_for_every_qp_of_the_context():
    faults = [{"link": ["p0.leaf0", "p0.spine1"], "kind": "down", "at": "10us"}]
    results = deliver(describe("100g", traffic=[flow("2MB", qps=4)], faults=faults))
    evs, connections = results.recording.evs, results.recording.connections
    bad = evs[(evs["state"] == EvState.ASSUMED_BAD) & (connections["host"][evs["connection"]] == 0)]
    assert results.nics["h0"]["evs_assumed_bad"] == 1
    assert len(set(bad["connection"])) == 4
    assert len(set(bad["path"])) == 1


@pytest.mark.parametrize("seed", range(1, 5))
def test_two_ends_that_have_both_kept_only_a_dead_path_find_the_good_one(seed):
    """Each assumes the good path bad during its outage, and so would answer its probes on the dead one."""
    keys = {
        "traffic": [flow("1MB"), flow("1MB", "h2", "h0")],
        "faults": [
            {"switch": "p0.spine0", "kind": "down", "at": "10us", "until": "70us"},
            {"switch": "p0.spine1", "kind": "down", "at": "60us"},
        ],
    }
    assert last(deliver(describe("400g", fabric={"planes": 1, "spines": 2}, seed=seed, **keys))) < 2000
