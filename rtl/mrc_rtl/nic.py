"""The NIC core."""

from functools import reduce
from operator import or_
from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .algorithms import Algorithms
from .completions import Completions
from .config import NicConfig
from .control.commands import Commands
from .control.status import Status
from .dma.axi import axi4, axi4_lite, axi4_stream, join_half
from .dma.bursts import outstanding_bursts
from .dma.reader import MemoryReader
from .dma.writer import MemoryWriter
from .endpoint.announcer import Announcer
from .endpoint.listener import Listener
from .ethernet.admission import Admission
from .ethernet.framer import Framer
from .ethernet.icrc import IcrcAppender
from .ethernet.ingress import Ingress
from .ethernet.packets import Kind, arrival_layout, packet_queue
from .ethernet.parser import Parser
from .ethernet.vlan import TagStripper
from .events import EventQueue
from .layouts import registers
from .lib.bits import copy, index_bits, ones_below
from .lib.block import Block
from .lib.streams import chain, fork, moves
from .paths.paths import NEWS_SOURCES, Paths
from .requester.requester import Requester
from .responder.responder import Responder
from .roce.pauses import Pauses
from .roce.sequencer import Sequencer
from .serial import NOW_BITS
from .tables import HostTables
from .telemetry.recorder import Recorder
from .timers import earliest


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

    def __init__(self, config: NicConfig, algorithms: Algorithms | None = None) -> None:
        self.config = config
        self._algorithms = algorithms or Algorithms()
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
        paths = self.add(m, "paths", Paths(tables, self._algorithms.selector, senders=6 + config.roce))
        requester = self.add(m, "requester", Requester(tables, paths.tables, self._algorithms.congestion))
        responder = self.add(m, "responder", Responder(tables, requester.tables.failed))
        announcer = self.add(m, "announcer", Announcer(tables))
        listener = self.add(m, "listener", Listener(tables))
        completions = self.add(m, "completions", Completions(config, sources=2))
        events = self.add(m, "event_queue", EventQueue(config, sources=5))
        commands = self.add(m, "commands", Commands(tables))
        status = self.add(m, "status", Status(tables, requester.tables, responder.tables, paths.tables))
        framer = self.add(m, "framer", Framer(tables))
        appender = self.add(m, "appender", IcrcAppender(config))
        stripper = self.add(m, "stripper", TagStripper(config))
        ingress = self.add(m, "ingress", Ingress(config))
        parser = self.add(m, "parser", Parser(tables))
        admission = self.add(m, "admission", Admission(tables))
        arrivals = self.add(
            m, "arrivals", packet_queue(config, arrival_layout(config), outstanding_bursts(config), narrow=2)
        )
        reader = self.add(m, "reader", MemoryReader(config, clients=2))
        writer = self.add(m, "writer", MemoryWriter(config, clients=2))
        sequencers: list[Any] = []
        if config.roce:
            sequencers.append(self.add(m, "sequencer", Sequencer(tables, responder.tables)))
        if config.telemetry:
            recorder = Recorder(tables, requester.tables, paths.tables, NEWS_SOURCES)
            self._record(m, self.add(m, "recorder", recorder), paths, status)

        # Until the NIC is enabled, only the tables that wipe themselves after reset can keep it busy.
        enabled = Signal()
        with m.If(~self.busy):
            m.d.sync += enabled.eq(1)
        m.d.comb += [block.enabled.eq(enabled) for block in (commands, status, ingress)]
        m.d.comb += self.idle.eq(enabled & ~self.busy)

        # To and from the host.
        self._open(m, commands.opening, requester, paths, responder, announcer, *sequencers)
        notices = (announcer.notice, responder.notice, requester.notice, listener.notice, paths.notice)
        chain(
            m,
            (commands.doorbell, requester.doorbell),
            (commands.receive_doorbell, responder.wake[0]),
            (commands.cq_opening, completions.opening),
            (commands.abort, requester.abort[0]),
            (commands.order, paths.order),
            (commands.steering, paths.steering),
            (commands.fence, admission.fence),
            (commands.completion_fence, completions.fence),
            *zip((responder.completion, requester.completion), completions.i, strict=True),
            *zip(notices, events.notices, strict=True),
        )
        wiring.connect(m, requester.request_memory, reader.clients[0])
        wiring.connect(m, requester.payload_memory, reader.clients[1])
        wiring.connect(m, completions.memory, writer.clients[0])
        wiring.connect(m, responder.memory, writer.clients[1])
        for half, bus in (
            (commands, self.s_axil),
            (status, self.s_axil),
            (reader, self.m_axi),
            (writer, self.m_axi),
        ):
            join_half(m, half.bus, bus)

        # Out to the wire. The rarer a kind of control packet, the higher its priority.
        control = (
            announcer.update,
            commands.request,
            listener.reply,
            requester.probe,
            *(sequencer.cnp for sequencer in sequencers),
            responder.transport,
            responder.reliability,
        )
        chain(
            m,
            (requester.pick, paths.pick),
            (paths.choice, requester.choice),
            (requester.packet, framer.data),
            (requester.payload, framer.payload),
            *zip(control, paths.dispatch, strict=True),
            (paths.control, framer.control),
            (listener.response, framer.response),
            (framer.o, appender.i),
        )
        self._transmit(m, appender.o)

        # In from the wire.
        wiring.connect(m, wiring.flipped(self.s_axis), stripper.i)
        wiring.connect(m, stripper.o, ingress.bus)
        chain(
            m,
            (ingress.o, parser.i),
            (parser.o, admission.i),
            (parser.store, responder.store),
            (admission.o, arrivals.i),
            (admission.endpoint, listener.i),
            (listener.peer_status, paths.peer_status),
            (listener.confirmation, announcer.confirmation),
            (requester.report, paths.report),
        )
        self._sort(m, arrivals.o, requester, sequencers[0].i if sequencers else responder.i)
        chain(m, *((sequencer.o, responder.i) for sequencer in sequencers))

        # A failure of either half of a QP ends both.
        chain(m, (responder.abort, requester.abort[1]), (requester.failed, responder.wake[1]))

        ticks, usable = self.now[registers.TICK_SHIFT :], self.port_up & ~commands.switches.disabled_ports
        room: Value = self.port_room
        alarms = [requester.alarm, announcer.alarm]
        if config.roce:
            pauses = self.add(m, "pauses", Pauses(tables))
            m.d.comb += [
                pauses.now.eq(ticks),
                pauses.beat.eq(ingress.o.payload),
                pauses.taken.eq(moves(ingress.o)),
            ]
            room &= ~Mux(requester.lossless, pauses.paused, 0)
            alarms.append(pauses.alarm)
        alarm = earliest(m, *alarms)
        timed: tuple[Any, ...] = (requester, paths, announcer, framer, parser, *sequencers)
        counted: tuple[Any, ...] = (framer, admission, listener, paths, requester, responder, *sequencers)
        m.d.comb += [
            [block.now.eq(ticks) for block in timed],
            [block.port_up.eq(usable) for block in (paths, announcer, listener)],
            paths.port_room.eq(room),
            listener.on_evs.eq(commands.switches.respond_on_evs),
            commands.fenced.eq(paths.fenced),
            status.port_up.eq(self.port_up),
            status.switches.eq(commands.switches),
            status.query.eq(commands.query),
            status.event.eq(events.oldest),
            status.events.eq(reduce(or_, (block.events for block in counted))),
            events.remove.eq(status.remove_event),
            self.alarm.eq(alarm.deadline << registers.TICK_SHIFT),
            self.alarm_set.eq(alarm.running),
            self.irq.eq(completions.irq | (events.raised & commands.switches.event_interrupts)),
        ]

    @staticmethod
    def _open(m: Module, opening: stream.Interface, requester: Requester, paths: Paths, *others: Any) -> None:
        ports, fresh = (
            [requester.opening, paths.opening, *(each.opening for each in others)],
            opening.payload.fresh,
        )
        m.d.comb += [port.payload.eq(opening.payload) for port in ports]
        opened = fork(
            m, opening.valid, ports, [1, fresh & opening.payload.new_paths, *(fresh for _ in others)]
        )
        m.d.comb += opening.ready.eq(opened)

    @staticmethod
    def _record(m: Module, recorder: Recorder, paths: Paths, status: Status) -> None:
        chain(m, *zip(paths.news, recorder.news, strict=True))
        m.d.comb += [
            recorder.wanted.eq(status.record_wanted),
            status.record_found.eq(recorder.found),
            status.record.eq(recorder.record),
        ]

    def _sort(
        self, m: Module, arrivals: stream.Interface, requester: Requester, requests: stream.Interface
    ) -> None:
        packet, feedback = arrivals.payload, requester.feedback
        is_feedback = packet.kind == Kind.FEEDBACK
        # A fence goes through the responder, once the requester has dealt with the feedback before it.
        for_responder = ~is_feedback & ((packet.kind != Kind.FENCE) | feedback.ready)
        m.d.comb += [
            requests.payload.eq(packet),
            requests.valid.eq(arrivals.valid & for_responder),
            copy(feedback.payload, packet, "qp", "opcode", "psn", "rtx", "extension"),
            feedback.valid.eq(arrivals.valid & is_feedback),
            arrivals.ready.eq(Mux(is_feedback, feedback.ready, for_responder & requests.ready)),
        ]
        if self.config.roce:
            with m.If(packet.kind == Kind.CNP):
                m.d.comb += [requester.cnp.valid.eq(arrivals.valid), requester.cnp.payload.eq(packet.qp)]
                m.d.comb += [requests.valid.eq(0), arrivals.ready.eq(requester.cnp.ready)]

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
