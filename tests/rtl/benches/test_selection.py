"""The three ways to choose among active EVs, and what congestion does to each (9.3.1, 11.2.2)."""

from collections import Counter

from mrc_host.verbs import Selection
from tests.rtl.benches.cases import FPGA, case, run_each
from tests.rtl.benches.headers import Reason
from tests.rtl.benches.survey import turns

EVS = [(0, path) for path in range(4)]
HOT = EVS[2]


async def connect(bench, selection):
    return await bench.connect(ports=1, paths=len(EVS), selection=selection, max_send_wr=128)


@case(profiles=FPGA)
async def oblivious_spraying_ignores_marks(bench):
    peer = await connect(bench, Selection.OBLIVIOUS)
    assert Counter(await turns(peer, 12, congested={HOT})) == dict.fromkeys(EVS, 3)


@case(profiles=FPGA)
async def a_marked_ev_misses_one_turn(bench):
    peer = await connect(bench, Selection.SKIP)
    assert sorted(await turns(peer, 4, congested={HOT})) == EVS
    assert sorted(await turns(peer, 3)) == [ev for ev in EVS if ev != HOT]
    assert sorted(await turns(peer, 4)) == EVS
    assert (await bench.context.counters())["evs_skipped"] == 1


@case(profiles=FPGA)
async def a_trim_costs_its_ev_a_turn_but_not_on_the_last_hop(bench):
    for reason, missed in [(Reason.TRIMMED, 1), (Reason.TRIMMED_LASTHOP, 0)]:
        peer = await connect(bench, Selection.SKIP)
        peer.post(4 * 256)
        trimmed, *rest = await peer.exchange()
        await peer.finish(await peer.exchange(*peer.take(rest), peer.nack(trimmed, reason)))
        assert peer.ev(peer.arrived[-1]) == peer.ev(rest[-1])  # the resend, which takes no turn
        used = Counter(await turns(peer, 8 - missed))
        assert used == {ev: 2 - missed * (ev == peer.ev(trimmed)) for ev in EVS}


@case(profiles=FPGA)
async def a_qp_goes_on_when_every_ev_is_marked(bench):
    for selection in (Selection.SKIP, Selection.REPS):
        peer = await connect(bench, selection)
        assert len(set(await turns(peer, 20, congested=EVS))) == len(EVS)
        assert await bench.completions() == peer.successes()


@case(profiles=FPGA)
async def reps_recycles_good_evs_and_does_not_return_to_a_marked_one(bench):
    peer, ring = await connect(bench, Selection.REPS), bench.config.evs
    first = await turns(peer, ring)
    assert Counter(first) == dict.fromkeys(EVS, ring // len(EVS))
    assert await turns(peer, ring) == first
    await turns(peer, 2 * ring, congested={HOT})
    assert (await turns(peer, ring)).count(HOT) < first.count(HOT)


@case(profiles=FPGA)
async def the_order_differs_between_laps_and_between_qps(bench):
    orders = []
    for _ in range(2):
        peer = await bench.connect(ports=1, paths=12)
        for _ in range(2):
            peer.post(12 * 256)
            orders.append(tuple(map(peer.ev, await peer.finish())))
    assert all(len(set(order)) == 12 for order in orders)
    assert len(set(orders)) == len(orders)


test_selection = run_each(__name__)
