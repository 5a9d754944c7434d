"""QPs that share a peer context (8.3): their window, their turns, their round trip and their planes."""

from collections import Counter, deque
from dataclasses import replace
from itertools import groupby

from mrc_host.congestion import FixedWindow, Nscc
from mrc_host.verbs import Status
from tests.rtl.benches.cases import FPGA, case, run_each
from tests.rtl.benches.headers import Reason

PACKETS = 4
WINDOW = PACKETS * (256 + 44 + 40)
BASE_RTT_NS = 40_000
TIMEOUT = 8
TIMEOUT_NS = 1024 << TIMEOUT
SLACK_NS = 20_000

# Its bounds meet, so the window never moves.
NSCC = replace(
    Nscc.for_path(rate_bps=10**9, base_rtt=BASE_RTT_NS, mtu=256, rules=()),
    min_cwnd=WINDOW,
    max_cwnd=WINDOW,
    cwnd_per_ns=0,
)
WIDE = replace(NSCC, min_cwnd=8 * WINDOW, max_cwnd=8 * WINDOW)


async def siblings(bench, count, congestion=NSCC, **settings):
    first = await bench.connect(congestion=congestion, **settings)
    return [first, *[await sibling(bench, first, **settings) for _ in range(count - 1)]]


async def sibling(bench, peer, **settings):
    return await bench.connect(address=peer.address, congestion=peer.settings.congestion, **settings)


async def offer(peers, packets=2 * PACKETS):
    """Each posts a message, one after the other. Returns what each could send of it."""
    sent = []
    for peer in peers:
        peer.post(packets * 256)
        sent.append(await peer.exchange())
    return sent


async def drain(bench, peers, batches):
    """Acknowledge everything, a round trip at a time. Returns how many packets were in flight in each."""
    flights = []
    while any(batches):
        flights.append(sum(map(len, batches)))
        for peer, batch in zip(peers, batches, strict=True):
            if batch:
                bench.send(peer.take(batch)[-1], peer.ack())
        await bench.settle()
        batches = [peer.collect() for peer in peers]
    return flights


async def window_is_whole(bench, peers):
    """Neither smaller nor larger than it was, for any of them."""
    for peer in peers:
        assert await drain(bench, [peer], await offer([peer])) == [PACKETS] * 2


@case()
async def the_qps_of_a_context_keep_to_one_window_and_take_turns(bench):
    peers = await siblings(bench, 3)
    assert await drain(bench, peers, await offer(peers, 16)) == [PACKETS] * 12
    turns = [(qp, len(list(run))) for qp, run in groupby(packet.bth.qp for packet in bench.sent)]
    assert turns == [(peer.number, 8) for peer in peers] * 2
    assert await bench.completions() == [each for peer in peers for each in peer.successes()]


@case(profiles=FPGA)
async def another_peer_another_domain_or_an_own_context_has_another_window(bench):
    first, second = await siblings(bench, 2)
    apart = [await bench.connect(congestion=NSCC), await sibling(bench, first, own_context=True)]
    assert list(map(len, await offer([first, second, *apart]))) == [PACKETS, 0, PACKETS, PACKETS]
    bench.pd = bench.context.alloc_pd()
    bench.source = bench.region(4096, remote_write=False)
    foreign = [await sibling(bench, first) for _ in range(2)]
    assert list(map(len, await offer(foreign))) == [PACKETS, 0]


@case(profiles=FPGA)
async def a_fixed_window_is_each_qps_own(bench):
    peers = await siblings(bench, 2, FixedWindow(WINDOW))
    assert await drain(bench, peers, await offer(peers)) == [2 * PACKETS] * 2


