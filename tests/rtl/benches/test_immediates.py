"""Write with Immediate, at both ends (6.2.2.4, 6.3.2, 6.3.3)."""

import cocotb

from mrc_host.verbs import QpRefused, Status
from tests.rtl.benches.cases import FPGA, case, run_each
from tests.rtl.benches.headers import PSNS, Ack, Nack, Op, Reason, Syndrome
from tests.rtl.benches.peer import acks, bodies


async def received(cq):
    return [(each.wr_id, each.status, each.immediate) for each in await cq.poll() if each.receive]


@case(profiles=FPGA)
async def only_the_last_packet_has_the_immediate_but_all_have_the_rqmsn(bench):
    peer = await bench.connect(peer_immediates=8)
    for length, immediate in [(600, 0xA1B2C3D4), (1, None), (0, 0), (256, 0xFFFFFFFF)]:
        peer.post(length, immediate=immediate)
    sent = await peer.exchange()
    assert [(each.bth.opcode, each.body.rqmsn, each.immediate) for each in sent] == [
        (Op.FIRST, 1, None),
        (Op.MIDDLE, 1, None),
        (Op.LAST_IMMEDIATE, 1, 0xA1B2C3D4),
        (Op.ONLY, 0, None),
        (Op.ONLY_IMMEDIATE, 2, 0),
        (Op.ONLY_IMMEDIATE, 3, 0xFFFFFFFF),
    ]
    resends = await peer.exchange(*(peer.nack(each, Reason.TRIMMED) for each in sent))
    assert [each.immediate for each in await peer.finish(resends)] == [each.immediate for each in sent]
    assert await bench.completions() == peer.successes()


@case()
async def no_more_are_under_way_than_the_peer_can_stash(bench):
    peer = await bench.connect(peer_immediates=2)
    for immediate in (1, 2, None, 3, None, 4):
        peer.post(10, immediate=immediate)
    sent = await peer.exchange()
    assert [each.immediate for each in sent] == [1, 2, None]
    assert await peer.exchange(*peer.take(sent)) == []  # a SACK does not tell that the stash is free
    more = await peer.exchange(peer.ack(sent[0].psn))
    assert [each.immediate for each in more] == [3, None]
    await peer.finish(more)
    assert await bench.completions() == peer.successes()


@case(profiles=FPGA)
async def one_that_waits_for_the_peers_stash_is_flushed_with_its_qp(bench):
    peer = await bench.connect(peer_immediates=1)
    for immediate in range(3):
        peer.post(10, immediate=immediate)
    (sent,) = await peer.exchange()
    assert await peer.exchange(peer.ack(sent.psn, Syndrome.REMOTE_OPERATION)) == []
    assert await bench.completions() == peer.ending(Status.REMOTE_OPERATION_ERROR, *[Status.FLUSHED] * 2)


@case(profiles=FPGA)
async def an_early_immediate_is_nacked_when_the_pool_runs_short(bench):
    cq, count, region = bench.context.create_cq(64), bench.config.immediates, bench.region(1)
    peers = [await bench.connect(recv_cq=cq) for _ in range(bench.config.immediate_pool)]
    holes, early, nacks = [], [], []
    for peer in peers:
        peer.qp.post_recv(*range(count))
        holes += peer.write(region, 0, 0)
        early.append([peer.write(region, 0, 0, immediate=n)[0] for n in range(count)])
        nacks.append([each.reason for each in bodies(await peer.exchange(*early[-1]), Nack)])
    assert nacks == [[], [], [], [Reason.NO_RESOURCE] * count]
    await peers[-1].place([holes[-1], *early[-1]])  # in order, they need no room but that which is kept
    for peer, hole in zip(peers[:-1], holes, strict=False):
        await peer.place([hole])
    assert await received(cq) == [(n, Status.SUCCESS, n) for _ in peers for n in range(count)]


@case()
async def a_full_stash_completes_in_the_order_of_sending_lap_after_lap(bench):
    cq, count = bench.context.create_cq(64), bench.config.immediates
    peer, region = await bench.connect(recv_cq=cq, rq_psn=PSNS - 5), bench.region(300 * count)
    for _ in range(3):
        peer.qp.post_recv(*range(count))
        messages = [(bench.random.choice([0, 9, 300]), bench.random.getrandbits(32)) for _ in range(count)]
        (hole,), packets = peer.write(region, 0, 0), []
        for n, (length, immediate) in enumerate(messages):
            packets += peer.write(region, 300 * n, length, immediate=immediate)
        bench.random.shuffle(packets)
        bench.expect_placed(packets)
        await peer.exchange(*packets, *packets[:3])
        assert await cq.poll() == []
        await peer.place([hole, *packets[:3]])
        assert [(each.wr_id, each.qp_num, each.byte_len, each.immediate) for each in await cq.poll()] == [
            (n, peer.qp.qp_num, *message) for n, message in enumerate(messages)
        ]
    assert await bench.completions() == []


@case()
async def a_receive_completes_only_when_earlier_writes_are_in_memory(bench):
    peer, region = await bench.connect(), bench.region(600)
    peer.qp.post_recv(7)
    packets = [*peer.write(region, 0, 600), *peer.write(region, 0, 0, immediate=5)]
    bench.expect_placed(packets)
    await bench.settle()
    async with bench.holding(bench.harness.slave.b):
        bench.send(*reversed(packets))
        await bench.cycles(400)
        assert await bench.completions() == acks(peer.collect()) == []
    assert acks(await peer.exchange()) == [(packets[-1].psn, Syndrome.ACK)]
    assert await received(bench.cq) == [(7, Status.SUCCESS, 5)]


