"""Cuts a packet out of its work request (6.2.2.2)."""

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import stream

from ..layouts.wire import Opcode
from ..lib.bits import copy, forward, latched
from ..lib.block import Block
from ..lib.stage import Stage
from ..lib.streams import Outbox, sink, source
from ..serial import psn
from ..tables import is_roce, mtu_shift
from .messages import grant_layout, segment_layout
from .state import RequesterTables

_PLAIN = (Opcode.WRITE_MIDDLE, Opcode.WRITE_FIRST, Opcode.WRITE_LAST, Opcode.WRITE_ONLY)


class Segmenter(Block):
    """Latency: 4 cycles. Throughput: a packet every 3 cycles."""

    i: stream.Interface
    o: stream.Interface

    def __init__(self, tables: RequesterTables) -> None:
        self._tables, config = tables, tables.config
        super().__init__({"i": sink(grant_layout(config)), "o": source(segment_layout(config))})

    def build(self, m: Module) -> None:
        fields = ("first_psn", "msn", "rqmsn", "has_immediate", "immediate", "solicited", "length", "rkey")
        reader = self.read(m, self._tables.requests, *fields, "bus_address", "remote_address")
        stage, out = Stage(m, self, self.i, steps=("COUNT", "OFFSET")), Outbox(m, self.o)
        grant, request, segment = stage.event, reader.row, self.o.payload
        with m.If(stage.accepted):
            m.d.comb += reader.fetch(self.i.payload.slot)
        with m.If(stage.during("COUNT")):
            earlier = latched(m, "earlier_packets", psn(grant.psn - request.first_psn))
        with m.If(stage.during("OFFSET")):
            offset, first = Signal(31), latched(m, "is_first", earlier == 0)
            m.d.sync += offset.eq(earlier << mtu_shift(grant))

        m.d.comb += stage.done.eq(out.free)
        with m.If(stage.commits):
            carries = grant.is_last & request.has_immediate
            with_immediate = Mux(first, Opcode.WRITE_ONLY_IMMEDIATE, Opcode.WRITE_LAST_IMMEDIATE)
            m.d.sync += [forward(segment, grant), copy(segment, request, "msn", "rkey")]
            out.post(
                opcode=Mux(carries, with_immediate, Array(_PLAIN)[Cat(first, grant.is_last)]),
                rqmsn=Mux(request.has_immediate, request.rqmsn, 0),
                immediate=Mux(carries, request.immediate, 0),
                solicited=carries & request.solicited & is_roce(self._tables.config, grant),
                remote_address=request.remote_address + offset,
                bus_address=request.bus_address + offset,
                message_length=request.length,
            )
