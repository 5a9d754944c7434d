"""Reliability probes (7.4.6): answering them, and their use for lost tails and for the way back."""

from dataclasses import replace

import cocotb

from tests.rtl.benches.cases import FPGA, case, run_each
from tests.rtl.benches.headers import CE, Mark, Op, Sack, Syndrome, Tseth
from tests.rtl.benches.model import ResponderModel
from tests.rtl.benches.peer import DSCP, acks, bodies

PERIOD_NS = 50_000
SILENCE_NS = 10 * PERIOD_NS
"""Long enough for every tail probe, and far shorter than the timeout."""


async def connect(bench, **settings):
    return await bench.connect(probe_period_ns=PERIOD_NS, reorder_ns=20_000, **settings)


@case()
async def a_probe_draws_a_sack_with_its_identifier_whatever_its_psn(bench):
    peer, region = await bench.connect(), bench.region(1)
    model = ResponderModel(peer.settings.rq_psn, peer.settings.sack_threshold_bytes)
    packets = [peer.write(region, 0, 0)[0] for _ in range(5)]
    for packet, probe_id in zip(packets[::-1], (0, 1, 0x7FFF, 0x8000, 0xFFFF), strict=True):
        probe = peer.probe(probe_id, Tseth(bench.random.getrandbits(16)))
        probe = probe.but(bth={"psn": packet.psn}, outer={"ecn": CE}) if probe_id % 2 else probe
        (sack,) = await peer.exchange(probe)
        assert replace(sack.body, spdcid=0, dpdcid=0) == model.probe(probe)
        model.receive(packet)
        await peer.exchange(packet)
    assert acks(await peer.exchange(packet)) == [(packets[-1].psn, Syndrome.ACK)]
    assert (await bench.context.counters())["packets_placed"] == len(packets)


@case(profiles=FPGA)
async def a_probe_that_asks_for_it_draws_the_transport_ack_again(bench):
    peer = await bench.connect()
    await peer.place(packets := peer.write(bench.region(1), 0, 1))
    assert acks(await peer.exchange(peer.probe(1).but(bth={"ar": 1}))) == [(packets[0].psn, Syndrome.ACK)]


@case()
async def a_tail_probe_recovers_a_lost_tail_without_a_timeout(bench):
    peer = await connect(bench, tail_probes=1)
    peer.post(5 * 256)
    sent = await peer.exchange()
    await peer.exchange(*peer.take(sent[:2]))
    while not (probes := peer.probes()):
        assert await peer.wait(5000) == []
    resends = await peer.exchange(*peer.answer(probes))
    assert [packet.psn for packet in resends] == [packet.psn for packet in sent[2:]]
    await peer.finish(resends)
    assert await bench.completions() == peer.successes()
    assert (await peer.qp.query()).timeouts == 0


def unstamped(sacks, value=0):
    return [sack.but(body={"tx_timestamp": value}) for sack in sacks]


@case(profiles=FPGA, start_ns=3_000_000)
async def a_tail_probe_needs_no_echo_of_its_timestamp(bench):
    for value in (0, 0xABCD):
        peer = await connect(bench, tail_probes=1)
        peer.post(10)
        (lost,) = await peer.exchange()
        while not (probes := peer.probes()):
            assert await peer.wait(5000) == []
        (resend,) = await peer.exchange(*unstamped(peer.answer(probes), value))
        assert resend.time_ns - lost.time_ns < 2 * PERIOD_NS
        await peer.finish([resend])


@case(profiles=FPGA)
async def a_late_answer_to_a_tail_probe_gives_up_nothing_that_was_sent_after_it(bench):
    peer = await connect(bench, tail_probes=1)
    peer.post(10)
    peer.take(await peer.wait(2 * PERIOD_NS))
    answers = unstamped(peer.answer(peer.probes()))
    peer.post(10)
    (later,) = await peer.wait(SILENCE_NS)
    assert answers and await peer.exchange(*answers) == []
    await peer.finish([later])


@case(profiles=FPGA)
async def a_tail_probe_resends_nothing_when_only_the_answers_were_lost(bench):
    peer = await connect(bench, tail_probes=1)
    peer.post(3 * 256)
    peer.take(await peer.exchange())
    assert await peer.wait(SILENCE_NS) == []
    (probe,) = peer.probes()
    assert probe.bth.ar
    assert await peer.exchange(*peer.answer([probe]), peer.ack()) == []
    assert await bench.completions() == peer.successes()