@case()
async def a_fence_waits_for_the_completion_that_a_packet_before_it_makes(bench):
    peer, region, slave = await bench.connect(), bench.region(8), bench.harness.slave
    peer.qp.post_recv(7)
    bench.expect_placed(packets := peer.write(region, 0, 8, immediate=5))
    await bench.settle()
    async with bench.holding(slave.b):
        bench.send(*packets)
        await bench.cycles(100)
        deregistration = cocotb.start_soon(region.mr.dereg())
        await bench.cycles(200)
        # Memory answers for the payload, which lets the fence pass the placer, but takes no further write.
        slave.aw.pause, slave.b.pause = True, False
        await bench.cycles(200)
        assert acks(peer.collect()) == [(packets[0].psn, Syndrome.ACK)]
        assert not deregistration.done()
        slave.aw.pause = False
    await deregistration
    assert await received(bench.cq) == [(7, Status.SUCCESS, 5)]


@case(profiles=FPGA)
async def one_more_than_the_limit_is_an_invalid_request(bench):
    for limit in (0, 2, bench.config.immediates):
        peer, region = await bench.connect(immediates=limit), bench.region(1)
        peer.qp.post_recv(*range(limit + 1))
        (hole,) = peer.write(region, 0, 0)
        packets = [peer.write(region, 0, 0, immediate=n)[0] for n in range(limit + 1)]
        assert acks(await peer.exchange(*packets)) == []
        assert acks(await peer.exchange(hole)) == [(packets[-1].psn, Syndrome.INVALID_REQUEST)]
        taken = [(n, Status.SUCCESS, n) for n in range(limit)]
        assert await received(bench.cq) == [*taken, (limit, Status.FLUSHED, None)]


@case()
async def a_skipped_rqmsn_is_an_invalid_request(bench):
    for skipped in (1, bench.config.immediates - 2):
        peer, region = await bench.connect(), bench.region(1)
        peer.qp.post_recv(1, 2)
        first, hole, second = (peer.write(region, 0, 0, immediate=n)[0] for n in (7, None, 8))
        replies = await peer.exchange(first, second.but(body={"rqmsn": 2 + skipped}))
        assert acks(replies) == [(first.psn, Syndrome.ACK)]  # the hole might yet be the missing one
        (nak,) = await peer.exchange(hole)
        assert (nak.psn, nak.body) == (second.psn, Ack(Syndrome.INVALID_REQUEST, msn=2))
        assert await received(bench.cq) == [(1, Status.SUCCESS, 7), (2, Status.FLUSHED, None)]


@case(profiles=FPGA)
async def a_repeated_rqmsn_is_an_invalid_request(bench):
    peer, region = await bench.connect(), bench.region(1)
    peer.qp.post_recv(1, 2)
    first, second = (peer.write(region, 0, 0, immediate=n)[0] for n in (7, 8))
    replies = await peer.exchange(second.but(body={"rqmsn": 1}), first)
    assert acks(replies) == [(second.psn, Syndrome.INVALID_REQUEST)]
    assert await received(bench.cq) == [(1, Status.SUCCESS, 7), (2, Status.FLUSHED, None)]


@case()
async def without_a_receive_the_qp_ends_with_an_operational_error(bench):
    peer, region = await bench.connect(), bench.region(1)
    peer.qp.post_recv(7)
    first, second, third = (peer.write(region, 0, 0, immediate=n)[0] for n in range(3))
    (nak,) = await peer.exchange(third, second, first)
    assert (nak.psn, nak.body) == (second.psn, Ack(Syndrome.REMOTE_OPERATION, msn=1))
    assert await bench.context.poll_async_events() == [
        QpRefused(peer.qp.qp_num, Status.REMOTE_OPERATION_ERROR)
    ]
    peer.qp.post_recv(8)  # MRC has no RNR, so it is too late
    assert bodies(await peer.exchange(second), Ack) == [nak.body]
    assert await received(bench.cq) == [(7, Status.SUCCESS, 0), (8, Status.FLUSHED, None)]


@case(profiles=FPGA)
async def one_that_is_refused_or_follows_a_refusal_completes_nothing(bench):
    peer, region = await bench.connect(), bench.region(8)
    peer.qp.post_recv(1, 2)
    refused, later = (peer.write(region, 0, 8 * (1 - n), immediate=n)[0] for n in range(2))
    replies = await peer.exchange(later, refused.but(body={"rkey": 0}))
    assert acks(replies) == [(refused.psn, Syndrome.REMOTE_ACCESS)]
    assert await received(bench.cq) == [(1, Status.FLUSHED, None), (2, Status.FLUSHED, None)]


@case(profiles=FPGA)
async def a_new_qp_inherits_no_stashed_immediate(bench):
    bench.leave_one_row()
    old, region = await bench.connect(rq_psn=50), bench.region(1)
    old.write(region, 0, 0)
    await old.exchange(*old.write(region, 0, 0, immediate=1))
    await old.qp.destroy()
    new = await bench.connect(rq_psn=50)
    new.qp.post_recv(7)
    await new.place([new.write(region, 0, 0)[0] for _ in range(3)])
    assert await received(bench.cq) == []


@case(profiles=("400g",))
async def sixteen_qps_have_an_mpr_of_8_and_32_immediates(bench):
    for peer in [await bench.connect(mpr=8, immediates=32) for _ in range(16)]:
        (packet,) = peer.write(bench.source, 0, 0, immediate=1)
        farthest = packet.but(bth={"psn": packet.psn + 1023, "ar": 1}, body={"rqmsn": 32})
        (sack,) = await peer.exchange(farthest)
        assert (sack.body.ack_psn_offset, sack.body.ooo_count) == (1024, 1)


test_immediates = run_each(__name__)
