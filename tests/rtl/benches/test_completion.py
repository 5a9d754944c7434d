"""How work requests end: in success, in a local or remote error, or with their QP."""

import cocotb

from mrc_host.verbs import Status
from mrc_rtl.layouts.queues import WQE, WQE_BYTES
from tests.rtl.benches.cases import FPGA, case, run_each
from tests.rtl.benches.headers import Reason, Syndrome


@case()
async def only_a_transport_ack_completes_and_in_order(bench):
    peer = await bench.connect()
    requests = [peer.post(length) for length in (300, 0, 600)]
    sent = await peer.exchange()
    await peer.exchange(*peer.take(sent))
    assert await bench.completions() == []
    await peer.exchange(peer.ack(sent[0].psn))
    assert await bench.completions() == []
    await peer.exchange(peer.ack(sent[4].psn), peer.ack(sent[1].psn))
    assert await bench.completions() == [(request, Status.SUCCESS) for request in requests[:2]]
    await peer.exchange(peer.ack(), peer.ack())
    (last,) = await bench.cq.poll()
    assert (last.wr_id, last.status, last.qp_num, last.byte_len) == (requests[2], 0, peer.qp.qp_num, 600)


@case()
async def unsignaled_requests_complete_only_when_they_fail(bench):
    peer = await bench.connect()
    requests = [peer.post(10, signaled=signaled) for signaled in (False, True, False, False)]
    sent = await peer.exchange()
    await peer.exchange(peer.ack(sent[3].psn, Syndrome.REMOTE_ACCESS))
    expected = [(requests[1], Status.SUCCESS), (requests[3], Status.REMOTE_ACCESS_ERROR)]
    assert await bench.completions() == expected


@case()
async def both_rings_wrap_and_every_completion_interrupts(bench):
    cq = bench.context.create_cq(4)
    peer = await bench.connect(cq=cq, max_send_wr=4)
    for _ in range(5):
        requests = [peer.post(7) for _ in range(3)]
        await peer.finish()
        assert await bench.context.get_cq_event(bench.now_ns + 1000)
        assert await bench.completions(cq) == [(request, Status.SUCCESS) for request in requests]
    assert not await bench.context.get_cq_event(bench.now_ns + 1000)


@case()
async def a_nak_fails_its_request_and_flushes_the_rest(bench):
    for syndrome, status in [
        (Syndrome.INVALID_REQUEST, Status.REMOTE_INVALID_REQUEST),
        (Syndrome.REMOTE_ACCESS, Status.REMOTE_ACCESS_ERROR),
        (Syndrome.REMOTE_OPERATION, Status.REMOTE_OPERATION_ERROR),
    ]:
        peer = await bench.connect()
        for length in (10, 300, 10):
            peer.post(length)
        sent = await peer.exchange()
        await peer.exchange(*peer.take(sent), peer.ack(sent[2].psn, syndrome))  # SACKed, then NAKed (7.2.1)
        peer.post(10)
        assert await peer.exchange() == []
        assert await bench.completions() == peer.ending(Status.SUCCESS, status, *[Status.FLUSHED] * 2)


@case()
async def an_unexpected_event_nack_fails_the_qp(bench):
    peer = await bench.connect()
    peer.post(10)
    peer.post(10)
    sent = await peer.exchange()
    assert await peer.exchange(peer.nack(sent[0], Reason.UNEXP_EVENT)) == []
    assert await bench.completions() == peer.ending(Status.REMOTE_OPERATION_ERROR, Status.FLUSHED)


async def fails_in_its_turn(bench, status, post_bad):
    """Between two good requests, the bad one sends nothing, and the first still succeeds."""
    peer = await bench.connect()
    async with bench.holding(bench.harness.slave.ar):
        peer.post(10)
        post_bad(peer)
        peer.post(10)
        await bench.context.flush()
    sent = await peer.exchange()
    assert len(sent) == 1
    assert await bench.completions() == []
    assert await peer.finish(sent) == sent
    assert await bench.completions() == peer.ending(Status.SUCCESS, status, Status.FLUSHED)


