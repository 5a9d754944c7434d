"""Writes on a healthy fabric."""

import pytest
from scapy.utils import rdpcap

from benchmarks import icrc
from mrc_rtl.config import MTUS, PROFILES
from mrc_rtl.layouts.wire import ENDPOINT_OPERATIONS, IMMEDIATES, Opcode
from tests.testbench.experiment.runs import FABRICS, deliver, describe, flow


@pytest.mark.parametrize(
    ("profile", "mtu"),
    [(profile, mtu) for profile in FABRICS for mtu in MTUS if mtu <= PROFILES[profile].config.mtu],
)
def test_sizes_around_the_mtu_at_odd_alignments(profile, mtu):
    sizes = [0, 1, 5, mtu - 1, mtu, mtu + 1, 3 * mtu - 2, 3 * mtu, 9 * mtu + 3]
    traffic = [
        flow(size, source_offset=(4093 + 37 * index) % 4096, destination_offset=(4095 - 59 * index))
        for index, size in enumerate(sizes)
    ]
    results = deliver(describe(profile, traffic=traffic, transport={"mtu": mtu}))
    assert [each.packets for each in results.flows] == [max(1, -(-size // mtu)) for size in sizes]
    assert results.totals.retransmits == 0


@pytest.mark.parametrize("profile", FABRICS)
def test_one_flow_fills_its_links(profile):
    size, gbps = {"fpga": ("1MB", 2 * 1024 / 1186), "100g": ("8MB", 96.2), "400g": ("32MB", 384.8)}[profile]
    (result,) = deliver(describe(profile, traffic=[flow(size)])).flows
    assert 0.98 * gbps < result.goodput_gbps < gbps
    assert result.retransmits == 0


def test_a_flow_is_sprayed_evenly_over_every_path():
    results = deliver(describe(traffic=[flow(4096 * 320)], transport={"scout_every": 0}))
    carried = [
        results.switches[f"p{plane}.spine{spine}"]["port1_tx_packets"]
        for plane in range(4)
        for spine in range(4)
    ]
    assert sum(carried) == 320
    assert max(carried) - min(carried) <= 1


def test_a_qp_has_256_paths():
    results = deliver(describe(fabric={"spines": 64}, traffic=[flow(4096 * 300)]))
    spines = [counters for name, counters in results.switches.items() if "spine" in name]
    assert sum("port1_tx_packets" in counters for counters in spines) == 256


def test_requests_on_one_qp_complete_in_order_although_they_arrive_out_of_it():
    late = {"plane": 0, "kind": "delay", "delay": "1us"}
    flows = deliver(describe(traffic=[flow(5000, count=100)], faults=[late])).flows
    delivered, finished = [each.delivered_us for each in flows], [each.finish_us for each in flows]
    assert delivered != sorted(delivered)
    assert finished == sorted(finished)


def test_qps_share_a_nic_evenly_and_none_times_out_while_it_waits():
    results = deliver(describe("100g", traffic=[flow("200kB")] * 60))
    finished = [each.finish_us for each in results.flows[1:]]  # the first has the NIC to itself at first
    assert min(finished) > 0.95 * max(finished)
    assert sum(each.timeouts for each in results.flows) == 0


def test_all_to_all_with_traffic_in_both_directions():
    results = deliver(describe(traffic=[{"pattern": "all_to_all", "size": "500kB"}]))
    assert len(results.flows) == 12
    assert results.totals.duplicates == 0


def test_flows_start_when_they_are_due():
    early, late = deliver(describe(traffic=[flow(100, at="3us"), flow(100, at="20ms")])).flows
    assert (early.start_us, late.start_us) == (3, 20_000)
    assert late.finish_us - late.start_us == pytest.approx(early.finish_us - early.start_us, abs=0.03)


def test_scapy_agrees_with_every_icrc(tmp_path):
    deliver(icrc.SCENARIO, captures=tmp_path)
    opcodes = set(Opcode) - {*IMMEDIATES, *ENDPOINT_OPERATIONS}  # the benches hold the others
    assert set(icrc.compare(tmp_path / "h0.pcapng")) == {(opcode, True) for opcode in opcodes}


def test_time_zero_relates_a_capture_to_the_results(tmp_path):
    results = deliver(describe(traffic=[flow(100, at="30us")]), captures=tmp_path)
    sent, *_, acknowledged = (float(frame.time) * 1e6 for frame in rdpcap(str(tmp_path / "h0.pcapng")))
    zero, [only] = results.run.time_zero_us, results.flows
    assert zero > 0
    assert only.start_us < sent - zero < only.delivered_us
    assert only.finish_us - 1 < acknowledged - zero < only.finish_us
