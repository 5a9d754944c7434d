"""Requests that the responder must refuse."""

from tests.rtl.benches.cases import case, run_each
from tests.rtl.benches.headers import Op, Syndrome
from tests.rtl.benches.peer import acks


async def refuses(bench, region, syndrome, length, **changes):
    """A QP of its own for each, because a refusal is final."""
    peer = await bench.connect()
    packet = peer.write(region, 0, 0)[0].but(payload=bench.random.randbytes(length))
    packet = packet.but(body={"message_length": length}).but(**changes).sized()
    assert acks(await peer.exchange(packet)) == [(packet.psn, syndrome)], changes
    bench.memory.check()


@case()
async def a_key_opens_only_its_own_region_domain_and_access(bench):
    region = bench.region(64)
    for key in (region.key + bench.config.regions, region.key ^ 1 << 31, region.key + 9, 0):
        await refuses(bench, region, Syndrome.REMOTE_ACCESS, 64, body={"rkey": key})
    for closed in (bench.region(64, pd=bench.context.alloc_pd()), bench.region(64, remote_write=False)):
        await refuses(bench, closed, Syndrome.REMOTE_ACCESS, 64)
    assert await bench.drops() == {"refused": 6}


@case()
async def no_byte_may_lie_outside_the_region(bench):
    region = bench.region(100, offset=9)
    for offset in (-1, -64, 37, 100, 1 << 32, 1 << 48, 1 << 63, -region.address - 1, -region.address - 64):
        address = (region.address + offset) % (1 << 64)
        await refuses(bench, region, Syndrome.REMOTE_ACCESS, 64, body={"address": address})


@case()
async def a_length_must_fit_its_opcode_its_message_and_the_mtu(bench):
    region = bench.region(1024)
    for opcode, length, total in [
        (Op.ONLY, 10, 11),
        (Op.ONLY, 10, 10 + (1 << 16)),
        (Op.ONLY, 257, 257),
        (Op.FIRST, 255, 600),
        (Op.FIRST, 256, 256),
        (Op.FIRST, 256, (1 << 31) + 1),
        (Op.MIDDLE, 512, 2000),
        (Op.MIDDLE, 256, 512),
        (Op.LAST, 0, 512),
        (Op.LAST, 10, 10),
        (Op.LAST, 10, 267),
        (Op.LAST, 266, 522),
    ]:
        changes = {"bth": {"opcode": opcode}, "body": {"message_length": total}}
        await refuses(bench, region, Syndrome.INVALID_REQUEST, length, **changes)


@case()
async def an_empty_write_needs_no_key(bench):
    peer = await bench.connect()
    (packet,) = peer.write(bench.region(1), 0, 0)
    await peer.place([packet.but(body={"rkey": 0xDEAD, "address": 0})])


@case()
async def a_message_may_have_2_gib(bench):
    peer = await bench.connect()
    packets = peer.write(bench.region(768), 0, 768)
    await peer.place([packet.but(body={"message_length": 1 << 31}) for packet in packets])


@case()
async def a_nak_waits_for_the_holes_before_it(bench):
    peer, region = await bench.connect(), bench.region(5 * 256)
    first, second, third, fourth, fifth = peer.write(region, 0, 5 * 256)
    wrong_length = fourth.but(body={"message_length": 1})
    wrong_key = third.but(body={"rkey": 0})
    bench.expect_placed([first, second])
    assert acks(await peer.exchange(wrong_length, wrong_key, fifth, second)) == []
    nak = [(third.psn, Syndrome.REMOTE_ACCESS)]
    assert acks(await peer.exchange(first)) == nak
    # In case it was lost, whatever comes next brings it again; and not even a mended packet is taken.
    for packet in (first, third, fifth):
        assert acks(await peer.exchange(packet)) == nak


test_protection = run_each(__name__)
