"""Which QPs share what is known of their paths, and for how long, on real NICs."""

from dataclasses import replace

import pytest

from mrc_host.addressing import Ev
from mrc_host.congestion import FixedWindow, Nscc
from mrc_host.control import EvState
from mrc_host.errors import TransitionError
from mrc_host.verbs import QpState
from tests.hostsw.pair import SIZE

DEAD = Ev(0, 1)


def discover(pair, qp):
    pair.cut(DEAD)
    assert not pair.is_lossless(qp)
    assert pair.a.do(qp.query()).active_evs == 3


def test_a_path_that_one_qp_finds_dead_is_avoided_by_its_siblings(pair):
    finder, sibling = (pair.connect()[0] for _ in range(2))
    discover(pair, finder)
    assert pair.is_lossless(sibling)
    assert pair.is_lossless(pair.connect()[0])


def test_a_dead_path_is_remembered_after_the_last_qp_has_closed_until_it_is_repaired(pair):
    finder, _ = pair.connect()
    pair.cut(DEAD, until="500us")
    assert not pair.is_lossless(finder)
    pair.a.do(finder.destroy())
    heir, _ = pair.connect()
    assert pair.is_lossless(heir)
    assert pair.a.do(heir.query()).active_evs == 3
    pair.cluster.sleep(500_000)
    pair.transfer(heir, SIZE)
    assert pair.a.do(heir.query()).active_evs == 4


def test_another_domain_class_or_congestion_setting_or_an_own_context_learns_nothing(pair):
    finder, receiver = pair.connect()
    discover(pair, finder)
    foreign = pair.a.context.alloc_pd().create_qp(pair.a.cq)
    foreign.connect(pair.a.attributes(receiver))
    differences = ({"own_context": True}, {"urgent": True}, {"congestion": FixedWindow(90_000)})
    strangers = [foreign, *(pair.connect(**each)[0] for each in differences)]
    assert [pair.a.do(qp.query()).active_evs for qp in (finder, *strangers)] == [3, 4, 4, 4, 4]


def test_an_order_that_was_given_while_the_context_had_no_qp_holds(pair):
    profile = pair.a.controller.create_ev_profile(pair.a.evs)
    pair.a.do(pair.connect(evs=profile)[0].destroy())
    profile.deny(DEAD)
    pair.cut(DEAD)
    qp, _ = pair.connect(evs=profile)
    assert pair.a.do(profile.query(DEAD)) == {DEAD: EvState.DENIED}
    assert pair.is_lossless(qp)
    pair.a.do(qp.destroy())
    profile.allow(DEAD)
    pair.connect(evs=profile)
    assert pair.a.do(profile.query(DEAD)) == {DEAD: EvState.GOOD}


def test_a_change_of_congestion_is_for_all_qps_of_the_context_and_no_other(pair):
    nscc = Nscc.for_path(rate_bps=10**11, base_rtt=pair.cluster.base_rtt_ns, mtu=4096)
    small = replace(nscc, min_cwnd=16_000, max_cwnd=16_000, cwnd_per_ns=0)
    changed, sibling, own = (pair.connect(congestion=nscc, own_context=n == 2)[0] for n in range(3))
    pair.a.do(changed.modify(QpState.RTS, replace(changed.attributes, congestion=small)))
    newcomer, _ = pair.connect(congestion=nscc)
    qps = (sibling, changed, own, newcomer)
    assert [qp.attributes.congestion for qp in qps] == [small, small, nscc, nscc]
    for qp in qps:
        pair.transfer(qp, 50_000)
    windows = [pair.a.do(qp.query()).window for qp in qps]
    assert windows[:2] == [16_000] * 2 and min(windows[2:]) > 16_000


def test_a_qp_cannot_leave_its_context_without_a_reset(pair):
    qp, _ = pair.connect()
    with pytest.raises(TransitionError, match="own_context"):
        pair.a.do(qp.modify(QpState.RTS, replace(qp.attributes, own_context=True)))


def test_a_remembered_context_gives_way_when_its_row_is_needed(pair):
    finder, receiver = pair.connect()
    discover(pair, finder)
    pair.a.do(finder.destroy())
    qps = [pair.a.pd.create_qp(pair.a.cq, max_send_wr=1) for _ in range(pair.a.context.attributes.qps)]
    for qp in qps:
        qp.connect(pair.a.attributes(receiver, own_context=True))
    assert {pair.a.do(qp.query()).active_evs for qp in qps} == {4}
    pair.a.do(qps[0].destroy())
    assert pair.a.do(pair.connect()[0].query()).active_evs == 4
