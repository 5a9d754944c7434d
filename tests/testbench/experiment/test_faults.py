"""Writes on a fabric that misbehaves."""

import pytest

from mrclab import scenario
from tests.testbench.experiment.runs import FABRICS, deliver, describe, flow, run

UPLINK = ["p0.leaf0", "p0.spine1"]
DOWNLINK = ["p0.leaf1", "h2"]


@pytest.mark.parametrize("profile", FABRICS)
def test_only_what_was_lost_is_resent_across_the_psn_wrap(profile):
    mtu = 1024 if profile == "fpga" else 4096
    loss = {"link": DOWNLINK, "kind": "loss", "probability": "5%", "one_way": True}
    data = describe(
        profile, traffic=[flow(1000 * mtu)], faults=[loss], transport={"initial_psn": 2**24 - 500}
    )
    totals = deliver(data).totals
    assert totals.retransmits == totals.lost > 0
    assert totals.duplicates == 0


def test_a_dead_link_is_left_out_within_three_round_trips():
    cut = {"link": UPLINK, "kind": "down", "at": "10us"}
    results = deliver(describe(traffic=[flow("3MB")], faults=[cut]))
    assert results.faults[0].bypass_us < 3 * results.base_rtt_us
    assert results.totals.retransmits == results.faults[0].lost > 0
    assert results.flows[0].timeouts == 0


@pytest.mark.parametrize(("selection", "share"), [("skip", 0.7), ("reps", 0.05)])
def test_a_path_is_used_again_when_it_has_come_back(selection, share):
    """In a ring it gets one place, and more only if the other paths are congested."""
    cut = {"link": UPLINK, "kind": "down", "until": "40us"}
    results = deliver(describe(traffic=[flow("16MB")], faults=[cut], transport={"selection": selection}))
    repaired, healthy = (results.switches[f"p{plane}.spine1"]["port1_tx_packets"] for plane in range(2))
    assert repaired > share * healthy
    assert results.nics["h0"]["evs_restored"] == 1


@pytest.mark.parametrize(
    "fault",
    [
        {"link": ["h0", "p0.leaf0"]},
        {"link": DOWNLINK},
        {"link": ["p0.leaf0", "h0"], "one_way": True},
        {"switch": "p0.leaf1"},
        {"plane": 0},
    ],
    ids=["own port", "peer's port", "the way back", "a leaf", "a plane"],
)
def test_three_planes_go_on_without_the_fourth(fault):
    results = deliver(describe(traffic=[flow("32MB")], faults=[fault | {"kind": "down", "at": "20us"}]))
    assert results.flows[0].goodput_gbps > 0.65 * 3 * 96.2


@pytest.mark.parametrize("link", [["h0", "p0.leaf0"], DOWNLINK], ids=["own", "the peer's"])
def test_both_ends_leave_a_dead_port_at_once_and_return_to_it(link):
    cut = {"link": link, "kind": "down", "at": "20us", "until": "120us"}
    results = deliver(describe(traffic=[flow("16MB")], faults=[cut]))
    assert results.faults[0].bypass_us < results.base_rtt_us
    assert sum(nic.get("port_updates_received", 0) for nic in results.nics.values()) == 2
    assert results.flows[0].goodput_gbps > 0.85 * 384.8


def test_sacks_find_another_way_when_only_the_way_back_is_dead():
    cuts = [{"link": ["p0.leaf1", f"p0.spine{spine}"], "kind": "down", "one_way": True} for spine in range(3)]
    results = deliver(describe("100g", traffic=[flow("8MB")], faults=cuts))
    assert results.nics["h2"]["evs_assumed_bad"] == 3
    assert results.flows[0].goodput_gbps > 0.7 * 96.2  # with the time that it takes to find all three


def test_a_lost_tail_is_found_by_a_probe_and_not_by_the_timer():
    blackout = {"link": DOWNLINK, "kind": "loss", "probability": "100%", "until": "8us"}
    results = deliver(describe("100g", traffic=[flow("20kB")], faults=[blackout]))
    assert (results.flows[0].retransmits, results.flows[0].timeouts) == (5, 0)


def test_loss_everywhere_does_not_leave_every_path_out():
    faults = [{"link": [f"p{plane}.leaf1", "h2"], "kind": "loss", "probability": "1%"} for plane in range(4)]
    results = deliver(describe(traffic=[flow("32MB")], faults=faults))
    assert results.flows[0].goodput_gbps > 0.7 * 384.8


def test_corrupt_frames_are_dropped_and_resent():
    results = deliver(
        describe(traffic=[flow("4MB")], faults=[{"plane": 1, "kind": "corrupt", "probability": "5%"}])
    )
    assert results.nics["h2"]["drop_bad_icrc"] > 0
    assert 0 < results.totals.retransmits <= 1.1 * results.totals.corrupted


