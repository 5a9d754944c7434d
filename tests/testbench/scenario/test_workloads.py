"""Collectives, training, arrivals, waits, tenants and variants, before a run."""

import json
import re
from itertools import pairwise
from pathlib import Path
from statistics import fmean, pstdev

import pytest

from mrclab.errors import InputError
from mrclab.scenario import load, parse
from mrclab.scenario.document import Document

FABRIC = {"planes": 4, "leaves": 4, "spines": 4, "hosts_per_leaf": 4}
FLOW = {"from": "h0", "to": "h5", "size": "1MB"}
REDUCE = {"collective": "all_reduce", "size": "1MB"}
SIZES = [["1kB", "50%"], ["3kB", "90%"], ["100kB", "100%"]]
POISSON = {"pattern": "poisson", "load": "50%", "duration": "100us", "sizes": SIZES}
ROOT = Path(__file__).parents[3]


def scenario(*traffic, **sections):
    return parse({"fabric": FABRIC, "traffic": list(traffic)} | sections)


def test_arrivals_have_their_load_their_sizes_and_exponential_gaps():
    s = scenario(POISSON)
    sizes, starts = [flow.size_bytes for flow in s.flows()], [flow.start_ps for flow in s.flows()]
    assert len(sizes) > 5000
    assert 8 * sum(sizes) / 100e-6 == pytest.approx(0.5 * 16 * 400e9, rel=0.1)
    shares = [fmean(size <= limit for size in sizes) for limit in (999, 1000, 2000, 3000, 51_500, 100_000)]
    assert shares == pytest.approx([0, 0.5, 0.7, 0.9, 0.95, 1], abs=0.02)
    gaps = [later - earlier for earlier, later in pairwise(starts)]
    assert min(gaps) >= 0
    assert pstdev(gaps) == pytest.approx(fmean(gaps), rel=0.05)
    assert s.offered_loads == {"poisson": pytest.approx(8 * sum(sizes) / 100e-6 / (16 * 400e9))}


def test_each_arrival_has_a_qp_of_its_own_unless_the_entry_shares_them():
    s = scenario(POISSON)
    assert [pair.flows for pair in s.queue_pairs()] == [(flow,) for flow in s.flows()]
    assert parse(s.to_data()) == s
    for keys, qps in ({"qps": 1}, 1), ({"qps": 2}, 2), ({"depth": 4}, 1):
        shared = scenario(POISSON | keys)
        assert len(shared.queue_pairs()) == 16 * 15 * qps
        assert parse(shared.to_data()) == shared


@pytest.mark.parametrize("nic", [{}, {"qps": 64}])
def test_arrivals_beyond_the_nics_qps_take_those_that_were_used_longest_ago(nic):
    entry = {"pattern": "poisson", "load": "1%", "duration": "20ms", "size": 2000, "from": "h0", "to": "h1"}
    s = scenario(entry, FLOW, nic=nic)
    pool = nic.get("qps", 4096) - 1
    assert s.nic.qps == len(s.queue_pairs()) == pool + 1 < len(s.flows())
    assert [flow.qp for flow in s.flows()[:-1]] == [n % pool for n in range(len(s.flows()) - 1)]


def test_arrivals_load_the_side_with_fewer_hosts_whatever_the_planes_and_the_transport():
    def drawn(**sections):
        entry = {"pattern": "poisson", "load": 0.8, "duration": "100us", "size": 4000, "to": "h3"}
        return [(f.source, f.destination, f.start_ps) for f in scenario(entry, **sections).flows()]

    flows = drawn()
    assert len(flows) == pytest.approx(0.8 * 50_000 * 100 / 4000, rel=0.1)
    assert {flow[:2] for flow in flows} == {(n, 3) for n in range(16) if n != 3}
    assert flows == drawn(fabric=FABRIC | {"planes": 1, "link_rate": "400G"}, transport={"mtu": 1024})
    assert flows != drawn(seed=2)


def test_ordinals_count_over_entries_and_both_directions():
    s = scenario(FLOW | {"qps": 2}, {"from": "h5", "to": "h0", "size": 1}, FLOW | {"to": "h6"})
    assert [(pair.part, pair.ordinal) for pair in s.queue_pairs()] == [(0, 0), (1, 1), (0, 2), (0, 0)]
    assert [flow.qp for flow in s.flows()] == [0, 2, 3]


