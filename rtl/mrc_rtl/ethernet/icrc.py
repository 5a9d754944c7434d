"""The invariant CRC of RoCEv2 (6.2.2.1), a whole beat at a time.

It is Ethernet's CRC-32 over eight bytes of ones and then the frame from its inner IP header on, with the
fields that may change on the way taken as ones. Starting the register at all ones is the same as inverting
the first four bytes, and a register at zero stays there while zeros enter. So the register starts at zero,
all before the last four of those eight bytes is taken as zeros, and no beat needs shifting.
"""

from functools import cache
from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from ..config import NicConfig
from ..layouts import wire
from ..layouts.codec import Codec
from ..lib.bits import copy, index_bits, xor_map
from ..lib.block import Block
from ..lib.streams import Outbox, moves, sink, source
from .packets import beat_layout

_POLYNOMIAL = 0xEDB88320
_RESIDUE = 0xDEBB20E3
"""What the register holds after any message followed by its own CRC."""
_END_LANE = wire.INNER_AT % 4
"""Packets are whole 32-bit words from the IP header on, so frames end in this lane, modulo 4."""

_ZEROS = (1 << 8 * wire.INNER_AT) - 1
_VARIANT_FIELDS = Codec(wire.COMMON).pack(
    inner_dscp=0x3F,
    inner_ecn=0x3,
    inner_flow_label=0xFFFFF,
    inner_hop_limit=0xFF,
    udp_checksum=0xFFFF,
    bth_variant=0xFF,
)
_ONES = int.from_bytes(_VARIANT_FIELDS.to_bytes(wire.EXTENSION_AT), "little")
_ONES |= 0xFFFFFFFF << 8 * (wire.INNER_AT - 4)


def _shift(register: int, bits: int) -> int:
    """The register after that many zero bits; or before them, if negative."""
    for _ in range(bits):
        register = register >> 1 ^ (_POLYNOMIAL if register & 1 else 0)
    for _ in range(-bits):
        register = (register ^ _POLYNOMIAL) << 1 | 1 if register >> 31 else register << 1
    return register


@cache
def _columns(width: int) -> list[int]:
    """What each bit of a beat has made of the register by the end of the beat."""
    columns = [_shift(1, 1)]
    while len(columns) < width:
        columns.append(_shift(columns[-1], 1))
    return columns[::-1]


def _wind_back(register: Value, bits: int) -> Value:
    return xor_map([_shift(1 << bit, -bits) for bit in range(32)], register, 32)


def accumulate(m: Module, beat: Any, enable: Value) -> Signal:
    """The register after each enabled beat of a frame, the zeros that fill the last one included."""
    width = len(beat.data)
    masked_beats = -(-8 * wire.EXTENSION_AT // width)
    register = Signal(32)
    index = Signal(range(masked_beats + 1))
    invariant = Signal(width)

    m.d.comb += invariant.eq(beat.data)
    with m.Switch(index):
        for number in range(masked_beats):
            zeros, ones = (Const(mask >> number * width, width) for mask in (_ZEROS, _ONES))
            with m.Case(number):
                m.d.comb += invariant.eq(beat.data & ~zeros | ones)

    message = Signal(width)
    m.d.comb += message.eq(invariant ^ Mux(index == 0, 0, register))

    with m.If(enable):
        m.d.sync += register.eq(xor_map(_columns(width), message, 32))
        m.d.sync += index.eq(Mux(beat.last, 0, index + (index != masked_beats)))
    return register


def is_intact(register: Value, count: Value, lanes: int) -> Value:
    """Whether a frame whose last beat held `count` bytes ended in its right iCRC."""
    residues = [Const(_shift(_RESIDUE, 8 * (lanes - end)), 32) for end in range(_END_LANE, lanes, 4)]
    return register == Array(residues)[count[2 : index_bits(lanes)]]


def unsealed_layout(config: NicConfig) -> data.StructLayout:
    return data.StructLayout({**beat_layout(config).members, "control": 1, "spoiled": 1})


class IcrcAppender(Block):
    """Ends each frame with its iCRC; a `spoiled` one with a wrong iCRC, so that no receiver takes it.

    Latency: 2 cycles. Throughput: a beat per cycle; the iCRC may take a beat of its own.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, config: NicConfig) -> None:
        super().__init__({"i": sink(unsealed_layout(config)), "o": source(unsealed_layout(config))})
        self._lanes = config.beat_bytes

    def build(self, m: Module) -> None:
        lanes = self._lanes
        summed = stream.Signature(self.i.payload.shape()).create()
        beat = summed.payload
        stage, out = Outbox(m, summed), Outbox(m, self.o)
        self.busy_while(summed.valid)

        m.d.comb += self.i.ready.eq(stage.free)
        register = accumulate(m, self.i.payload, moves(self.i))
        with m.If(moves(self.i)):
            stage.post(self.i.payload)

        # The register has also run over the zeros after the frame. Wind it back, by powers of two words.
        word = beat.count[2 : index_bits(lanes)]
        crc = Signal(32)
        m.d.comb += crc.eq(_wind_back(register, 8 * (4 - _END_LANE)))
        for digit in range(len(word)):
            earlier = Signal(32, name=f"crc{digit}")
            m.d.comb += earlier.eq(Mux(word[digit], crc, _wind_back(crc, 32 << digit)))
            crc = earlier
        icrc = Signal(32)
        m.d.comb += icrc.eq(Mux(beat.spoiled, crc, ~crc))

        placed = Cat(Const(0, 8 * _END_LANE), *(Mux(word == each, icrc, 0) for each in range(lanes // 4)))
        straddles = word.all()
        spilling = Signal()
        with m.If(summed.valid & out.free):
            m.d.sync += copy(self.o.payload, beat, "port", "control")
            m.d.comb += summed.ready.eq(1)
            with m.If(spilling):
                out.post(data=placed[8 * lanes :], count=_END_LANE, last=1)
                m.d.sync += spilling.eq(0)
            with m.Elif(beat.last):
                count = Mux(straddles, lanes, beat.count + wire.ICRC_BYTES)
                out.post(data=beat.data | placed[: 8 * lanes], count=count, last=~straddles)
                m.d.sync += spilling.eq(straddles)
                m.d.comb += summed.ready.eq(~straddles)
            with m.Else():
                out.post(data=beat.data, count=lanes, last=0)
