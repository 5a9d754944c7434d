"""The NIC core."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .config import NicConfig
from .control import Control
from .dma.axi import axi4, axi4_lite, axi4_stream
from .dma.bursts import outstanding_bursts
from .dma.reader import MemoryReader
from .dma.writer import MemoryWriter
from .ethernet.admission import Admission
from .ethernet.framer import Framer
from .ethernet.icrc import IcrcAppender
from .ethernet.packets import Kind, arrival_layout, beat_layout
from .ethernet.parser import Parser
from .layouts import registers
from .lib.bits import bytes_below, copy, index_bits, lowest_one, ones_below, position
from .lib.block import Block
from .lib.streams import Fifo, Outbox, broadcast, chain
from .requester.requester import Requester
from .responder.responder import Responder
from .serial import NOW_BITS
from .tables import HostTables


class Nic(Block):
    """An MRC requester and responder for RDMA Write. docs/nic-interface.md is the contract of its ports."""

    s_axil: Any
    m_axi: Any
    m_axis: Any
    s_axis: Any
    port_up: Signal
    port_room: Signal
    irq: Signal
    now: Signal
    idle: Signal
    alarm_set: Signal
    alarm: Signal

    def __init__(self, config: NicConfig) -> None:
        self.config = config
        port_bits = index_bits(config.ports)
        super().__init__(
            {
                "s_axil": In(axi4_lite(registers.ADDRESS_BITS)),
                "m_axi": Out(axi4(config.width, config.address_bits)),
                "m_axis": Out(axi4_stream(config.width, dest=port_bits, user=1)),
                "s_axis": In(axi4_stream(config.width, id=port_bits)),
                "port_up": In(config.ports),
                "port_room": In(config.ports),
                "irq": Out(1),
                "now": In(NOW_BITS),
                "idle": Out(1),
                "alarm_set": Out(1),
                "alarm": Out(NOW_BITS),
            }
        )

    def build(self, m: Module) -> None:
        config = self.config
        tables = self.add(m, "tables", HostTables(config))
        requester = self.add(m, "requester", Requester(tables))
        responder = self.add(m, "responder", Responder(tables))
        control = self.add(m, "control", Control(tables, requester.tables))
        framer = self.add(m, "framer", Framer(tables))
        appender = self.add(m, "appender", IcrcAppender(config))
        parser = self.add(m, "parser", Parser(tables))
        admission = self.add(m, "admission", Admission(tables))
        arrivals = self.add(m, "arrivals", Fifo(arrival_layout(config), outstanding_bursts(config)))
        reader = self.add(m, "reader", MemoryReader(config, clients=2))
        writer = self.add(m, "writer", MemoryWriter(config, clients=2))

        # Until the NIC is enabled, only the tables that wipe themselves after reset can keep it busy.
        with m.If(~self.busy):
            m.d.sync += control.enabled.eq(1)
        m.d.comb += self.idle.eq(control.enabled & ~self.busy)

        wiring.connect(m, wiring.flipped(self.s_axil), control.bus)
        broadcast(m, control.opening, [requester.opening, responder.opening])
        chain(
            m,
            (control.doorbell, requester.doorbell),
            (control.cq_opening, requester.cq_opening),
            (control.abort, requester.abort),
            (control.fence, admission.fence),
            (requester.packet, framer.data),
            (requester.payload, framer.payload),
            (responder.reply, framer.control),
            (framer.o, appender.i),
            (parser.o, admission.i),
            (parser.store, responder.store),
            (admission.o, arrivals.i),
        )
        self._transmit(m, appender.o)
        self._receive(m, parser.i, control.enabled)

        is_feedback = arrivals.o.payload.kind == Kind.FEEDBACK
        # A fence goes through the responder, once the requester has dealt with the feedback before it.
        for_responder = ~is_feedback & ((arrivals.o.payload.kind != Kind.FENCE) | requester.feedback.ready)
        m.d.comb += [
            responder.i.payload.eq(arrivals.o.payload),
            responder.i.valid.eq(arrivals.o.valid & for_responder),
            copy(requester.feedback.payload, arrivals.o.payload, "qp", "opcode", "psn", "rtx", "extension"),
            requester.feedback.valid.eq(arrivals.o.valid & is_feedback),
            arrivals.o.ready.eq(
                Mux(is_feedback, requester.feedback.ready, for_responder & responder.i.ready)
            ),
        ]

        wiring.connect(m, requester.request_memory, reader.clients[0])
        wiring.connect(m, requester.payload_memory, reader.clients[1])
        wiring.connect(m, requester.completion_memory, writer.clients[0])
        wiring.connect(m, responder.memory, writer.clients[1])
        for half in (reader.bus, writer.bus):
            for name, member in half.signature.members.items():
                inner, outer = getattr(half, name), getattr(self.m_axi, name)
                m.d.comb += outer.eq(inner) if member.flow is Out else inner.eq(outer)

        m.d.comb += [
            [block.port_up.eq(self.port_up) for block in (control, requester, responder)],
            requester.port_room.eq(self.port_room),
            requester.now.eq(self.now[registers.TICK_SHIFT :]),
            self.alarm.eq(requester.alarm << registers.TICK_SHIFT),
            self.alarm_set.eq(requester.alarm_set),
            self.irq.eq(requester.irq),
            control.fenced.eq(responder.fenced),
            control.events.eq(framer.events | admission.events | requester.events | responder.events),
        ]

    def _transmit(self, m: Module, frames: Any) -> None:
        bus, beat = self.m_axis, frames.payload
        m.d.comb += [
            bus.tvalid.eq(frames.valid),
            bus.tdata.eq(beat.data),
            bus.tkeep.eq(ones_below(beat.count, self.config.beat_bytes)),
            bus.tlast.eq(beat.last),
            bus.tdest.eq(beat.port),
            bus.tuser.eq(beat.control),
            frames.ready.eq(bus.tready),
        ]

    def _receive(self, m: Module, frames: Any, enabled: Signal) -> None:
        bus, lanes = self.s_axis, self.config.beat_bytes
        raw = stream.Signature(beat_layout(self.config)).create()
        stage = Outbox(m, raw)
        self.busy_while(raw.valid)

        m.d.comb += bus.tready.eq(stage.free & enabled)
        with m.If(bus.tvalid & bus.tready):
            count = Mux(bus.tlast & ~bus.tkeep.all(), position(lowest_one(~bus.tkeep)), lanes)
            stage.post(data=bus.tdata, count=count, last=bus.tlast, port=bus.tid)

        chain(m, (raw, frames))
        m.d.comb += frames.payload.data.eq(raw.payload.data & bytes_below(raw.payload.count, lanes))
