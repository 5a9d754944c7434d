"""Every way to carry a path, sent and received (7.4.3, 9.1, 9.2, 9.3.5.1). `Peer` checks each header."""

from dataclasses import replace

from mrc_host.addressing import EvFormat
from mrc_host.control import EvState
from tests.rtl.benches.cases import EVERY, FPGA, LARGE, case, run_each
from tests.rtl.benches.codec import Framing
from tests.rtl.benches.headers import CE, Nack, Reason, Sack, Syndrome, Tseth
from tests.rtl.benches.peer import DSCP, acks, asking, bodies

OVER_IPV6 = [framing for framing in Framing if framing is not Framing.IPV4]
PLAIN = [{"format": EvFormat.ECMP}, {"format": EvFormat.STRUCTURED}]
MIN_FRAME_BYTES = 60


async def sends_everything(bench, **settings):
    """Writes with and without an immediate from odd lanes, on every EV; and each kind of answer."""
    peer, beat = await bench.connect(ports=2, paths=3, **settings), bench.config.beat_bytes
    for n, length in enumerate([0, 1, beat - 1, 255, 258, bench.random.randrange(256)]):
        peer.post(length, offset=bench.random.randrange(beat), immediate=n if n % 2 else None)
    assert set(map(peer.ev, await peer.finish())) == set(peer.route.values)
    assert await bench.completions() == peer.successes()
    (packet,) = peer.write(bench.region(1), 0, 0)
    assert len(await peer.exchange(packet.trimmed(DSCP.trimmed), packet.but(bth={"ar": 1}))) == 3
    return peer


@case(profiles=EVERY)
async def generated_evs_are_sent_in_each_format(bench):
    for route in [{}, {"srh": True}, *PLAIN]:
        for timestamps in (False, True):
            await sends_everything(bench, timestamps=timestamps, **route)


@case(profiles=EVERY, ipv4=True)
async def generated_evs_are_sent_over_ipv4(bench):
    for route, timestamps in zip(PLAIN, (False, True), strict=True):
        await sends_everything(bench, timestamps=timestamps, **route)


@case(profiles=LARGE)
async def explicit_evs_are_sent_in_each_format(bench):
    for route in [{}, {"srh": True}, {"srh": True, "segment": True}, *PLAIN]:
        await sends_everything(bench, explicit=True, **route)


@case(profiles=LARGE, ipv4=True)
async def explicit_evs_are_sent_over_ipv4(bench):
    await sends_everything(bench, explicit=True)


@case(profiles=LARGE, stalls=0)
async def frames_of_explicit_and_generated_evs_follow_each_other(bench):
    peers = [await bench.connect(explicit=explicit, srh=explicit) for explicit in (True, False, True)]
    region = bench.region(1)
    await bench.settle()
    async with bench.holding(bench.harness.tx):
        for peer in peers:
            peer.post(10 * 256)
            bench.send(peer.write(region, 0, 0)[0].but(bth={"ar": 1}), peer.request(1, 7))
        await bench.cycles(300)
    assert [len(await peer.exchange()) for peer in peers] == [13] * 3


@case(profiles=LARGE)
async def an_explicit_ev_can_be_given_another_value(bench):
    peer = await bench.connect(ports=2, paths=2, explicit=True, format=EvFormat.STRUCTURED)
    peer.route.values[1, 0] = 0x1234_5678
    peer.profile.replace((1, 0), 0x1234_5678)
    peer.post(4 * 256)
    assert 0x1234_5678 in [packet.entropy for packet in await peer.finish()]
    assert set((await peer.profile.query()).values()) == {EvState.GOOD}


async def places_everything(bench, peer):
    """The four lengths of a write's headers, each to odd lanes; and feedback is understood."""
    beat, region, packets = bench.config.beat_bytes, bench.region(8 * 1024), []
    peer.qp.post_recv(*range(4))
    for n, length in enumerate([1, 257, beat - 1, 0, 256, 3, 2 * beat + 2, bench.random.randrange(256)]):
        extras = {"tseth": Tseth(n) if n & 1 else None, "immediate": 0xA1B2C300 + n if n & 2 else None}
        packets += peer.write(region, 1024 * n + bench.random.randrange(beat), length, **extras)
    await peer.place(packets)
    assert [each.immediate & 0xFF for each in await bench.cq.poll()] == [2, 3, 6, 7]
    peer.post(1)
    (sent,) = await peer.exchange()
    await peer.finish(await peer.exchange(peer.nack(sent, Reason.TRIMMED)))
    assert await bench.completions() == peer.successes()
    assert await bench.drops() == {}


@case(profiles=EVERY)
async def each_framing_is_received(bench):
    for framing in OVER_IPV6:
        peer = await bench.connect()
        peer.framing = framing
        await places_everything(bench, peer)


@case(profiles=EVERY, ipv4=True)
async def ipv4_is_received(bench):
    await places_everything(bench, await bench.connect())


