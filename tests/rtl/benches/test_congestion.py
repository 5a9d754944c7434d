"""What reaches congestion control from the wire, and that its window holds the sender (7.5.1, 8.3 to 8.5).

Its arithmetic is tested on the block alone.
"""

from dataclasses import replace

from mrc_host.congestion import FixedWindow, Nscc
from tests.rtl.benches.cases import FPGA, case, run_each
from tests.rtl.benches.headers import CE, TICK_NS, Reason

NOMINAL = 256 + 44 + 40
WINDOW = 16 * NOMINAL
DELAY_NS = 4_000_000
"""So long that one sample lifts an average above the target."""

# Without increases, quick adapt or a shorter round trip, only what a case does moves the window.
NSCC = replace(
    Nscc.for_path(rate_bps=10**9, base_rtt=100_000, mtu=256, rules=()),
    max_cwnd=WINDOW,
    target_delay=10_000,
    disable_qa=True,
    **dict.fromkeys(("fi", "fi_scale", "eta", "alpha", "cwnd_per_ns"), 0),
)


async def window(peer):
    return (await peer.qp.query()).window


async def slows_down(bench, *, marked=True, service_ns=0, lose_first=False, **settings):
    """Whether one SACK that comes very late shrinks the window."""
    peer = await bench.connect(congestion=NSCC, **settings)
    peer.post(1)
    (packet,) = await peer.exchange()
    if lose_first:
        await peer.exchange(peer.nack(packet, Reason.NO_RESOURCE))
    before = await window(peer)
    await peer.wait(DELAY_NS)
    (sack,) = peer.take([packet.but(outer={"ecn": CE}) if marked else packet])
    await peer.exchange(sack.but(body={"tx_timestamp": sack.body.tx_timestamp + service_ns // TICK_NS}))
    return await window(peer) < before


@case(profiles=FPGA)
async def a_mark_with_a_delay_shrinks_the_window_but_a_delay_alone_does_not(bench):
    for timestamps in (False, True):
        assert await slows_down(bench, timestamps=timestamps)
        assert not await slows_down(bench, timestamps=timestamps, marked=False)


@case(profiles=FPGA)
async def the_responders_service_time_is_no_delay_if_it_has_been_agreed(bench):
    for timestamps in (False, True):
        assert not await slows_down(bench, timestamps=timestamps, service_time=True, service_ns=DELAY_NS)
    assert await slows_down(bench, service_time=True)
    assert await slows_down(bench, service_ns=DELAY_NS)


@case(profiles=FPGA)
async def the_sack_of_a_packet_that_was_resent_is_timed_only_by_its_stamp(bench):
    assert not await slows_down(bench, lose_first=True)
    assert await slows_down(bench, lose_first=True, timestamps=True)


async def penalize(peer, packets, penalty):
    return await peer.exchange(*(sack.but(body={"rcv_cwnd_pen": penalty}) for sack in peer.take(packets)))


@case(profiles=FPGA)
async def a_penalty_of_64_for_a_round_trip_halves_the_window_until_it_is_restored(bench):
    for restore in (0, 1):
        peer = await bench.connect(congestion=NSCC)
        peer.post(16 * 256)
        await penalize(peer, await peer.exchange(), 64)
        halved = await window(peer)
        assert abs(halved - WINDOW // 2) <= 128
        peer.post(10 * 256)
        sent = await peer.exchange()
        assert len(sent) == -(-halved // NOMINAL)
        await peer.exchange(peer.take(sent[:1])[0].but(body={"restore_cwnd": restore}))
        assert await window(peer) == (WINDOW if restore else halved)


@case(profiles=FPGA)
async def the_greatest_penalty_leaves_a_packet_in_each_round_trip_unless_the_window_is_fixed(bench):
    for congestion, allowed in [(NSCC, 1), (FixedWindow(WINDOW), 4)]:
        peer = await bench.connect(congestion=congestion)
        peer.post(16 * 256)
        await penalize(peer, await peer.exchange(), 127)
        peer.post(4 * 256)
        assert len(await peer.exchange()) == allowed


@case(profiles=FPGA)
async def a_trim_shrinks_the_window_once(bench):
    for reason in (Reason.TRIMMED, Reason.TRIMMED_LASTHOP):
        peer = await bench.connect(congestion=NSCC)
        peer.post(4 * 256)
        nack = peer.nack((await peer.exchange())[1], reason)
        await peer.exchange(nack)
        after = await window(peer)
        assert after <= WINDOW - NOMINAL
        assert await peer.exchange(nack) == []
        assert await window(peer) == after


@case(profiles=FPGA)
async def a_trim_of_a_packet_that_has_since_been_acknowledged_changes_nothing(bench):
    peer = await bench.connect(congestion=NSCC)
    peer.post(4 * 256)
    sent = await peer.exchange()
    await peer.exchange(*peer.take(sent[:2]))
    assert await peer.exchange(peer.nack(sent[0], Reason.TRIMMED)) == []
    assert await window(peer) == WINDOW


@case(profiles=FPGA)
async def a_qp_that_is_trimmed_at_its_least_window_pauses_without_a_timeout(bench):
    backoff = 100_000
    congestion = replace(NSCC, max_cwnd=256, backoff=backoff)
    peer = await bench.connect(congestion=congestion, linear_retries=1, exponential_retries=9, timeout=6)
    peer.post(256)
    sent, pauses = await peer.exchange(), []
    for _ in range(12):
        trimmed_ns = bench.now_ns
        sent = await peer.exchange(peer.nack(sent[0], Reason.TRIMMED_LASTHOP))
        while not sent:
            sent = await peer.wait(backoff // 2)
        pauses.append(sent[0].time_ns - trimmed_ns)
    assert max(pauses) > backoff
    await peer.finish(sent)
    assert await bench.completions() == peer.successes()
    assert (await peer.qp.query()).timeouts == 0


@case(profiles=FPGA)
async def qps_that_pause_together_each_go_on_at_their_own_time(bench):
    backoffs = (2_000_000, 20_000, 2_000_000, 20_000)
    peers = [await bench.connect(congestion=replace(NSCC, max_cwnd=256, backoff=each)) for each in backoffs]
    for peer in peers:
        peer.post(256)
    nacks = [peer.nack((await peer.exchange())[0], Reason.TRIMMED_LASTHOP) for peer in peers]
    trimmed_ns = bench.now_ns
    bench.send(*nacks)
    await bench.sleep(max(backoffs) + 100_000)
    pauses = [resent.time_ns - trimmed_ns for (resent,) in [peer.collect() for peer in peers]]
    # The NACKs, and the reads of the payloads, take their time too.
    assert all(pause < backoff + 30_000 for pause, backoff in zip(pauses, backoffs, strict=True))
    assert max(pauses) > min(backoffs) + 30_000


@case(profiles=FPGA)
async def a_window_that_shrinks_behind_packets_without_ar_is_opened_by_a_tail_probe(bench):
    peer = await bench.connect(congestion=NSCC, tail_probes=1, probe_period_ns=50_000)
    peer.post(8 * 256)
    first = await peer.exchange()
    bench.set_ports(full=range(bench.config.ports))
    peer.post(64 * 256)
    await bench.cycles(300)
    bench.send(*(sack.but(body={"rcv_cwnd_pen": 127}) for sack in peer.take(first)))
    await bench.cycles(600)
    bench.set_ports()
    peer.take(await peer.exchange())  # and none of them is SACKed
    while not (probes := peer.probes()):
        assert await peer.wait(5000) == []
    assert await peer.exchange(*peer.answer(probes))
    status = await peer.qp.query()
    assert (status.retransmits, status.timeouts) == (0, 0)


test_congestion = run_each(__name__)
