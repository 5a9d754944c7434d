"""Reads host memory for several clients."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..config import NicConfig
from ..lib.bits import assign
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from .axi import axi4_read, is_error
from .bursts import AddressChannel, span_layout


def beat_layout(config: NicConfig) -> data.StructLayout:
    """`failed`, on the `last` beat of a span, tells that the bus gave an error for one of its beats."""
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

        with m.If(~addresses.i.ready):
            pass
        for index, client in enumerate(self.clients):
            with m.Elif(client.span.valid):
                m.d.comb += [client.span.ready.eq(1), addresses.i.valid.eq(1)]
                m.d.comb += assign(addresses.i.payload, span=client.span.payload, client=index)

        beat = stream.Signature(beat_layout(self._config)).create()
        owner = Signal(range(len(self.clients)))
        for index, client in enumerate(self.clients):
            m.d.comb += client.beats.payload.eq(beat.payload)
            with m.If(owner == index):
                m.d.comb += [client.beats.valid.eq(beat.valid), beat.ready.eq(client.beats.ready)]
        self.busy_while(beat.valid)

        out = Outbox(m, beat)
        failed = Signal()
        tag = pending.payload
        m.d.comb += bus.rready.eq(pending.valid & out.free)
        with m.If(bus.rvalid & bus.rready):
            last = bus.rlast & tag.last
            out.post(data=bus.rdata, last=last, failed=failed | is_error(bus.rresp))
            m.d.sync += [owner.eq(tag.client), failed.eq(~last & (failed | is_error(bus.rresp)))]
            m.d.comb += pending.ready.eq(bus.rlast)
