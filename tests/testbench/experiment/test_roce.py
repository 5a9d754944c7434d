"""RoCE in whole fabrics, alone and beside MRC."""

from statistics import median

import pytest

from mrclab.errors import InputError
from mrclab.scenario import parse
from tests.testbench.experiment.runs import deliver, describe, flow

INCAST = {"pattern": "incast", "to": "h0", "size": "700kB"}


def roce(*traffic, fabric=(), faults=(), **transport):
    keys = {"traffic": list(traffic), "faults": list(faults), "transport": {"kind": "roce"} | transport}
    return describe("100g", fabric=fabric, **keys)


def counted(results, name):
    return sum(counters.get(name, 0) for counters in results.nics.values())


def test_one_flow_fills_its_link_on_one_path():
    results = deliver(roce(flow("4MB")))
    assert results.flows[0].goodput_gbps > 95
    spines = [counters for name, counters in results.switches.items() if "spine" in name]
    assert sum(counters.get("port0_rx_bytes", 0) > 0 for counters in spines) == 1


def test_pfc_alone_loses_nothing_and_without_it_packets_are_dropped():
    shallow = {"lossless_ecn_max": "100kB"}
    paused = deliver(roce(INCAST, fabric=shallow, congestion="none"))
    assert (paused.totals.dropped, paused.totals.retransmits) == (0, 0)
    assert counted(paused, "pauses_received") > 0
    lossy = deliver(roce(INCAST, fabric=shallow | {"pfc": False}, congestion="none"))
    assert lossy.totals.retransmits > lossy.totals.dropped > 0


def test_dcqcn_keeps_the_link_busy_without_pauses_at_the_senders():
    runs = [deliver(roce(INCAST | {"size": "2MB"}) | {"seed": seed}) for seed in (1, 2, 3)]
    for results in runs:
        assert counted(results, "cnps_received") == counted(results, "cnps_sent") > 0
        assert counted(results, "pauses_received") == 0
    # Marks fall by chance, and now and then leave one sender far behind.
    assert 3 * 2_000_000 * 8 / median(results.finish_us for results in runs) / 1000 > 85


@pytest.mark.parametrize("routing", ["srv6", "adaptive"])
def test_both_transports_share_a_link(routing):
    traffic = flow("1MB", "h0"), flow("1MB", "h1", transport={"kind": "mrc"})
    results = deliver(roce(*traffic, fabric={"routing": routing}))
    assert results.flows[0].retransmits == 0
    assert min(each.goodput_gbps for each in results.flows) > 33


@pytest.mark.parametrize("mtu", [256, 4096])
def test_every_byte_arrives_once_through_loss_and_reordering(mtu):
    odd = {"count": 6, "source_offset": 3, "destination_offset": 61, "qps": 2}
    faults = [
        {"kind": "loss", "probability": "1%", "opcode": "any"},
        {"kind": "duplicate", "probability": "1%", "opcode": "any"},
        {"kind": "delay", "probability": "1%", "opcode": "any", "delay": "3us"},
    ]
    traffic = flow(20 * mtu + 1, **odd), flow(9 * mtu - 2, "h2", "h0", **odd)
    results = deliver(roce(*traffic, faults=faults, mtu=mtu, initial_psn=0xFFFFE0))
    assert results.totals.retransmits > results.totals.lost > 0


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"transport": {"kind": "roce", "congestion": "nscc"}}, "roce has dcqcn or none"),
        ({"transport": {"kind": "roce", "dcqcn": {"g": 0.3}}}, "power of two"),
        ({"nic": {"roce": False}}, "needs a NIC that has it"),
    ],
)
def test_settings_that_cannot_hold_are_refused(change, complaint):
    with pytest.raises(InputError, match=complaint):
        parse(roce(flow(1)) | change)
