"""The real NIC on fabrics other than a plain two-tier one."""

import pytest

from tests.testbench.experiment.runs import deliver, describe, flow

PODS = {"pods": 2, "leaves": 2, "spines": 2, "cores": 2, "spine_links": 2, "core_links": 2}
"""h0 and h1 under one leaf and one spine, and h2 and h3 under others."""


def sent(results, switch, ports):
    return [results.switches[switch].get(f"port{port}_tx_packets", 0) for port in ports]


@pytest.mark.parametrize("routing", ["srv6", "structured", "ecmp", "adaptive"])
def test_three_tiers_use_every_cable_and_survive_the_loss_of_one(routing):
    cut = {"link": ["p0.spine1", "p0.core0", 1], "kind": "down", "at": "25us"}
    fabric = PODS | {"routing": routing, "spine_rate": "200G"}
    results = deliver(describe("100g", fabric=fabric, traffic=[flow("500kB")], faults=[cut]))
    assert all(sent(results, "p0.spine0", range(2, 6)) + sent(results, "p0.spine1", range(2)))
    towards_the_cut = sent(results, "p0.core0", [3])[0]
    assert 0 < results.faults[0].lost < towards_the_cut


def test_adaptive_routing_moves_load_off_a_slow_link_with_one_ev():
    slow = {"link": ["p0.leaf0", "p0.spine0"], "kind": "slow", "rate": "10G"}
    results = deliver(describe("100g", fabric={"routing": "adaptive"}, traffic=[flow("1MB")], faults=[slow]))
    slowed, *others = sent(results, "p0.leaf0", range(2, 6))
    assert 0 < slowed < min(others) / 2
    assert results.totals.retransmits == 0


def test_a_rail_stays_on_its_leaf():
    traffic = [flow("20kB", "h0", "h2"), flow("20kB", "h1", "h3")]
    results = deliver(describe("100g", fabric={"rails": 2, "spines": 1}, traffic=traffic))
    assert results.switches["p0.spine0"] == {}


def test_a_small_shared_buffer_trims_what_the_queues_alone_would_hold():
    traffic = [flow("40kB", source, "h0") for source in ("h1", "h2", "h3")]
    roomy, shared = (
        deliver(describe("100g", fabric=keys, traffic=traffic)) for keys in ({}, {"buffer": "40kB"})
    )
    assert roomy.totals.trimmed == 0 < shared.totals.trimmed == shared.totals.retransmits
