"""What other people's equipment asks of the NIC, in whole fabrics."""

from dataclasses import replace

import pytest
from scapy.layers.inet6 import UDP
from scapy.utils import rdpcap

from mrc_host.verbs import Roce
from mrclab.cluster import Cluster
from mrclab.packets import EndpointResponse, decode
from mrclab.scenario import parse
from tests.hostsw.pair import FABRIC, Pair
from tests.testbench.experiment.runs import describe, flow, run


@pytest.mark.parametrize(
    ("size", "linear", "exponential", "selected"),
    [("4kB", 1, 1, {}), ("4kB", 7, 7, {}), ("200kB", 2, 3, {}), ("200kB", 2, 3, {"flow": "a", "psn": 5})],
)
def test_endless_trims_end_a_qp_when_its_timeouts_would(size, linear, exponential, selected):
    trims = {"link": ["p0.leaf1", "h2"], "kind": "trim", "one_way": True} | selected
    transport = {"linear_retries": linear, "exponential_retries": exponential}
    data = describe("100g", traffic=[flow(size, id="a")], transport=transport, faults=[trims])
    (result,) = run(data).flows
    timeout_us = parse(data).queue_pairs()[0].transport.timeout_ps / 1e6
    span_us = timeout_us * (1 + linear + sum(2 << retry for retry in range(exponential)))
    assert result.status == "qp_error"
    assert 0.5 * span_us < result.finish_us < 1.5 * span_us


def test_each_port_has_its_macs_and_each_transport_its_udp_port(tmp_path):
    with Cluster(fabric=FABRIC, nic={"roce": True, "tenants": 16}, captures=tmp_path) as cluster:
        pair, plan = Pair(cluster, udp_port=4971, p_key=0x8123), cluster.plan
        roce = Roce.for_link(50 * 10**9)
        near, far = ({"evs": plan.single_path(peer, 50_000), "roce": roce} for peer in (1, 0))
        for sender, _ in (pair.connect(far={"sack_threshold_bytes": 0}), pair.connect(far=far, **near)):
            pair.transfer(sender, 40_000)
    frames = rdpcap(str(tmp_path / "h0.pcapng"))
    assert {(bytes(each[UDP].payload)[0] >= 0xC0, each[UDP].dport) for each in frames} == {
        (True, 4971),
        (False, 4791),
    }
    assert {bytes(each[UDP].payload)[2:4] for each in frames} == {b"\x81\x23"}
    ports = plan.endpoint(0).ports
    assert len({mac for port in ports for mac in port}) == 4
    seen = {(int.from_bytes(bytes(each)[:6]), int.from_bytes(bytes(each)[6:12])) for each in frames}
    assert seen == {*ports, *(port[::-1] for port in ports)}


def test_a_scenario_sets_the_udp_port_and_the_partition(tmp_path):
    data = describe("100g", fabric={"udp_port": 4971, "p_key": "0x8123"}, traffic=[flow("20kB")])
    assert run(data, captures=tmp_path).ok
    datagrams = [each["UDP"] for each in rdpcap(str(tmp_path / "h0.pcapng"))]
    assert {(each.dport, bytes(each.payload)[2:4]) for each in datagrams} == {(4971, b"\x81\x23")}


def test_the_response_to_a_probe_can_come_by_srv6(tmp_path):
    with Cluster(fabric=FABRIC, captures=tmp_path) as cluster:
        pair = Pair(cluster, respond_on_evs=True)
        pair.connect()
        profile = pair.a.controller.create_ev_profile(pair.a.evs)
        cluster.add_fault(link=["p1.leaf0", "p1.spine1"], kind="down")
        responses = pair.a.do(pair.a.controller.probe(profile, timeout_ns=50_000))
    assert [ev for ev, response in responses.items() if response is None] == [(1, 1)]
    packets = [decode(bytes(each)) for each in rdpcap(str(tmp_path / "h0.pcapng"))]
    assert [bool(each.tunnel) for each in packets if isinstance(each.header, EndpointResponse)] == [True] * 3


@pytest.mark.parametrize(
    ("wrong", "message"),
    [({"udp_port": 0}, "udp_port must be from 1"), ({"p_key": 0x8000}, "matches no key")],
)
def test_a_port_or_a_key_that_cannot_work_is_refused(wrong, message):
    with pytest.raises(ValueError, match=message):
        replace(parse(describe(traffic=[flow(1)])).plan, **wrong)
