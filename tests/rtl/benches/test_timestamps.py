"""Timestamps, and the responder's service time (6.2.2.3, 7.5.5.8). test_congestion.py has their use."""

from tests.rtl.benches.cases import FPGA, LARGE, case, run_each
from tests.rtl.benches.headers import STAMPS, TICK_NS, Ack, Op, Operation, Reason, Tseth
from tests.rtl.benches.peer import DSCP

HOLD_NS = 5000
STAMP = STAMPS - 9
"""So that adding the service time wraps it."""


@case(profiles=LARGE, stalls=0, start_ns=STAMPS * TICK_NS - 6000)
async def each_transmission_is_stamped_within_half_a_microsecond_of_leaving(bench):
    peer = await bench.connect(timestamps=True, path_mtu=1024)
    bench.set_ports(full=range(bench.config.ports))
    peer.post(16 * 1024)
    await bench.cycles(800)  # they wait in the NIC, with their payloads read
    bench.set_ports()
    sent = await peer.exchange()
    await peer.wait(50_000)
    sent += await peer.exchange(peer.nack(sent[0], Reason.TRIMMED))
    assert len(sent) == 17
    assert all(bench.ticks_since(each.timestamp, each.time_ns) * TICK_NS <= 500 for each in sent)


async def stamps_of_answers(bench, peer, tseth):
    """Of a SACK, a NACK and a probe's answer that have had to wait; and that wait, in ticks."""
    region = bench.region(1)
    ahead = [peer.probe(n) for n in range(6)]
    packet, trimmed = (peer.write(region, 0, 0, tseth=tseth)[0].but(bth={"ar": 1}) for _ in range(2))
    await bench.settle()
    async with bench.holding(bench.harness.tx):
        start_ns = bench.now_ns
        bench.send(*ahead, packet, trimmed.trimmed(DSCP.trimmed, 122), peer.probe(9, tseth))
        await bench.cycles(HOLD_NS * 1000 // bench.harness.clock.period_ps)
    answers = [each for each in await peer.exchange() if not isinstance(each.body, Ack)][len(ahead) :]
    assert len(answers) == 3
    return [each.body.tx_timestamp for each in answers], (answers[1].time_ns - start_ns) // TICK_NS


@case(profiles=LARGE, stalls=0)
async def without_service_time_a_stamp_is_echoed_and_a_missing_one_is_zero(bench):
    peer = await bench.connect()
    for tseth, echo in [(Tseth(STAMP), STAMP), (None, 0), (Tseth(STAMP, ftype=0), 0)]:
        assert (await stamps_of_answers(bench, peer, tseth))[0] == [echo] * 3


@case(profiles=LARGE, stalls=0)
async def service_time_is_added_to_a_stamp_or_else_reported(bench):
    peer = await bench.connect(service_time=True)
    for tseth, origin in [(Tseth(STAMP), STAMP), (None, 0)]:
        stamps, waited = await stamps_of_answers(bench, peer, tseth)
        assert all(waited - 4 <= (stamp - origin) % STAMPS <= waited + 1 for stamp in stamps), (
            stamps,
            waited,
        )


@case(profiles=LARGE, stalls=0)
async def a_stamp_in_a_private_unit_is_never_adjusted(bench):
    peer = await bench.connect(service_time=True)
    assert (await stamps_of_answers(bench, peer, Tseth(STAMP, tsr=1)))[0] == [STAMP] * 3


@case(profiles=FPGA, stalls=0)
async def an_endpoint_response_allows_for_service_time(bench):
    peer = await bench.connect()
    for tseth, origin, adjusted in [
        (Tseth(STAMP), STAMP, True),
        (None, 0, True),
        (Tseth(7, tsr=1), 7, False),
    ]:
        async with bench.holding(bench.harness.tx):
            bench.send(*map(peer.probe, range(3)), peer.request(Operation.EV_PROBE, 1, tseth=tseth))
            await bench.cycles(HOLD_NS * 1000 // bench.harness.clock.period_ps)
        (response,) = (each for each in await peer.exchange() if each.bth.opcode != Op.SACK)
        service_ns = (response.body.tx_timestamp - origin) % STAMPS * TICK_NS
        assert abs(service_ns - HOLD_NS) < 1000 if adjusted else service_ns == 0


test_timestamps = run_each(__name__)
