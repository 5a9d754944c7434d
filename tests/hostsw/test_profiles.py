"""The controller's EV and CC profiles, on real NICs."""

from dataclasses import replace
from ipaddress import IPv6Address

import pytest

from mrc_host.addressing import Ev, EvFormat, ExplicitEvs
from mrc_host.congestion import FixedWindow, Nscc
from mrc_host.control import EvState
from mrc_host.control.rows import Rows
from mrc_host.errors import BusyError, ResourceError, StateError, UnknownEvError, UnsupportedError
from mrc_host.verbs import EventsDropped, QpState
from tests.hostsw.pair import SIZE

GOOD, BAD, DENIED = EvState
ALL = [Ev(port, path) for port in range(2) for path in range(2)]


def explicit(pair, *paths, **options):
    """The fabric's own paths, spelled out: for each port, its spines."""
    evs = pair.a.evs
    values = [[evs.address(port, spine) for spine in spines] for port, spines in enumerate(paths)]
    return pair.a.controller.create_ev_profile(ExplicitEvs(peer=evs.peer, values=values), **options)


def test_a_denied_ev_carries_nothing_for_old_qps_and_new(pair):
    profile = pair.a.controller.create_ev_profile(pair.a.evs)
    old, _ = pair.connect(evs=profile)
    profile.deny(Ev(1, 0))
    new, _ = pair.connect(evs=profile)
    pair.cut(Ev(1, 0))
    assert pair.a.do(profile.query()) == dict.fromkeys(ALL, GOOD) | {Ev(1, 0): DENIED}
    assert pair.is_lossless(old) and pair.is_lossless(new)
    profile.allow(Ev(1, 0))
    assert pair.a.do(new.query()).active_evs == 4
    assert not pair.is_lossless(new)


def test_a_path_that_dies_and_is_repaired_makes_an_event_each_time(pair):
    controller, dead = pair.a.controller, Ev(0, 1)
    profile = controller.create_ev_profile(pair.a.evs, events=[GOOD, BAD])
    qp, _ = pair.connect(evs=profile)
    pair.cut(dead, until="200us")
    pair.transfer(qp)
    assert pair.a.do(profile.query(dead)) == {dead: BAD}
    pair.cluster.sleep(200_000)
    pair.transfer(qp, SIZE)
    events = pair.a.do(controller.poll_ev_events())
    assert [(each.ev, each.state) for each in events] == [(dead, BAD), (dead, GOOD)]
    assert {(each.profile, each.qp_num, each.dropped) for each in events} == {(profile, qp.qp_num, 0)}


def test_the_event_mask_and_min_active_change_while_online(pair):
    controller = pair.a.controller
    profile = controller.create_ev_profile(pair.a.evs, min_active=4, events=[BAD])
    qp, _ = pair.connect(evs=profile)
    pair.cut(Ev(0, 1))
    pair.transfer(qp, 50_000)
    assert pair.a.do(qp.query()).active_evs == 4
    profile.modify(min_active=1, events=[])
    pair.transfer(qp)
    assert pair.a.do(qp.query()).active_evs == 3
    assert pair.a.do(controller.get_ev_event(pair.a.device.now_ns + 10_000)) is None


