from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import permutations, product
from types import SimpleNamespace

import pytest

from mrc_host.fabric import Attachment, LeafSpine, Plan, Tier
from tests.p4.frames import framed, make_switch

template = cache(framed)
MODES = {
    "srv6": {},
    "srh, decapsulated": {"srh": True, "decapsulate": True},
    "structured": {"routing": "structured"},
    "structured ipv4": {"routing": "structured", "ip_version": 4},
}


class Fabric:
    """The planned switches, wired by the topology's links."""

    def __init__(self, plan):
        self.plan = plan
        self.switches = {switch.name: make_switch(switch.name, plan) for switch in plan.topology.switches}
        self.across = {x: y for link in plan.topology.links for x, y in permutations((link.a, link.b))}
        self.cables = []
        """For each frame so far, those by which it left a switch."""

    def spray(self, source, destination, evs):
        """The path of each EV, with the frame that a NIC would send on it."""
        ev_set = self.plan.ev_set(source, destination, evs)
        assert (ev_set.peer, ev_set.format) == (
            self.plan.endpoint(destination).address,
            self.plan.routing.ev_format,
        )
        return [
            self.walk(source, port, self.frame(source, ev_set, port, path), destination)
            for port, path in product(range(ev_set.ports), range(ev_set.paths))
        ]

    def frame(self, source, ev_set, port, path):
        source_port, label = divmod(ev_set.entropy_of(path), 1 << 16)
        if ev_set.format != "structured":
            label = source_port  # Table 7-2
        if ev_set.format == "srv6":
            data = bytearray(template("srh" if ev_set.srh else "srv6", None))
            data[38:54] = ev_set.address(port, path).packed
            udp = 118 if ev_set.srh else 94
            data[udp : udp + 2] = source_port.to_bytes(2)
        else:
            data = bytearray(template(f"ipv{ev_set.peer.version}", str(ev_set.peer)))
            if ev_set.peer.version == 6:
                data[16:18], data[54:56] = label.to_bytes(2), source_port.to_bytes(2)
            else:
                data[34:36] = source_port.to_bytes(2)
        return self.plan.endpoint(source).ports[port].gateway_mac.to_bytes(6) + data[6:]

    def walk(self, source, port, sent, destination):
        """The switches that a frame passes, after a check that the destination's NIC would take it."""
        data = sent
        path, at = [], self.across[Attachment(f"h{source}", port)]
        self.cables.append([])
        while at.node in self.switches:
            path.append(at.node)
            out, data = self.switches[at.node].forward(data, at.port)
            self.cables[-1].append(
                frozenset([Attachment(at.node, out), self.across[Attachment(at.node, out)]])
            )
            at = self.across[Attachment(at.node, out)]
        assert at == Attachment(f"h{destination}", port)
        assert int.from_bytes(data[:6]) == self.plan.endpoint(destination).ports[port].mac
        assert data[-90:] == sent[-90:]
        assert (len(data) < len(sent)) == self.plan.decapsulate
        assert len(path) < self.plan.topology.max_hops
        return tuple(path)


@pytest.mark.parametrize(
    ("shape", "evs"),
    [((1, 1, 0, 3), 256), ((4, 4, 4, 4), 256), ((3, 3, 5, 2), 8), ((16, 2, 2, 1), 256), ((8, 2, 3, 2), 3)],
)
@pytest.mark.parametrize("mode", MODES)
def test_every_ev_of_every_pair_arrives_by_its_own_path(shape, evs, mode):
    fabric = Fabric(Plan(LeafSpine(*shape), **MODES[mode]))
    for source, destination in permutations(range(fabric.plan.topology.hosts), 2):
        paths = fabric.spray(source, destination, evs)
        assert 0 < len(paths) == len(set(paths)) <= evs


SHAPES = {
    "parallel": LeafSpine(2, 3, 2, 1, spine_links=3),
    "three tiers": LeafSpine(2, 4, 4, 1, pods=2, cores=6),
    "all at once": LeafSpine(1, 6, 6, 2, pods=3, cores=4, spine_links=3, core_links=2, rails=2),
}
each_shape = pytest.mark.parametrize("topology", SHAPES.values(), ids=SHAPES)


