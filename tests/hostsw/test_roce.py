"""RoCE QPs through the verbs, with Scapy and stock tshark as outside readers of the wire."""

import shutil
import subprocess
from dataclasses import replace

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether
from scapy.utils import rdpcap

from mrc_host.errors import ResourceError
from mrc_host.verbs import Roce, Status
from mrclab.cluster import Cluster
from mrclab.kernel import SimBuffer
from tests.hostsw.pair import DATA, FABRIC, Pair

NIC = {"roce": True, "tenants": 16}
ROCE = replace(Roce.for_link(50 * 10**9), port=1)


def connect(pair, **changes):
    near, far = (
        {"evs": pair.cluster.plan.single_path(peer, 50_000 + peer), "roce": ROCE, **changes}
        for peer in (1, 0)
    )
    return pair.connect(far=far, **near)


@pytest.fixture
def pair():
    with Cluster(fabric=FABRIC, nic=NIC) as cluster:
        yield Pair(cluster)


@pytest.fixture(scope="module", params=[6, 4], ids=["ipv6", "ipv4"])
def capture(request, tmp_path_factory):
    """Every opcode, a mark and a loss."""
    directory = tmp_path_factory.mktemp("roce")
    with Cluster(
        fabric=FABRIC | {"routing": "ecmp", "ip": request.param}, nic=NIC, captures=directory
    ) as cluster:
        pair = Pair(cluster)
        sender, receiver = connect(pair, path_mtu=1024)
        cluster.add_fault(kind="mark", nth=1)
        cluster.add_fault(kind="drop", nth=2)
        receiver.post_recv(7, 8)
        sender.post_send(
            pair.write(1, 0, 2500),
            pair.write(2, 2500, 1),
            pair.write(3, 2501, 1027, immediate=0x11223344),
            pair.write(4, 3528, 0, immediate=0x55667788),
        )
        assert pair.a.outcomes(4) == [(wr_id, Status.SUCCESS) for wr_id in (1, 2, 3, 4)]
        received = [(each.wr_id, each.immediate, each.byte_len) for each in pair.b.completions(2)]
        assert received == [(7, 0x11223344, 1027), (8, 0x55667788, 0)]
        assert pair.placed(3529) == DATA[:3528] + b"\0"
    return directory / "h1.pcapng"


def test_scapy_agrees_with_every_icrc(capture):
    frames = [bytes(each) for each in rdpcap(str(capture))]
    assert len(frames) > 12
    for raw in frames:
        frame = Ether(raw)
        frame[BTH].icrc = None
        assert bytes(frame) == raw


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs Wireshark: tshark is not on PATH")
def test_stock_tshark_decodes_it_as_roce(capture):
    names = ["frame.interface_id", "_ws.malformed", "infiniband.bth.opcode", "infiniband.bth.psn"]
    names += ["infiniband.reth.dmalen", "infiniband.immdt", "infiniband.aeth.syndrome"]
    command = [
        "tshark",
        "-n",
        "-r",
        capture,
        "-T",
        "fields",
        "-E",
        "occurrence=f",
        *(f"-e{name}" for name in names),
    ]
    lines = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    rows = {tuple(line.split("\t")) for line in lines.splitlines()}
    assert {row[:2] for row in rows} == {("1", "")}
    assert {row[2:] for row in rows} >= {
        ("6", "5", "2500", "", ""),
        ("7", "6", "", "", ""),
        ("8", "7", "", "", ""),
        ("10", "8", "1", "", ""),
        ("6", "9", "1027", "", ""),
        ("9", "10", "", "11223344", ""),
        ("11", "11", "0", "55667788", ""),
        ("17", "6", "", "", "96"),
        ("17", "11", "", "", "31"),
        ("129", "0", "", "", ""),
    }


@pytest.mark.parametrize(
    ("faults", "timeouts"),
    [
        ([{"nth": 3}], 0),
        ([{"nth": [3, 30, 70]}], 0),
        ([{"nth": 49}], 1),  # the last
        ([{"nth": 3}, {"opcode": "ack", "nth": 2}], 1),  # and its NAK, which follows the first packet's ACK
        ([{"psn": 7, "nth": [1, 2]}], 1),  # and its resend
    ],
)
def test_it_goes_back_to_what_was_lost(pair, faults, timeouts):
    sender, _ = connect(pair, timeout=7)
    for fault in faults:
        pair.cluster.add_fault(kind="drop", **fault)
    pair.transfer(sender)
    status = pair.a.do(sender.query())
    assert (status.packets, status.timeouts) == (49, timeouts)
    assert pair.b.counter("packets_placed") == 49
    assert pair.b.counter("drop_out_of_sequence") + pair.b.counter("duplicates") <= status.retransmits