def test_events_that_find_the_queue_full_are_counted(pair):
    controller, depth = pair.a.controller, pair.a.context.attributes.evs
    qp, _ = pair.connect(evs=controller.create_ev_profile(pair.a.evs, events=[BAD]))
    for _ in range(depth // 2 + 10):
        for change in controller.disable_port, controller.enable_port:
            change(1)
            pair.cluster.sleep(1000)
    pair.cluster.sleep(100_000)
    kept = len(pair.a.events() + pair.a.events())
    pair.cut(Ev(0, 1))
    pair.transfer(qp)
    (event,) = pair.a.do(controller.poll_ev_events())
    assert depth <= kept < depth + 20 == kept + event.dropped
    assert pair.a.events() == [EventsDropped(event.dropped)]


def test_explicit_evs_are_the_only_ones_used_and_ports_may_differ(pair):
    explicit(pair, [0], [0])  # so that the rows under test are not the first
    profile = explicit(pair, [1], [1, 0])
    qp, _ = pair.connect(evs=profile)
    pair.cut(Ev(0, 0))
    assert list(profile.evs) == [Ev(0, 0), Ev(1, 0), Ev(1, 1)]
    assert pair.is_lossless(qp)
    assert pair.a.do(qp.query()).active_evs == 3


def test_replacing_a_dead_explicit_ev_moves_its_traffic(pair):
    profile = explicit(pair, [0], [0])
    qp, _ = pair.connect(evs=profile)
    pair.cut(Ev(1, 0))
    assert not pair.is_lossless(qp)
    profile.replace(Ev(1, 0), pair.a.evs.address(1, 1))
    assert pair.is_lossless(qp)
    assert set(pair.a.do(profile.query()).values()) == {GOOD}


@pytest.mark.parametrize(
    ("format", "values"), [(EvFormat.ECMP, [49152, 50000]), (EvFormat.STRUCTURED, [0xC001_0002, 0xC003_0004])]
)
def test_explicit_entropies_carry_a_write(pair, format, values):
    evs = ExplicitEvs(peer=pair.a.evs.peer, values=[values, values], format=format)
    qp, _ = pair.connect(evs=pair.a.controller.create_ev_profile(evs))
    assert pair.is_lossless(qp)


def test_a_profile_that_is_refused_takes_no_rows_and_one_that_is_destroyed_frees_them(pair):
    controller, peer, address = pair.a.controller, pair.a.evs.peer, IPv6Address("fcbb::")
    for fields, message in [
        ({"values": [[], []]}, "has no EV"),
        ({"values": [[address, 5]]}, "must be an IPv6Address, not 5"),
        ({"values": [[(address, address)]]}, "need srh=True"),
        ({"values": [[(address, address), address]], "srh": True}, "must be a pair"),
        ({"values": [[1 << 16]], "format": EvFormat.ECMP}, "a UDP port must be from 0 to 65535"),
    ]:
        with pytest.raises(ValueError, match=message):
            controller.create_ev_profile(ExplicitEvs(peer=peer, **fields))
    with pytest.raises(ValueError, match="min_active must be from 0 to 1, not 2"):
        explicit(pair, [0], min_active=2)
    assert controller.free_explicit_evs == 1024

    profiles = [explicit(pair, [0] * 128, [1]) for _ in range(4)]
    with pytest.raises(ResourceError, match="room for 0 in a row, not 1"):
        explicit(pair, [0])
    profiles[2].destroy()
    assert controller.free_explicit_evs == 256
    assert pair.is_lossless(pair.connect(evs=explicit(pair, [0], [1]))[0])


def test_rows_come_from_the_first_gap_that_holds_them():
    rows = Rows(10)
    assert [rows.take(count) for count in (2, 3, 2)] == [0, 2, 5]
    rows.give_back(0)
    with pytest.raises(ResourceError, match="room for 3 in a row, not 4"):
        rows.take(4)
    assert [rows.take(3), rows.take(1), rows.free] == [7, 0, 1]
    with pytest.raises(UnsupportedError):
        Rows(0).take(1)


def test_a_profile_refuses_what_it_cannot_do(pair):
    profile = pair.a.controller.create_ev_profile(pair.a.evs)
    with pytest.raises(UnknownEvError, match="no path 2 on port 0"):
        profile.deny(Ev(0, 0), Ev(0, 2))
    assert pair.a.do(profile.query(Ev(0, 0))) == {Ev(0, 0): GOOD}
    with pytest.raises(UnsupportedError, match="generated"):
        profile.replace(Ev(0, 0), IPv6Address("::1"))
    with pytest.raises(ValueError, match="only GOOD and ASSUMED_BAD"):
        profile.modify(events=[DENIED])
    with pytest.raises(ValueError, match="another NIC"):
        pair.connect(far={"evs": profile})


@pytest.mark.parametrize("attribute", ["evs", "congestion"])
def test_a_profile_outlives_its_qps(pair, attribute):
    controller = pair.a.controller
    profile = (
        controller.create_ev_profile(pair.a.evs)
        if attribute == "evs"
        else controller.create_cc_profile(FixedWindow())
    )
    qp, _ = pair.connect(**{attribute: profile})
    assert profile.qp_nums == [qp.qp_num]
    with pytest.raises(BusyError, match="1 QPs"):
        profile.destroy()
    pair.a.do(qp.modify(QpState.RESET))
    profile.destroy()
    with pytest.raises(StateError, match="destroyed"):
        pair.connect(**{attribute: profile})


def test_a_cc_profile_changes_all_its_qps_and_no_other(pair):
    nscc = Nscc.for_path(rate_bps=10**11, base_rtt=pair.cluster.base_rtt_ns, mtu=4096)
    profile = pair.a.controller.create_cc_profile(nscc)
    qps = [pair.connect(congestion=profile, own_context=n > 0)[0] for n in range(3)]
    pair.a.do(qps[2].modify(QpState.RTS, replace(qps[2].attributes, congestion=FixedWindow(90_000))))
    with pytest.raises(ValueError, match="gamma must be"):
        profile.modify(replace(nscc, gamma=2))
    assert profile.config == nscc
    profile.modify(FixedWindow(30_000))
    for qp in qps:
        pair.transfer(qp, 50_000)
    assert [pair.a.do(qp.query()).window for qp in qps] == [30_000, 30_000, 90_000]
