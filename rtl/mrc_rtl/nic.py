"""The NIC core."""

from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from .algorithms import Algorithms
from .completions import Completions
from .config import NicConfig
from .control.commands import Commands
from .control.status import Status
from .dma.axi import axi4, axi4_lite, axi4_stream, join_half
from .dma.reader import MemoryReader
from .dma.writer import MemoryWriter
from .endpoint.announcer import Announcer
from .endpoint.listener import Listener
from .ethernet.addresser import Addresser
from .ethernet.admission import Admission
from .ethernet.framer import Framer
from .ethernet.icrc import IcrcAppender
from .ethernet.ingress import Ingress
from .ethernet.packets import Kind, arrival_layout, packet_queue
from .ethernet.parser import Parser
from .ethernet.vlan import TagStripper
from .events import EventQueue
from .layouts import registers
from .lib.bits import index_bits, ones_below
from .lib.block import Block
from .lib.buffers import Registers, SkidBuffer
from .lib.streams import chain, fork, moves
from .paths.paths import NEWS_SOURCES, Paths
from .requester.requester import Requester
from .requester.scoreboard.events import decode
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
        tables = HostTables(config)
        # The rarer a kind of control packet, the higher its priority.
        senders = (
            "update",
            "request",
            "reply",
            "probe",
            *(["cnp"] * config.roce),
            "transport",
            "reliability",
        )
        paths = self.add(m, "paths", Paths(tables, self._algorithms.selector, senders))
        requester = self.add(m, "requester", Requester(tables, paths.tables, self._algorithms.congestion))
        responder = self.add(m, "responder", Responder(tables, requester.tables.failed))
        announcer = self.add(m, "announcer", Announcer(tables))
        listener = self.add(m, "listener", Listener(tables))
        completions = self.add(m, "completions", Completions(config, sources=2))
        events = self.add(m, "event_queue", EventQueue(config, sources=5))
        commands = self.add(m, "commands", Commands(tables))
        status = self.add(m, "status", Status(tables, requester.tables, responder.tables, paths.tables))
        addresser = self.add(m, "addresser", Addresser(tables))
        framer = self.add(m, "framer", Framer(tables))
        appender = self.add(m, "appender", IcrcAppender(config))
        stripper = self.add(m, "stripper", TagStripper(config))
        ingress = self.add(m, "ingress", Ingress(config))
        parser = self.add(m, "parser", Parser(tables))
        admission = self.add(m, "admission", Admission(tables))
        arrivals = self.add(m, "arrivals", packet_queue(config, arrival_layout(config), 32, narrow=1))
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
        m.d.comb += [block.enabled.eq(enabled) for block in (commands, status)]
        m.d.comb += self.idle.eq(enabled & ~self.busy)

        # To and from the host.
        self._open(m, commands.opening, requester, paths, responder, announcer, *sequencers)
        notices = (announcer.notice, responder.notice, requester.notice, listener.notice, paths.notice)
        chain(
            m,
            (commands.doorbell, requester.doorbell),
            (commands.receive_doorbell, responder.doorbell),
            (commands.cq_opening, completions.opening),
            (commands.abort, requester.host_abort),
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

        # Out to the wire.
        chain(
            m,
            (requester.pick, paths.pick),
            (paths.choice, requester.choice),
            (requester.packet, addresser.data),
            (requester.payload, framer.payload),
            (announcer.update, paths.update),
            (commands.request, paths.request),
            (listener.reply, paths.reply),
            (requester.probe, paths.probe),
            *((sequencer.cnp, paths.cnp) for sequencer in sequencers),
            (responder.transport, paths.transport),
            (responder.reliability, paths.reliability),
            (paths.control, addresser.control),
            (listener.response, addresser.response),
            (addresser.o, framer.i),
            (framer.o, appender.i),
        )
        self._transmit(m, appender.o)

        # In from the wire.
        self._receive(m, stripper.i, enabled)
        wiring.connect(m, stripper.o, ingress.bus)
        chain(
            m,
            (ingress.o, parser.i),
            (parser.o, admission.i),
            (parser.store, responder.store),
            (arrivals.o, sequencers[0].i if sequencers else responder.i),
            (admission.endpoint, listener.i),
            (listener.peer_status, paths.peer_status),
            (listener.confirmation, announcer.confirmation),
            (requester.report, paths.report),
        )
        self._sort(m, admission.o, requester, arrivals.i)
        chain(m, *((sequencer.o, responder.i) for sequencer in sequencers))

        # A failure of either half of a QP ends both.
        chain(m, (responder.abort, requester.responder_abort), (requester.failed, responder.failure))

        ticks, usable = self.now[registers.TICK_SHIFT :], self.port_up & ~commands.switches.disabled_ports
        alarms = [requester.alarm, announcer.alarm]
        if config.roce:
            pauses = self.add(m, "pauses", Pauses(tables))
            m.d.comb += [
                pauses.now.eq(ticks),
                pauses.beat.eq(ingress.o.payload),
                pauses.taken.eq(moves(ingress.o)),
                paths.paused.eq(pauses.paused),
            ]
            alarms.append(pauses.alarm)
        alarm = earliest(m, *alarms)
        timed: tuple[Any, ...] = (requester, paths, announcer, addresser, parser, *sequencers)
        counted: tuple[Any, ...] = (framer, admission, listener, paths, requester, responder, *sequencers)
        m.d.comb += [
            [block.now.eq(ticks) for block in timed],
            [block.port_up.eq(usable) for block in (paths, announcer, listener)],
            responder.backlogged.eq(stripper.i.tvalid),
            paths.port_room.eq(self.port_room),
            addresser.is_ending.eq(framer.is_ending),
            listener.on_evs.eq(commands.switches.respond_on_evs),
            commands.fenced.eq(Cat(paths.fenced, requester.fenced)),
            status.port_up.eq(self.port_up),
            status.switches.eq(commands.switches),
            status.query.eq(commands.query),
            status.event.eq(events.oldest),
            status.events.eq(reduce(or_, (block.events for block in counted))),
            events.remove.eq(status.remove_event),
            self.alarm.eq(alarm.deadline << registers.TICK_SHIFT),
            self.alarm_set.eq(alarm.running),
        ]
        m.d.sync += self.irq.eq(completions.irq | (events.raised & commands.switches.event_interrupts))
        self.busy_while(self.irq)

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
        self, m: Module, admitted: stream.Interface, requester: Requester, requests: stream.Interface
    ) -> None:
        """Feedback has a queue of its own, so that requests do not wait behind it. A fence goes both ways."""
        packet, feedback = admitted.payload, requester.feedback
        is_feedback, is_cnp = packet.kind == Kind.FEEDBACK, packet.kind == Kind.CNP
        wanted = [(feedback, is_feedback | (packet.kind == Kind.FENCE)), (requests, ~is_feedback & ~is_cnp)]
        m.d.comb += requests.payload.eq(packet)
        decode(m, self.config, feedback.payload, packet)
        if self.config.roce:
            cnps = self.add(m, "cnps", Registers(len(packet.qp)))
            chain(m, (cnps.o, requester.cnp))
            m.d.comb += cnps.i.payload.eq(packet.qp)
            wanted.append((cnps.i, is_cnp))
        m.d.comb += admitted.ready.eq(Cat(port.ready | ~wants for port, wants in wanted).all())
        m.d.comb += [port.valid.eq(moves(admitted) & wants) for port, wants in wanted]

    def _transmit(self, m: Module, frames: Any) -> None:
        bus, beat = self.m_axis, frames.payload
        fields = Cat(bus.tdata, bus.tkeep, bus.tlast, bus.tdest, bus.tuser)
        skid = self.add(m, "transmit_skid", SkidBuffer(len(fields)))
        keep = ones_below(beat.count, self.config.beat_bytes)[: len(bus.tkeep)]
        m.d.comb += skid.i.payload.eq(Cat(beat.data, keep, beat.last, beat.port, beat.control))
        m.d.comb += [skid.i.valid.eq(frames.valid), frames.ready.eq(skid.i.ready)]
        m.d.comb += [fields.eq(skid.o.payload), bus.tvalid.eq(skid.o.valid), skid.o.ready.eq(bus.tready)]

    def _receive(self, m: Module, inner: Any, enabled: Signal) -> None:
        bus = self.s_axis
        fields = [Cat(each.tdata, each.tkeep, each.tlast, each.tid) for each in (bus, inner)]
        skid = self.add(m, "receive_skid", SkidBuffer(len(fields[0])))
        m.d.comb += [skid.i.payload.eq(fields[0]), skid.i.valid.eq(bus.tvalid & enabled)]
        m.d.comb += bus.tready.eq(skid.i.ready & enabled)
        m.d.comb += [
            fields[1].eq(skid.o.payload),
            inner.tvalid.eq(skid.o.valid),
            skid.o.ready.eq(inner.tready),
        ]
