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
from ..ethernet.packets import outbound_layout, packet_queue
from ..events import notice_layout
from ..lib.bits import index_bits
from ..lib.block import Block
from ..lib.buffers import Fifo, Registers
from ..lib.realign import aligned_layout
from ..lib.streams import chain, fork, merge, sink, source
from ..lib.worklist import WakeFilter, Worklist
from ..paths.evs import EvTables
from ..paths.messages import choice_layout, dispatch_layout, pick_layout, report_layout
from ..roce.dcqcn import Dcqcn
from ..serial import TICK_BITS
from ..tables import HostTables, opening_layout
from ..timers import TIMER, Timers, earliest
from .completer import Completer
from .congestion.merger import SignalMerger
from .congestion.pacer import Pacer
from .fetcher import WqeFetcher, fetch_layout
from .prefetcher import PayloadPrefetcher
from .rate_limits import RateCharger
from .scheduler import PacketScheduler
from .scoreboard import Scoreboard
from .scoreboard.events import feedback_layout
from .segmenter import Segmenter
from .state import RequesterTables
from .tenants.limiter import Limiter
from .tenants.queues import TenantQueues
from .validator import WqeValidator

_FEEDBACK_ROWS, _FEEDBACK_BACKLOG = 512, 32
"""The queue of feedback, and the level from which no packet is sent. The rest is for what is under way."""


