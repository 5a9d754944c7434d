"""What no well-behaved peer would send. The rest is in tests/hostsw/test_roce.py."""

import struct

import pytest

from mrc_rtl.ethernet.packets import Kind
from mrc_rtl.layouts.wire import Opcode, Syndrome
from mrc_rtl.responder.state import ResponderTables
from mrc_rtl.roce.sequencer import Sequencer
from mrc_rtl.tables import HostTables
from tests.rtl.harness import PSN_MODULUS, consumer, number, producer, send, simulate, small_config

FIRST_PSN = PSN_MODULUS - 1


def packet(index, opcode, length=256, total=600, **fields):
    reth = struct.pack(">QII", 0x1000, 7, total)
    identity = {"kind": Kind.WRITE, "roce": 1, "qp": 1, "psn": (FIRST_PSN + index) % PSN_MODULUS}
    return identity | {"opcode": opcode, "length": length, "extension": number(reth), **fields}


def passed(*packets):
    host = HostTables(small_config(roce=True))
    tables = ResponderTables(host.config)
    dut, taken = Sequencer(host, tables), []

    async def bench(ctx):
        await send(ctx, dut.opening, {"qp": 1, "psn": FIRST_PSN})
        await producer(dut.i, packets, seed=1)(ctx)

    simulate([dut], bench, consumer(dut.o, taken, len(packets)))
    return taken


FIRST, MIDDLE, LAST = (
    packet(0, Opcode.WRITE_FIRST),
    packet(1, Opcode.WRITE_MIDDLE),
    packet(2, Opcode.WRITE_LAST, 88),
)


def test_every_packet_gets_the_key_and_its_own_address():
    reths = [each.extension.to_bytes(36, "little")[4:20] for each in passed(FIRST, MIDDLE, LAST)]
    assert reths == [struct.pack(">QII", 0x1000 + 256 * index, 7, 600) for index in range(3)]


@pytest.mark.parametrize(
    "packets",
    [
        [packet(0, Opcode.WRITE_MIDDLE)],
        [packet(0, Opcode.WRITE_LAST, 0)],
        [FIRST, packet(1, Opcode.WRITE_FIRST)],
        [FIRST, packet(1, Opcode.WRITE_LAST, 88)],
        [FIRST, MIDDLE, packet(2, Opcode.WRITE_MIDDLE)],
    ],
)
def test_an_opcode_or_a_length_out_of_place_is_invalid(packets):
    assert [each.kind for each in passed(*packets)] == [Kind.WRITE] * (len(packets) - 1) + [Kind.INVALID]


def test_each_gap_and_each_overflow_gets_one_nak():
    out = passed(MIDDLE, LAST, FIRST, MIDDLE | {"overflowed": 1}, LAST, FIRST, MIDDLE)
    rejected, dropped, taken = Kind.REJECTED, Kind.DISCARD, Kind.WRITE
    assert [each.kind for each in out] == [rejected, dropped, taken, rejected, dropped, taken, taken]
    assert {each.extension & 0xFF for each in out if each.kind == rejected} == {Syndrome.SEQUENCE}
