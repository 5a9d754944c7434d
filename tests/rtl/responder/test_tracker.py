import random

import pytest

from mrc_rtl.ethernet.packets import Kind
from mrc_rtl.layouts import wire
from mrc_rtl.layouts.codec import Codec
from mrc_rtl.layouts.wire import NackReason, Opcode, Syndrome
from mrc_rtl.lib.table import Table
from mrc_rtl.responder.messages import Answer
from mrc_rtl.responder.tracker import Tracker
from mrc_rtl.tables import HostTables
from tests.rtl.harness import PSN_MODULUS, consumer, send, simulate, small_config, until_idle

QP = 1
LENGTH = 256
UDP_LENGTH = 8 + 12 + 20 + LENGTH + 4
NOMINAL = UDP_LENGTH + 40


def header(layout, reply):
    return Codec(layout).unpack(int.from_bytes(reply.extension.to_bytes(36, "little")[: wire.size(layout)]))


def signed(offset):
    return (offset ^ 0x8000) - 0x8000


def with_tracker(first, scenario, rcvd_bytes=0):
    """Runs `scenario(arrive)`, where `arrive` gives a packet and returns its placement and reply, or None."""
    host = HostTables(small_config())
    dut, placements, replies = Tracker(host, Table("failed", 1, host.config.qps)), [], []

    async def bench(ctx):
        async def arrive(number, **fields):
            packet = {"kind": Kind.WRITE, "qp": QP, "psn": number % PSN_MODULUS, "syndrome": Syndrome.ACK}
            await send(
                ctx, dut.i, packet | {"length": LENGTH, "udp_length": UDP_LENGTH, "beats": 34} | fields
            )
            await ctx.tick()
            await until_idle(ctx, dut)
            assert len(placements) <= 1 and len(replies) <= 1
            return tuple(taken.pop() if taken else None for taken in (placements, replies))

        settings = {"mpr": 1, "sack_threshold": 4096}
        host.settings.preset(ctx, QP, settings)
        await send(ctx, dut.opening, {"qp": QP, "psn": first})
        if rcvd_bytes:
            await until_idle(ctx, dut)
            dut.states.preset(ctx, QP, {"rcvd_bytes": rcvd_bytes})
        await scenario(arrive)

    takers = [consumer(dut.placement, placements, seed=1), consumer(dut.reply, replies, seed=2)]
    simulate([dut], bench, background=takers)


@pytest.mark.parametrize("spread", [8, 140])
def test_shuffled_packets_are_placed_once_and_reported_truly_across_the_psn_wrap(spread):
    rng, first, count = random.Random(spread), PSN_MODULUS - 150, 300

    async def scenario(arrive):
        cack, arrived, untold = first - 1, set(), False
        while cack < first + count:
            number = cack + rng.choice([1, *(rng.randint(-2, spread) for _ in range(7))])
            ends, asks = number % 7 == 0, rng.random() < 0.2
            placement, reply = await arrive(number, ends_message=ends, ack_request=asks)
            in_window = number <= cack + 128
            is_new = in_window and number > cack and number not in arrived
            assert placement.length == (LENGTH if is_new else 0)
            if not in_window:
                assert reply is None and placement.then.answer == Answer.NOTHING
                continue

            old_cack = cack
            arrived |= {number} if is_new else set()
            while cack + 1 in arrived:
                cack += 1
            untold |= any(each % 7 == 0 for each in range(old_cack + 1, cack + 1))
            if not is_new or (untold and reply is not None):
                assert placement.then.answer == Answer.ACK
            if placement.then.answer == Answer.ACK:
                untold = False
                assert placement.then.psn == cack % PSN_MODULUS
                assert placement.then.msn == sum(each % 7 == 0 for each in range(first, cack + 1))
            if reply is None:
                assert is_new and not asks
                continue

            sack = header(wire.SETH, reply)
            base = cack + signed(sack["sack_offset"])
            assert (reply.opcode, reply.psn, sack["cack_psn"]) == (Opcode.SACK, *[cack % PSN_MODULUS] * 2)
            assert cack + signed(sack["ack_psn_offset"]) == number
            assert base >= cack
            assert sack["bitmap"] == sum((base + i == cack or base + i in arrived) << i for i in range(64))
            assert sack["ooo_count"] == sum(each > cack for each in arrived)
            assert sack["rcvd_bytes"] == -(-len(arrived) * NOMINAL // 256)

    with_tracker(first, scenario)


@pytest.mark.parametrize("short_by", [1, 255, 256])
def test_rcvd_bytes_wraps_at_4_gib(short_by):
    start = (1 << 32) - 3 * NOMINAL - short_by

    async def scenario(arrive):
        for count in range(1, 7):
            _, reply = await arrive(count, ack_request=1)
            assert header(wire.SETH, reply)["rcvd_bytes"] == -(-(start + count * NOMINAL) // 256) % (1 << 24)

    with_tracker(1, scenario, rcvd_bytes=start)


def test_short_messages_share_an_ack_until_one_asks():
    async def scenario(arrive):
        answers = [await arrive(number, ends_message=1, ack_request=number == 3) for number in (1, 2, 3)]
        assert [placement.then.answer for placement, _ in answers] == [Answer.NOTHING] * 2 + [Answer.ACK]
        assert (answers[-1][0].then.psn, answers[-1][0].then.msn) == (3, 3)

    with_tracker(1, scenario)


def test_a_trimmed_packet_is_nacked_and_stays_missing():
    async def scenario(arrive):
        placement, reply = await arrive(10, kind=Kind.TRIMMED, beats=0, rtx=1, entropy=0xC0010001)
        nack = header(wire.NETH, reply)
        assert placement is None
        assert (reply.opcode, reply.psn, reply.rtx, reply.udp_length) == (Opcode.NACK, 10, 1, UDP_LENGTH)
        assert (nack["reason"], nack["psn"], nack["entropy"]) == (NackReason.TRIMMED, 10, 0xC0010001)
        placement, _ = await arrive(10)
        assert placement.length == LENGTH

    with_tracker(10, scenario)


def test_a_nak_waits_for_the_holes_before_it():
    async def scenario(arrive):
        for number, syndrome in ((11, Syndrome.REMOTE_ACCESS), (12, Syndrome.ACK)):
            placement, _ = await arrive(number, syndrome=syndrome)
            assert (placement.length, placement.then.answer) == (0, Answer.NOTHING)
        placement, _ = await arrive(10)
        assert (placement.length, placement.then.answer) == (LENGTH, Answer.ACK)
        assert (placement.then.psn, placement.then.syndrome) == (11, Syndrome.REMOTE_ACCESS)

    with_tracker(10, scenario)
