"""A QP's states, how a failure of one half ends the other, and what the host is told (6.2.4, 6.3.5)."""

from mrc_host.verbs import EventsDropped, PortsChanged, QpRefused, QpState, Status
from tests.rtl.benches.cases import FPGA, case, run_each
from tests.rtl.benches.headers import Op, Reason, Syndrome
from tests.rtl.benches.peer import DSCP, acks

RECEIVE = 7


@case()
async def a_qp_receives_from_rtr_and_sends_from_rts(bench):
    peer, region = await bench.connect(connect=False), bench.region(100)
    await peer.qp.modify(QpState.INIT)
    peer.qp.post_recv(RECEIVE, RECEIVE + 1)
    packets = peer.write(region, 0, 50, immediate=1)
    assert await peer.exchange(*packets) == []
    bench.memory.check()
    await peer.qp.modify(QpState.RTR, peer.settings)
    await peer.place(packets)
    await peer.qp.modify(QpState.RTS)
    await peer.place(peer.write(region, 50, 50, immediate=2))
    assert await bench.completions() == [(RECEIVE, Status.SUCCESS), (RECEIVE + 1, Status.SUCCESS)]
    peer.post(300)
    await peer.finish()
    assert await bench.completions() == peer.successes()


@case(profiles=FPGA)
async def each_way_for_the_requester_to_fail_silences_the_responder_and_flushes_receives(bench):
    for status, cause in [
        (Status.FLUSHED, lambda peer, _: peer.qp.abort()),
        (
            Status.REMOTE_ACCESS_ERROR,
            lambda peer, sent: bench.send(peer.ack(sent.psn, Syndrome.REMOTE_ACCESS)),
        ),
        (Status.REMOTE_OPERATION_ERROR, lambda peer, sent: bench.send(peer.nack(sent, Reason.UNEXP_EVENT))),
        (Status.RETRIES_EXCEEDED, lambda peer, sent: bench.send(peer.nack(sent, Reason.NO_RESOURCE))),
    ]:
        cq = bench.context.create_cq(4)
        peer = await bench.connect(recv_cq=cq, linear_retries=0, exponential_retries=0, tail_probes=3)
        peer.qp.post_recv(RECEIVE)
        peer.post(10)
        cause(peer, *await peer.exchange())
        assert await peer.exchange() == []
        assert await bench.completions() == peer.ending(status)
        assert await bench.completions(cq) == [(RECEIVE, Status.FLUSHED)]
        (packet,) = peer.write(bench.region(10), 0, 10, immediate=1)
        assert await peer.exchange(packet, packet.trimmed(DSCP.trimmed), peer.probe(1)) == []
        assert await peer.wait(10**7) == peer.probes() == []
        await peer.qp.destroy()
        cq.destroy()
    assert await bench.context.poll_async_events() == []


@case(profiles=FPGA)
async def a_bad_work_request_puts_the_whole_qp_in_error(bench):
    peer = await bench.connect()
    peer.qp.post_recv(RECEIVE)
    request = peer.post(10, lkey=0)
    assert await peer.exchange() == await peer.exchange(*peer.write(bench.region(10), 0, 10)) == []
    assert sorted(await bench.completions()) == [
        (RECEIVE, Status.FLUSHED),
        (request, Status.LOCAL_PROTECTION_ERROR),
    ]
    assert (await peer.qp.query()).failed


@case()
async def a_refusal_is_reported_once_and_flushes_this_ends_requests(bench):
    peer, other, region = await bench.connect(), await bench.connect(), bench.region(10)
    peer.post(10)
    await peer.exchange()
    refused = peer.write(region, 0, 10)[0].but(body={"rkey": 0})
    assert acks(await peer.exchange(refused, refused)) == [(refused.psn, Syndrome.REMOTE_ACCESS)] * 2
    assert await bench.context.poll_async_events() == [QpRefused(peer.qp.qp_num, Status.REMOTE_ACCESS_ERROR)]
    peer.post(10)
    assert await peer.exchange() == []
    assert await bench.completions() == peer.ending(Status.FLUSHED, Status.FLUSHED)
    await other.place(other.write(region, 0, 10))


@case(profiles=FPGA)
async def a_send_a_read_an_atomic_or_a_reserved_opcode_is_an_invalid_request(bench):
    region, responses = bench.region(16), {*range(0xCD, 0xD1), 0xD2}
    for opcode in sorted(set(range(0xC0, 0xE0)) - set(Op) - responses):
        peer = await bench.connect()
        packet = peer.write(region, 0, 16)[0].but(bth={"opcode": opcode})
        assert acks(await peer.exchange(packet)) == [(packet.psn, Syndrome.INVALID_REQUEST)]
        refusal = QpRefused(peer.qp.qp_num, Status.REMOTE_INVALID_REQUEST)
        assert await bench.context.poll_async_events() == [refusal]
        await peer.qp.destroy()


@case(profiles=FPGA)
async def a_qp_can_fail_in_rtr_and_its_successor_starts_afresh(bench):
    bench.leave_one_row()
    old, region = await bench.connect(connect=False), bench.region(10)
    await old.qp.modify(QpState.INIT)
    await old.qp.modify(QpState.RTR, old.settings)
    await old.exchange(old.write(region, 0, 10)[0].but(body={"rkey": 0}))
    assert (await old.qp.query()).failed
    await old.qp.destroy()
    new = await bench.connect()
    await new.place(new.write(region, 0, 10))
    new.post(10)
    await new.finish()
    assert await bench.completions() == new.successes()


@case(profiles=FPGA)
async def a_full_event_queue_keeps_the_oldest_counts_the_rest_and_holds_nothing_up(bench):
    peer, changes = await bench.connect(), []
    for n in range(40):
        bench.set_ports(down={n % 2})
        changes.append(PortsChanged([n % 2 == 1, n % 2 == 0]))
        await bench.settle()
    peer.post(10)
    await peer.finish()
    assert await bench.completions() == peer.successes()
    events = await bench.context.poll_async_events() + await bench.context.poll_async_events()
    kept = [event for event in events if isinstance(event, PortsChanged)]
    assert 16 <= len(kept) < len(changes)
    bench.set_ports()
    await bench.settle()
    events += await bench.context.poll_async_events()
    assert events == [
        *changes[: len(kept)],
        EventsDropped(len(changes) - len(kept)),
        PortsChanged([True, True]),
    ]


test_states = run_each(__name__)