class Requester(Block):
    """Either abort puts a QP in ERROR. `failed` names a QP, perhaps often, once `tables.failed` says so.

    Feedback that comes faster than the scoreboard takes it holds up new packets, and so limits itself.
    """

    now: Signal
    opening: stream.Interface
    host_abort: stream.Interface
    responder_abort: stream.Interface
    doorbell: stream.Interface
    feedback: stream.Interface
    cnp: stream.Interface
    fenced: Signal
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
        self._host, self._evs, self._congestion, config = host, evs, congestion, host.config
        self.tables = RequesterTables(config)
        qp = index_bits(config.qps)
        super().__init__(
            {
                "now": In(TICK_BITS),
                "opening": sink(opening_layout(config)),
                "host_abort": sink(qp),
                "responder_abort": sink(qp),
                "doorbell": sink(qp),
                "feedback": sink(feedback_layout(config)),
                "cnp": sink(qp),
                "fenced": Out(1),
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
        host, config, tables = self._host, self._host.config, self.tables
        fetcher = self.add(m, "fetcher", WqeFetcher(host, tables))
        validator = self.add(m, "validator", WqeValidator(host, tables))
        scheduler = self.add(m, "scheduler", PacketScheduler(host, tables))
        segmenter = self.add(m, "segmenter", Segmenter(tables))
        prefetcher = self.add(m, "prefetcher", PayloadPrefetcher(config))
        scoreboard = self.add(m, "scoreboard", Scoreboard(host, tables, self._evs))
        completer = self.add(m, "completer", Completer(host, tables))
        controller = self.add(m, "controller", self._congestion(host))
        pacer = self.add(m, "pacer", Pacer(host, tables))
        timers = self.add(m, "timers", Timers(config.qps))
        fetches = self.add(m, "fetches", Fifo(fetch_layout(config), outstanding_bursts(config)))
        feedback = self.add(
            m, "feedback_queue", packet_queue(config, feedback_layout(config), _FEEDBACK_ROWS, narrow=1)
        )
        dcqcn = self.add(m, "dcqcn", Dcqcn(host)) if config.roce else None
        limiter = self.add(m, "limiter", Limiter(host)) if config.tenants else None

        def wake(name: str, block: Any, *wakers: Any) -> Any:
            chain(m, *zip(wakers, self.add(m, name, block).wake, strict=True))
            return block.o

        has_room = wake("fetch_filter", WakeFilter(tables.fetch_waits, 1), completer.wake_fetcher)
        may_send = wake(
            "send_filter",
            WakeFilter(tables.send_waits, 2),
            scoreboard.wake_scheduler,
            completer.wake_scheduler,
        )
        to_send = TenantQueues(host, inputs=4) if config.tenants else Worklist(config.qps, inputs=4)
        chain(
            m,
            (wake("to_fetch", Worklist(config.qps, 3), fetcher.again, has_room, self.doorbell), fetcher.turn),
            (wake("to_send", to_send, scheduler.again, pacer.wake, may_send, validator.wake), scheduler.turn),
            (
                wake("to_complete", Worklist(config.qps, 2), scheduler.stopped, scoreboard.wake_completer),
                completer.turn,
            ),
        )

        of_qp = [
            block.opening for block in (fetcher, validator, scheduler, scoreboard, completer, dcqcn) if block
        ]
        of_context, opening = [controller.opening, pacer.opening], self.opening.payload
        m.d.comb += [port.payload.eq(opening) for port in (*of_qp, *of_context)]
        wanted = [1] * len(of_qp) + [opening.new_window] * len(of_context)
        opened = fork(m, self.opening.valid, [*of_qp, *of_context], wanted)
        m.d.comb += self.opening.ready.eq(opened)

        chain(
            m,
            (fetcher.span, self.request_memory.span),
            (fetcher.fetch, fetches.i),
            (fetches.o, validator.fetch),
            (self.request_memory.beats, validator.beats),
            (scheduler.resend_request, scoreboard.resend_request),
            (scoreboard.resend, scheduler.resend),
            (self._charge(m, scheduler, dcqcn, limiter), segmenter.i),
            (segmenter.o, prefetcher.i),
            (prefetcher.pick, self.pick),
            (self.choice, prefetcher.choice),
            (prefetcher.packet, self.packet),
            (prefetcher.payload, self.payload),
            (prefetcher.departure, scoreboard.departure),
            (self.feedback, feedback.i),
            (self.host_abort, scoreboard.host_abort),
            (self.responder_abort, scoreboard.responder_abort),
            (completer.abort, scoreboard.completer_abort),
            (scoreboard.report, self.report),
            (scoreboard.probe, self.probe),
            (scoreboard.notice, self.notice),
            (scoreboard.wake_responder, self.failed),
            (scoreboard.timer, timers.setting),
            (timers.expired, scoreboard.expired),
            (completer.completion, self.completion),
            (completer.freed, validator.freed),
        )
        wiring.connect(m, prefetcher.memory, wiring.flipped(self.payload_memory))
        is_deciding = scoreboard.signal.valid | controller.busy
        if isinstance(feedback, Fifo):
            merger = self.add(m, "merger", SignalMerger(config))
            oldest = self.add(m, "oldest_feedback", Registers(feedback_layout(config)))
            chain(m, (feedback.o, oldest.i), (oldest.o, scoreboard.feedback))
            chain(m, (scoreboard.signal, merger.i), (merger.o, controller.signal))
            is_deciding |= merger.busy
            m.d.comb += scheduler.throttled.eq(feedback.level >= _FEEDBACK_BACKLOG)
        else:
            chain(m, (feedback.o, scoreboard.feedback), (scoreboard.signal, controller.signal))
        m.d.sync += scoreboard.is_deciding.eq(is_deciding)
        if dcqcn:
            chain(m, (self.cnp, dcqcn.cnp))
            merge(m, [dcqcn.allowance, controller.allowance], pacer.allowance)
        else:
            chain(m, (controller.allowance, pacer.allowance))
        if limiter:
            assert isinstance(to_send, TenantQueues)
            m.d.comb += [scheduler.held_tenants.eq(limiter.held), to_send.held.eq(limiter.held)]
            m.d.comb += [
                scheduler.others_wait.eq(to_send.any_waits),
                scheduler.urgent_waits.eq(to_send.urgent_waits),
            ]
            m.d.comb += to_send.sent.eq(scheduler.granted)
        else:
            m.d.comb += scheduler.others_wait.eq(scheduler.turn.valid)

        timed = (scheduler, prefetcher, scoreboard, controller, pacer, timers, dcqcn, limiter)
        m.d.comb += [
            [block.now.eq(self.now) for block in timed if block],
            self.alarm.eq(earliest(m, *(block.alarm for block in (timers, pacer, limiter) if block))),
            self.events.eq(scoreboard.events | (dcqcn.events if dcqcn else 0)),
            self.fenced.eq(scoreboard.fenced),
            fetcher.returned.eq(completer.returned),
        ]

    def _charge(
        self, m: Module, scheduler: PacketScheduler, dcqcn: Dcqcn | None, limiter: Limiter | None
    ) -> Any:
        """Returns the grants, once their rates have been charged."""
        if not dcqcn and not limiter:
            return scheduler.o
        charger = self.add(m, "charger", RateCharger(self._host.config))
        chain(m, (scheduler.o, charger.i))
        chain(
            m,
            *(
                (port, block.charge)
                for port, block in ((charger.pace, dcqcn), (charger.spend, limiter))
                if block
            ),
        )
        holds = Cat(block.holds for block in (dcqcn, limiter) if block).any()
        m.d.comb += [charger.holds.eq(holds), scheduler.holds.eq(holds)]
        return charger.o
