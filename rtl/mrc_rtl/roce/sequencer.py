"""RoCE's responder: packets are taken strictly in order, and marks are answered with CNPs."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..ethernet.packets import Kind, arrival_layout
from ..layouts import wire
from ..layouts.registers import Counter
from ..layouts.wire import PSN_BITS, Syndrome
from ..lib.bits import assign
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from ..lib.table import Table
from ..paths.messages import Way, dispatch_layout
from ..responder.state import ResponderTables
from ..serial import STAMP_BITS, age, before
from ..tables import HostTables, opening_layout

_STATE = data.StructLayout(
    {
        "expected": PSN_BITS,
        "nak_sent": 1,  # for that PSN
        "reth": wire.RETH,  # of the message under way, with the address of its next packet
        "remaining": 32,  # bytes of it; 0 between messages
        "meth": wire.METH,  # of the last message
        "notified": 1,
        "notified_at": STAMP_BITS,
    }
)


class Sequencer(Block):
    """Gives the expected packet the headers that MRC repeats in every packet and RoCE does not. Duplicates
    and MRC's own packets pass as they are.

    Any other packet is dropped. The first since the last progress goes on as REJECTED, to become a NAK once
    all before it is in memory. Throughput: a packet every 2 cycles.
    """

    now: Signal
    opening: stream.Interface
    i: stream.Interface
    o: stream.Interface
    cnp: stream.Interface
    events: Signal

    def __init__(self, host: HostTables, tables: ResponderTables) -> None:
        config = host.config
        self._host, self._tables = host, tables
        self._states = Table("sequence", _STATE, config.qps, collisions=False)
        super().__init__(
            {
                "now": In(STAMP_BITS),
                "opening": sink(opening_layout(config)),
                "i": sink(arrival_layout(config)),
                "o": source(arrival_layout(config)),
                "cnp": source(dispatch_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        states, packet = self._states, self.i.payload
        self._own, self._posted = self.read(m, states), self.read(m, self._host.receives)
        self._settings = self.read(m, self._host.settings, "immediates", "cnp_period")
        self._receiver = self.read(m, self._tables.receiver, "received")
        out, cnp = Outbox(m, self.o), Outbox(m, self.cnp)

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    m.d.comb += [self.opening.ready.eq(1), states.store(self.opening.payload.qp)]
                    m.d.comb += states.row.expected.eq(self.opening.payload.psn)
                with m.Elif(
                    self.i.valid & packet.roce & packet.kind.as_value().matches(Kind.WRITE, Kind.INVALID)
                ):
                    readers = (self._own, self._settings, self._posted, self._receiver)
                    m.d.comb += [reader.fetch(packet.qp) for reader in readers]
                    m.next = "JUDGE"
                with m.Elif(self.i.valid & out.free):
                    m.d.comb += self.i.ready.eq(1)
                    out.post(packet)

            with m.State("JUDGE"), m.If(out.free & cnp.free):
                m.d.comb += [self.i.ready.eq(1), states.row.eq(self._own.row), states.store(packet.qp)]
                out.post(packet)
                self._judge(m)
                self._notify(m, cnp)
                m.next = "IDLE"

        self.busy_while(~fsm.ongoing("IDLE"))

    def _judge(self, m: Module) -> None:
        packet, old, new, passed = self.i.payload, self._own.row, self._states.row, self.o.payload
        starts, ends = packet.opcode.matches(*wire.MESSAGE_STARTS), packet.opcode.matches(*wire.MESSAGE_ENDS)
        has_immediate = packet.opcode.matches(*wire.IMMEDIATES)
        first = wire.decode(wire.ROCE_WRITE, packet.extension)
        later = wire.decode(wire.header(immediate=8 * wire.IMMEDIATE_BYTES), packet.extension)

        write: Any = Signal(wire.WRITE)
        remaining = Signal.like(old.remaining)
        m.d.comb += [
            write.reth.eq(Mux(starts, first.reth, old.reth)),
            write.immediate.eq(Mux(starts, first.immediate, later.immediate)),
            assign(write.meth, msn=old.meth.msn + starts, rqmsn=old.meth.rqmsn + has_immediate),
            remaining.eq(Mux(starts, first.reth.message_length, old.remaining)),
        ]
        stashed = (old.meth.rqmsn - self._receiver.row.received)[: len(old.meth.rqmsn)]
        not_ready = (old.meth.rqmsn == self._posted.row) | (stashed >= self._settings.row.immediates)

        def reject(syndrome: Syndrome) -> None:
            m.d.comb += new.nak_sent.eq(1)
            m.d.sync += [passed.kind.eq(Kind.REJECTED), passed.extension[:8].eq(syndrome)]

        with m.If(before(packet.psn, old.expected)):
            pass
        with m.Elif(packet.psn != old.expected):
            m.d.comb += self.events[Counter.DROP_OUT_OF_SEQUENCE].eq(1)
            with m.If(old.nak_sent):
                m.d.sync += passed.kind.eq(Kind.DISCARD)
            with m.Else():
                reject(Syndrome.SEQUENCE)
        with m.Elif(packet.overflowed | (has_immediate & not_ready)):
            m.d.comb += self.events[Counter.DROP_NO_BUFFER].eq(1)
            with m.If(packet.overflowed):
                reject(Syndrome.SEQUENCE)
            with m.Else():
                reject(Syndrome.NOT_READY)
        with m.Else():
            m.d.sync += passed.extension.eq(wire.encode(write))
            m.d.comb += assign(
                new,
                expected=packet.psn + 1,
                nak_sent=0,
                reth=write.reth,
                meth=write.meth,
                remaining=remaining - packet.length,
            )
            m.d.comb += new.reth.address.eq(write.reth.address + packet.length)
            fits = Mux(ends, packet.length == remaining, packet.length < remaining)
            with m.If((starts != (old.remaining == 0)) | ~fits):
                m.d.sync += passed.kind.eq(Kind.INVALID)

    def _notify(self, m: Module, cnp: Outbox) -> None:
        """DCQCN's notification point: at most one CNP in each period."""
        packet, old = self.i.payload, self._own.row
        recently = old.notified & (age(self.now, old.notified_at) < self._settings.row.cnp_period)
        with m.If(packet.marked & ~recently):
            cnp.post(qp=packet.qp, way=Way.ANY, opcode=wire.CNP)
            m.d.comb += assign(self._states.row, notified=1, notified_at=self.now)
            m.d.comb += self.events[Counter.CNPS_SENT].eq(1)
