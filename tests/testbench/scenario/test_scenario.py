"""Defaults, traffic and faults."""

import json

import pytest

from mrclab.scenario import Fabric, parse
from mrclab.scenario.fields import Given, validated
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.resolution import check_runnable, resolve
from mrclab.scenario.schema.file import ScenarioFile

FABRIC = {"planes": 4, "leaves": 4, "spines": 4, "hosts_per_leaf": 4}
FLOW = {"from": "h0", "to": "h5", "size": "1MB"}


def scenario(*traffic, fabric=(), **sections):
    return parse({"fabric": FABRIC | dict(fabric), "traffic": list(traffic or [FLOW]), **sections})


def pairs(*traffic, **sections):
    return [(flow.source, flow.destination) for flow in scenario(*traffic, **sections).flows()]


def test_defaults_follow_from_the_round_trip():
    s = scenario()
    # Each of 4 links carries 4258 B out and 178 B back at 80 ps a byte, and takes 1 us each way.
    assert s.base_rtt_ps == 4 * (4436 * 80 + 2_000_000) == 9_419_520
    assert s.fabric.queue_bytes == s.fabric.trimmed_queue_bytes == s.base_rtt_ps // 80
    assert (s.fabric.ecn_min_bytes, s.fabric.ecn_max_bytes) == (23_548, 94_195)
    loaded = s.base_rtt_ps + 1_000_000 + 150 * 2000
    assert s.transport.window_bytes == 1.5 * 4 * loaded / 80
    assert (s.transport.reorder_ps, s.transport.probe_period_ps) == (loaded, 2 * loaded)
    assert (s.transport.timeout_exponent, s.transport.timeout_ps) == (6, 65_536_000)
    assert scenario(fabric={"trimming": False}).fabric.queue_bytes == 5 * s.fabric.queue_bytes


def test_a_nearer_peer_gets_a_smaller_window_but_the_same_target():
    s = scenario(traffic=[{"from": "h0", "to": to, "size": 1} for to in ("h1", "h15")])
    near, far = (s.qp_settings(pair, 4)["congestion"] for pair in s.queue_pairs())
    assert far.base_rtt - near.base_rtt == pytest.approx(s.base_rtt_ps / 2000, abs=1)
    assert far.max_cwnd == s.transport.window_bytes > near.max_cwnd
    assert far.target_delay == near.target_delay == 3 * far.base_rtt // 4


@pytest.mark.parametrize("planes", [1, 2])
def test_slow_links_get_a_window_for_the_queues_of_each_plane(planes):
    s = scenario(fabric={"planes": planes, "link_rate": "1Gbps"}, transport={"mtu": 1024})
    assert s.transport.window_bytes == planes * 16 * (1024 + 84)


def test_a_jumbo_mtu_is_only_had_by_asking():
    assert scenario(nic={"mtu": 8192}).transport.mtu == 4096
    assert scenario(transport={"mtu": 8192}).nic_config.mtu == 8192


def test_one_leaf_has_one_switch_on_the_path():
    s = scenario(fabric={"leaves": 1, "spines": None, "hosts_per_leaf": 6, "switch_latency": "300ns"})
    assert s.topology.spines == 0
    assert s.base_rtt_ps == 2 * (4436 * 80 + 2_000_000) + 600_000


@pytest.mark.parametrize(("timeout", "exponent"), [("1ns", 0), ("65.536us", 6), ("65.537us", 7), ("17s", 24)])
def test_a_given_timeout_is_rounded_up(timeout, exponent):
    assert scenario(transport={"timeout": timeout}).transport.timeout_exponent == exponent


def test_defaults_stay_within_what_the_nic_holds_on_a_very_long_link():
    transport = scenario(fabric={"link_delay": "1s"}).transport
    assert (transport.window_bytes, transport.timeout_exponent) == (2**26 - 1, 24)
    assert (transport.reorder_ps, transport.base_rtt_ps) == (2 * 10**9, 8 * 10**9)


@pytest.mark.parametrize(
    ("planes", "rate", "mtu", "profile", "ports"),
    [
        (2, "1G", None, "fpga", 2),
        (2, "1G", 4096, "100g", 8),
        (4, "100M", None, "100g", 8),
        (1, "100G", None, "100g", 8),
        (4, "100G", None, "400g", 8),
        (12, "25G", None, "400g", 16),
    ],
)
def test_the_smallest_profile_is_chosen(planes, rate, mtu, profile, ports):
    s = scenario(fabric={"planes": planes, "link_rate": rate}, transport={"mtu": mtu})
    assert (s.to_data()["nic"]["profile"], s.nic_config.ports) == (profile, ports)


def test_a_named_profile_may_be_slow_and_grows_to_hold_the_traffic():
    s = scenario({"pattern": "all_to_all", "size": 1, "count": 3}, nic={"profile": "fpga", "clock": "50MHz"})
    assert (s.nic_config.ports, s.nic_config.qps, s.nic_config.regions) == (4, 32, 128)
    assert (s.clock_hz, s.transport.mtu) == (50_000_000, 1024)


