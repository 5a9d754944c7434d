"""Wires the requester's blocks together."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..dma.bursts import outstanding_bursts
from ..dma.reader import read_port
from ..dma.writer import write_port
from ..ethernet.packets import outbound_layout
from ..lib.bits import index_bits
from ..lib.block import Block
from ..lib.realign import aligned_layout
from ..lib.streams import Fifo, broadcast, chain, sink, source
from ..lib.worklist import Worklist
from ..serial import TICK_BITS
from ..tables import HostTables, opening_layout
from .completer import Completer, cq_opening_layout
from .fetcher import Fetcher, fetch_layout
from .intake import Intake
from .messages import feedback_layout
from .scoreboard import Scoreboard
from .sender import Sender
from .spray import Spray
from .stager import Stager
from .state import RequesterTables
from .timers import Timers


class Requester(Block):
    now: Signal
    port_up: Signal
    port_room: Signal
    opening: stream.Interface
    cq_opening: stream.Interface
    abort: stream.Interface
    doorbell: stream.Interface
    feedback: stream.Interface
    packet: stream.Interface
    payload: stream.Interface
    request_memory: Any
    payload_memory: Any
    completion_memory: Any
    irq: Signal
    alarm_set: Signal
    alarm: Signal
    events: Signal

    def __init__(self, host: HostTables) -> None:
        self._config = config = host.config
        self.tables = RequesterTables(config)
        self._fetcher = Fetcher(host, self.tables)
        self._intake = Intake(host, self.tables)
        self._sender = Sender(host, self.tables)
        self._scoreboard = Scoreboard(host, self.tables)
        self._completer = Completer(host, self.tables)
        self._spray = Spray(host)
        super().__init__(
            {
                "now": In(TICK_BITS),
                "port_up": In(config.ports),
                "port_room": In(config.ports),
                "opening": sink(opening_layout(config)),
                "cq_opening": sink(cq_opening_layout(config)),
                "abort": sink(index_bits(config.qps)),
                "doorbell": sink(index_bits(config.qps)),
                "feedback": sink(feedback_layout(config)),
                "packet": source(outbound_layout(config)),
                "payload": source(aligned_layout(config.beat_bytes)),
                "request_memory": Out(read_port(config)),
                "payload_memory": Out(read_port(config)),
                "completion_memory": Out(write_port(config)),
                "irq": Out(1),
                "alarm_set": Out(1),
                "alarm": Out(TICK_BITS),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        config = self._config
        self.add(m, "tables", self.tables)
        fetcher = self.add(m, "fetcher", self._fetcher)
        intake = self.add(m, "intake", self._intake)
        sender = self.add(m, "sender", self._sender)
        scoreboard = self.add(m, "scoreboard", self._scoreboard)
        completer = self.add(m, "completer", self._completer)
        spray = self.add(m, "spray", self._spray)
        stager = self.add(m, "stager", Stager(config))
        timers = self.add(m, "timers", Timers(config))
        fetches = self.add(m, "fetches", Fifo(fetch_layout(config), outstanding_bursts(config)))
        feedback = self.add(m, "feedback_queue", Fifo(feedback_layout(config), 1))

        def schedule(name: str, block: Any, *wakers: Any) -> None:
            worklist = self.add(m, name, Worklist(config.qps, len(wakers)))
            chain(m, (worklist.o, block.turn), *zip(wakers, worklist.wake, strict=True))

        # A request that comes after a failure is flushed, so the intake wakes the completer too.
        to_send, to_flush = (stream.Signature(intake.wake.payload.shape()).create() for _ in range(2))
        broadcast(m, intake.wake, [to_send, to_flush])
        schedule("to_fetch", fetcher, self.doorbell, completer.freed, fetcher.again)
        schedule("to_send", sender, sender.again, scoreboard.wake_sender, to_send)
        schedule("to_complete", completer, sender.stopped, scoreboard.wake_completer, to_flush)
        blocks = (fetcher, intake, sender, scoreboard, completer, spray)
        broadcast(m, self.opening, [block.opening for block in blocks])

        chain(
            m,
            (fetcher.span, self.request_memory.span),
            (fetcher.fetch, fetches.i),
            (fetches.o, intake.fetch),
            (self.request_memory.beats, intake.beats),
            (sender.ask, scoreboard.ask),
            (scoreboard.resend, sender.resend),
            (sender.o, stager.i),
            (stager.pick, spray.pick),
            (spray.choice, stager.choice),
            (stager.packet, self.packet),
            (stager.payload, self.payload),
            (stager.departure, scoreboard.departure),
            (self.feedback, feedback.i),
            (feedback.o, scoreboard.feedback),
            (self.abort, scoreboard.abort),
            (scoreboard.report, spray.report),
            (scoreboard.timer, timers.setting),
            (timers.expired, scoreboard.expired),
            (self.cq_opening, completer.cq_opening),
        )
        wiring.connect(m, stager.memory, wiring.flipped(self.payload_memory))
        wiring.connect(m, completer.memory, wiring.flipped(self.completion_memory))
        m.d.comb += [
            [block.now.eq(self.now) for block in (scoreboard, spray, timers)],
            spray.port_up.eq(self.port_up),
            spray.port_room.eq(self.port_room),
            self.irq.eq(completer.irq),
            self.alarm_set.eq(timers.alarm_set),
            self.alarm.eq(timers.alarm),
            self.events.eq(scoreboard.events | spray.events),
        ]