def test_duplicates_are_never_placed_and_cause_no_resend():
    results = deliver(
        describe(traffic=[flow("2MB")], faults=[{"link": UPLINK, "kind": "duplicate", "probability": "30%"}])
    )
    assert results.totals.duplicates > 0
    assert results.totals.retransmits == 0


def test_reordering_is_not_loss():
    jitter = {"switch": "p0.spine1", "kind": "delay", "delay": "4us", "probability": "50%"}
    assert deliver(describe(traffic=[flow("8MB")], faults=[jitter])).totals.retransmits == 0


def test_a_slow_port_does_not_hold_up_the_others():
    slow = {"link": ["h0", "p0.leaf0"], "kind": "slow", "rate": "10Gbps"}
    results = deliver(describe(traffic=[flow("16MB")], faults=[slow]))
    assert results.flows[0].goodput_gbps > 0.9 * 3.1 * 96.2


@pytest.mark.parametrize("trimming", [True, False])
def test_incast(trimming):
    fabric = {"leaves": 4, "hosts_per_leaf": 4, "trimming": trimming}
    totals = deliver(
        describe("100g", fabric=fabric, traffic=[{"pattern": "incast", "to": "h0", "size": "200kB"}])
    ).totals
    assert totals.ecn_marked > 0
    assert (totals.trimmed > 0, totals.dropped > 0) == (trimming, not trimming)
    assert totals.retransmits <= 1.1 * (totals.trimmed + totals.dropped)


def test_trimmed_headers_do_not_starve_the_data_for_ever():
    """At this MTU a trimmed frame is a third of a whole one, so seven senders' headers overfill a link."""
    incast = {"pattern": "incast", "to": "h0", "size": "20kB"}
    fabric = {"planes": 1, "hosts_per_leaf": 4}
    data = describe("fpga", fabric=fabric, traffic=[incast], transport={"mtu": 256}, stop="30ms")
    assert deliver(data).totals.trimmed > 0


def test_a_flow_outlives_a_blackout():
    blackout = {"switch": "p0.leaf1", "kind": "down", "at": "20us", "until": "2ms"}
    results = deliver(describe("100g", traffic=[flow("1MB")], faults=[blackout]))
    assert results.flows[0].timeouts > 7
    assert results.faults[0].recovery_us > 1980


def test_a_qp_that_never_gives_up_is_waited_for_until_stop():
    blackout = [{"plane": plane, "kind": "down", "until": "1000s"} for plane in range(2)]
    keys = {"transport": {"exponential_retries": 25}, "stop": "2000s"}
    results = deliver(describe("fpga", traffic=[flow("2kB")], faults=blackout, **keys))
    assert results.flows[0].delivered_us > 1000e6


@pytest.mark.parametrize("link", [DOWNLINK, ["h0", "p0.leaf0"]], ids=["far", "near"])
def test_with_no_path_left_the_qp_fails_and_the_rest_is_flushed(link):
    data = describe(
        "100g", traffic=[flow("1MB", count=2)], faults=[{"link": link, "kind": "down", "at": "20us"}]
    )
    first, second = run(data).flows
    assert (first.status, second.status) == ("qp_error", "qp_error")
    assert "ran out of retries" in first.message
    assert "flushed" in second.message
    # The first timeout, 7 more like it, and 7 that double.
    timeout_us = scenario.parse(data).transport.timeout_ps / 1e6
    assert first.finish_us == pytest.approx((8 + 254) * timeout_us, rel=0.01)


def test_stop_ends_a_run_and_says_what_was_left():
    results = run(describe(traffic=[flow("64MB"), flow(1, at="1ms")], stop="50us"))
    assert [each.status for each in results.flows] == ["unfinished"] * 2
    assert "stopped at 50us; " in results.flows[0].message
    assert "before it was posted" in results.flows[1].message


def test_port_status_updates_leave_room_for_data_on_a_slow_link():
    fabric = {"spines": 2, "hosts_per_leaf": 1, "link_rate": "250Mbps", "spine_rate": "62.5Mbps"}
    traffic = [{"pattern": "all_to_all", "size": 3068, "at": "400us", "qps": 2}]
    flap = {"kind": "down", "plane": 1, "at": "117us", "until": "352us", "every": "1572us"}
    data = describe(
        "fpga", fabric=fabric, transport={"mtu": 512}, traffic=traffic, faults=[flap], stop="15ms"
    )
    assert deliver(data).nics["h0"]["control_sent"] < 100