@case()
async def a_qp_that_gets_no_answer_gives_up_the_window_at_its_timeout(bench):
    silent = await bench.connect(congestion=NSCC, timeout=TIMEOUT)
    other = await sibling(bench, silent)
    unanswered, _ = await offer([silent, other])
    assert await other.wait(TIMEOUT_NS // 2) == []
    assert await drain(bench, [other], [await other.wait(TIMEOUT_NS // 2 + SLACK_NS)]) == [PACKETS] * 2
    assert await bench.completions() == other.successes()
    await silent.finish(unanswered)
    assert await bench.completions() == silent.successes()
    await window_is_whole(bench, [other, silent])


@case(profiles=FPGA)
async def a_qp_that_fails_leaves_the_whole_window_to_its_sibling(bench):
    failing, other = await siblings(bench, 2)
    sent, _ = await offer([failing, other])
    assert await failing.exchange(failing.nack(sent[0], Reason.UNEXP_EVENT)) == []
    assert await bench.completions() == failing.ending(Status.REMOTE_OPERATION_ERROR)
    assert await drain(bench, [other], [other.collect()]) == [PACKETS] * 2
    await failing.qp.destroy()
    await window_is_whole(bench, [other])


@case(profiles=FPGA)
async def a_qp_that_is_destroyed_anywhere_in_line_neither_blocks_nor_leaks_the_window(bench):
    for place in range(3):
        peers = await siblings(bench, 3)
        sent = await offer(peers)
        assert all([(await peer.qp.query()).in_line for peer in peers])
        destroyed = peers.pop(place)
        await destroyed.qp.destroy()
        assert await bench.completions() == destroyed.ending(Status.FLUSHED)
        del sent[place]
        sent = [batch + await peer.exchange() for peer, batch in zip(peers, sent, strict=True)]
        assert await drain(bench, peers, sent) == [PACKETS] * 4
        assert await bench.completions() == [each for peer in peers for each in peer.successes()]
        heir = await sibling(bench, peers[0])
        await window_is_whole(bench, [heir])
        assert await bench.completions() == heir.successes()


@case(profiles=FPGA)
async def a_context_whose_qps_closed_in_flight_starts_with_a_whole_window(bench):
    peers = await siblings(bench, 2)
    await offer(peers)
    for peer in peers:
        await peer.qp.destroy()
    await window_is_whole(bench, [await sibling(bench, peers[0])])


@case(profiles=FPGA)
async def an_adaptive_timeout_outlasts_twice_the_round_trip_of_its_context(bench):
    for adaptive, round_trip, timeouts in [(True, 0.25, 1), (True, 0.75, 2), (False, 0.75, 1)]:
        measuring, timed = await siblings(bench, 2, timeout=TIMEOUT, adaptive_timeout=adaptive)
        measuring.post(1)
        await measuring.finish(await measuring.wait(int(round_trip * TIMEOUT_NS)))
        timed.post(1)
        lost, resend = await timed.wait(timeouts * TIMEOUT_NS + 2 * SLACK_NS)
        assert abs(resend.time_ns - lost.time_ns - timeouts * TIMEOUT_NS) < SLACK_NS
        await timed.finish([resend])


@case(profiles=FPGA)
async def a_late_answer_stretches_only_the_timeouts_after_the_first(bench):
    peer = await bench.connect(timeout=TIMEOUT, probe_period_ns=TIMEOUT_NS // 32)
    peer.post(1)
    await peer.finish(await peer.wait(TIMEOUT_NS // 4))
    peer.post(1)
    lost, first, second = await peer.wait(5 * TIMEOUT_NS + 3 * SLACK_NS)
    assert abs(first.time_ns - lost.time_ns - TIMEOUT_NS) < SLACK_NS
    assert abs(second.time_ns - first.time_ns - 4 * TIMEOUT_NS) < SLACK_NS
    await peer.finish([second])


async def loads(bench, *, lag, **settings):
    """The packets on each of two ports, when port 1's are answered `lag` packets late."""
    peer = await bench.connect(congestion=WIDE, ports=2, reorder_ns=2_000_000, **settings)
    late = deque()
    for turn in range(32):
        peer.post(0)
        (packet,) = await peer.wait(BASE_RTT_NS)
        if packet.port == 1 and lag:
            late.append((turn + lag, packet))
        else:
            await peer.exchange(*peer.take([packet]), peer.ack())
        if late and late[0][0] == turn:
            await peer.exchange(*peer.take([late.popleft()[1]]), peer.ack())
    await peer.finish(packet for _, packet in late)
    assert await bench.completions() == peer.successes()
    return Counter(packet.port for packet in peer.arrived)


@case(profiles=FPGA)
async def a_plane_that_lags_gets_fewer_packets_unless_planes_are_loaded_equally(bench):
    equal = {0: 16, 1: 16}
    assert await loads(bench, lag=0) == equal
    assert await loads(bench, lag=3, balance_planes=False) == equal
    assert 0 < (await loads(bench, lag=3))[1] < 15


@case(profiles=FPGA)
async def a_plane_that_trails_by_a_few_packets_is_not_cut(bench):
    for congestion in (WIDE, FixedWindow(WIDE.max_cwnd)):
        peer = await bench.connect(congestion=congestion, ports=2, reorder_ns=2_000_000)
        for _ in range(4):
            peer.post(8 * 256)
            sent = sorted(await peer.exchange(), key=lambda packet: packet.port)
            await peer.exchange(*peer.take(sent), peer.ack())
        assert Counter(packet.port for packet in peer.arrived) == {0: 16, 1: 16}


@case(profiles=FPGA)
async def qps_whose_peers_are_silent_leave_the_others_their_share_of_the_pools(bench):
    """They take all the requests and pages of the log that they can, and never give one back."""
    silent = [await bench.connect(congestion=FixedWindow(1 << 20), timeout=20) for _ in range(8)]
    for peer in silent:
        for _ in range(bench.config.requests):
            peer.post(12 * 256)
    sent = [len(await peer.exchange()) for peer in silent]
    assert min(sent) > 0
    assert min(sent) < 12 * bench.config.requests
    late = await bench.connect()
    for _ in range(3):
        late.post(40 * 256)
    await late.finish()
    assert await bench.completions() == late.successes()


test_contexts = run_each(__name__)
