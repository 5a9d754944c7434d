"""Directed faults, on the real NIC and the real switch."""

import pytest

from tests.testbench.experiment.runs import deliver, describe, flow

TRAFFIC = [flow("200kB", id="a"), flow("200kB", "h1", "h3", id="b")]
FAULTS = [
    {"kind": "drop", "flow": "a", "psn": [3, -1], "resend": False},
    {"kind": "drop", "flow": "a", "opcode": "sack", "nth": 3},
    {"kind": "trim", "flow": "a", "psn": 7, "nth": 1},
    {"kind": "trim", "host": "h2", "psn": 9, "flow": "a", "nth": 1},
    {"kind": "mark", "flow": "a", "nth": "20-22"},
    {"kind": "duplicate", "flow": "a", "psn": 1, "nth": 1},
    {"kind": "drop", "flow": "b", "opcode": "nack"},
    *({"kind": "delay", "delay": "1us", "plane": n, "flow": "a", "psn": "10..17"} for n in range(4)),
]


@pytest.mark.parametrize(
    "fabric", [{}, {"srh": True}, {"routing": "structured"}, {"routing": "ecmp", "ip": "ipv4"}], ids=str
)
def test_each_kind_hits_only_its_packets_in_every_framing(fabric):
    results = deliver(describe(fabric=fabric, traffic=TRAFFIC, faults=FAULTS))
    hits = [fault.hits for fault in results.faults]
    assert hits[:7] == [2, 1, 1, 1, 3, 1, 0]
    assert sum(hits[7:]) == 8, "once each, though they cross four of a plane's links"
    totals = results.totals
    assert (totals.lost, totals.trimmed, totals.ecn_marked, totals.duplicates) == (2, 2, 3, 1)
    assert [each.retransmits for each in results.flows] == [4, 0]


def test_threads_change_nothing():
    data = describe(traffic=TRAFFIC, faults=[{"kind": "loss", "opcode": "any", "probability": "5%"}])
    one, three = (deliver(data, threads=threads) for threads in (1, 3))
    assert (one.flows, one.faults) == (three.flows, three.faults)
    assert one.faults[0].hits > 2


def test_holes_that_no_bitmap_will_show_again_are_not_repaired_one_by_one():
    """The SACKs that showed them are lost, and the responder's bitmap only moves on (7.5.2.2)."""
    transport = {"mtu": 256, "congestion": "none", "window": "1MB"}
    faults = [
        {"kind": "drop", "flow": "a", "psn": "0..399", "resend": False, "probability": "50%"},
        {"kind": "drop", "opcode": "sack", "nth": "1..45"},
    ]
    results = deliver(describe("100g", transport=transport, traffic=[flow(500 * 256, id="a")], faults=faults))
    (sent,) = results.flows
    assert 150 < results.totals.lost <= sent.retransmits <= 400
    assert sent.finish_us < 20 * results.base_rtt_us and sent.timeouts == 0


def test_a_reminder_leaves_a_path_that_died_between_the_sack_and_the_ack():
    """No packet is missing, so no loss tells of that path; and resends keep to the last that worked."""
    lost = 0
    for spine in range(2):
        faults = [
            {"kind": "drop", "opcode": "ack", "nth": 1},
            {"kind": "down", "switch": f"p0.spine{spine}", "at": "30us"},
        ]
        keys = {"transport": {"tail_probes": 0}, "traffic": [flow(100)], "faults": faults}
        results = deliver(describe(fabric={"planes": 1, "spines": 2}, **keys))
        assert results.flows[0].timeouts <= 6
        lost += results.faults[1].lost
    assert 1 <= lost <= 4
