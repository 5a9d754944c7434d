"""Figures that must mean what they say."""

from random import Random

import numpy as np
import pytest

from mrclab import scenario
from mrclab.scenario.ideal import ideal_ps
from tests.testbench.experiment.runs import deliver, describe, flow

CUT = {"link": ["p0.leaf0", "p0.spine1"], "kind": "down", "at": "15us"}
FRAMINGS = [{}, {"srh": True}, {"decapsulate": True}, {"routing": "ecmp"}, {"routing": "structured", "ip": 4}]


@pytest.mark.parametrize("seed", range(12))
def test_no_flow_beats_its_ideal_time(seed):
    draw = Random(seed)
    profile, kind = draw.choice([("100g", "mrc"), ("100g", "roce"), ("400g", "mrc")])
    rates = {"link_rate": draw.choice(["10G", "25G", "100G"]), "spine_rate": draw.choice(["25G", "400G"])}
    sizes = [0, 1, *(int(2 ** draw.uniform(1, 17)) for _ in range(10))]
    data = describe(
        profile,
        fabric=draw.choice(FRAMINGS) | rates | {"link_delay": draw.choice(["100ns", "1us"])},
        host={"memory_latency": draw.choice(["0ns", "500ns", "2us"])},
        transport={"kind": kind, "mtu": draw.choice([256, 1024, 4096])},
        traffic=[flow(size, "h0", draw.choice(["h1", "h2"]), at=f"{n}ms") for n, size in enumerate(sizes)],
    )
    described = scenario.parse(data)
    ratios = [
        1e6 * (result.finish_us - result.start_us) / ideal_ps(described, each)
        for each, result in zip(described.flows(), deliver(data).flows, strict=True)
    ]
    assert 1 <= min(ratios) < 1.1


def test_a_small_arrival_passes_a_large_one_between_the_same_hosts():
    sizes = [[100, 0], [100, "80%"], ["300kB", "80%"], ["300kB", 1]]
    entry = {
        "pattern": "poisson",
        "load": "80%",
        "duration": "200us",
        "sizes": sizes,
        "from": "h0",
        "to": "h2",
    }
    own, shared = (deliver(describe("100g", traffic=[entry | keys])) for keys in ({}, {"qps": 1}))
    assert own.arrivals[0].slowdown_by_size[0].max < 2 < 4 < shared.arrivals[0].slowdown_by_size[0].max
    offered = 8 * sum(each.bytes for each in own.flows) / 200e-6 / 100e9
    assert own.arrivals[0].offered_load == pytest.approx(offered, abs=1e-4)
    assert own.notes == shared.notes == ()

    crowded = deliver(
        describe("100g", traffic=[entry | {"load": 1, "duration": "1.5ms"}, flow(1, qps=63)])
        | {"nic": {"profile": "100g", "qps": 64}}
    )
    assert "of the random arrivals waited in a QP behind another" in crowded.notes[0]


@pytest.mark.parametrize("kind", ["mrc", "roce"])
@pytest.mark.parametrize("qps", [1, 3])
def test_flows_that_share_qps_have_their_own_resend_counts(kind, qps):
    traffic = [flow("40kB", count=12, qps=qps)]
    loss = {"link": ["h0", "p0.leaf0"], "kind": "loss", "probability": "4%", "one_way": True}
    transport = {"kind": kind, "initial_psn": 0xFFFFF0}
    results = deliver(describe("100g", traffic=traffic, faults=[loss], transport=transport))
    assert [each.packets for each in results.flows] == [10] * 12
    assert sum(each.retransmits for each in results.flows) == results.totals.retransmits > 0


def test_a_resend_counts_for_the_flow_that_lost_the_packet():
    fault = {"kind": "drop", "flow": "flow.2", "psn": [0, 4], "resend": False}
    results = deliver(describe("100g", traffic=[flow("40kB", count=4)], faults=[fault]))
    assert [(each.retransmits, each.timeouts) for each in results.flows] == [(0, 0), (0, 0), (2, 0), (0, 0)]


@pytest.mark.parametrize(
    "later",
    [
        flow("100kB", at="5ms"),
        {"collective": "all_reduce", "size": "200kB", "ranks": ["h0", "h2"], "at": "5ms"},
    ],
)
def test_traffic_that_meets_a_cut_later_is_counted_apart(later):
    (alone,) = deliver(describe("100g", traffic=[flow("1MB")], faults=[CUT])).faults
    keys = {"traffic": [flow("1MB"), later], "faults": [CUT]}
    (known,) = deliver(describe("100g", **keys)).faults
    (both,) = deliver(describe("100g", **keys, transport={"context": "qp"})).faults
    assert (known.later_lost, known.later_connections) == (0, 0)
    assert (both.bypass_us, both.recovery_us) == pytest.approx((alone.bypass_us, alone.recovery_us), rel=0.1)
    assert alone.bypass_us < alone.recovery_us < 100
    assert (alone.later_lost, alone.later_connections) == (0, 0)
    assert (both.later_lost, both.later_connections) == (pytest.approx(both.lost - alone.lost, abs=2), 1)


def test_the_idle_time_before_traffic_meets_a_cut_is_no_part_of_its_recovery():
    (fault,) = deliver(describe("100g", traffic=[flow(1000), flow("1MB", at="5ms")], faults=[CUT])).faults
    assert fault.bypass_us < fault.recovery_us < 100


def test_a_fault_after_the_end_is_noted():
    faults = [CUT | {"id": "early", "at": "1us", "until": "2us"}, CUT | {"id": "late", "at": "15ms"}]
    (note,) = deliver(describe("100g", traffic=[flow(1000)], faults=faults)).notes
    assert note.startswith("fault late at 15ms had no effect: the traffic had ended by 1")


def test_a_collectives_goodput_stays_within_the_links():
    traffic = [{"collective": "all_reduce", "size": "2MB"}]
    recording = deliver(describe("100g", traffic=traffic, telemetry={"period": "2us"})).recording
    placed = np.diff(recording.progress["placed_bytes"], prepend=0)
    assert placed.sum() == 2 * 3 * 2_000_000
    assert placed.max() <= 4 * (100e9 / 8 * 2e-6 + 4096)