@each_shape
@pytest.mark.parametrize("mode", MODES)
def test_paths_differ_load_a_tiers_cables_alike_and_are_the_same_both_ways(topology, mode):
    fabric = Fabric(Plan(topology, **MODES[mode]))

    def cables(source, destination):
        fabric.cables.clear()
        fabric.spray(source, destination, 256)
        return [tuple(path[:-1]) for path in fabric.cables]

    for peer in range(1, topology.hosts):
        out, summit = cables(0, peer), topology.summit(0, peer)
        assert [path[::-1] for path in cables(peer, 0)] == out
        if summit != "leaf":
            assert len(set(out)) == len(out) == topology.planes * topology.paths_via(summit)
            assert {len(path) + 2 for path in out} == {topology.hops(0, peer)}
            assert all(len(set(Counter(hop).values())) == 1 for hop in zip(*out, strict=True))
            assert len({path[0] for path in out}) == topology.planes * len(topology.uplinks(Tier.LEAF).ports)


@each_shape
@pytest.mark.parametrize("routing", ["ecmp", "adaptive"])
def test_switches_that_choose_for_themselves_use_every_cable(topology, routing):
    fabric = Fabric(Plan(topology, routing=routing))
    for source, destination in [*permutations(range(topology.hosts), 2)] * (1 if routing == "ecmp" else 9):
        paths = fabric.spray(source, destination, 32)
        assert routing == "ecmp" or len(paths) == topology.planes
    assert len({cable for path in fabric.cables for cable in path}) == len(topology.links)


def test_a_wider_index_takes_its_bits_from_the_plane():
    plan = Plan(LeafSpine(2, 2048, 2048, 32, pods=64, cores=1024))
    ev_set = plan.ev_set(0, 65_535, 2048)
    data = Fabric.frame(SimpleNamespace(plan=plan), 0, ev_set, port=1, path=1023)
    for name, port in ("leaf0", 63), ("spine31", 63), ("core1023", 63), ("spine2047", 31), ("leaf2047", 31):
        out, data = make_switch(f"p1.{name}", plan).forward(data, 0)
        assert out == port


@pytest.mark.parametrize("ip_version", [4, 6])
def test_ecmp_has_enough_evs_to_reach_every_spine_of_every_plane(ip_version):
    fabric = Fabric(Plan(LeafSpine(2, 3, 3, 2), routing="ecmp", ip_version=ip_version))
    for source, destination in permutations(range(6), 2):
        paths = fabric.spray(source, destination, 256)
        assert (len(paths), len(set(paths))) == ((2, 2) if source // 2 == destination // 2 else (96, 6))
    assert len(fabric.spray(0, 5, 16)) == 16


def test_with_srv6_an_answer_by_plain_ipv6_retraces_the_path_whose_entropy_it_repeats():
    plan = Plan(LeafSpine(2, 3, 5, 2))
    fabric = Fabric(plan)
    for source, destination in permutations(range(6), 2):
        echo = replace(plan.ev_set(source, destination, 4), format="ecmp", peer=plan.endpoint(source).address)
        back = [
            fabric.walk(destination, port, fabric.frame(destination, echo, port, path), source)[::-1]
            for port, path in product(range(echo.ports), range(echo.paths))
        ]
        assert back == fabric.spray(source, destination, 4)


@pytest.mark.parametrize(("version", "last"), [(6, "fd00:0:0:1ff::1ff"), (4, "10.7.253.255")])
def test_the_largest_fabric_has_addresses(version, last):
    plan = Plan(LeafSpine(1, 512, 1, 511), routing="ecmp", ip_version=version)
    address = plan.endpoint(512 * 511 - 1).address
    assert (str(address), address in plan.subnet(511), address in plan.hosts) == (last, True, True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"routing": "rip"}, "rip"),
        ({"ip_version": 4}, "must be 6 with srv6, not 4"),
        ({"routing": "ecmp", "ip_version": 5}, "4 or 6"),
        ({"routing": "structured", "srh": True}, "srh is only for the routing srv6"),
        ({"weights": {("p0.leaf0", "p0.spine0"): 1}}, "only for the routing ecmp"),
        ({"routing": "ecmp", "weights": {("p0.spine0", "p0.leaf0"): 1}}, "a leaf and then a spine"),
        ({"routing": "ecmp", "weights": {("p0.leaf0", "p0.spine0"): 101}}, "not 101"),
        ({"routing": "ecmp", "weights": {("p0.leaf1", "p0.spine0"): 0}}, "p0.leaf1 and the others"),
    ],
)
def test_impossible_plans_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Plan(LeafSpine(1, 2, 1, 2), **settings)


def test_the_widest_switch_that_runs_reaches_all_its_ports():
    plan = Plan(LeafSpine(1, 1, 0, 511))
    fabric = Fabric(plan)
    for host in range(1, 511):
        assert fabric.spray(0, host, 1) == [("p0.leaf0",)]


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