@case()
async def a_bad_lkey_or_range_is_a_protection_error(bench):
    source, foreign = bench.source, bench.region(64, pd=bench.context.alloc_pd())
    for wrong in [
        {"lkey": source.key + bench.config.regions},
        {"lkey": foreign.key, "address": foreign.address},
        {"address": source.address - 1},
        {"address": source.address + source.size - 9},
        {"address": (1 << 64) - 5},
    ]:
        await fails_in_its_turn(
            bench, Status.LOCAL_PROTECTION_ERROR, lambda peer, w=wrong: peer.post(10, **w)
        )


@case()
async def a_request_that_the_verbs_would_not_write_fails(bench):
    for name, value, status in [
        ("length", (1 << 31) + 1, Status.LOCAL_LENGTH_ERROR),
        ("operation", 0, Status.LOCAL_OPERATION_ERROR),
    ]:

        def post_bad(peer, field=WQE[name], value=value):
            peer.post(10)
            address = peer.qp._ring.address + WQE_BYTES + field.offset // 8
            bench.device.write_memory(address, value.to_bytes(field.width // 8, "little"))

        await fails_in_its_turn(bench, status, post_bad)


@case()
async def a_send_queue_that_cannot_be_read_fails_its_qp(bench):
    peer = await bench.connect()
    bench.memory.broken = range(peer.qp._ring.address, peer.qp._ring.address + WQE_BYTES)
    peer.post(10)
    assert await peer.exchange() == []
    assert await bench.completions() == peer.ending(Status.LOCAL_OPERATION_ERROR)


@case(profiles=FPGA)
async def a_request_fails_if_any_of_its_beats_cannot_be_read(bench):
    for offset in range(0, WQE_BYTES, bench.config.beat_bytes):
        peer = await bench.connect()
        bench.memory.broken = range(peer.qp._ring.address + offset, peer.qp._ring.address + offset + 1)
        peer.post(10)
        assert await peer.exchange() == []
        assert await bench.completions() == peer.ending(Status.LOCAL_OPERATION_ERROR)


@case()
async def a_short_message_asks_for_its_own_ack_if_the_next_will_never_be_sent(bench):
    peer = await bench.connect()
    peer.post(10)
    await peer.finish()
    with peer.one_doorbell():
        peer.post(10)
        peer.post(10, lkey=bench.source.key + bench.config.regions)
    (sent,) = await peer.exchange()
    assert sent.bth.ar


@case(profiles=FPGA)
async def requests_that_were_fetched_in_bursts_all_give_their_rows_back(bench):
    peer, config = await bench.connect(), bench.config
    for _ in range(4 * config.request_pool):
        with peer.one_doorbell():
            for _ in range(config.requests):
                peer.post(0)
        sent = await peer.exchange()
        assert len(sent) == config.requests
        await peer.finish(sent)
        assert len(await bench.completions()) == config.requests


@case()
async def a_payload_that_cannot_be_read_is_never_sent(bench):
    peer, other = await bench.connect(), await bench.connect()
    bench.memory.broken = range(bench.source.address + 300, bench.source.address + 301)
    peer.post(2 * 256)
    peer.post(10, offset=295)
    assert [packet.psn for packet in await peer.exchange()] == [peer.first_psn]
    assert (await bench.context.counters())["data_sent"] == 1
    assert await bench.completions() == peer.ending(Status.LOCAL_PROTECTION_ERROR, Status.FLUSHED)
    other.post(500, offset=1024)
    await other.finish()
    assert await bench.completions() == other.successes()


@case()
async def a_completion_waits_for_the_memory_read_of_a_resend(bench):
    peer = await bench.connect()
    peer.post(200)
    sent = await peer.exchange()
    async with bench.holding(bench.harness.slave.r):
        bench.send(peer.nack(sent[0], Reason.TRIMMED))
        await bench.cycles(150)
        bench.send(*peer.take(sent), peer.ack())
        await bench.cycles(200)
        assert await bench.completions() == []
    assert len(await peer.exchange()) <= 1
    assert await bench.completions() == peer.successes()


@case()
async def feedback_about_what_was_never_sent_changes_nothing(bench):
    peer = await bench.connect()
    peer.post(2 * 256)
    sent = await peer.exchange()
    (sack,) = peer.take(sent[1:])
    beyond = sent[1].psn + 1
    counted = [
        peer.ack(beyond),
        peer.ack(beyond + (1 << 22)),
        peer.ack(beyond, Syndrome.REMOTE_ACCESS),
        peer.ack(sent[0].psn, 0x60),  # MRC has no sequence errors
        peer.ack(sent[0].psn, 0x21),  # nor RNR
        sack.but(bth={"psn": beyond}, body={"cack_psn": beyond}),
    ]
    ignored = [
        peer.ack(peer.first_psn - 1000),
        peer.ack(peer.first_psn - 1, Syndrome.REMOTE_ACCESS),
        peer.nack(sent[0].but(bth={"psn": beyond}), Reason.TRIMMED),
        peer.nack(sent[0].but(bth={"psn": peer.first_psn + bench.config.window}), Reason.TRIMMED),
        sack.but(body={"ack_psn_offset": 1 + bench.config.window, "sack_offset": 3, "bitmap": -1}),
        sack.but(body={"pr": 1, "ack_psn_offset": 1}),  # which is then a probe's id
    ]
    assert await peer.exchange(*counted, *ignored) == []
    assert await bench.completions() == []
    assert await bench.drops() == {"bad_feedback": len(counted)}
    (resend,) = await peer.exchange(peer.nack(sent[0], Reason.TRIMMED))
    await peer.finish([resend])
    assert await bench.completions() == peer.successes()


@case()
async def a_qp_destroyed_in_flight_leaves_nothing_to_its_successor(bench):
    bench.leave_one_row()
    old = await bench.connect(timeout=8)
    old.post(3 * 256)
    sent = await old.exchange()
    old.post(16 * 256)
    await old.exchange(old.take(sent[2:])[0], old.nack(sent[1], Reason.TRIMMED))
    old.post(40 * 256)
    await bench.cycles(100)
    await old.qp.destroy()
    assert await bench.completions() == old.ending(*[Status.FLUSHED] * 3)
    await old.exchange()

    new = await bench.connect(sq_psn=old.first_psn)
    assert (new.qp.qp_num - old.qp.qp_num) == bench.config.qps
    new.post(3 * 256)
    fresh = await new.exchange()
    assert await new.exchange(old.ack(sent[2].psn), *old.write(bench.region(64), 0, 64)) == []
    assert await bench.drops() == {"unknown_qp": 2}
    assert await new.wait(600_000) == old.collect() == []
    assert await bench.completions() == []
    resends = await new.exchange(new.nack(fresh[2], Reason.TRIMMED))
    await new.finish(fresh[:2] + resends)
    assert await bench.completions() == new.successes()


@case()
async def answers_that_wait_for_the_wire_do_not_go_to_the_next_peer(bench):
    bench.leave_one_row()
    old, region = await bench.connect(), bench.region(1)
    await bench.settle()

    async def succeed():
        await old.qp.destroy()
        return await bench.connect()

    async with bench.holding(bench.harness.tx):
        bench.send(*(old.write(region, 0, 0)[0].but(bth={"ar": 1}) for _ in range(6)))
        await bench.cycles(200)
        succession = cocotb.start_soon(succeed())
        await bench.cycles(800)
    new = await succession
    assert await new.exchange() == []
    assert len(old.collect()) >= 3  # those that had been made before the QP was in ERROR


@case(profiles=FPGA)
async def reserved_fields_of_feedback_are_ignored(bench):
    peer = await bench.connect(window_bytes=1)
    peer.post(2 * 256)
    bth = {"se_m": 3, "pad": 3, "p_key": 0, "variant": 0xFF, "reserved": 1, "invariant": 0xF}

    def noisy(packet):
        return packet.but(
            bth=bth, body={name: -1 for name in vars(packet.body) if name.startswith("reserved")}
        )

    (resend,) = await peer.exchange(noisy(peer.nack(*await peer.exchange(), Reason.TRIMMED)))
    (second,) = await peer.exchange(noisy(*peer.take([resend])))
    (answer,) = await peer.exchange(noisy(peer.probe(5)))
    assert answer.body.ack_psn_offset == 5
    await peer.finish([second])
    assert await bench.completions() == peer.successes()


test_completion = run_each(__name__)
