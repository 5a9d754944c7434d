"""The states of EVs (9.3.1): which paths a QP leaves, and how it finds its way back to them."""

from dataclasses import replace

from mrc_host.control import EvState
from mrc_host.verbs import Status
from tests.rtl.benches.cases import FPGA, LARGE, case, run_each
from tests.rtl.benches.headers import Mark, Reason
from tests.rtl.benches.peer import DSCP
from tests.rtl.benches.survey import OVERDUE_NS, PERIOD_NS, connect, survey


async def inactive(peer):
    return {ev: state for ev, state in (await peer.profile.query()).items() if state != EvState.GOOD}


async def next_round(peer):
    """The probes that traffic sets off when a period has passed."""
    await peer.wait(PERIOD_NS + 1000)
    peer.probes()
    await survey(peer, packets=2)
    return peer.probes()


@case()
async def a_lossy_path_is_left_out_until_a_probe_of_it_is_answered(bench):
    peer = await connect(bench, profile={})
    every, bad = await survey(peer), (1, 0)
    assert await inactive(peer) == {}
    assert await survey(peer, dead={bad}) == every
    for _ in range(3):
        (probe,) = await next_round(peer)
        assert (peer.ev(probe), probe.inner.dscp) == (bad, DSCP.no_trim)
        assert await survey(peer) == every - {bad}
        assert peer.probes() == []
    assert await inactive(peer) == {bad: EvState.ASSUMED_BAD}
    await peer.exchange(*peer.answer([probe]))
    assert await survey(peer) == every
    assert await next_round(peer) == []
    counters = await bench.context.counters()
    assert (counters["evs_assumed_bad"], counters["evs_restored"]) == (1, 1)
    assert await bench.completions() == peer.successes()


@case(profiles=LARGE)
async def rounds_of_probes_reach_every_bad_ev_of_a_large_set(bench):
    peer = await connect(bench, paths=70, peer_mpr=2, profile={})
    bad = {(0, 3), (0, 40), (1, 31), (1, 32), (1, 69)}
    peer.post(140 * 256)
    sent = await peer.exchange()
    for packet, sack in zip(sent, peer.take(sent), strict=True):
        bench.send(sack.but(body={"m": Mark.ALWAYS_SKIP if peer.ev(packet) in bad else Mark.NONE}))
    await peer.finish()
    assert await peer.profile.query(*bad) == dict.fromkeys(bad, EvState.ASSUMED_BAD)
    assert (await peer.qp.query()).active_evs == 140 - len(bad)
    probes = [probe for _ in bad for probe in await next_round(peer)]
    assert set(map(peer.ev, probes)) == bad
    await peer.exchange(*peer.answer(probes))
    assert (await peer.qp.query()).active_evs == 140


@case(profiles=FPGA)
async def always_skip_condemns_a_path_and_only_a_milder_mark_restores_it(bench):
    peer = await connect(bench, profile={})
    peer.post(1)
    (packet,) = await peer.exchange()
    await peer.exchange(peer.take([packet])[0].but(body={"m": Mark.ALWAYS_SKIP}), peer.ack())
    assert peer.ev(packet) not in await survey(peer)
    for mark, state in [(Mark.ALWAYS_SKIP, EvState.ASSUMED_BAD), (Mark.SKIP_ONCE, EvState.GOOD)]:
        (answer,) = peer.answer(await next_round(peer))
        await peer.exchange(answer.but(body={"m": mark}))
        assert await peer.profile.query(peer.ev(packet)) == {peer.ev(packet): state}
    assert peer.ev(packet) in await survey(peer)
    assert (await bench.context.counters())["evs_skipped"] == 1


@case(profiles=FPGA)
async def a_loss_is_excused_by_a_later_delivery_on_its_path(bench):
    peer = await connect(bench, profile={})
    peer.post(8 * 256)
    _, *rest = await peer.exchange()
    await peer.exchange(*peer.take(rest))
    await peer.finish(await peer.wait(OVERDUE_NS))
    assert await bench.completions() == peer.successes()
    assert (await bench.context.counters())["evs_assumed_bad"] == 0


@case()
async def a_plane_that_fails_far_away_is_left_out_even_by_resends(bench):
    peer, plane = await connect(bench), {(0, 0), (0, 1)}
    await survey(peer)
    await survey(peer, dead=plane)
    assert {packet.port for packet in bench.sent if packet.bth.rtx} == {1}
    assert await survey(peer) == {(1, 0), (1, 1)}
    assert await bench.completions() == peer.successes()


@case()
async def the_last_usable_path_stays(bench):
    for ports, paths in [(1, 1), (2, 2)]:
        peer = await connect(bench, ports=ports, paths=paths)
        peer.post(1)
        lost = await peer.exchange() + await peer.wait(6 * OVERDUE_NS - 100_000)
        assert len(lost) == 7
        assert len(set(map(peer.ev, lost))) == ports * paths
        await peer.finish(lost[-1:])
        assert await survey(peer)
        assert await bench.completions() == peer.successes()


