from collections import Counter
from itertools import permutations, product

import pytest

from mrc_host.fabric import Attachment, LeafSpine, Plan
from tests.p4.frames import frame, make_switch


class Fabric:
    """The planned switches, wired by the topology's links."""

    def __init__(self, plan):
        self.plan = plan
        self.switches = {switch.name: make_switch(switch.name, plan) for switch in plan.topology.switches}
        self.across = {x: y for link in plan.topology.links for x, y in permutations((link.a, link.b))}
        self.frames = [frame("::", sender=plan.endpoint(host)) for host in range(plan.topology.hosts)]

    def walk(self, source, port, address, destination):
        """The switches that a frame passes, after a check that the destination's NIC would take it."""
        data = self.frames[source][:38] + address.packed + self.frames[source][54:]
        path, at = [], self.across[Attachment(f"h{source}", port)]
        while at.node in self.switches:
            path.append(at.node)
            out, data = self.switches[at.node].forward(data, at.port)
            at = self.across[Attachment(at.node, out)]
        assert at == Attachment(f"h{destination}", port)
        assert int.from_bytes(data[:6]) == self.plan.endpoint(destination).mac
        assert data[54:] == self.frames[source][54:]
        assert len(path) < self.plan.topology.max_hops
        return tuple(path)


@pytest.mark.parametrize(
    ("shape", "evs"),
    [((1, 1, 0, 3), 256), ((4, 4, 4, 4), 256), ((3, 3, 5, 2), 8), ((16, 2, 2, 1), 256), ((8, 2, 3, 2), 3)],
)
def test_every_ev_of_every_pair_arrives_by_its_own_path(shape, evs):
    plan = Plan(LeafSpine(*shape))
    fabric = Fabric(plan)
    for source, destination in permutations(range(plan.topology.hosts), 2):
        ev_set = plan.ev_set(source, destination, evs)
        assert ev_set.peer == plan.endpoint(destination).address
        paths = {
            fabric.walk(source, port, ev_set.address(port, path), destination)
            for port, path in product(range(ev_set.ports), range(ev_set.paths))
        }
        assert 0 < len(paths) == ev_set.ports * ev_set.paths <= evs


def test_plain_ipv6_reaches_every_host_in_every_plane():
    plan = Plan(LeafSpine(2, 3, 2, 2))
    fabric = Fabric(plan)
    for (source, destination), port in product(permutations(range(6), 2), range(2)):
        path = fabric.walk(source, port, plan.endpoint(destination).address, destination)
        assert len(path) == (1 if source // 2 == destination // 2 else 3)


def test_the_widest_switch_that_runs_reaches_all_its_ports():
    plan = Plan(LeafSpine(1, 1, 0, 511))
    fabric = Fabric(plan)
    for host in range(1, 511):
        assert fabric.walk(0, 0, plan.ev_set(0, host, 1).address(0, 0), host) == ("p0.leaf0",)


@pytest.mark.parametrize(
    ("planes", "evs", "ports", "paths"),
    [(4, 256, 4, 16), (4, 16, 4, 4), (3, 16, 3, 4), (4, 7, 4, 1), (4, 2, 2, 1), (4, 1, 1, 1), (1, 5, 1, 5)],
)
def test_how_evs_are_shared_out(planes, evs, ports, paths):
    plan = Plan(LeafSpine(planes, 2, 16, 2))
    far, near = plan.ev_set(0, 2, evs), plan.ev_set(0, 1, evs)
    assert (far.ports, far.paths, near.ports, near.paths) == (ports, paths, ports, 1)


def test_the_hosts_of_a_leaf_load_all_spines_alike_when_one_pair_cannot():
    plan = Plan(LeafSpine(8, 512, 256, 256))
    ev_sets = [plan.ev_set(source, 131_071 - source, 256) for source in range(256)]
    spines = Counter(
        ev_set.address(7, path).packed[6:8] for ev_set in ev_sets for path in range(ev_set.paths)
    )
    assert (len(spines), set(spines.values())) == (256, {32})


def test_switch_usids_are_unique_across_planes():
    plan = Plan(LeafSpine(16, 512, 256, 256))
    assert len({plan.node_sid(switch) for switch in plan.topology.switches}) == 16 * 768


@pytest.mark.parametrize(
    ("arguments", "message"), [((0, 4, 1), "not 4"), ((-1, 0, 1), "not -1"), ((0, 1, 0), "evs")]
)
def test_bad_requests_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Plan(LeafSpine(1, 2, 1, 2)).ev_set(*arguments)


def test_both_directions_number_the_spines_alike_when_not_all_fit():
    plan = Plan(LeafSpine(planes=1, leaves=4, spines=8, hosts_per_leaf=4))

    def first_spine(source, destination):
        return plan.ev_set(source, destination, 4).address(port=0, path=0).exploded.split(":")[3]

    pairs = [(a, b) for a in range(16) for b in range(a) if a // 4 != b // 4]
    assert [first_spine(a, b) for a, b in pairs] == [first_spine(b, a) for a, b in pairs]
    assert len({first_spine(a, b) for a, b in pairs}) == 2
