"""Flows that compete for a link."""

import pytest

from tests.testbench.experiment.runs import deliver, describe, flow

CLOS = {"leaves": 4, "hosts_per_leaf": 4}


def incast(size, **transport):
    traffic = [{"pattern": "incast", "to": "h0", "size": size}]
    return deliver(describe("100g", fabric=CLOS, traffic=traffic, transport=transport))


def last(results):
    return max(each.finish_us for each in results.flows)


@pytest.mark.parametrize("options", [{}, {"timestamps": True, "service_time": True, "dynamic_mpr": True}])
def test_nscc_keeps_an_incast_s_link_busy_and_stops_its_trims(options):
    results = incast("600kB", **options)
    assert 15 * 600_000 * 8 / last(results) / 1000 > 0.92 * 96.2
    assert results.totals.trimmed < 0.35 * sum(each.packets for each in results.flows)


def test_a_fixed_window_goes_on_being_trimmed():
    assert incast("300kB", congestion="none").totals.trimmed > 3 * incast("300kB").totals.trimmed


def test_each_selection_spares_a_slow_uplink_more_than_the_last():
    def slow_share(selection):
        results = deliver(
            describe(
                "100g",
                fabric={"hosts_per_leaf": 4},
                traffic=[flow("2MB", f"h{host}", f"h{host + 4}") for host in range(4)],
                faults=[{"link": ["p0.leaf0", "p0.spine0"], "kind": "slow", "rate": "25Gbps"}],
                transport={"selection": selection},
            )
        )
        carried = [results.switches[f"p0.spine{spine}"]["port1_tx_packets"] for spine in range(4)]
        return carried[0] / sum(carried)

    oblivious, skip, reps = map(slow_share, ("oblivious", "skip", "reps"))
    assert oblivious > skip > reps
    assert reps < 0.13


def test_a_receiver_that_is_slower_than_its_links_slows_its_senders():
    def overruns(size, **transport):
        traffic = [{"pattern": "incast", "to": "h0", "from": ["h2", "h3"], "size": size}]
        results = deliver(describe("100g", fabric={"planes": 4}, traffic=traffic, transport=transport))
        return results.nics["h0"].get("shell_drop_receive", 0)

    first_burst = overruns("2MB")
    assert overruns("12MB") < 1.2 * first_burst < overruns("12MB", flow_control=False)
