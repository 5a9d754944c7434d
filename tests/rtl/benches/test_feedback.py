"""The responder's SACKs, NACKs and ACKs: when they are sent, what they say, and which way they go."""

from dataclasses import replace

from tests.rtl.benches.cases import LARGE, case, run_each
from tests.rtl.benches.headers import CE, PSNS, Ack, Nack, Op, Reason, Sack, Write
from tests.rtl.benches.model import ResponderModel, distance
from tests.rtl.benches.peer import DSCP, bodies


def scrambled(random, packets, spread):
    """Each packet is late by up to `spread` places. Some are marked, resent or ask for a SACK."""
    arrivals = []
    for index, packet in enumerate(packets):
        for _ in range(1 + (random.random() < 0.05)):
            flags = {flag: int(random.random() < 0.04) for flag in ("ar", "rtx")}
            copy = packet.but(bth=flags, outer={"ecn": CE} if random.random() < 0.04 else {})
            arrivals.append((index + spread * random.random() ** 3, copy))
    return [packet for _, packet in sorted(arrivals, key=lambda arrival: arrival[0])]


async def agrees_with_the_model(bench, peer, packets):
    model = ResponderModel(peer.settings.rq_psn, peer.settings.sack_threshold_bytes)
    expected, messages_through = [], {(model.cack % PSNS, 0)}
    for packet in packets:
        if sack := model.receive(packet):
            expected.append((packet.bth.rtx, sack))
        messages_through.add((model.cack % PSNS, model.msn))
    bench.expect_placed(packets)
    replies = await peer.exchange(*packets)

    sacks = [reply for reply in replies if isinstance(reply.body, Sack)]
    for sack, due in zip(sacks, expected, strict=True):
        assert (sack.bth.rtx, replace(sack.body, spdcid=0, dpdcid=0)) == due
    acked = [(reply.psn, reply.body.msn) for reply in replies if isinstance(reply.body, Ack)]
    assert set(acked) <= messages_through
    assert max((msn for _, msn in acked), default=0) == model.msn
    return [sack.body for sack in sacks]


