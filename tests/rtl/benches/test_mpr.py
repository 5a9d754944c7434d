"""A maximum PSN range that changes while the QP is in use (7.5.4)."""

from dataclasses import replace

from mrc_host.verbs import NoMpr, QpState
from tests.rtl.benches.cases import FPGA, LARGE, case, run_each
from tests.rtl.benches.headers import PSNS, Reason, Sack
from tests.rtl.benches.model import distance
from tests.rtl.benches.peer import bodies


async def fill(bench, packets, **settings):
    peer = await bench.connect(sq_psn=PSNS - 100, window_bytes=1 << 20, reorder_ns=2_000_000, **settings)
    peer.post(packets * 256)
    return peer, await peer.exchange()


def numbers(peer, packets):
    return [distance(packet.psn, peer.first_psn) for packet in packets]


@case(profiles=LARGE)
async def a_new_range_counts_only_from_a_sack_that_advances(bench):
    peer, sent = await fill(bench, 140, dynamic_mpr=True)
    assert len(sent) == 128
    (stale,) = peer.take(sent[2:3])
    peer.mpr = 2
    assert await peer.exchange(*peer.take(sent[1:2])) == []
    assert numbers(peer, await peer.exchange(*peer.take(sent[:1]))) == list(range(128, 140))
    await peer.exchange(stale)
    assert (await peer.qp.query()).peer_mpr == 2


@case(profiles=LARGE)
async def a_smaller_range_holds_back_new_packets_and_resends(bench):
    peer, sent = await fill(bench, 142, dynamic_mpr=True, peer_mpr=2)
    peer.mpr = 1
    assert await peer.exchange(*peer.take(sent[:1])) == []
    peer.post(1)
    nacks = [peer.nack(sent[n], Reason.NO_BITMAP) for n in (135, 129, 128)]
    resends = await peer.exchange(*nacks)
    assert numbers(peer, resends) == [128]
    for through, released in [(1, [129]), (6, []), (7, [135]), (13, []), (14, [142])]:
        more = await peer.exchange(peer.take(sent[len(peer.arrived) : through + 1])[-1])
        assert numbers(peer, more) == released
        resends += more
    await peer.finish([*sent[15:128], *sent[130:135], *sent[136:], *resends])
    assert await bench.completions() == peer.successes()


@case(profiles=FPGA)
async def a_range_beyond_the_nics_own_is_cut_to_it(bench):
    peer = await bench.connect(dynamic_mpr=True)
    for peer.mpr in (2, 64, 255):
        peer.post(1)
        await peer.finish()
        assert (await peer.qp.query()).peer_mpr == bench.config.window // 128


@case(profiles=LARGE)
async def without_dynamic_mpr_the_field_is_ignored(bench):
    peer = await bench.connect(peer_mpr=2)
    for peer.mpr in (0, 1, 3):
        peer.post(1)
        await peer.finish()
        assert (await peer.qp.query()).peer_mpr == 2
    assert await bench.context.poll_async_events() == []


@case()
async def a_sack_without_a_range_is_reported_once_and_changes_nothing(bench):
    mpr = min(2, bench.context.attributes.max_mpr)
    peer = await bench.connect(dynamic_mpr=True, peer_mpr=mpr)
    peer.mpr = 0
    for _ in range(2):
        peer.post(1)
        await peer.finish()
    assert await bench.context.poll_async_events() == [NoMpr(peer.qp.qp_num)]
    assert (await peer.qp.query()).peer_mpr == mpr
    assert await bench.completions() == peer.successes()


@case(profiles=LARGE)
async def the_responder_tells_its_range_in_every_sack_and_keeps_what_it_has(bench):
    peer = await bench.connect(dynamic_mpr=True)
    packets = [peer.write(bench.source, 0, 0)[0].but(bth={"ar": 1}) for _ in range(202)]

    async def sacks(*frames):
        return [(sack.mpr, sack.ooo_count) for sack in bodies(await peer.exchange(*frames), Sack)]

    assert await sacks(packets[1], packets[200], peer.probe(0)) == [(1, 1)] * 2
    await peer.qp.modify(QpState.RTS, replace(peer.settings, mpr=3))
    assert await sacks(packets[200]) == [(3, 2)]
    await peer.qp.modify(QpState.RTS, peer.settings)
    assert await sacks(packets[201], packets[2]) == [(1, 3)]
    await peer.place([each.but(bth={"ar": 0}) for each in (*packets[:200], packets[201])])


test_mpr = run_each(__name__)
