from collections import Counter

import pytest

from mrc_host.fabric import LeafSpine, Plan
from mrc_host.fabric.liveness import liveness_entries
from tests.p4.frames import DSCP, LEAF, ROCE_WRITE, framed, make_switch

PLAN = Plan(LeafSpine(planes=2, leaves=2, spines=4, hosts_per_leaf=2), routing="adaptive")
UPLINKS = [2, 3, 4, 5]
FAR = "fd00:0:0:1::1"
DATA = framed("ipv6", FAR, size=1000)


def test_an_idle_group_is_served_in_laps_whatever_control_packets_come_between():
    switch, sack = make_switch(plan=PLAN), framed("ipv6", FAR, dscp=DSCP.control)
    ports = [switch.forward(each, 0)[0] for each in [DATA, sack] * 40][::2]
    assert [sorted(ports[lap : lap + 4]) for lap in range(0, 40, 4)] == [UPLINKS] * 10


@pytest.mark.parametrize("rhythm", [1, 2, 3, 4, 8, 12, 64])
def test_no_rhythm_of_packets_keeps_to_one_port(rhythm):
    switch = make_switch(plan=PLAN)
    taken = Counter([switch.forward(DATA, 0)[0] for _ in range(200 * rhythm)][::rhythm])
    assert [taken[port] for port in UPLINKS] == pytest.approx([50] * 4, abs=25)


@pytest.mark.parametrize("down", [{2}, {5}, {3, 4}, {2, 5}, {2, 3, 4}, {0, 1, 4}])
def test_the_ports_that_are_up_share_the_load_evenly(down):
    switch = make_switch(plan=PLAN)
    entries = liveness_entries(PLAN.topology, PLAN.topology.switch(LEAF), down)
    switch.install(entries)
    live = [port for port in UPLINKS if port not in down]
    waiting = Counter(switch.ingress(DATA, 0).port for _ in range(600))
    assert sorted(waiting) == live
    assert list(waiting.values()) == pytest.approx([600 / len(live)] * len(live), abs=3)
    switch.remove(entries)
    assert sorted({switch.ingress(DATA, 0).port for _ in range(40)}) == UPLINKS


def test_a_dead_cable_of_a_bundle_is_left_only_towards_its_own_neighbour():
    plan = Plan(LeafSpine(planes=1, leaves=2, spines=1, hosts_per_leaf=2, spine_links=3), routing="adaptive")
    spine = plan.topology.switch("p0.spine0")
    switch = make_switch(spine.name, plan)
    switch.install(liveness_entries(plan.topology, spine, {1}))
    for address, ports in ("fd00::1", {0, 2, 4}), (FAR, {3, 5}):
        data = plan.mac(spine).to_bytes(6) + framed("ipv6", address)[6:]
        assert {switch.forward(data, 0)[0] for _ in range(30)} == ports


@pytest.mark.parametrize("dscp", [DSCP.trimmable, DSCP.lossless, DSCP.urgent])
def test_packets_avoid_a_port_at_which_data_of_any_class_waits(dscp):
    switch = make_switch(plan=PLAN)
    loaded = switch.ingress(framed("ipv6", FAR, dscp=dscp, opcode=ROCE_WRITE), 0).port
    taken = Counter(switch.forward(DATA, 0)[0] for _ in range(1600))
    assert taken.pop(loaded) == pytest.approx(100, abs=30)  # only when it is both candidates
    assert list(taken.values()) == pytest.approx([500] * 3, abs=40)


def test_queues_that_start_uneven_become_level():
    switch = make_switch(plan=PLAN)
    pinned = [switch.ingress(framed("ipv6", FAR, size=1000, opcode=ROCE_WRITE), 0) for _ in range(50)]
    depths = Counter(each.port for each in [*pinned, *(switch.ingress(DATA, 0) for _ in range(350))])
    assert [depths[port] for port in UPLINKS] == pytest.approx([100] * 4, abs=3)


@pytest.mark.parametrize("dscp", [DSCP.lossless, DSCP.control])
def test_roce_stays_on_its_hash_however_long_that_queue(dscp):
    switch = make_switch(plan=PLAN)
    data = framed("ipv6", FAR, dscp=dscp, opcode=ROCE_WRITE)
    assert len({switch.ingress(data, 0).port for _ in range(50)}) == 1
