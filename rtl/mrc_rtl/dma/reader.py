"""Reads host memory for several clients."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..config import NicConfig
from ..lib.bits import assign
from ..lib.block import Block
from ..lib.buffers import SkidBuffer
from ..lib.streams import moves, sink, source
from .axi import axi4_read, is_error
from .bursts import AddressChannel, span_layout


def beat_layout(config: NicConfig) -> data.StructLayout:
    """`failed` tells that the bus gave an error for this beat of its span, or for an earlier one."""
    return data.StructLayout({"data": config.width, "last": 1, "failed": 1})


def read_port(config: NicConfig) -> wiring.Signature:
    """As the client sees it. A span of at least one byte is answered with the beats that hold it."""
    return wiring.Signature({"span": source(span_layout(config)), "beats": sink(beat_layout(config))})


class MemoryReader(Block):
    """Answers come in the order of the requests, so a client that stalls them stalls the others too.

    The first client has priority. Latency: the memory's, and 3 cycles. Throughput: a beat per cycle.
    """

    clients: list[Any]
    bus: Any

    def __init__(self, config: NicConfig, clients: int) -> None:
        self._config = config
        bus = wiring.Signature(axi4_read(config.width, config.address_bits))
        super().__init__({"clients": In(read_port(config)).array(clients), "bus": Out(bus)})

    def build(self, m: Module) -> None:
        bus = self.bus
        addresses = self.add(m, "addresses", AddressChannel(self._config, len(self.clients), bus, "ar"))
        pending = addresses.pending

        m.d.comb += addresses.i.payload.span.eq(self.clients[-1].span.payload)
        with m.If(~addresses.i.ready):
            pass
        for index, client in enumerate(self.clients):
            with m.Elif(client.span.valid):
                m.d.comb += [client.span.ready.eq(1), addresses.i.valid.eq(1)]
                m.d.comb += assign(addresses.i.payload, span=client.span.payload, client=index)

        answer = data.StructLayout({"data": self._config.width, "last": 1, "failed": 1})
        skid = self.add(m, "skid", SkidBuffer(answer))
        m.d.comb += assign(skid.i.payload, data=bus.rdata, last=bus.rlast, failed=is_error(bus.rresp))
        m.d.comb += [skid.i.valid.eq(bus.rvalid), bus.rready.eq(skid.i.ready)]

        beat, tag, failed = skid.o.payload, pending.payload, Signal()
        last = beat.last & tag.last
        for index, client in enumerate(self.clients):
            m.d.comb += assign(client.beats.payload, data=beat.data, last=last, failed=failed | beat.failed)
            with m.If(pending.valid & (tag.client == index)):
                m.d.comb += [client.beats.valid.eq(skid.o.valid), skid.o.ready.eq(client.beats.ready)]
        with m.If(moves(skid.o)):
            m.d.sync += failed.eq(~last & (failed | beat.failed))
            m.d.comb += pending.ready.eq(beat.last)