@case(profiles=FPGA)
async def tail_probes_are_few_distinct_and_only_for_what_is_outstanding(bench):
    for count, trimmable in [(0, True), (1, False), (3, True)]:
        peer = await connect(bench, tail_probes=count, trim_nack_dest=trimmable)
        peer.post(1)
        sent = await peer.wait(SILENCE_NS)
        probes = peer.probes()
        assert len({probe.body.probe_id for probe in probes}) == len(probes) == count
        assert all(probe.inner.dscp == DSCP.no_trim for probe in probes)
        assert all(bench.ticks_since(probe.timestamp, probe.time_ns) < 16 for probe in probes)
        peer.post(1)
        await peer.finish(sent)  # and `Peer` sees that the probes took no PSN
        assert await peer.wait(SILENCE_NS) == peer.probes() == []


@case(start_ns=3_000_000)
async def scouts_move_the_answers_off_a_dead_way_back_until_it_is_repaired(bench):
    peer, region, way = await connect(bench, ports=2, paths=2, scout_every=2), bench.region(1), (1, 1)

    async def period(*, alive):
        """The EVs of the last answers, and the probes."""
        probes = []
        await peer.wait(PERIOD_NS + 1000)
        for _ in range(2):
            replies = await peer.exchange(peer.mirroring(way, peer.write(region, 0, 0)[0].but(bth={"ar": 1})))
            probes += (new := peer.probes())
            # Neither a scout nor a round of probes may depend on an echoed timestamp.
            await peer.exchange(
                *unstamped(peer.answer(each for each in new if alive or peer.ev(each) != way))
            )
        return set(map(peer.ev, replies)), probes

    scouts = []
    for _ in range(6):
        evs, probes = await period(alive=True)
        assert evs == {way}
        scouts += probes
    word = [(1, 0), way]
    assert {(peer.ev(scout), scout.inner.dscp) for scout in scouts} == {(ev, DSCP.control) for ev in word}
    assert all(2 <= list(map(peer.ev, scouts)).count(ev) <= 6 for ev in word)
    assert len(scouts) <= 6 + len(word)  # 12 SACKs pay for 6, and a word goes before it is paid for
    for _ in range(6):
        evs, _ = await period(alive=False)
    assert way not in evs
    for _ in range(2):
        evs, _ = await period(alive=True)
    assert evs == {way}


@case(profiles=FPGA)
async def a_qp_that_only_answers_sends_no_probe_unless_it_may_scout(bench):
    peer, region = await connect(bench, scout_every=0), bench.region(1)
    for _ in range(4):
        replies = await peer.exchange(*(peer.write(region, 0, 0)[0].but(bth={"ar": 1}) for _ in range(5)))
        assert len(bodies(replies, Sack)) == 5
        await peer.wait(2 * PERIOD_NS)
    assert Op.PROBE not in {packet.bth.opcode for packet in bench.sent}


@case()
async def the_probes_of_a_qp_that_is_destroyed_do_not_go_to_the_next_peer(bench):
    bench.leave_one_row()
    paths = min(32, bench.config.evs // bench.config.ports)
    old = await connect(bench, ports=1, paths=paths, ev_min_active=0)
    old.post(paths * 256)
    sacks = old.take(await old.exchange())
    await old.exchange(*(sack.but(body={"m": Mark.ALWAYS_SKIP}) for sack in sacks), old.ack())
    await old.wait(2 * PERIOD_NS)
    old.probes()

    async def succeed():
        await old.qp.destroy()
        return await connect(bench, ports=1, paths=1)

    async with bench.holding(bench.harness.tx):
        bench.send(old.probe(0))  # its answer is traffic, which starts a round
        await bench.cycles(200)
        succession = cocotb.start_soon(succeed())
        await bench.cycles(400)
    # A slow wire, so that the round outlasts the host's commands.
    while not succession.done():
        async with bench.holding(bench.harness.tx):
            await bench.cycles(40)
    new = succession.result()
    assert await new.exchange() == new.probes() == []
    assert old.probes()


test_probes = run_each(__name__)
