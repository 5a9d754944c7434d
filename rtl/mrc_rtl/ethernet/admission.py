"""Lets in the packets that belong to an open QP."""

from amaranth import Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import Out

from ..counters import EVENTS
from ..layouts.registers import Counter
from ..lib.block import Block
from ..lib.streams import Outbox, moves, sink, source
from ..tables import HostTables
from .packets import Kind, arrival_layout
from .parser import parsed_layout


class Admission(Block):
    """Finds each packet's QP, checks that it comes from that QP's peer, and counts what is dropped.

    The whole QP number must match, and not only the bits that index the tables: the driver changes the
    others whenever it reuses an index, which shuts out the stragglers of the last connection.
    A `fence` goes out behind every packet that was let in before it. Latency: 1 cycle; a packet per cycle.
    """

    i: stream.Interface
    fence: stream.Interface
    o: stream.Interface
    events: Signal

    def __init__(self, tables: HostTables) -> None:
        config = tables.config
        self._number = tables.numbers.reader()
        self._peer = tables.peers.reader()
        super().__init__(
            {
                "i": sink(parsed_layout(config)),
                "fence": sink(1),
                "o": source(arrival_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        held = stream.Signature(self.i.payload.shape()).create()
        stage = Outbox(m, held)
        self.busy_while(held.valid)

        with m.If(stage.free):
            with m.If(self.fence.valid):
                m.d.comb += self.fence.ready.eq(1)
                stage.post()
                m.d.sync += [held.payload.packet.kind.eq(Kind.FENCE), held.payload.packet.beats.eq(0)]
            with m.Elif(self.i.valid):
                qp = self.i.payload.qp_number
                m.d.comb += [self.i.ready.eq(1), self.events[Counter.FRAMES_RECEIVED].eq(1)]
                m.d.comb += [self._number.fetch(qp), self._peer.fetch(qp)]
                stage.post(self.i.payload)

        frame, number = held.payload, self._number.row
        dropped = Signal()
        reason = Signal.like(frame.reason)
        with m.If(frame.packet.kind == Kind.FENCE):
            pass
        with m.Elif(frame.packet.kind == Kind.DISCARD):
            m.d.comb += [dropped.eq(1), reason.eq(frame.reason)]
        with m.Elif(~number.open | (number.qp_number != frame.qp_number)):
            m.d.comb += [dropped.eq(1), reason.eq(Counter.DROP_UNKNOWN_QP)]
        with m.Elif(self._peer.row.address != frame.source):
            m.d.comb += [dropped.eq(1), reason.eq(Counter.DROP_WRONG_PEER)]

        vanishes = dropped & (frame.packet.beats == 0)
        m.d.comb += [
            self.o.payload.eq(frame.packet),
            self.o.payload.qp.eq(frame.qp_number),
            self.o.valid.eq(held.valid & ~vanishes),
            held.ready.eq(self.o.ready | vanishes),
        ]
        with m.If(dropped):
            m.d.comb += self.o.payload.kind.eq(Kind.DISCARD)
            with m.If(moves(held)):
                m.d.comb += self.events.bit_select(reason, 1).eq(1)
