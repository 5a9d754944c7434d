"""Takes the IEEE 802.1Q tag out of received frames."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from ..config import NicConfig
from ..dma.axi import axi4_stream
from ..layouts import wire
from ..lib.bits import index_bits
from ..lib.block import Block

_TAG_AT = wire.OUTER_AT - 2
_TAG_BYTES = 4
_MAC_BYTES = 6


class TagStripper(Block):
    """Moves all that follows one tag up by four bytes, so that no other block knows of tags. The tag's VLAN
    and priority are ignored. The source address, which nothing reads, may be overwritten.

    An untagged frame passes in no time. A tagged one takes a cycle more, at most.
    """

    i: Any
    o: Any

    def __init__(self, config: NicConfig) -> None:
        self._lanes = config.beat_bytes
        bus = axi4_stream(config.width, id=index_bits(config.ports))
        super().__init__({"i": In(bus), "o": Out(bus)})

    def build(self, m: Module) -> None:
        i, o, lanes = self.i, self.o, self._lanes
        tag_beat, tag_lane = divmod(_TAG_AT, lanes)
        index = Signal(range(tag_beat + 2))
        held, held_keep = Signal(8 * (lanes - _TAG_BYTES), reset_less=True), Signal(lanes - _TAG_BYTES)
        port = Signal.like(i.tid)
        shifting, spilling = Signal(), Signal()
        self.busy_while(spilling)

        ethertype = i.tdata[8 * tag_lane :][:16] == int.from_bytes(wire.ETHERTYPE_VLAN.to_bytes(2), "little")
        has_tag = (index == tag_beat) & ethertype & (~i.tlast | i.tkeep[tag_lane + _TAG_BYTES - 1])
        overhangs = i.tkeep[_TAG_BYTES]
        m.d.comb += [
            o.tdata.eq(Mux(shifting, Cat(held, i.tdata), i.tdata)),
            o.tkeep.eq(Mux(shifting, Cat(Const(-1, len(held_keep)), i.tkeep), i.tkeep)),
            o.tlast.eq(i.tlast & ~(shifting & overhangs)),
            o.tid.eq(i.tid),
            o.tvalid.eq(i.tvalid & ~has_tag),
            i.tready.eq(o.tready & ~spilling),
        ]
        with m.If(spilling):
            m.d.comb += [o.tvalid.eq(1), o.tkeep.eq(held_keep), o.tlast.eq(1), o.tid.eq(port)]
            with m.If(o.tready):
                m.d.sync += [shifting.eq(0), spilling.eq(0)]
        with m.Elif(i.tvalid & i.tready):
            goes_on = has_tag | (shifting & (~i.tlast | overhangs))
            m.d.sync += [
                index.eq(Mux(i.tlast, 0, index + (index <= tag_beat))),
                held.eq(i.tdata[8 * _TAG_BYTES :]),
                held_keep.eq(i.tkeep[_TAG_BYTES:]),
                port.eq(i.tid),
                shifting.eq(goes_on),
                spilling.eq(goes_on & i.tlast),
            ]
            if tag_beat == 0:
                with m.If(has_tag):
                    m.d.sync += held[: 8 * _MAC_BYTES].eq(i.tdata)