def test_an_immediate_waits_for_a_receive_however_long_that_takes(pair):
    sender, receiver = connect(pair, timeout=4, linear_retries=2, exponential_retries=0)
    sender.post_send(pair.write(1, immediate=9), pair.write(2))
    pair.cluster.sleep(300_000)
    assert pair.a.do(pair.a.cq.poll()) == []
    receiver.post_recv(5)
    assert pair.a.outcomes(2) == [(1, Status.SUCCESS), (2, Status.SUCCESS)]
    assert pair.b.outcomes(1) == [(5, Status.SUCCESS)]


def test_a_wrong_key_ends_the_qp_and_places_nothing(pair):
    sender, _ = connect(pair)
    sender.post_send(pair.write(1, length=9000, rkey=pair.b.region.key ^ 0x1000), pair.write(2))
    assert pair.a.outcomes(2) == [(1, Status.REMOTE_ACCESS_ERROR), (2, Status.FLUSHED)]
    assert pair.placed(9000) == bytes(9000)


def test_a_write_that_memory_refuses_is_a_nak(pair):
    sender, _ = connect(pair)
    nowhere = pair.b.pd.reg_mr(SimBuffer(1 << 50, 4096), remote_write=True)
    pair.b.do(pair.b.context.flush())
    sender.post_send(pair.write(1), pair.write(2, remote_address=nowhere.address, rkey=nowhere.key))
    assert pair.a.outcomes(2) == [(1, Status.SUCCESS), (2, Status.REMOTE_OPERATION_ERROR)]


def test_a_flow_that_is_slower_than_its_pacer_does_not_time_out(pair):
    sender, _ = connect(pair, timeout=7)
    pair.cluster.add_fault(kind="slow", link=["h0", "p1.leaf0"], rate="10G")
    pair.transfer(sender, 400_000)
    assert pair.a.do(sender.query()).timeouts == 0


def test_a_port_update_of_an_mrc_qp_makes_no_roce_qp_probe(pair):
    (roce, _), _ = connect(pair, timeout=4, linear_retries=2, exponential_retries=0), pair.connect()
    pair.b.controller.disable_port(1)
    pair.cluster.sleep(30_000)
    assert pair.a.counter("port_updates_received") == 1
    before = pair.a.counter("probes_sent")
    roce.post_send(pair.write(1, length=200_000))
    pair.a.outcomes(1)
    assert pair.a.counter("probes_sent") == before


def test_an_mrc_qp_takes_no_roce(pair):
    near = {"evs": pair.cluster.plan.single_path(1, 50_000), "roce": ROCE, "timeout": 4}
    sender, _ = pair.connect(**near, linear_retries=1, exponential_retries=0)
    sender.post_send(pair.write(1))
    assert pair.a.outcomes(1) == [(1, Status.RETRIES_EXCEEDED)]
    assert pair.b.counter("drop_unsupported") == 2


def test_both_transports_run_side_by_side(pair):
    (roce, _), (mrc, _) = connect(pair), pair.connect()
    roce.post_send(pair.write(1, 0, 300_000))
    mrc.post_send(pair.write(2, 300_000, 300_000))
    assert sorted(pair.a.outcomes(2)) == [(1, Status.SUCCESS), (2, Status.SUCCESS)]
    assert pair.placed(600_000) == DATA[:600_000]


def test_what_a_nic_cannot_do_is_refused(pair):
    with pytest.raises(ValueError, match="one port and one path"):
        pair.connect(roce=ROCE)
    for _ in range(15):
        pair.a.context.alloc_pd(rate_limit_bps=10**9)
    pair.a.context.alloc_pd()
    with pytest.raises(ResourceError, match="16 tenants"):
        pair.a.context.alloc_pd(rate_limit_bps=10**9)
    with Cluster(fabric=FABRIC) as plain, pytest.raises(ValueError, match="built without RoCE"):
        connect(Pair(plain))


@pytest.mark.parametrize("roce", [True, False])
def test_only_roce_tells_that_an_immediate_was_solicited(pair, roce):
    sender, receiver = connect(pair) if roce else pair.connect()
    receiver.post_recv(0, 1)
    sender.post_send(*(pair.write(n, length=9_000, immediate=n, solicited=bool(n)) for n in (1, 0)))
    assert [each.solicited for each in pair.b.completions(2)] == [roce, False]
