"""The NIC and the switch together, in each way in which a packet can carry its path."""

import pytest

from tests.testbench.experiment.runs import deliver, describe, flow

ROUTINGS = {
    "srv6": {},
    "decapsulated": {"decapsulate": True},
    "srh": {"srh": True},
    "srh, decapsulated": {"srh": True, "decapsulate": True},
    "structured": {"routing": "structured"},
    "structured ipv4": {"routing": "structured", "ip": 4},
    "ecmp": {"routing": "ecmp"},
    "ecmp ipv4": {"routing": "ecmp", "ip": 4},
}
each_routing = pytest.mark.parametrize("routing", ROUTINGS.values(), ids=ROUTINGS)


def carried(results):
    return [results.switches[f"p0.spine{spine}"].get("port1_tx_packets", 0) for spine in range(4)]


@each_routing
@pytest.mark.parametrize("profile", ["fpga", "100g"])
def test_every_spine_is_used_and_a_dead_one_is_bypassed(routing, profile):
    size, at = ("300kB", "300us") if profile == "fpga" else ("2MB", "30us")
    cut = {"switch": "p0.spine0", "kind": "down", "at": at}
    traffic = [flow(size, source_offset=3, destination_offset=61)]
    results = deliver(describe(profile, fabric=routing, traffic=traffic, faults=[cut]))
    assert sum(map(bool, carried(results))) >= (3 if profile == "fpga" else 4)  # 8 hashes may miss a spine
    assert results.totals.retransmits == results.faults[0].lost > 0
    assert results.faults[0].bypass_us < 6 * results.base_rtt_us
    assert results.flows[0].timeouts == 0


@each_routing
def test_marks_and_trims_reach_the_sender(routing):
    fabric = routing | {"spines": 1, "hosts_per_leaf": 4}
    traffic = [flow("400kB", f"h{host}", f"h{host + 4}") for host in range(4)]
    results = deliver(describe("100g", fabric=fabric, traffic=traffic, transport={"timestamps": True}))
    assert results.totals.ecn_marked > 0 < results.nics["h0"]["evs_skipped"]
    trims_seen = sum(nic.get("trimmed_received", 0) for nic in results.nics.values())
    assert results.totals.retransmits == results.totals.trimmed == trims_seen > 0


def test_weights_steer_ecmp():
    weights = [
        {"link": ["p0.leaf0", f"p0.spine{spine}"], "weight": share}
        for spine, share in ((0, "0%"), (1, "20%"))
    ]
    results = deliver(describe("100g", fabric={"routing": "ecmp", "weights": weights}, traffic=[flow("2MB")]))
    drained, light, *others = carried(results)
    assert drained == 0 < light < min(others) / 2


@pytest.mark.parametrize("spines", [2, 3, 4])
@pytest.mark.parametrize("size", ["1kB", "300kB"])
def test_adaptive_routing_delivers_both_ways_past_a_dead_link(spines, size):
    cut = {"link": ["p0.leaf0", "p0.spine1"], "kind": "down"}
    fabric = {"routing": "adaptive", "spines": spines}
    traffic = [{"pattern": "shift", "by": 2, "size": size}]
    results = deliver(describe("100g", fabric=fabric, traffic=traffic, faults=[cut]))
    assert "port3_tx_packets" not in results.switches["p0.leaf0"]


def test_adaptive_routing_leaves_a_port_for_as_long_as_any_fault_holds_it_down():
    link = {"link": ["p0.leaf0", "p0.spine1"], "kind": "down", "one_way": True}
    faults = [link | {"at": "10us", "until": "50us"}, link | {"at": "30us", "until": "90us"}]
    fabric = {"routing": "adaptive", "spines": 2}
    results = deliver(describe("100g", fabric=fabric, traffic=[flow("2MB")], faults=faults))
    assert results.faults[0].bypass_us < 1
    assert results.faults[1].lost == 0
    assert results.switches["p0.spine1"]["port1_tx_packets"] == pytest.approx(489 / 4, rel=0.15)
