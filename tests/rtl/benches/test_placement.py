"""What the responder writes to memory. Every case ends by comparing each region and its guard bytes."""

import cocotb

from mrc_host.verbs import QpRefused, Status
from mrc_rtl.config import MTUS
from tests.rtl.benches.cases import EVERY, FPGA, JUMBO, case, run_each
from tests.rtl.benches.headers import PSNS, Ack, Nack, Op, Reason, Sack, Syndrome
from tests.rtl.benches.peer import acks, asking, bodies


@case(profiles=EVERY)
async def every_alignment_of_both_ends(bench):
    peer, beat = await bench.connect(), bench.config.beat_bytes
    ends = list(range(beat))
    bench.random.shuffle(ends)
    spans = [(lane, length) for lane in (0, 1, beat - 1) for length in (0, 1, 2, 3, 4, beat, 255, 256, 257)]
    spans += [(lane, (end - lane) % beat + beat * (end % 2)) for lane, end in enumerate(ends)]
    region = bench.region(768 * len(spans))
    await peer.place(
        [each for n, (at, size) in enumerate(spans) for each in peer.write(region, 768 * n + at, size)]
    )


@case(profiles=EVERY + JUMBO)
async def every_mtu_across_pages_and_up_to_the_ends_of_the_region(bench):
    for mtu in (each for each in MTUS if each <= bench.config.mtu):
        peer = await bench.connect(path_mtu=mtu)
        for offset, length in [(-mtu, mtu), (4095, 2), (-1 - mtu, 2 * mtu + 3)]:
            region = bench.region(length, offset=offset)
            await peer.place(peer.write(region, 0, length))
            await region.mr.dereg()


@case()
async def any_order_across_messages_and_the_psn_wrap(bench):
    peer, region = await bench.connect(rq_psn=PSNS - 20), bench.region(12 * 1024, offset=3)
    packets = [each for n in range(12) for each in peer.write(region, 1024 * n, bench.random.randrange(1024))]
    packets += [each for _ in range(20) for each in peer.write(region, 0, 0)]
    first, *rest = packets
    bench.random.shuffle(rest)
    assert acks(await peer.exchange(*rest)) == []
    bench.expect_placed(rest)
    bench.memory.check()  # nothing waits for the hole
    bench.expect_placed([first])
    (ack,) = [each for each in await peer.exchange(first) if isinstance(each.body, Ack)]
    assert (ack.psn, ack.body) == (packets[-1].psn, Ack(Syndrome.ACK, msn=32))


