"""Takes frames from the AXI4-Stream, and finds out how each is framed."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In

from ..config import NicConfig
from ..dma.axi import axi4_stream
from ..layouts import wire
from ..layouts.wire import Framing
from ..lib.bits import bytes_below, first_one, index_bits
from ..lib.block import Block
from ..lib.streams import Outbox, chain, source
from .packets import beat_layout

_ETHERTYPE_AT = wire.OUTER_AT - 2
_NEXT_HEADER_AT = wire.OUTER_AT + 6
_SRH_LENGTH_AT = wire.SRH_AT + 1


class Ingress(Block):
    """Three fields decide a frame's framing. Each comes before the headers whose place depends on it, so
    every beat can be tagged as it passes. The parser checks the rest. Latency: 1 cycle; a beat per cycle.
    """

    bus: Any
    o: stream.Interface

    def __init__(self, config: NicConfig) -> None:
        self._config = config
        bus = axi4_stream(config.width, id=index_bits(config.ports))
        super().__init__({"bus": In(bus), "o": source(beat_layout(config))})

    def build(self, m: Module) -> None:
        bus, lanes = self.bus, self._config.beat_bytes
        raw = stream.Signature(beat_layout(self._config)).create(path=("raw",))
        stage = Outbox(m, raw, full_rate=True)
        decided = _SRH_LENGTH_AT // lanes + 1
        index = Signal(range(decided + 1))

        def shows(offset: int, value: int) -> Value:
            return (index == offset // lanes) & (bus.tdata.word_select(offset % lanes, 8) == value)

        is_ipv4 = shows(_ETHERTYPE_AT, wire.ETHERTYPE_IPV4 >> 8)
        framing = Mux(is_ipv4, Framing.IPV4, Mux(index == 0, Framing.IPV6, raw.payload.framing))
        for before, offset, value, after in (
            (Framing.IPV6, _NEXT_HEADER_AT, wire.PROTOCOL_IPV6, Framing.SRV6),
            (Framing.IPV6, _NEXT_HEADER_AT, wire.PROTOCOL_ROUTING, Framing.SRH),
            (Framing.SRH, _SRH_LENGTH_AT, 2 * wire.SEGMENT_BYTES // 8, Framing.LONG_SRH),
        ):
            framing = Mux((framing == before) & shows(offset, value), after, framing)

        m.d.comb += bus.tready.eq(stage.free)
        with m.If(bus.tvalid & bus.tready):
            count = Mux(bus.tlast & ~bus.tkeep.all(), first_one(~bus.tkeep), lanes)
            stage.post(data=bus.tdata, count=count, last=bus.tlast, port=bus.tid, framing=framing)
            m.d.sync += index.eq(Mux(bus.tlast, 0, index + (index != decided)))

        chain(m, (raw, self.o))
        m.d.comb += self.o.payload.data.eq(raw.payload.data & bytes_below(raw.payload.count, lanes))
