"""The largest NIC. One build has every parameter at its most, because each build takes minutes."""

from tests.testbench.experiment.runs import deliver, describe, flow

LARGEST = {"profile": "800g", "qps": 1024, "window": 4096, "mtu": 8192, "regions": 1024}


def largest(traffic, *, delay="1us", **keys):
    return describe(fabric={"planes": 8, "link_delay": delay}, traffic=traffic, **keys) | {"nic": LARGEST}


def test_jumbo_packets_fill_eight_ports():
    (result,) = deliver(largest([flow(8192 * 4000 + 1, source_offset=7)], transport={"mtu": 8192})).flows
    assert result.packets == 4001
    assert result.goodput_gbps > 0.97 * 800 * 8192 / (8192 + 162)


def test_a_window_of_4096_packets_fills_a_long_path_and_recovers_its_losses():
    """The round trip holds about 3,900 packets."""
    results = deliver(largest([flow("32MB")], delay="20us"))
    assert results.flows[0].finish_us < 3.1 * results.base_rtt_us
    loss = {"plane": 0, "kind": "loss", "probability": "1%"}
    results = deliver(largest([flow("32MB")], delay="20us", faults=[loss]))
    assert results.totals.retransmits == results.totals.lost > 0
    assert results.flows[0].timeouts == 0


def test_1024_qps():
    results = deliver(largest([flow(9000)] * 1024))
    assert results.nics["h2"]["packets_placed"] == 3 * 1024