def test_an_entry_merges_its_transport_over_the_top_level():
    plain, own = scenario(FLOW, FLOW | {"transport": {"mtu": 256}}, transport={"paths": 8}).flows()
    assert (plain.transport.mtu, plain.transport.paths, plain.transport.sack_threshold_bytes) == (
        4096,
        8,
        16384,
    )
    assert (own.transport.mtu, own.transport.paths, own.transport.sack_threshold_bytes) == (256, 8, 6144)


def test_a_permutation_depends_only_on_the_seed_and_sends_no_host_to_itself():
    entry = {"pattern": "permutation", "size": 1}
    drawn = [pairs(entry, seed=seed) for seed in range(20)]
    for permutation in drawn:
        assert sorted(to for _, to in permutation) == list(range(16))
        assert all(source != to for source, to in permutation)
    assert len(set(map(tuple, drawn))) == 20
    assert pairs(entry, seed=3, fabric={"planes": 1}, transport={"initial_psn": 0}) == drawn[3]


def test_the_other_patterns():
    assert pairs({"pattern": "incast", "to": "h2", "size": 1}) == [(n, 2) for n in range(16) if n != 2]
    assert pairs({"pattern": "incast", "from": ["h7", "h1"], "to": "h2", "size": 1}) == [(7, 2), (1, 2)]
    assert pairs({"pattern": "shift", "by": -1, "size": 1})[:2] == [(0, 15), (1, 0)]
    assert len(set(pairs({"pattern": "all_to_all", "size": 1}))) == 16 * 15


def test_count_shares_one_qp():
    s = scenario(FLOW | {"id": "burst", "count": 2, "transport": {"initial_psn": "0xfffffe"}}, FLOW, FLOW)
    assert [(f.id, f.qp) for f in s.flows()] == [("burst.0", 0), ("burst.1", 0), ("flow1", 1), ("flow2", 2)]
    fixed, one, other = (pair.initial_psn for pair in s.queue_pairs())
    assert fixed == 0xFFFFFE
    assert one != other


def test_faults_cover_directed_links():
    both, one, switch, plane = scenario(
        faults=[
            {"link": ["p0.spine1", "p0.leaf0"], "kind": "down", "at": "5us", "until": "6us"},
            {"link": ["h5", "p1.leaf1"], "kind": "loss", "probability": "1%", "one_way": True},
            {"switch": "p3.leaf2", "kind": "delay", "delay": "2us"},
            {"plane": 2, "kind": "slow", "rate": "25G"},
        ]
    ).link_faults()
    assert both.links == (("p0.spine1", "p0.leaf0"), ("p0.leaf0", "p0.spine1"))
    assert (both.at_ps, both.until_ps) == (5 * 10**6, 6 * 10**6)
    assert (one.links, one.probability) == ((("h5", "p1.leaf1"),), 0.01)
    ends = {f"h{n}" for n in range(8, 12)} | {f"p3.spine{n}" for n in range(4)}
    assert set(switch.links) == {link for end in ends for link in ((end, "p3.leaf2"), ("p3.leaf2", end))}
    assert (switch.delay_ps, switch.probability) == (2 * 10**6, 1)
    assert (len(set(plane.links)), plane.rate_bps) == (2 * (16 + 16), 25 * 10**9)
    assert all(node.startswith(("h", "p2.")) for link in plane.links for node in link)


def test_the_written_form_gives_the_same_scenario():
    s = scenario(
        {"pattern": "permutation", "size": "1.5KiB", "source_offset": 3, "transport": {"mtu": 512}},
        {"pattern": "incast", "from": ["h1", "h2"], "to": "h0", "size": 0, "count": 70, "at": "1.5us"},
        fabric={"link_rate": "33.3G", "ecn_max": "1kB"},
        faults=[
            {"plane": 0, "kind": "corrupt", "probability": 1 / 3},
            {"switch": "p0.leaf0", "kind": "down"},
        ],
    )
    data = json.loads(json.dumps(s.to_data()))
    assert parse(data) == s
    assert parse(data).to_data() == data


@pytest.mark.parametrize(
    "sections",
    [{}, {"host": {"memory_latency": "5us"}}, {"transport": {"kind": "roce", "mtu": 8192, "gain": 2}}],
)
def test_without_traffic_the_hardware_is_that_of_the_least_flow(sections):
    bare, least = parse({"fabric": FABRIC, **sections}), scenario(FLOW | {"size": 0}, **sections)
    assert bare.flows() == bare.queue_pairs() == ()
    assert bare.to_data() == least.to_data() | {"traffic": []}
    assert (bare.base_rtt_ps, bare.notes) == (least.base_rtt_ps, least.notes)
    assert parse(bare.to_data()) == bare


@pytest.mark.parametrize(
    ("sections", "message"), [({}, "'traffic' is required"), ({"traffic": []}, "at least one entry")]
)
def test_a_run_needs_traffic(sections, message):
    file = validated(ScenarioFile, {"fabric": FABRIC, **sections})
    with pytest.raises(Invalid, match=message):
        check_runnable(file, resolve(file).topology)


def test_a_section_with_an_open_key_is_not_complete():
    given = validated(Fabric[Given], {"leaves": 2, "hosts_per_leaf": 2})
    assert given.spines is None
    with pytest.raises(AssertionError, match=r"Fabric\.cores"):
        Fabric.completed(given, {"spines": 2})