@case()
async def a_duplicate_is_never_placed_but_is_answered_again(bench):
    peer, region = await bench.connect(), bench.region(1024)
    first, hole, early = (peer.write(region, 300 * n, 200)[0] for n in range(3))
    bench.expect_placed([first, early])
    await peer.exchange(first, early)
    for packet in (first, early):
        replies = await peer.exchange(packet.but(payload=bytes(200)))
        assert acks(replies) == [(first.psn, Syndrome.ACK)]
        assert [sack.rcvd_bytes for sack in bodies(replies, Sack)] == [-(-2 * first.nominal_size // 256)]
    bench.expect_placed([hole])
    assert acks(await peer.exchange(*asking([hole]))) == [(early.psn, Syndrome.ACK)]
    counters = await bench.context.counters()
    assert (counters["packets_placed"], counters["duplicates"]) == (3, 2)


@case(profiles=EVERY)
async def the_edges_of_the_window(bench):
    for mpr in sorted({1, bench.config.window // 128}):
        peer, region = await bench.connect(mpr=mpr, rq_psn=PSNS - 5), bench.region(64)
        dropped = (await bench.drops()).get("out_of_window", 0)

        def at(ahead, peer=peer, region=region):
            peer.next_psn = (PSNS - 5 + ahead) % PSNS
            return peer.write(region, 0, 64)[0].but(bth={"ar": 1})

        assert await peer.exchange(at(128 * mpr), at(bench.config.window), at(PSNS // 2 - 1)) == []
        assert await bench.drops() == {"out_of_window": dropped + 3}
        assert acks(await peer.exchange(at(-1), at(1 - PSNS // 2))) == [(PSNS - 6, Syndrome.ACK)] * 2
        bench.memory.check()
        # The window's last PSN is taken, and its next one as soon as the window has moved.
        for ahead, held in [(128 * mpr - 1, 1), (0, 1), (128 * mpr, 2)]:
            bench.expect_placed([packet := at(ahead)])
            assert [sack.ooo_count for sack in bodies(await peer.exchange(packet), Sack)] == [held]
            bench.memory.check()


@case()
async def an_ack_waits_for_the_write_response(bench):
    peer, region = await bench.connect(), bench.region(100)
    await bench.settle()
    (packet,) = peer.write(region, 0, 100)
    bench.expect_placed([packet])
    async with bench.holding(bench.harness.slave.b):
        bench.send(packet.but(bth={"ar": 1}), packet)
        await bench.cycles(300)
        assert [reply.bth.opcode for reply in peer.collect()] == [Op.SACK] * 2
    assert acks(await peer.exchange()) == [(packet.psn, Syndrome.ACK)] * 2


@case()
async def a_write_error_is_never_acknowledged(bench):
    peer, other, region = await bench.connect(), await bench.connect(), bench.region(1024)
    bench.memory.broken = range(region.address, region.address + 256)
    lost, too_late = peer.write(region, 0, 512)
    for packets in ([lost], [too_late], [lost]):
        replies = await peer.exchange(*packets)
        assert acks(replies) == []
        nacks = [(nack.reason, nack.nack_psn) for nack in bodies(replies, Nack)]
        assert nacks == [(Reason.UNEXP_EVENT, packets[0].psn)]
    assert await bench.context.poll_async_events() == [
        QpRefused(peer.qp.qp_num, Status.REMOTE_OPERATION_ERROR)
    ]
    await other.place(other.write(region, 512, 512))


@case(profiles=FPGA)
async def a_write_error_behind_a_hole_names_a_psn_that_is_outstanding(bench):
    peer, region = await bench.connect(), bench.region(512)
    bench.memory.broken = range(region.address + 256, region.address + 512)
    hole, lost = peer.write(region, 0, 512)
    for packet, named in [(lost, lost), (peer.probe(1), hole)]:
        (nack,) = bodies(await peer.exchange(packet), Nack)
        assert (nack.reason, nack.nack_psn) == (Reason.UNEXP_EVENT, named.psn)


@case(profiles=FPGA)
async def an_error_in_either_burst_of_a_packet_is_never_acknowledged(bench):
    region = bench.region(200, offset=-100)  # across a page boundary, so two bursts
    for bad, good in [(0, 100), (100, 0)]:
        peer = await bench.connect()
        bench.memory.broken = range(region.address + bad, region.address + bad + 100)
        (packet,) = peer.write(region, 0, 200)
        bench.memory.expect(region.address + good, packet.payload[good : good + 100])
        replies = await peer.exchange(packet)
        assert acks(replies) == []
        assert [nack.reason for nack in bodies(replies, Nack)] == [Reason.UNEXP_EVENT]


@case()
async def deregistration_waits_for_memory_and_then_shuts_the_region(bench):
    peer, region = await bench.connect(), bench.region(512)
    await bench.settle()
    before, after = peer.write(region, 0, 512)
    bench.expect_placed([before])
    async with bench.holding(bench.harness.slave.w):
        bench.send(before)
        await bench.cycles(100)
        deregistration = cocotb.start_soon(region.mr.dereg())
        await bench.cycles(200)
        assert not deregistration.done()
    await deregistration
    bench.memory.check()
    assert acks(await peer.exchange(before)) == [(before.psn, Syndrome.ACK)]
    assert acks(await peer.exchange(after)) == [(after.psn, Syndrome.REMOTE_ACCESS)]


@case()
async def a_full_buffer_nacks_whole_packets_and_loses_nothing_else(bench):
    mtu, count = bench.config.mtu, bench.config.rx_buffer // bench.config.mtu + 4
    peer, region = await bench.connect(path_mtu=mtu), bench.region(count * mtu, offset=1)
    await bench.settle()
    packets = peer.write(region, 0, count * mtu)
    async with bench.holding(bench.harness.slave.w):
        bench.send(*packets)
        await bench.harness.rx.wait()
    nacks = bodies(await peer.exchange(), Nack)
    assert {nack.reason for nack in nacks} == {Reason.NO_PKT_BUFFER}
    refused = [packet for packet in packets if packet.psn in {nack.nack_psn for nack in nacks}]
    assert [nack.entropy for nack in nacks] == [packet.entropy for packet in refused]
    assert len(refused) <= 5
    assert await bench.drops() == {"no_buffer": len(refused)}
    bench.expect_placed(packet for packet in packets if packet not in refused)
    bench.memory.check()
    bench.expect_placed(refused)
    for packet in refused:
        replies = await peer.exchange(packet.but(bth={"rtx": 1}))
    assert acks(replies) == [(packets[-1].psn, Syndrome.ACK)]


@case(profiles=FPGA)
async def a_packet_is_nacked_even_if_only_its_last_beat_finds_no_room(bench):
    mtu, beat = bench.config.mtu, bench.config.beat_bytes
    peer, region = await bench.connect(path_mtu=mtu), bench.region(bench.config.rx_buffer)
    await bench.settle()
    outcomes = set()
    # The last packet grows until it does not fit. By half beats, or its last beat might hold only the iCRC.
    for short_by in range(8 * beat, 0, -beat // 2):
        packets = peer.write(region, 0, region.size - short_by)
        async with bench.holding(bench.harness.slave.w):
            bench.send(*packets)
            await bench.harness.rx.wait()
            await bench.cycles(20)
        refused = [nack.nack_psn for nack in bodies(await peer.exchange(), Nack)]
        assert refused in ([], [packets[-1].psn])
        outcomes.add(bool(refused))
        bench.expect_placed(packets[:-1] if refused else packets)
        bench.memory.check()
        await peer.place([packets[-1].but(bth={"rtx": 1})])
    assert outcomes == {False, True}


@case(profiles=EVERY, stalls=0)
async def the_smallest_frames_back_to_back_on_one_qp(bench):
    peer, region = await bench.connect(), bench.region(200)
    packets = [peer.write(region, n, n % 2)[0] for n in range(200)]
    for n in range(0, 200, 10):  # neighbours in the bitmap, one cycle apart where the bus is wide
        packets[n : n + 4] = reversed(packets[n : n + 4])
    packets = [each for n, packet in enumerate(packets) for each in [packet] * (1 + (n % 7 == 0))]
    await peer.place(packets)
    counters = await bench.context.counters()
    assert (counters["packets_placed"], counters["duplicates"]) == (200, len(packets) - 200)


@case()
async def interleaved_qps_keep_their_own_state(bench):
    peers = [await bench.connect(rq_psn=100) for _ in range(3)]
    packets = [each for peer in peers for each in asking(peer.write(bench.region(2000, offset=7), 0, 2000))]
    bench.random.shuffle(packets)
    bench.expect_placed(packets)
    await bench.settle()
    bench.send(*packets)
    for peer in peers:
        assert acks(await peer.exchange()) == [(107, Syndrome.ACK)]


test_placement = run_each(__name__)
