"""Queues, regions and their limits, on real NICs."""

from types import SimpleNamespace

import pytest

from mrc_host.congestion import FixedWindow, Nscc
from mrc_host.errors import BusyError, ResourceError, StateError
from mrc_host.handles import Handles
from mrc_host.verbs import QpHint, Selection, Status
from mrc_rtl.config import PROFILES
from mrclab.kernel import SimBuffer
from tests.hostsw.pair import DATA, SIZE

CONFIG = PROFILES["100g"].config
NSCC = Nscc.for_path(rate_bps=10**11, base_rtt=12_000, mtu=4096)


def test_the_device_reports_its_build_and_its_links(pair):
    nic = pair.a.context.attributes
    assert vars(nic) == {name: getattr(CONFIG, name) for name in vars(nic)}
    assert nic.max_mpr == 4
    assert pair.a.do(pair.a.context.query_ports()) == [True, True] + [False] * 6


def test_both_rings_wrap_and_unsignaled_requests_are_silent(pair):
    qp, _ = pair.connect(max_send_wr=4)
    for first in range(0, 60, 3):
        qp.post_send(
            *(pair.write(n, 1000 * n, 1000, signaled=n == first + 2) for n in range(first, first + 3))
        )
        assert pair.a.outcomes(1) == [(first + 2, Status.SUCCESS)]
    assert pair.placed(60_000) == DATA[:60_000]


def test_the_16_bit_index_of_a_send_queue_wraps(pair):
    pair.a.cq = pair.a.context.create_cq(4096)
    qp, _ = pair.connect(max_send_wr=4096)
    silent = [pair.write(0, length=0, signaled=False)] * 3999
    for batch in range(17):
        qp.post_send(*silent, pair.write(batch, 100 * batch))
        assert pair.a.outcomes(1) == [(batch, Status.SUCCESS)]
    assert pair.placed(1700) == DATA[:1700]
    assert pair.a.do(qp.query()).completed == 17 * 4000 - 2**16


def test_a_post_that_does_not_fit_posts_nothing(pair):
    (small, _), (large, _) = pair.connect(max_send_wr=2), pair.connect(max_send_wr=16)
    with pytest.raises(ResourceError, match="send queue has room for 2"):
        small.post_send(*map(pair.write, range(3)))
    with pytest.raises(ResourceError, match="completion queue has room for 8"):
        large.post_send(*map(pair.write, range(9)))
    with pytest.raises(ResourceError, match="completion queue has room for 8"):
        large.post_recv(*range(9))
    with pytest.raises(ValueError, match="length must be from 0 to 2147483648, not 2147483649"):
        large.post_send(pair.write(0), pair.write(1, length=2**31 + 1))
    with pytest.raises(ValueError, match="immediate must be from 0 to 4294967295"):
        large.post_send(pair.write(0, immediate=2**32))
    large.post_send(*map(pair.write, range(10, 18)))
    assert pair.a.outcomes(8) == [(wr_id, Status.SUCCESS) for wr_id in range(10, 18)]


@pytest.mark.parametrize(
    "both",
    [
        *({"selection": selection} for selection in Selection),
        {"congestion": NSCC},
        {"congestion": NSCC, "timestamps": True, "service_time": True},
        {"dynamic_mpr": True, "mpr": 4, "peer_mpr": 4},
    ],
    ids=lambda both: "+".join(str(value) if name == "selection" else name for name, value in both.items()),
)
def test_a_write_arrives_with_each_option(pair, both):
    qp, _ = pair.connect(**both, far=both)
    pair.transfer(qp, 100 * 4096)
    status = pair.a.do(qp.query())
    assert (status.packets, status.retransmits, status.active_evs) == (100, 0, 4)


