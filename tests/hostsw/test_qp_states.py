"""The life of a QP, and what it tells its application."""

from dataclasses import replace
from ipaddress import IPv4Address

import pytest

from mrc_host.congestion import FixedWindow
from mrc_host.errors import StateError, TransitionError
from mrc_host.verbs import NoMpr, PortsChanged, QpRefused, QpState, Status
from tests.hostsw.pair import DATA, SIZE

RESET, INIT, RTR, RTS, ERROR = QpState


def step(side, qp, *states, peer=None, **changes):
    for state in states:
        side.do(qp.modify(state, side.attributes(peer or qp, **changes) if state is RTR else None))


def test_only_the_steps_of_mrc_h_are_taken(pair):
    ways = {RESET: [], INIT: [INIT], RTR: [INIT, RTR], RTS: [INIT, RTR, RTS], ERROR: [INIT, RTR, ERROR]}
    qp, taken = pair.a.pd.create_qp(pair.a.cq), set()
    for start, way in ways.items():
        for goal in QpState:
            step(pair.a, qp, RESET, *way)
            try:
                step(pair.a, qp, goal)
            except TransitionError as error:
                assert f"from {start.name} to {goal.name}" in str(error)
                assert qp.state is start
            else:
                assert (qp.state, pair.a.do(qp.query()).failed) == (goal, goal is ERROR)
                taken.add((start, goal))
    forward = {(RESET, INIT), (INIT, INIT), (INIT, RTR), (RTR, RTS), (RTS, RTS)}
    assert taken == forward | {(start, goal) for start in QpState for goal in (RESET, ERROR)}


def test_a_qp_receives_in_rtr_and_sends_from_the_psn_that_it_has_at_rts(pair):
    near, far = pair.a.pd.create_qp(pair.a.cq), pair.b.pd.create_qp(pair.b.cq)
    step(pair.b, far, INIT, RTR, peer=near, rq_psn=70_000)
    step(pair.a, near, INIT, RTR, peer=far)
    with pytest.raises(StateError, match="cannot send in RTR"):
        near.post_send(pair.write(0))
    pair.a.do(near.modify(RTS, replace(near.attributes, sq_psn=70_000)))
    pair.transfer(near)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("path_mtu", 8192),
        ("mpr", 5),
        ("timeout", 25),
        ("sq_psn", 1 << 24),
        ("rq_psn", -1),
        ("dest_qp_num", 1 << 24),
        ("linear_retries", 8),
        ("exponential_retries", 26),
        ("immediates", 33),
        ("ev_min_active", 5),
        ("probe_period_ns", 0),
        ("tail_probes", 4),
    ],
)
def test_bad_attributes_are_named_and_leave_the_qp_usable(pair, setting, value):
    qp = pair.a.pd.create_qp(pair.a.cq)
    with pytest.raises(ValueError, match=f"^{setting} must be .*not {value}"):
        qp.connect(pair.a.attributes(qp, **{setting: value}))
    assert (qp.state, qp.attributes) == (RESET, None)
    qp.connect(pair.a.attributes(qp))
    assert qp.state is RTS


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"peer": IPv4Address("10.0.0.1")}, "is IPv4"),
        ({"format": "ecmp", "srh": True}, "an SRH needs"),
        ({"paths": 129}, "evs.paths must be from 1 to 128"),
        ({"path_slots": (6,)}, "evs.path_slots must be from 0 to 5"),
    ],
)
def test_a_bad_ev_set_is_refused(pair, changes, message):
    with pytest.raises(ValueError, match=message):
        pair.connect(evs=replace(pair.a.evs, **changes))


def test_some_attributes_change_in_mid_transfer_and_others_never(pair):
    qp, _ = pair.connect(congestion=FixedWindow(8192))
    qp.post_send(pair.write(1, length=SIZE))
    pair.cluster.sleep(30_000)
    with pytest.raises(TransitionError, match="cannot change its path_mtu"):
        pair.a.do(qp.modify(RTS, replace(qp.attributes, path_mtu=1024)))
    assert pair.a.do(qp.query()).packets < 10
    pair.a.do(qp.modify(RTS, replace(qp.attributes, congestion=FixedWindow(200_000))))
    pair.cluster.sleep(200_000)
    assert pair.a.do(qp.query()).completed == 1
    assert pair.placed(SIZE) == DATA[:SIZE]