@case(profiles=FPGA)
async def with_one_active_ev_some_answers_to_probes_take_a_port_that_has_none(bench):
    peer, bad = await connect(bench, ports=2, paths=1, profile={}), (1, 0)
    await survey(peer, dead={bad})
    assert await inactive(peer) == {bad: EvState.ASSUMED_BAD}
    answers = [each for n in range(16) for each in await peer.exchange(replace(peer.probe(n), port=1))]
    assert {each.port for each in answers} == {0, 1}


@case(profiles=FPGA)
async def no_fewer_than_ev_min_active_stay_and_with_none_a_qp_still_sends(bench):
    for least in (0, 1, 3):
        peer = await connect(bench, ev_min_active=least)
        peer.post(4 * 256)
        sacks = peer.take(await peer.exchange())
        await peer.exchange(*(sack.but(body={"m": Mark.ALWAYS_SKIP}) for sack in sacks), peer.ack())
        assert (await peer.qp.query()).active_evs == least
        assert len(await survey(peer)) == (least or 4)
        assert await bench.completions() == peer.successes()


@case()
async def a_denied_ev_carries_nothing_until_it_is_allowed(bench):
    peer = await connect(bench, profile={}, tail_probes=3, scout_every=1, probe_period_ns=10_000)
    every, denied = await survey(peer), {(0, 0), (0, 1), (1, 1)}
    peer.profile.deny(*denied)
    assert await inactive(peer) == dict.fromkeys(denied, EvState.DENIED)
    bench.sent.clear()
    (packet,) = peer.write(bench.region(1), 0, 0)
    assert await peer.exchange(*(peer.mirroring(ev, packet) for ev in denied))
    peer.post(1)
    await peer.finish(await peer.wait(2 * OVERDUE_NS))
    assert any(probe.bth.ar for probe in peer.probes())
    assert set(map(peer.ev, bench.sent)) == every - denied
    peer.profile.allow(*denied)
    assert await survey(peer) == every


@case(profiles=FPGA)
async def an_ev_that_was_assumed_bad_is_good_as_soon_as_it_is_allowed(bench):
    peer, bad = await connect(bench, profile={}), (1, 0)
    for denied_first in (False, True):
        every = await survey(peer, dead={bad}, packets=4)
        assert await inactive(peer) == {bad: EvState.ASSUMED_BAD}
        if denied_first:
            peer.profile.deny(bad)
        peer.profile.allow(bad)
        assert await inactive(peer) == {}
        assert await survey(peer) == every


@case(profiles=FPGA)
async def with_every_ev_denied_a_qp_sends_nothing_and_fails(bench):
    peer = await connect(bench, profile={}, linear_retries=1, exponential_retries=0)
    peer.profile.deny(*peer.profile.evs)
    peer.post(100)
    assert await peer.wait(3 * OVERDUE_NS) == []
    assert await bench.completions() == peer.ending(Status.RETRIES_EXCEEDED)
    assert await bench.drops() == {"no_path": 2}


@case()
async def with_every_link_down_a_qp_fails_and_does_not_hang(bench):
    peer = await connect(bench, linear_retries=2, exponential_retries=0)
    bench.set_ports(down=range(bench.config.ports), full=range(bench.config.ports))
    peer.post(1)
    await peer.wait(4 * OVERDUE_NS)
    assert await bench.completions() == peer.ending(Status.RETRIES_EXCEEDED)


@case(profiles=FPGA)
async def the_controller_hears_of_the_changes_that_it_asked_for(bench):
    bad, controller = (0, 1), bench.context.controller
    for wanted in ([EvState.ASSUMED_BAD, EvState.GOOD], [EvState.GOOD], []):
        peer = await connect(bench, profile={"events": wanted})
        await survey(peer, packets=4)
        await survey(peer, dead={bad}, packets=4)
        await peer.exchange(*peer.answer(await next_round(peer)))
        events = [(each.qp_num, each.ev, each.state) for each in await controller.poll_ev_events()]
        assert events == [(peer.qp.qp_num, bad, state) for state in wanted]


@case()
async def an_answer_to_a_probe_that_was_never_sent_invents_no_ev(bench):
    peer = await connect(bench, paths=1)
    peer.post(1)
    sent = await peer.exchange()
    for bit in range(16):
        answers = peer.answer(peer.probe(1 << bit | other) for other in (0, 0x100))
        # `Peer` fails on a packet that is on none of its EVs.
        sent = await peer.exchange(*answers, peer.nack(sent[0], Reason.TRIMMED_LASTHOP))
    await peer.finish(sent)
    assert await bench.completions() == peer.successes()


@case()
async def a_resend_gives_up_on_a_port_that_stays_full(bench):
    patience = 2 * bench.config.ports * bench.config.mtu // bench.config.beat_bytes
    peer = await bench.connect(ports=2)
    peer.post(4 * 256)
    sent = await peer.exchange()
    proof = next(packet for packet in sent if packet.port == 0)
    trimmed = next(packet for packet in sent if packet.port == 1)
    await peer.exchange(*peer.take([proof]))
    bench.set_ports(full={0})
    bench.send(peer.nack(trimmed, Reason.TRIMMED_LASTHOP))
    await bench.cycles(2 * patience + 300)
    assert [(packet.psn, packet.port) for packet in peer.collect()] == [(trimmed.psn, 1)]


test_paths = run_each(__name__)