@pytest.mark.parametrize(
    ("congestion", "hint", "window"),
    [
        (FixedWindow(120_000), QpHint(qps_per_peer=2, send_peers=3, remote_recv_peers=4), 20_000),
        (FixedWindow(120_000), QpHint(remote_recv_peers=1000), 4096),
        (NSCC, QpHint(remote_recv_peers=10), NSCC.max_cwnd // 10),
    ],
)
def test_a_hint_holds_the_window_to_a_share(pair, congestion, hint, window):
    qp, _ = pair.connect(congestion=congestion, hint=hint)
    pair.transfer(qp, 50_000)
    assert 0.8 * window <= pair.a.do(qp.query()).window <= window


def test_the_key_of_a_deregistered_region_opens_nothing_even_when_its_row_is_reused(pair):
    qp, _ = pair.connect()
    pair.b.do(pair.b.region.dereg())
    buffer = SimpleNamespace(address=pair.b.region.address, size=SIZE)
    for _ in range(CONFIG.regions):
        pair.b.pd.reg_mr(buffer, remote_write=True)
    with pytest.raises(ResourceError, match="all 128 memory regions"):
        pair.b.pd.reg_mr(buffer)
    pair.b.do(pair.b.context.flush())
    qp.post_send(pair.write(1), pair.write(2))
    assert pair.a.outcomes(2) == [(1, Status.REMOTE_ACCESS_ERROR), (2, Status.FLUSHED)]
    assert pair.placed(100) == bytes(100)


def test_qps_are_destroyed_in_mid_transfer_and_their_rows_reused(pair):
    for side in pair.a, pair.b:
        for _ in range(CONFIG.qps - 2):
            side.pd.create_qp(side.cq)
    for round_ in range(6):
        sender, receiver = pair.connect()
        sender.post_send(pair.write(1, length=10), pair.write(2, length=SIZE), pair.write(3, signaled=False))
        assert pair.a.outcomes(1) == [(1, Status.SUCCESS)]
        ends = [(pair.a, sender), (pair.b, receiver)]
        for side, qp in ends if round_ % 2 else reversed(ends):
            side.do(qp.destroy())
        assert pair.a.outcomes(2) == [(2, Status.FLUSHED), (3, Status.FLUSHED)]
    with pytest.raises(StateError, match="destroyed"):
        pair.a.do(sender.destroy())
    assert pair.a.cq.free_entries == 8


def test_a_completion_queue_outlives_its_qps(pair):
    qp = pair.a.pd.create_qp(pair.a.cq)
    with pytest.raises(BusyError, match="1 QPs still use"):
        pair.a.cq.destroy()
    pair.a.do(qp.destroy())
    pair.a.cq.destroy()
    with pytest.raises(StateError, match="destroyed"):
        pair.a.pd.create_qp(pair.a.cq)
    with pytest.raises(ValueError, match="another NIC"):
        pair.a.pd.create_qp(pair.b.cq)


def test_memory_beyond_the_bus_is_refused(pair):
    with pytest.raises(ValueError, match="64-bit bus"):
        pair.a.pd.reg_mr(SimpleNamespace(address=(1 << 64) - 10, size=11))


def test_handles_keep_their_row_and_their_width():
    handles, seen = Handles("things", 2, 9), []
    for _ in range(600):
        seen.append(handles.take())
        handles.give_back(seen[-1])
    assert set(seen) == set(range(256, 512))
    assert [handles.row(each) for each in seen[:4]] == [0, 1, 0, 1]


def test_regions_with_one_iova_are_told_apart_by_their_keys(pair):
    source = pair.a.pd.reg_mr(SimBuffer(pair.a.region.address + 3, 20_000), iova=(1 << 63) + 1)
    targets = [pair.b.device.allocate(10_000) for _ in range(2)]
    regions = [pair.b.pd.reg_mr(each, remote_write=True, iova=0) for each in targets]
    qp, _ = pair.connect()

    def write(wr_id, offset, length, region):
        places = {"address": source.address + offset, "remote_address": 5}
        return pair.write(wr_id, length=length, lkey=source.key, rkey=region.key, **places)

    qp.post_send(write(0, 0, 9_995, regions[0]), write(1, 10_000, 7, regions[1]))
    assert pair.a.outcomes(2) == [(0, Status.SUCCESS), (1, Status.SUCCESS)]
    first, second = (pair.b.do(pair.b.device.read_memory(each.address, 10_000)) for each in targets)
    assert first == bytes(5) + DATA[3:9_998]
    assert second == bytes(5) + DATA[10_003:10_010] + bytes(9_988)
    qp.post_send(write(2, 0, 9_996, regions[0]))
    assert pair.a.outcomes(1) == [(2, Status.REMOTE_ACCESS_ERROR)]
    with pytest.raises(ValueError, match="iova"):
        pair.b.pd.reg_mr(targets[0], iova=(1 << 64) - 9_999)