@case()
async def sacks_follow_the_specification_into_the_second_lap_of_the_bitmap(bench):
    window = bench.config.window
    peer = await bench.connect(mpr=window // 128, rq_psn=PSNS - window, sack_threshold_bytes=5000)
    region, packets = bench.region(600), []
    # All messages are cut from one run of bytes, so the order of placement does not matter.
    contents = bench.random.randbytes(600)
    while len(packets) < window + 200:
        length = bench.random.choice([0] * 12 + [1, 5, 30, 600])
        for packet in peer.write(region, 0, length):
            at = packet.body.address - region.address
            packets.append(packet.but(payload=contents[at : at + len(packet.payload)]))
    await agrees_with_the_model(bench, peer, scrambled(bench.random, packets, window - 1))


@case()
async def the_threshold_counts_payload_but_at_least_1_kib_a_packet(bench):
    for mtu, threshold, every in [
        (256, 2047, 2),
        (256, 2048, 3),
        (bench.config.mtu, 2 * bench.config.mtu, 3),
    ]:
        peer = await bench.connect(path_mtu=mtu, sack_threshold_bytes=threshold)
        packets = peer.write(bench.region(6 * mtu), 0, 6 * mtu)
        sacks = await agrees_with_the_model(bench, peer, packets)
        assert [sack.cack_psn for sack in sacks] == [packet.psn for packet in packets[every - 1 :: every]]


@case()
async def an_early_ack_request_is_answered_again_when_the_holes_fill(bench):
    peer = await bench.connect()
    first, second, third = peer.write(bench.region(768), 0, 768)
    sacks = await agrees_with_the_model(bench, peer, [third.but(bth={"ar": 1}), first, second])
    assert [(sack.ack_psn_offset, sack.ooo_count) for sack in sacks] == [(3, 1), (-1, 0)]


@case(profiles=LARGE)
async def the_worked_example_of_the_specification(bench):
    peer, region = await bench.connect(mpr=4, rq_psn=406, sack_threshold_bytes=4095), bench.region(1)
    (packet,) = peer.write(region, 0, 0)
    # Five SACKs lift lowest_unsacked_psn above 673, as the example of 7.5.2.2 assumes.
    packets = [packet.but(bth={"psn": psn, "ar": 1}) for psn in range(800, 805)]
    packets += [packet.but(bth={"psn": psn}) for psn in (673, 704, 705, 680)]
    sack = (await agrees_with_the_model(bench, peer, packets))[-1]
    assert (sack.cack_psn, sack.sack_offset, sack.ack_psn_offset) == (405, 268, 680 - 405)
    assert sack.bitmap == sum(1 << psn - 673 for psn in (673, 704, 705, 680))


@case()
async def a_very_old_duplicate_vouches_for_no_other_packet(bench):
    peer = await bench.connect()
    (packet,) = peer.write(bench.region(1), 0, 0)
    # ack_psn_offset has 16 bits, and the requester takes the PSN that it names as received.
    for behind in (1 << 15, (1 << 16) - 3, 1 << 16, 1 << 22):
        replies = await peer.exchange(packet.but(bth={"psn": packet.psn - behind}))
        assert bodies(replies, Ack)
        assert all(sack.ack_psn_offset <= 0 for sack in bodies(replies, Sack)), f"{behind} behind"


@case()
async def a_trimmed_packet_is_nacked_and_never_placed(bench):
    peer, region = await bench.connect(), bench.region(600)
    packets = peer.write(region, 0, 600)
    reasons = {DSCP.trimmed: Reason.TRIMMED, DSCP.trimmed_last_hop: Reason.TRIMMED_LASTHOP}
    for rtx, (dscp, reason) in enumerate(reasons.items()):
        for packet in packets:
            packet = packet.but(bth={"rtx": rtx, "ar": 1})
            # A switch may also mark as trimmed a packet so short that it loses nothing.
            for size in (packet.shortest_trim, 122, 128, 200, len(bytes(packet))):
                (nack,) = await peer.exchange(packet.trimmed(dscp, size))
                assert (nack.bth.rtx, nack.udp.length) == (rtx, packet.udp.length)
                expected = Nack(reason=reason, entropy=packet.entropy, nack_psn=packet.psn)
                assert replace(nack.body, spdcid=0, dpdcid=0) == expected
    bench.memory.check()
    assert await bench.drops() == {}
    await agrees_with_the_model(bench, peer, [packet.but(bth={"ar": 1}) for packet in packets])


@case()
async def answers_avoid_dead_ports_and_vary_for_a_repeated_packet(bench):
    peer = await bench.connect(ports=2)
    (packet,) = peer.write(bench.region(1), 0, 0)
    replies = await peer.exchange(*[packet] * 24)
    assert {reply.port for reply in replies} == {0, 1}
    assert len(set(map(peer.ev, replies))) > 4
    bench.set_ports(down={0})
    fresh = [peer.write(bench.region(1), 0, 0)[0].but(port=port) for port in (0, bench.config.ports - 1)]
    assert {reply.port for reply in await peer.exchange(*fresh, *[packet] * 8)} == {1}


@case()
async def control_frames_pass_data_that_waits_for_room(bench):
    peer, region = await bench.connect(), bench.region(1)
    bench.set_ports(full=range(bench.config.ports))
    peer.post(1000)
    await bench.cycles(300)
    bench.send(peer.write(region, 0, 0)[0].but(bth={"ar": 1}))
    await bench.cycles(200)
    assert sorted(reply.bth.opcode for reply in peer.collect()) == [Op.ACK, Op.SACK]
    bench.set_ports()
    assert len(await peer.finish()) == 4


@case()
async def control_frames_overtake_a_backlog_of_data(bench):
    peer, region = await bench.connect(), bench.region(1)
    await bench.settle()
    async with bench.holding(bench.harness.tx):
        peer.post(12 * 256)
        await bench.cycles(500)
        bench.send(peer.write(region, 0, 0)[0].but(bth={"ar": 1}))
        await bench.cycles(100)
    is_data = [isinstance(packet.body, Write) for packet in await peer.exchange()]
    assert is_data[4:] == [True] * 10  # only the frames that had begun are ahead of them


@case()
async def a_long_message_is_acknowledged_on_the_way(bench):
    peer, region = await bench.connect(), bench.region(256)
    middle = peer.write(region, 0, 1024)[1].but(body={"address": region.address})
    bench.expect_placed([middle])
    first = peer.settings.rq_psn
    replies = await peer.exchange(*(middle.but(bth={"psn": first + n}) for n in range(128)))
    (ack,) = [reply for reply in replies if isinstance(reply.body, Ack)]
    assert 0 <= distance(ack.psn, first) < 128
    assert ack.body.msn == 0


test_feedback = run_each(__name__)
