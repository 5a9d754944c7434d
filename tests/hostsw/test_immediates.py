"""Write with Immediate, and the receives that it completes."""

import pytest

from mrc_host.verbs import QpRefused, QpState, Status, WorkCompletion
from tests.hostsw.pair import DATA


def test_receives_complete_in_order_with_their_immediates_in_a_queue_of_their_own(pair):
    receives = pair.b.context.create_cq(4)
    near, far = pair.a.pd.create_qp(pair.a.cq), pair.b.pd.create_qp(pair.b.cq, receives)
    pair.b.do(far.modify(QpState.INIT))
    far.post_recv(10, 11)
    far.connect(pair.b.attributes(near))
    far.post_recv(12, 13)
    pair.b.do(pair.b.context.flush())
    near.connect(pair.a.attributes(far))

    near.post_send(
        pair.write(0, 0, 50_000, immediate=0xFFFF_FFFF),
        pair.write(1, 50_000, 10_000),
        pair.write(2, 60_000, 1, immediate=0),
        pair.write(3, 0, 0, immediate=7),
    )
    assert pair.b.completions(3, receives) == [
        WorkCompletion(wr_id, Status.SUCCESS, far.qp_num, length, receive=True, immediate=immediate)
        for wr_id, length, immediate in [(10, 50_000, 0xFFFF_FFFF), (11, 1, 0), (12, 0, 7)]
    ]
    assert pair.placed(60_001) == DATA[:60_001]
    assert [(each.wr_id, each.immediate) for each in pair.a.completions(4)] == [(n, None) for n in range(4)]

    pair.b.do(far.destroy())
    assert [(each.wr_id, each.status) for each in pair.b.completions(1, receives)] == [(13, Status.FLUSHED)]
    assert (receives.free_entries, pair.b.outcomes(0)) == (4, [])


@pytest.mark.parametrize("limit", [1, 32])
def test_more_immediates_than_the_peer_can_hold_all_arrive_despite_loss(pair, limit):
    pair.a.cq, pair.b.cq = pair.a.context.create_cq(128), pair.b.context.create_cq(128)
    near, far = pair.connect(max_send_wr=128, peer_immediates=limit, far={"immediates": limit})
    far.post_recv(*range(100))
    pair.cluster.add_fault(link=["h1", "p0.leaf1"], kind="loss", probability="5%")
    near.post_send(*(pair.write(n, 5000 * n, 5000, immediate=1000 + n) for n in range(100)))
    assert [(each.wr_id, each.immediate) for each in pair.b.completions(100)] == [
        (n, 1000 + n) for n in range(100)
    ]
    assert pair.placed(500_000) == DATA[:500_000]
    assert pair.a.outcomes(100) == [(n, Status.SUCCESS) for n in range(100)]


def test_an_immediate_that_finds_no_receive_ends_both_qps(pair):
    near, far = pair.connect()
    near.post_send(pair.write(1, immediate=5))
    assert pair.a.outcomes(1) == [(1, Status.REMOTE_OPERATION_ERROR)]
    assert pair.b.events() == [QpRefused(far.qp_num, Status.REMOTE_OPERATION_ERROR)]
    assert pair.b.do(far.query()).failed


def test_a_peer_that_takes_no_immediates_is_sent_none(pair):
    qp, _ = pair.connect(peer_immediates=0)
    with pytest.raises(ValueError, match="peer_immediates is 0"):
        qp.post_send(pair.write(1), pair.write(2, immediate=0))
    pair.transfer(qp)
