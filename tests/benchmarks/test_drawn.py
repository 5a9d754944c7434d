"""The fluid bound on cases that can be worked out by hand, and the drawing of cases."""

import pytest

from benchmarks import figure
from benchmarks.drawn import FAMILIES, Case, bound_us, draw, draw_degraded, htsim_us
from benchmarks.drawn.case import MB, flow, uplink

SIZE = 1000 * 4096
WIRE_US = 1000 * (4096 + 162) * 8 / 100_000
"""Of a flow of that size on a 100G link."""
FABRIC = {"leaves": 2, "hosts_per_leaf": 2, "spines": 2}
ONE = [flow(0, 2, SIZE)]
TWO = [*ONE, flow(1, 3, SIZE)]


def case(traffic, faults=(), **fabric):
    return Case("by-hand", {"fabric": FABRIC | fabric, "traffic": traffic, "faults": list(faults)})


def fluid_us(case):
    """Without the round trip and the hosts."""
    return bound_us(case) - case.resolved().base_rtt_ps / 1e6 - 2.5


def down(link, **times):
    return {"link": link, "kind": "down", **times}


def test_one_flow_takes_its_time_on_the_wire_of_all_planes():
    assert fluid_us(case(ONE)) == pytest.approx(WIRE_US)
    assert fluid_us(case(ONE, planes=4)) == pytest.approx(WIRE_US / 4)


def test_a_flow_within_a_leaf_has_half_the_round_trip():
    near, far = (bound_us(case([flow(0, to, SIZE)])) - WIRE_US - 2.5 for to in (1, 2))
    assert near == pytest.approx(far / 2)


def test_an_incast_shares_the_receivers_link():
    assert fluid_us(case([flow(host, 3, SIZE) for host in range(3)])) == pytest.approx(3 * WIRE_US)


def test_the_directions_of_a_link_share_nothing():
    assert fluid_us(case([*ONE, flow(2, 0, SIZE)], spines=1)) == pytest.approx(WIRE_US)


def test_flows_between_pods_share_the_only_core():
    traffic = [flow(host, host + 4, SIZE) for host in range(4)]
    assert fluid_us(case(traffic, pods=2, leaves=4, spine_links=2, cores=1)) == pytest.approx(4 * WIRE_US)


@pytest.mark.parametrize(
    "effect", [{"kind": "slow", "rate": "25Gbps"}, {"kind": "loss", "probability": "75%"}]
)
def test_a_weak_port_adds_what_it_can_carry(effect):
    fault = {"link": ["h2", "p1.leaf1"], **effect}
    assert fluid_us(case(ONE, [fault], planes=2)) == pytest.approx(WIRE_US / 1.25)


@pytest.mark.parametrize(("at_us", "expected_us"), [(100, 2 * WIRE_US), (500, 500 + WIRE_US)])
def test_a_late_flow_cannot_use_the_time_before_it(at_us, expected_us):
    assert fluid_us(case([*ONE, flow(1, 2, SIZE) | {"at": f"{at_us}us"}])) == pytest.approx(expected_us)


def test_flaps_cost_half_their_time_on_one_of_two_uplinks_and_nothing_after_the_end():
    flaps = [down(uplink(0, 0, 1), at=f"{at}us", until=f"{at + 40}us") for at in (50, 200, 900)]
    assert fluid_us(case(TWO, flaps)) == pytest.approx(WIRE_US + 40)
    assert fluid_us(case(ONE, flaps)) == pytest.approx(WIRE_US)


def test_a_flow_without_a_path_waits_for_one():
    assert fluid_us(case(ONE, [down(["h0", "p0.leaf0"], until="70us")])) == pytest.approx(70 + WIRE_US)
    with pytest.raises(ValueError, match="without a path"):
        bound_us(case(ONE, [down(["h0", "p0.leaf0"], at="70us")]))


def test_the_bound_follows_overrides(monkeypatch):
    monkeypatch.setattr(figure, "overrides", ["transport.mtu=1024"])
    assert fluid_us(case(ONE)) == pytest.approx(4000 * (1024 + 162) * 8 / 100_000)


def test_a_flow_that_htsim_leaves_unfinished_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert htsim_us(case(ONE)) is None

    program = tmp_path / "htsim_uec"
    program.write_text("#!/bin/sh\necho Flow Uec_0_2 flowId 1 uecSrc 0 finished at 342.5 total messages 1\n")
    program.chmod(0o755)
    assert htsim_us(case(ONE)) == 342.5
    assert htsim_us(case(ONE, planes=2)) is None
    assert htsim_us(case(ONE, [down(uplink(0, 0, 1))])) is None
    with pytest.raises(RuntimeError, match="1 of the 2 flows"):
        htsim_us(case(TWO))


def test_a_case_depends_only_on_its_seed_and_family():
    assert draw(1) == [each for name in FAMILIES for each in draw(1, [name])]
    assert draw_degraded(1) == draw_degraded(1)
    assert all(one != other for one, other in zip(draw(1), draw(2), strict=True))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_drawn_cases_resolve_and_need_no_more_qps_than_usual(seed):
    for each in draw(seed):
        scenario = each.resolved()
        assert 9.99 * MB < sum(flow.size_bytes for flow in scenario.flows()) < 35.01 * MB, each.name
        assert scenario.nic.qps == 64, each.name


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_dead_part_is_the_degraded_one_and_leaves_a_path(seed):
    for each in draw_degraded(seed):
        [weak], [dead] = each.resolved().link_faults(), each.dead.resolved().link_faults()
        assert (dead.kind, dead.links) == ("down", weak.links)
        assert bound_us(each) <= bound_us(each.dead) + 1e-6