@pytest.mark.parametrize(
    ("keys", "connections", "qps"),
    [
        ({}, 16, 64),
        ({"algorithm": "halving-doubling"}, 16 * 4 // 2, 64),
        ({"collective": "all_to_all", "qps": 8}, 8 * 16 * 15 // 2, 128),
        ({"ranks": ["h9", "h2"]}, 1, 64),
    ],
)
def test_a_collective_connects_only_the_ranks_that_talk(keys, connections, qps):
    s = scenario(REDUCE | keys)
    assert (len(s.queue_pairs()), s.nic_config.qps, s.flows()) == (connections, qps, ())


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        (REDUCE | {"from": "h0"}, "0.from: a collective takes no 'from'"),
        (REDUCE | {"pattern": "shift", "by": 1}, "a shift takes no 'collective'"),
        (REDUCE | {"collective": "allreduce"}, "did you mean 'all_reduce'"),
        (REDUCE | {"ranks": "4"}, "no host '4'"),
        (REDUCE | {"ranks": ["h1"]}, "at least two hosts"),
        (REDUCE | {"ranks": ["h1", "H1"]}, "in the list twice"),
        (REDUCE | {"root": "h1"}, "0.root: all_reduce takes no 'root'"),
        (REDUCE | {"collective": "broadcast", "ranks": ["h0", "h1"], "root": "h2"}, "not among the ranks"),
        (REDUCE | {"size": "1GiB"}, "come to 16.0GiB, and the limit is 8GiB"),
        (REDUCE | {"count": 10_001}, "at most 10,000"),
        ({"collective": "all_gather"}, "needs 'size'"),
        ({"pattern": "training", "phases": [{"compute": "1us"}]}, "at least one phase with a 'collective'"),
        ({"pattern": "training", "phases": [REDUCE, {"size": 4}]}, "phases.1.size: a phase without a"),
        (POISSON | {"size": 1}, "exactly one of"),
        (POISSON | {"load": 50}, "at most 100%"),
        (POISSON | {"count": 2}, "poisson takes no 'count'"),
        (POISSON | {"duration": "1000s"}, "the limit is 250,000"),
        (POISSON | {"duration": "1ps"}, "no flow arrives"),
        (POISSON | {"sizes": [[1, "50%"], [2, "30%"], [3, 1]]}, "sizes.1: neither the sizes nor the shares"),
        (POISSON | {"sizes": [[1, "50%"]]}, "the last share must be 100%"),
        (POISSON | {"sizes": [[0, 1]]}, "no bytes"),
        (POISSON | {"from": "h1", "to": "h1"}, "cannot send to itself"),
        (FLOW | {"to": ["h1", "h2"]}, "several destinations"),
        (FLOW | {"after": "flwo"}, "no entry or flow 'flwo'; did you mean 'flow'"),
        (FLOW | {"count": 2, "after": "flow.0"}, "could never start: 'flow' waits for 'flow'"),
        (FLOW | {"tenant": "red"}, "list it under 'tenants'"),
    ],
)
def test_a_mistake_is_named(entry, says):
    with pytest.raises(InputError, match=re.escape(says)):
        scenario(entry)


def test_the_qps_of_an_entry_each_have_the_whole_gains_for_they_share_a_window():
    s = scenario(FLOW, FLOW | {"qps": 4}, FLOW | {"qps": 4, "tenant": "a"}, tenants={"a": None})
    lone, split, shared = (s.qp_attributes(s.queue_pairs()[flow.qp], 0, 1) for flow in s.flows())
    assert split.congestion == shared.congestion == lone.congestion
    assert not shared.own_context


def test_a_directed_fault_cannot_follow_a_split_flow():
    with pytest.raises(InputError, match="split over several QPs"):
        scenario(FLOW | {"qps": 2}, faults=[{"kind": "drop", "flow": "flow", "nth": 1}])


@pytest.mark.parametrize(
    "text", re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/traffic.md").read_text(), re.S)
)
def test_the_manuals_examples_load_and_survive_being_written(text):
    s = parse({"fabric": FABRIC} | Document(text, "manual").data)
    assert parse(json.loads(json.dumps(s.to_data()))) == s


VARIANTS = """\
fabric: {leaves: 2, hosts_per_leaf: 2}
traffic: [{from: h0, to: h3, size: 1MB}]
variants:
  plain:
  small: {transport.mtu: 1024, fabric: {planes: 2}, traffic: {0: {qps: 2}}}
  typo:
    transport.mtus: 1024
  narrow: {fabric.hosts_per_leaf: 1}
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("v.yaml").write_text(VARIANTS)
    return "v.yaml"


def test_a_variant_is_merged_in_before_the_command_line(file):
    assert load(file) == load(file, variant="plain")
    s = load(file, variant="small", overrides=["transport.mtu=512", "variants.small.seed=7"])
    assert (s.transport.mtu, s.fabric.planes, s.fabric.leaves, s.flows()[0].qps, s.seed) == (512, 2, 2, 2, 7)
    assert "variants" not in s.to_data()


@pytest.mark.parametrize(
    ("variant", "overrides", "says"),
    [
        ("typo", [], "v.yaml:7: variant typo: transport.mtus: unknown key; did you mean 'mtu'?"),
        ("narrow", [], "v.yaml:2: with variant narrow: traffic.0.to: there is no host 'h3'"),
        ("smal", [], "there is no variant 'smal'; did you mean 'small'?"),
        ("plain", ["variants={../up: {}}"], "a name has up to 64 letters"),
        ("plain", ["variants.PLAIN={}"], "in another case"),
        ("plain", ["variants=[a]"], "expected a mapping from names"),
    ],
)
def test_a_bad_variant_is_located(file, variant, overrides, says):
    with pytest.raises(InputError, match=re.escape(says)):
        load(file, variant=variant, overrides=overrides)
