"""The invariant CRC of RoCEv2 (6.2.2.1), a whole beat at a time.

It is Ethernet's CRC-32 over eight bytes of ones and then the frame from its inner IP header on, with the
fields that may change on the way taken as ones. Starting the register at all ones is the same as inverting
the first four bytes, and a register at zero stays there while zeros enter. So the register starts at zero,
all before the last four of those eight bytes is taken as zeros, and no beat needs shifting.
"""

from collections import defaultdict
from functools import cache
from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from ..config import NicConfig
from ..layouts import wire
from ..layouts.codec import Codec
from ..layouts.wire import Framing
from ..lib.bits import assign, index_bits, latched, xor_map
from ..lib.block import Block
from ..lib.streams import Outbox, moves, sink, source
from .packets import beat_layout

_POLYNOMIAL = 0xEDB88320
_RESIDUE = 0xDEBB20E3
"""What the register holds after any message followed by its own CRC."""
_END_LANE = wire.OUTER_AT % 4
"""All that follows the Ethernet header is whole 32-bit words, so frames end in this lane, modulo 4."""
_EARLY_DIGITS = 3
"""Steps of winding back that fit into one cycle. The others share the next with placing the iCRC."""


def _variant(layout: data.StructLayout, *names: str) -> bytes:
    codec = Codec(layout)
    everything = codec.unpack((1 << layout.size) - 1)
    return codec.pack(**{name: everything[name] for name in names}).to_bytes(wire.size(layout))


def _masks(framing: Framing) -> tuple[int, int]:
    """The bits of a frame that are taken as zeros, and then those that are taken as ones."""
    if framing is Framing.IPV4:
        ip = _variant(wire.IPV4, "dscp", "ecn", "hop_limit", "checksum")
    else:
        ip = _variant(wire.IPV6, "dscp", "ecn", "flow_label", "hop_limit")
    ones = bytes(wire.IP_AT[framing] - 4) + b"\xff" * 4 + ip
    ones += _variant(wire.TRANSPORT, "udp_checksum", "bth_variant")
    return (1 << 8 * wire.IP_AT[framing]) - 1, int.from_bytes(ones, "little")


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
    masked_beats = -(-8 * max(wire.EXTENSION_AT.values()) // width)
    register = Signal(32)
    index = Signal(range(masked_beats + 1))

    # A header that turns out to be an outer one has been summed by then, so each framing starts afresh.
    cases = defaultdict(list)
    for framing in Framing:
        first = 8 * (wire.IP_AT[framing] - 4) // width
        for number in range(first, masked_beats):
            zeros, ones = (mask >> number * width & (1 << width) - 1 for mask in _masks(framing))
            if zeros or ones:
                cases[zeros, ones, number == first].append(number << len(beat.framing) | framing)

    invariant = Signal(width)
    afresh = Signal()
    with m.Switch(Cat(beat.framing, index)):
        for (zeros, ones, is_first), patterns in cases.items():
            with m.Case(*patterns):
                m.d.comb += invariant.eq(beat.data & Const(~zeros, width) | Const(ones, width))
                m.d.comb += afresh.eq(is_first)
        with m.Default():
            m.d.comb += invariant.eq(beat.data)

    message = Signal(width)
    m.d.comb += message.eq(invariant ^ Mux(afresh, 0, register))

    with m.If(enable):
        m.d.sync += register.eq(xor_map(_columns(width), message, 32))
        m.d.sync += index.eq(Mux(beat.last, 0, index + (index != masked_beats)))
    return register


def is_intact(register: Value, count: Value, lanes: int) -> Value:
    """Whether a frame whose last beat held `count` bytes ended in its right iCRC."""
    residues = [Const(_shift(_RESIDUE, 8 * (lanes - end)), 32) for end in range(_END_LANE, lanes, 4)]
    return register == Array(residues)[count[2 : index_bits(lanes)]]


def unsealed_layout(config: NicConfig) -> data.StructLayout:
    return data.StructLayout({**beat_layout(config).members, "control": 1})


class IcrcAppender(Block):
    """Ends each frame with its iCRC.

    Latency: 2 cycles. Throughput: a beat per cycle; the iCRC may take a beat of its own.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, config: NicConfig) -> None:
        super().__init__({"i": sink(unsealed_layout(config)), "o": source(unsealed_layout(config))})
        self._lanes = config.beat_bytes

    def build(self, m: Module) -> None:
        lanes = self._lanes
        summed, wound = (
            stream.Signature(self.i.payload.shape()).create(path=(name,)) for name in ("summed", "wound")
        )
        first, second = (Outbox(m, stage, full_rate=True) for stage in (summed, wound))
        self.busy_while(summed.valid, wound.valid)

        m.d.comb += [self.i.ready.eq(first.free), summed.ready.eq(second.free)]
        register = accumulate(m, self.i.payload, moves(self.i))
        with m.If(moves(self.i)):
            first.post(self.i.payload)

        # The register has also run over the zeros after the frame. Wind it back, by powers of two words.
        def wind(crc: Value, count: Value, digits: range) -> Value:
            for digit in digits:
                earlier = Signal(32, name=f"crc{digit}")
                m.d.comb += earlier.eq(Mux(count[2 + digit], crc, _wind_back(crc, 32 << digit)))
                crc = earlier
            return crc

        beat, digits = wound.payload, range(index_bits(lanes) - 2)
        with m.If(moves(summed)):
            second.post(summed.payload)
            whole_words = _wind_back(register, 8 * (4 - _END_LANE))
            partly = latched(m, "crc", wind(whole_words, summed.payload.count, digits[:_EARLY_DIGITS]))
        crc, word = wind(partly, beat.count, digits[_EARLY_DIGITS:]), beat.count[2 : index_bits(lanes)]

        placed = Cat(Const(0, 8 * _END_LANE), *(Mux(word == each, ~crc, 0) for each in range(lanes // 4)))
        straddles = word.all()
        spilling = Signal()
        out, spills = self.o.payload, beat.last & straddles & ~spilling
        m.d.comb += [out.eq(beat), self.o.valid.eq(wound.valid), wound.ready.eq(self.o.ready & ~spills)]
        with m.If(moves(self.o)):
            m.d.sync += spilling.eq(spills)
        with m.If(spilling):
            m.d.comb += assign(out, data=placed[8 * lanes :], count=_END_LANE)
        with m.Elif(beat.last):
            count = Mux(straddles, lanes, beat.count + wire.ICRC_BYTES)
            m.d.comb += assign(out, data=beat.data | placed[: 8 * lanes], count=count, last=~straddles)
