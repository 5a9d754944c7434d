"""What an operator does to a running fabric."""

import pytest

from mrclab.errors import InputError
from mrclab.scenario import parse
from tests.testbench.experiment.runs import deliver, describe, flow

SPINE = {"switch": "p0.spine1"}


def operated(*actions, traffic=None, fabric=(), **keys):
    fabric = {"planes": 2, "link_rate": "50Gbps"} | dict(fabric)
    keys |= {"traffic": traffic or [flow("3MB")], "actions": list(actions), "telemetry": {"period": "10us"}}
    return describe("100g", fabric=fabric, **keys)


def packets(results, plane, spine, since_us=0, until_us=10**6):
    """The full ones that have gone through a spine, by its own counter."""
    ports, samples = results.recording.ports, results.recording.samples
    start_us = samples["start_ns"][ports["sample"]] / 1000
    own = ports[(ports["switch"] == 6 * plane + 2 + spine) & (start_us >= since_us) & (start_us < until_us)]
    return own["rx_bytes"].sum() // 4234


@pytest.mark.parametrize("selection", ["skip", "reps"])
@pytest.mark.parametrize("place", [SPINE, {"link": ["p0.spine1", "p0.leaf1"]}, {"plane": 0, "path": 1}])
def test_a_denied_path_is_left_until_it_is_allowed(place, selection):
    actions = {"kind": "deny", "at": "30us"} | place, {"kind": "allow", "at": "80us"} | place
    results = deliver(operated(*actions, traffic=[flow("2MB")], transport={"selection": selection}))
    assert packets(results, 0, 1, 0, 30) > 4
    assert packets(results, 0, 1, 40, 80) == 0
    assert packets(results, 0, 1, 80) > 15
    assert results.totals.retransmits == 0


@pytest.mark.parametrize("selection", ["oblivious", "reps"])
def test_a_path_gets_the_share_of_its_weight_until_the_load_is_rebalanced(selection):
    actions = {"kind": "weight", "weight": "25%"} | SPINE, {"kind": "rebalance", "at": "300us"}
    results = deliver(operated(*actions, traffic=[flow("5MB")], transport={"selection": selection}))
    light, *others = (packets(results, 0, spine, 0, 300) for spine in (1, 0, 2, 3))
    assert 0.15 < 3 * light / sum(others) < 0.35
    even = [packets(results, 0, spine, 310) for spine in range(4)]
    assert min(even) > 0.8 * max(even)
    assert results.flows[0].goodput_gbps > 90


def test_a_weight_on_all_paths_slows_nothing():
    light = [{"kind": "weight", "weight": "6.25%", "plane": plane} for plane in (0, 1)]
    assert deliver(operated(*light)).flows[0].goodput_gbps > 90


def test_a_plane_is_drained_taken_down_and_brought_back_without_a_loss():
    actions = {"kind": "drain", "plane": 1, "at": "20us"}, {"kind": "restore", "plane": 1, "at": "90us"}
    keys = {
        "traffic": [{"pattern": "permutation", "size": "1MB"}, {"collective": "all_reduce", "size": "400kB"}],
        "faults": [{"kind": "down", "plane": 1, "at": "50us", "until": "80us"}],
    }
    results = deliver(operated(*actions, **keys))
    assert (results.totals.lost, results.totals.dropped, results.totals.duplicates) == (0, 0, 0)
    assert (
        results.totals.retransmits == results.totals.trimmed
    )  # two flows may meet on the plane that is left
    assert sum(packets(results, 1, spine, 100) for spine in range(4)) > 20


def test_an_action_can_be_for_one_host():
    traffic = [flow("200kB", "h0", "h2"), flow("200kB", "h1", "h3")]
    evs = deliver(operated({"kind": "deny", "plane": 0, "host": "h1"}, traffic=traffic)).recording.evs
    assert [evs[(evs["connection"] == end) & (evs["port"] == 0)]["sent"].sum() > 0 for end in (0, 2)] == [
        1,
        0,
    ]


def test_actions_survive_the_round_trip_through_results():
    described = parse(operated({"kind": "weight", "weight": 0.5, "link": ["h0", "p1.leaf0"], "at": "1us"}))
    assert parse(described.to_data()) == described
    assert str(described.actions[0]) == "weight h0 <-> p1.leaf0 to 50% at 1us"


@pytest.mark.parametrize(
    ("action", "keys", "complaint"),
    [
        ({"kind": "deny"}, {}, "exactly one of"),
        ({"kind": "deny", "path": 1} | SPINE, {}, "within a 'plane'"),
        ({"kind": "drain"} | SPINE, {}, "takes no 'switch'"),
        ({"kind": "drain", "plane": 2}, {}, "no plane 2"),
        ({"kind": "deny", "plane": 0, "path": 4}, {}, "no path 4"),
        ({"kind": "weight", "weight": "1%"} | SPINE, {}, "deny the path"),
        ({"kind": "deny", "link": ["h0", "p0.leaf1"]}, {}, "no link from h0"),
        ({"kind": "deny"} | SPINE, {"fabric": {"routing": "ecmp"}}, "cannot know"),
        ({"kind": "drain", "plane": 0}, {"transport": {"paths": 1}}, "no plane to send on"),
        ({"kind": "drain", "plane": 0}, {"transport": {"kind": "roce"}}, "cannot leave its plane"),
    ],
)
def test_an_action_that_cannot_be_done_is_refused(action, keys, complaint):
    with pytest.raises(InputError, match=complaint):
        parse(operated(action, **keys))
