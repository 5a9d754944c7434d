"""Wires the requester's blocks together."""

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..completions import completion_layout
from ..counters import EVENTS
from ..dma.bursts import outstanding_bursts
from ..dma.reader import read_port
from ..ethernet.packets import outbound_layout
from ..events import notice_layout
from ..lib.bits import index_bits
from ..lib.block import Block
from ..lib.realign import aligned_layout
from ..lib.streams import Fifo, arbitrate, broadcast, chain, fork, merge, moves, sink, source
from ..lib.worklist import Worklist
from ..paths.evs import EvTables
from ..paths.messages import choice_layout, dispatch_layout, pick_layout, report_layout
from ..roce.dcqcn import Dcqcn
from ..serial import TICK_BITS
from ..tables import HostTables, opening_layout
from ..timers import TIMER, Timers, earliest
from .completer import Completer
from .congestion.gate import Gate
from .fetcher import Fetcher, fetch_layout
from .intake import Intake
from .messages import feedback_layout
from .scoreboard import Scoreboard
from .sender import Sender
from .stager import Stager
from .state import RequesterTables
from .tenants.limiter import Limiter
from .tenants.scheduler import Scheduler


class Requester(Block):
    """Either `abort` puts a QP in ERROR. `failed` names a QP, perhaps often, once `tables.failed` says so."""

    now: Signal
    opening: stream.Interface
    abort: list[stream.Interface]
    doorbell: stream.Interface
    feedback: stream.Interface
    cnp: stream.Interface
    lossless: Signal
    pick: stream.Interface
    choice: stream.Interface
    packet: stream.Interface
    payload: stream.Interface
    report: stream.Interface
    probe: stream.Interface
    completion: stream.Interface
    notice: stream.Interface
    failed: stream.Interface
    request_memory: Any
    payload_memory: Any
    alarm: Any
    events: Signal

    def __init__(self, host: HostTables, evs: EvTables, congestion: Callable[[HostTables], Any]) -> None:
        self._config = config = host.config
        self.tables = RequesterTables(config)
        self._fetcher = Fetcher(host, self.tables)
        self._intake = Intake(host, self.tables)
        self._sender = Sender(host, self.tables)
        self._scoreboard = Scoreboard(host, self.tables, evs)
        self._completer = Completer(host, self.tables)
        self._controller = congestion(host)
        self._gate = Gate(host, self.tables)
        self._timers = Timers(host)
        self._dcqcn = Dcqcn(host) if config.roce else None
        self._limiter = Limiter(host) if config.tenants else None
        self._to_send = Scheduler(host, inputs=4) if config.tenants else Worklist(config.qps, inputs=4)
        qp = index_bits(config.qps)
        super().__init__(
            {
                "now": In(TICK_BITS),
                "opening": sink(opening_layout(config)),
                "abort": sink(qp).array(2),
                "doorbell": sink(qp),
                "feedback": sink(feedback_layout(config)),
                "cnp": sink(qp),
                "lossless": Out(1),
                "pick": source(pick_layout(config)),
                "choice": sink(choice_layout(config)),
                "packet": source(outbound_layout(config)),
                "payload": source(aligned_layout(config.beat_bytes)),
                "report": source(report_layout(config)),
                "probe": source(dispatch_layout(config)),
                "completion": source(completion_layout(config)),
                "notice": source(notice_layout(config)),
                "failed": source(qp),
                "request_memory": Out(read_port(config)),
                "payload_memory": Out(read_port(config)),
                "alarm": Out(TIMER),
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
        controller = self.add(m, "controller", self._controller)
        gate = self.add(m, "gate", self._gate)
        timers = self.add(m, "timers", self._timers)
        stager = self.add(m, "stager", Stager(config))
        fetches = self.add(m, "fetches", Fifo(fetch_layout(config), outstanding_bursts(config)))
        feedback = self.add(m, "feedback_queue", Fifo(feedback_layout(config), 1, rare=config.narrow))

        def schedule(name: str, block: Any, *wakers: Any, worklist: Any = None) -> None:
            worklist = self.add(m, name, worklist or Worklist(config.qps, len(wakers)))
            chain(m, (worklist.o, block.turn), *zip(wakers, worklist.wake, strict=True))

        # A request that comes after a failure is flushed, so the intake wakes the completer too.
        to_send, to_flush = (stream.Signature(intake.wake.payload.shape()).create() for _ in range(2))
        broadcast(m, intake.wake, [to_send, to_flush])
        schedule("to_fetch", fetcher, self.doorbell, completer.freed, fetcher.again)
        schedule(
            "to_send", sender, sender.again, gate.wake, to_send, completer.wake_sender, worklist=self._to_send
        )
        schedule("to_complete", completer, sender.stopped, scoreboard.wake_completer, to_flush)
        of_qp = [
            block.opening for block in (fetcher, intake, sender, scoreboard, completer, self._dcqcn) if block
        ]
        of_context, opening = [controller.opening, gate.opening], self.opening.payload
        m.d.comb += [port.payload.eq(opening) for port in (*of_qp, *of_context)]
        wanted = [1] * len(of_qp) + [opening.new_window] * len(of_context)
        opened = fork(m, self.opening.valid, [*of_qp, *of_context], wanted)
        m.d.comb += self.opening.ready.eq(opened)
        arbitrate(m, [*self.abort, completer.abort], scoreboard.abort)

        chain(
            m,
            (fetcher.span, self.request_memory.span),
            (fetcher.fetch, fetches.i),
            (fetches.o, intake.fetch),
            (self.request_memory.beats, intake.beats),
            (sender.ask, scoreboard.ask),
            (scoreboard.resend, sender.resend),
            (sender.o, stager.i),
            (stager.pick, self.pick),
            (self.choice, stager.choice),
            (stager.packet, self.packet),
            (stager.payload, self.payload),
            (stager.departure, scoreboard.departure),
            (self.feedback, feedback.i),
            (feedback.o, scoreboard.feedback),
            (scoreboard.report, self.report),
            (scoreboard.probe, self.probe),
            (scoreboard.notice, self.notice),
            (scoreboard.wake_receiver, self.failed),
            (scoreboard.signal, controller.signal),
            (scoreboard.timer, timers.setting),
            (timers.expired, scoreboard.expired),
            (completer.completion, self.completion),
        )
        wiring.connect(m, stager.memory, wiring.flipped(self.payload_memory))
        m.d.comb += [
            [block.now.eq(self.now) for block in (sender, stager, scoreboard, controller, gate, timers)],
            self.alarm.eq(earliest(m, *(block.alarm for block in (timers, gate, self._limiter) if block))),
            self.events.eq(scoreboard.events | (self._dcqcn.events if self._dcqcn else 0)),
            self.lossless.eq(stager.lossless),
        ]
        self._limit_rates(m)

    def _limit_rates(self, m: Module) -> None:
        sender, dcqcn, limiter = self._sender, self._dcqcn, self._limiter
        if dcqcn:
            self.add(m, "dcqcn", dcqcn)
            chain(m, (sender.pace, dcqcn.charge), (self.cnp, dcqcn.cnp))
            merge(m, [dcqcn.allowance, self._controller.allowance], self._gate.allowance)
        else:
            chain(m, (self._controller.allowance, self._gate.allowance))
        if limiter:
            assert isinstance(self._to_send, Scheduler)
            self.add(m, "limiter", limiter)
            chain(m, (sender.spend, limiter.charge))
            m.d.comb += [sender.held_tenants.eq(limiter.held), self._to_send.held.eq(limiter.held)]
            m.d.comb += [
                sender.urgent_waits.eq(self._to_send.urgent),
                self._to_send.sent.eq(moves(sender.spend)),
            ]
        blocks = [block for block in (dcqcn, limiter) if block]
        m.d.comb += [block.now.eq(self.now) for block in blocks]
        m.d.comb += sender.holds.eq(Cat(moves(block.charge) & block.holds for block in blocks).any())