@pytest.mark.parametrize("way", [[INIT], [INIT, RTR], [INIT, RTR, RTS]], ids=lambda way: way[-1].name)
def test_error_flushes_what_was_posted_before_and_after(pair, way):
    qp = pair.a.pd.create_qp(pair.a.cq)
    with pytest.raises(StateError, match="cannot take receives in RESET"):
        qp.post_recv(0)
    step(pair.a, qp, *way)
    qp.post_recv(1, 2)
    qp.abort()
    assert pair.a.do(pair.a.context.get_cq_event())
    assert pair.a.outcomes(2) == [(1, Status.FLUSHED), (2, Status.FLUSHED)]
    qp.post_recv(3)
    qp.post_send(pair.write(4))
    ended = {(each.wr_id, each.status, each.receive) for each in pair.a.completions(2)}
    assert ended == {(3, Status.FLUSHED, True), (4, Status.FLUSHED, False)}


def test_a_failed_qp_tells_both_ends_and_works_again_after_a_reset(pair):
    near, far = pair.connect()
    near.post_send(pair.write(1, rkey=0))
    assert pair.b.do(pair.b.context.get_async_event()) == QpRefused(far.qp_num, Status.REMOTE_ACCESS_ERROR)
    assert pair.a.outcomes(1) == [(1, Status.REMOTE_ACCESS_ERROR)]
    assert near.state is far.state is ERROR
    step(pair.a, near, RESET, INIT, RTR, RTS, peer=far, sq_psn=9000, rq_psn=9000)
    step(pair.b, far, RESET, INIT, RTR, RTS, peer=near, sq_psn=9000, rq_psn=9000)
    pair.transfer(near)


def test_a_qp_without_a_path_gives_up_after_its_retries(pair):
    qp, _ = pair.connect(timeout=5, linear_retries=2, exponential_retries=1)
    pair.cluster.add_fault(switch="p0.leaf1", kind="down")
    pair.cluster.add_fault(switch="p1.leaf1", kind="down")
    qp.post_send(pair.write(1), pair.write(2))
    assert pair.a.outcomes(2) == [(1, Status.RETRIES_EXCEEDED), (2, Status.FLUSHED)]
    assert 3 <= pair.a.do(qp.query()).timeouts <= 4


def test_a_peer_without_dynamic_mpr_is_reported_once(pair):
    qp, _ = pair.connect(dynamic_mpr=True)
    pair.transfer(qp)
    assert pair.a.events() == [NoMpr(qp.qp_num)]


def test_dynamic_mpr_follows_the_responder(pair):
    both = {"dynamic_mpr": True, "mpr": 4, "peer_mpr": 4}
    near, far = pair.connect(**both, far=both)
    pair.b.do(far.modify(RTS, replace(far.attributes, mpr=2)))
    pair.transfer(near)
    assert pair.a.do(near.query()).peer_mpr == 2


def test_a_link_that_goes_and_comes_is_reported(pair):
    context, now = pair.a.context, pair.a.device.now_ns
    pair.cluster.add_fault(link=["h0", "p1.leaf0"], kind="down", at="50us", until="100us")
    assert pair.a.do(context.get_async_event(now + 20_000)) is None
    assert pair.a.do(context.get_async_event()) == PortsChanged([True] + [False] * 7)
    pair.a.do(context.get_cq_event(now))  # that wait may have taken the interrupt of a completion
    assert not pair.a.do(context.get_cq_event(now + 150_000))
    assert pair.a.do(context.get_cq_event(or_event=True))
    assert pair.a.events() == [PortsChanged([True, True] + [False] * 6)]


def test_waiting_for_an_event_does_not_lose_the_interrupt_of_a_completion(pair):
    qp, _ = pair.connect()
    qp.post_send(pair.write(1))
    assert pair.a.do(pair.a.context.get_async_event(pair.a.device.now_ns + 100_000)) is None
    assert pair.a.do(pair.a.context.get_cq_event())
    assert pair.a.outcomes(0) == [(1, Status.SUCCESS)]