@case(profiles=EVERY, stalls=0)
async def framings_may_change_from_one_frame_to_the_next(bench):
    peer, region, packets = await bench.connect(), bench.region(1024), []
    for before in OVER_IPV6:
        for after in OVER_IPV6:
            for peer.framing in (before, after):
                packets += peer.write(region, 30 * len(packets), bench.random.randrange(30))
    await peer.place(packets)


async def takes_tagged_frames(bench, peer, framings):
    def tagged(frame):
        return bytes(frame)[:12] + b"\x81\x00" + bench.random.randbytes(2) + bytes(frame)[12:]

    region, packets = bench.region(4096), []
    for peer.framing in framings:
        for length in (0, 1, 6, bench.random.randrange(200)):
            packets += peer.write(region, 200 * len(packets), length)
        (nack,) = await peer.exchange(tagged(packets[-1].trimmed(DSCP.trimmed)).ljust(MIN_FRAME_BYTES, b"\0"))
        assert nack.body.nack_psn == packets[-1].psn
    bench.expect_placed(packets)
    replies = await peer.exchange(
        *(tagged(each) if n % 5 else each for n, each in enumerate(asking(packets), 1))
    )
    assert acks(replies)[-1] == (packets[-1].psn, Syndrome.ACK)
    peer.post(1)
    await peer.exchange(*map(tagged, (*peer.take(await peer.exchange()), peer.ack())))
    assert await bench.completions() == peer.successes()
    assert await bench.drops() == {}


@case(profiles=EVERY)
async def a_vlan_tag_is_accepted_in_each_framing(bench):
    await takes_tagged_frames(bench, await bench.connect(), OVER_IPV6)


@case(ipv4=True)
async def a_vlan_tag_is_accepted_over_ipv4(bench):
    await takes_tagged_frames(bench, await bench.connect(), [Framing.IPV4])


async def reports_trims_and_marks(bench, peer):
    (packet,) = peer.write(bench.region(200), 0, 200, tseth=Tseth(0xBEEF))
    through_tseth = packet.shortest_trim + 8
    for dscp, reason, size in [
        (DSCP.trimmed, Reason.TRIMMED, packet.shortest_trim),
        (DSCP.trimmed, Reason.TRIMMED, through_tseth - 1),
        (DSCP.trimmed_last_hop, Reason.TRIMMED_LASTHOP, through_tseth),
        (DSCP.trimmed, Reason.TRIMMED, 200),
    ]:
        (nack,) = await peer.exchange(packet.trimmed(dscp, size).ljust(MIN_FRAME_BYTES, b"\0"))
        stamp = 0xBEEF if size >= through_tseth else 0
        expected = Nack(reason=reason, entropy=packet.entropy, nack_psn=packet.psn, tx_timestamp=stamp)
        assert (replace(nack.body, spdcid=0, dpdcid=0), nack.udp.length) == (expected, packet.udp.length)
    # A switch may change nothing but the DSCP, and cut at a fixed size or not at all.
    stale = {"checksum": packet.inner.checksum} if peer.framing is Framing.IPV4 else {}
    frame = bytes(packet.but(first={"dscp": DSCP.trimmed, **stale}))
    for size in (packet.shortest_trim, 255, 256, len(frame)):
        (nack,) = await peer.exchange(frame[:size].ljust(MIN_FRAME_BYTES, b"\0"))
        assert (nack.body.reason, nack.psn, nack.udp.length) == (
            Reason.TRIMMED,
            packet.psn,
            packet.udp.length,
        )
    assert await peer.exchange(bytes(packet)[:256]) == []
    # Padding is not the rest of the BTH.
    assert await peer.exchange(packet.trimmed(DSCP.trimmed, packet.shortest_trim - 1).ljust(60, b"\0")) == []
    bench.memory.check()

    bench.expect_placed([packet])
    for marked in ("first", "inner"):
        (sack,) = bodies(await peer.exchange(packet.but(**{marked: {"ecn": CE}})), Sack)
        assert (sack.m, sack.entropy) == (1, packet.entropy)


@case()
async def trims_and_marks_are_reported_in_each_framing(bench):
    for framing in OVER_IPV6:
        peer = await bench.connect()
        peer.framing = framing
        await reports_trims_and_marks(bench, peer)


@case(ipv4=True)
async def trims_and_marks_are_reported_over_ipv4(bench):
    await reports_trims_and_marks(bench, await bench.connect())


@case(profiles=FPGA)
async def an_answer_mirrors_its_packets_path_in_each_format(bench):
    for route in [{}, *PLAIN]:
        peer, region = await bench.connect(paths=3, **route), bench.region(1)
        for ev in peer.route.values:
            packet = peer.mirroring(ev, peer.write(region, 0, 0)[0].but(bth={"ar": 1}))
            assert list(map(peer.ev, await peer.exchange(packet))) == [ev, ev]


test_framings = run_each(__name__)
