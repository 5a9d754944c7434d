"""The flow files and topologies of ns-3's RDMA simulators."""

import random
from collections import Counter
from pathlib import Path

import pytest

from mrc_host.fabric import LeafSpine
from mrclab.errors import InputError
from mrclab.scenario.loader import Source

FLOWS = "2\n1 2 3 100 50000 2\n3 1 3 100 70000 2.00001\n"
STAR = "4 1 3\n0\n0 1 25Gbps 0.001ms 0\n0 2 25Gbps 1us 0\n0 3 25Gbps 1000ns 0.000000\n"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(flows=FLOWS, topology=STAR, **options):
    Path("flow.txt").write_text(flows)
    Path("topology.txt").write_text(topology)
    return Source.read("flow.txt", (), None, topo=Path("topology.txt"), **options).scenario()


def listed(switches, links):
    """`links` is such as '0-4 1-4'."""
    ends = [link.split("-") for link in links.split()]
    nodes = 1 + max(int(node) for pair in ends for node in pair)
    lines = [f"{nodes} {len(switches.split())} {len(ends)}", switches]
    return "\n".join([*lines, *(f"{a} {b} 100Gbps 1us 0" for a, b in ends)])


@pytest.mark.parametrize("flows", [FLOWS, FLOWS.replace(" 100 ", " "), FLOWS + "2 3 3 100 9 2\n\nA remark\n"])
def test_flows_find_their_hosts_in_the_topology(flows):
    notes = []
    scenario = read(flows, note=notes.append)
    found = [(flow.source, flow.destination, flow.size_bytes, flow.start_ps) for flow in scenario.flows()]
    assert found == [(0, 1, 50_000, 2 * 10**12), (2, 0, 70_000, 2_000_010 * 10**6)]
    assert (scenario.fabric.link_rate_bps, scenario.fabric.link_delay_ps) == (25 * 10**9, 10**6)
    assert "node 1 is h0" in notes[0] and "priority groups" in notes[-1]
    assert any("flow.txt:4: all from here on is ignored" in note for note in notes) == ("remark" in flows)


def test_with_a_fabric_of_ours_a_node_is_a_host():
    Path("flow.txt").write_text(FLOWS)
    Path("s.yaml").write_text("fabric: {leaves: 2, hosts_per_leaf: 2}\ntraffic: flow.txt\n")
    assert [flow.source for flow in Source.read("s.yaml", (), None).scenario().flows()] == [1, 3]


@pytest.mark.parametrize(
    "wiring",
    [
        LeafSpine(1, 3, 2, 2),
        LeafSpine(2, 2, 2, 2, spine_links=2),
        LeafSpine(1, 6, 6, 2, pods=3, cores=4, core_links=2),
    ],
)
def test_a_clos_is_found_under_any_numbering_and_keeps_its_lossy_links(wiring):
    draw = random.Random(1)
    names = [*(f"h{n}" for n in range(wiring.hosts)), *(switch.name for switch in wiring.switches)]
    node = dict(zip(names, draw.sample(range(len(names)), len(names)), strict=True))
    links = [f"{node[link.a.node]} {node[link.b.node]} 100Gbps 1us 0.01" for link in wiring.links]
    draw.shuffle(links)
    switches = " ".join(str(node[switch.name]) for switch in wiring.switches)
    topology = "\n".join([f"{len(names)} {len(wiring.switches)} {len(links)}", switches, *links])
    others = range(1, wiring.hosts)
    flows = "\n".join([str(len(others)), *(f"{node['h0']} {node[f'h{n}']} 3 9 0" for n in others)])

    scenario = read(flows, topology)
    assert scenario.topology == wiring
    hops = [wiring.hops(flow.source, flow.destination) for flow in scenario.flows()]
    assert hops == [wiring.hops(0, n) for n in others]
    lossy = Counter(frozenset(fault["link"][:2]) for fault in scenario.to_data()["faults"])
    assert lossy == Counter(frozenset((link.a.node, link.b.node)) for link in wiring.links)


@pytest.mark.parametrize(
    ("topology", "says"),
    [
        (listed("2 3", "0-2 1-3 2-3"), "nodes 2 and 3 are linked, and both are leaves"),
        (listed("3 4 5", "0-3 1-3 2-4 3-5 4-5"), r"switch 3 has 2 host\(s\) and switch 4 has 1"),
        (listed("2 3 4", "0-2 0-3 1-2 1-3 2-4 3-4"), "host 0 has 2 links"),
        (
            listed("2 3 4 5", "0-2 1-3 2-4 2-5 3-4"),
            "switch 2 is linked up to 2 .* switch 3 is linked up to 1",
        ),
        (listed("2 3 4 5 6", "0-2 1-3 2-4 2-5 3-5 3-6"), "share some switches above them, but not all"),
        (listed("2 3 4 5", "0-2 1-2 2-3 3-4 4-5"), "switch 5 is above the third tier"),
        (STAR.replace("0 2 25", "0 2 40"), "line 3 has 25Gbps and the link on line 4 has 40Gbps"),
        (STAR.replace("4 1 3", "5 1 3"), "node 4 has no link"),
        (STAR.replace("4 1 3", "4 1 4"), "topology.txt:1: this promises 4 links, but the file has 3"),
        (STAR.replace("4 1 3", "4 2 3"), "topology.txt:3: line 1 promises 2 switches"),
    ],
)
def test_a_topology_that_cannot_be_built_says_why(topology, says):
    with pytest.raises(InputError, match=says):
        read(topology=topology)


@pytest.mark.parametrize(
    ("flows", "says"),
    [
        (FLOWS.replace("2\n", "3\n", 1), "flow.txt:1: this promises 3 flows, but the file has 2"),
        (FLOWS.replace("1 2 3", "0 2 3"), "flow.txt:2: node 0 is a switch"),
        (FLOWS.replace("100 70000", "70000"), "flow.txt:3: expected .* on all lines alike"),
        ("1\n1 2 3 1000 2.0 9.5\n", "flow.txt:2: this looks like ns3-rdma's"),
        ("1\n1 2 3 1000 2 10\n", "flow.txt:2: this looks like ns3-rdma's"),
    ],
)
def test_a_flow_file_that_is_wrong_or_open(flows, says):
    with pytest.raises(InputError, match=says):
        read(flows)
