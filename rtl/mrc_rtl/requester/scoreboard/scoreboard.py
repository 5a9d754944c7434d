"""The scoreboard's entrance, and its stages in a row."""

from itertools import pairwise
from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ...counters import EVENTS
from ...layouts.registers import Counter
from ...lib.bits import assign, copy, forward, index_bits
from ...lib.block import Block
from ...lib.streams import chain, moves, sink, source
from ...paths.evs import EvTables
from ...paths.messages import dispatch_layout, report_layout
from ...serial import TICK_BITS
from ...tables import HostTables, opening_layout
from ..messages import departure_layout, resend_request_layout
from ..state import RequesterTables
from .acknowledgements import Acknowledgements
from .events import Kind, feedback_layout, is_any
from .losses import LossRecovery
from .publisher import Publisher, output_ports
from .round_trips import RoundTrips
from .timeouts import RetryTimer

ABORTS = ("host_abort", "responder_abort", "completer_abort")


class Scoreboard(Block):
    """A pipeline of five stages, each with its own part of a QP's state. An event passes them all in order.

    Openings, aborts and expiries go one at a time, and are taken only when they have come out at the end.
    `fenced` tells that all feedback before a fence has. Latency: 11 cycles. Throughput: an event every 2
    cycles, or every 3 of one QP; `LossRecovery` takes longer over holes.
    """

    now: Signal
    is_deciding: Signal
    opening: stream.Interface
    host_abort: stream.Interface
    responder_abort: stream.Interface
    completer_abort: stream.Interface
    expired: stream.Interface
    departure: stream.Interface
    resend_request: stream.Interface
    feedback: stream.Interface
    resend: stream.Interface
    timer: stream.Interface
    report: stream.Interface
    probe: stream.Interface
    signal: stream.Interface
    notice: stream.Interface
    wake_scheduler: stream.Interface
    wake_completer: stream.Interface
    wake_responder: stream.Interface
    fenced: Signal
    events: Signal

    def __init__(self, host: HostTables, tables: RequesterTables, evs: EvTables) -> None:
        self._config = config = host.config
        self.acknowledgements, self.losses = Acknowledgements(host, tables), LossRecovery(host, tables, evs)
        self.round_trips, self.timeouts = RoundTrips(host, tables, evs), RetryTimer(host)
        self.publisher = Publisher(tables)
        super().__init__(
            {
                "now": In(TICK_BITS),
                "is_deciding": In(1),
                "opening": sink(opening_layout(config)),
                **{name: sink(index_bits(config.qps)) for name in (*ABORTS, "expired")},
                "departure": sink(departure_layout(config)),
                "resend_request": sink(resend_request_layout(config)),
                "feedback": sink(feedback_layout(config)),
                "report": source(report_layout(config)),
                "probe": source(dispatch_layout(config)),
                **output_ports(config),
                "fenced": Out(1),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        names = ("acknowledgements", "losses", "round_trips", "timeouts", "publisher")
        stages = first, losses, round_trips, timeouts, last = [
            self.add(m, name, getattr(self, name)) for name in names
        ]
        chain(m, *((each.o, following.i) for each, following in pairwise(stages)))
        chain(m, (round_trips.report, self.report), (timeouts.probe, self.probe))
        chain(m, *((getattr(last, name), getattr(self, name)) for name in output_ports(self._config)))
        m.d.comb += [each.now.eq(self.now) for each in (losses, round_trips, timeouts)]
        m.d.comb += [losses.is_measured.eq(~round_trips.busy), last.is_deciding.eq(self.is_deciding)]
        m.d.comb += self.events[Counter.DROP_BAD_FEEDBACK].eq(first.rejected)

        is_empty = Signal()
        is_fence = self.feedback.valid & (self.feedback.payload.kind == Kind.FENCE)
        m.d.sync += is_empty.eq(
            is_fence & ~self.fenced & ~first.i.valid & ~Cat(each.busy for each in stages).any()
        )
        m.d.comb += self.fenced.eq(is_empty)
        self._enter(m, first.i, is_fence)

    def _enter(self, m: Module, entrance: Any, is_fence: Any) -> None:
        """In order of priority. A departure must be known before the feedback that it causes."""
        event, timeout = entrance.payload, self.timeouts.timeout
        slow = [
            (Kind.OPENING, self.opening),
            *((Kind.ABORT, getattr(self, name)) for name in ABORTS),
            (Kind.EXPIRY, self.expired),
        ]
        waiting = Signal(len(slow))  # for its event to retire
        self.busy_while(waiting.any())
        with m.If(is_any(self.publisher.retired, Kind.OPENING, Kind.ABORT, Kind.EXPIRY)):
            m.d.comb += Cat(port.ready for _, port in slow).eq(waiting)
            m.d.sync += waiting.eq(0)

        # Each kind's own fields stand there whichever event enters, which saves a multiplexer for each bit.
        m.d.comb += [
            forward(event, self.feedback.payload),
            copy(event, self.opening.payload, "fresh", "new_window"),
        ]
        m.d.comb += copy(event, self.departure.payload, "ev", "size", "slot", "unreadable")
        m.d.comb += copy(event, timeout.payload, "declares_loss")

        def offer(port: Any, kind: Kind, **fields: Any) -> None:
            m.d.comb += [entrance.valid.eq(1), assign(event, kind=kind, **fields)]
            if port is not None:
                m.d.comb += port.ready.eq(entrance.ready)

        with m.If(timeout.valid):
            offer(timeout, Kind.TIMEOUT, qp=timeout.payload.qp)
        for index, (kind, port) in enumerate(slow):
            with m.Elif(port.valid & ~waiting.any()):
                about = (
                    {"qp": port.payload.qp, "psn": port.payload.psn - 1}
                    if kind is Kind.OPENING
                    else {"qp": port.payload}
                )
                offer(None, kind, **about)
                m.d.sync += waiting[index].eq(moves(entrance))
        with m.Elif(self.departure.valid & ~is_fence):
            offer(
                self.departure,
                Kind.DEPARTURE,
                **{name: self.departure.payload[name] for name in ("qp", "psn", "rtx")},
            )
        with m.Elif(self.resend_request.valid & ~is_fence):
            request = self.resend_request.payload
            offer(self.resend_request, Kind.RESEND, qp=request.qp, psn=request.next_psn)
        with m.Elif(self.feedback.valid & ~is_fence):
            m.d.comb += [entrance.valid.eq(1), self.feedback.ready.eq(entrance.ready)]
        with m.If(self.fenced):
            m.d.comb += self.feedback.ready.eq(1)
