"""The fourth stage: a QP's timer, its retries, and its failure (7.4.1, 7.4.2, 7.4.4)."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ...layouts.queues import Status
from ...layouts.wire import Opcode
from ...lib.bits import assign, copy, forward, latched
from ...lib.block import Block
from ...lib.streams import Outbox, moves, sink, source
from ...lib.table import Table
from ...paths.messages import Way, dispatch_layout
from ...serial import TICK_BITS, earlier
from ...tables import HostTables
from ..state import slot_bits
from . import lateness
from .events import Kind, measured_layout, timed_layout, timeout_layout
from .retries import out_of_retries, timeout_exponent, timeout_ticks

_SETTINGS = ("timeout", "linear_retries", "exponential_retries", "adaptive_timeout")
_PROBING = ("probe_period", "reorder", "tail_probes")
_VERDICT = data.StructLayout(
    dict.fromkeys(("is_made", "restarts_timer", "restarts_retry", "probes", "timed_out"), 1)
)


class RetryTimer(Block):
    """The timer belongs to the oldest packet, and runs until the transport ACK. When it has run out, this
    stage sends a `timeout` round to the first. Before that, a tail `probe` tries to draw a SACK much sooner.

    Cycles: 2 for an event. An expiry or a NACK takes 3 more, to count a retry before the timer is set by it.
    """

    now: Signal
    i: stream.Interface
    o: stream.Interface
    timeout: stream.Interface
    probe: stream.Interface

    def __init__(self, host: HostTables) -> None:
        self._host, config = host, host.config
        state = {
            "deadline": TICK_BITS,
            "probe_at": TICK_BITS,  # when the last packet will have met with silence
            "probes": 2,  # sent since then
            "retries": 6,
            "nacked": 1,  # a NACK has come since the last advance, or the last retry that a timeout used
            "backing_off": 1,  # the timer is as long as the present retry, and not as the first
            "stretch": 2,  # of the timer, while timeouts since the last advance suggest a slow link
            "failure": Status,
            "unreadable": slot_bits(config),
        }
        self.states = Table("retries", data.StructLayout(state), config.qps, collisions=False)
        self._retry_ends = Table(
            "retry_ends", TICK_BITS, config.qps, collisions=False
        )  # no resend puts it off
        self._event: Any = Signal(measured_layout(config), name="event", reset_less=True)
        self._verdict: Any = Signal(_VERDICT, name="verdict")
        super().__init__(
            {
                "now": In(TICK_BITS),
                "i": sink(measured_layout(config)),
                "o": source(timed_layout(config)),
                "timeout": source(timeout_layout(config)),
                "probe": source(dispatch_layout(config)),
            }
        )

    def build(self, m: Module) -> None:
        settings = self.read(m, self._host.settings, *_SETTINGS, *_PROBING)
        own, retry_end = self.read(m, self.states), self.read(m, self._retry_ends)
        event, verdict, old, new, out = self._event, self._verdict, own.row, self.states.row, self.o.payload
        timeout, probe = Outbox(m, self.timeout), Outbox(m, self.probe)
        opens, departs = event.kind == Kind.OPENING, event.kind == Kind.DEPARTURE
        advances = opens | event.progress
        restarts_timer = advances | verdict.restarts_timer | (departs & event.is_oldest)
        restarts_retry = advances | verdict.restarts_retry | (departs & event.is_oldest & ~event.rtx)
        probes = verdict.probes | (event.sacks_were_lost & settings.row.tail_probes.any())
        m.d.comb += [new.eq(old), self.states.index.eq(event.qp), self._retry_ends.index.eq(event.qp)]

        def accept(allowed: Any) -> None:
            m.d.comb += self.i.ready.eq(allowed)
            m.next = "IDLE"
            with m.If(self.i.valid & allowed):
                m.next = "LOOK"

        with m.FSM() as fsm:
            with m.State("IDLE"):
                accept(1)

            with m.State("LOOK"):
                retries = Mux(~advances & (old.backing_off | restarts_retry), old.retries, 0)
                exponent = latched(
                    m, "exponent", timeout_exponent(settings.row, retries, Mux(advances, 0, old.stretch))
                )
                silence = lateness.silence(event.slowest, settings.row.probe_period, settings.row.reorder)
                silence = latched(m, "silence", silence)
                self._look(m, old, settings.row, retry_end.row)
                m.next = "COMMIT"
                with m.If(((event.kind == Kind.EXPIRY) | event.is_nacked) & ~verdict.is_made):
                    m.next = "DECIDE"

            with m.State("DECIDE"):
                m.d.comb += self.states.storing.eq(1)
                m.d.sync += verdict.is_made.eq(1)
                with m.If(event.is_nacked):
                    self._take_nack(m, old)
                with m.Elif(~event.all_acked & (old.failure == Status.SUCCESS)):
                    self._take_expiry(m, old, settings.row, timeout)
                m.next = "FETCH"

            with m.State("FETCH"):
                m.d.comb += own.fetch(event.qp)
                m.next = "LOOK"

            with m.State("COMMIT"):
                m.d.comb += self.o.valid.eq(probe.free | ~probes)
                with m.If(moves(self.o)):
                    m.d.comb += [self.states.storing.eq(1), self._retry_ends.storing.eq(restarts_retry)]
                    with m.If(probes):
                        # A repeat is marked as one, so that the peer scouts its reverse paths and tries
                        # another.
                        probe.post(qp=event.qp, way=Way.ANY, opcode=Opcode.PROBE, rtx=old.probes != 1)
                        m.d.sync += assign(self.probe.payload, ack_request=1, data_class=1)
                    accept(self.i.payload.qp != event.qp)

        with m.If(moves(self.i)):
            m.d.comb += [each.fetch(self.i.payload.qp) for each in (own, retry_end, settings)]
            m.d.sync += [event.eq(self.i.payload), verdict.eq(0)]
        self.busy_while(~fsm.ongoing("IDLE"))

        # The verdict's first store also takes these, which do nothing for an expiry or a NACK until it is
        # made. Two ticks more, for the one that `timeout_ticks` leaves out and because the present one is
        # partly over.
        end = self._retry_ends.row
        m.d.comb += end.eq(self.now + 2 + timeout_ticks(settings.row, exponent, event.slowest))
        with m.If(restarts_timer):
            m.d.comb += new.deadline.eq(end)
        with m.If(opens | departs | verdict.probes):
            m.d.comb += new.probe_at.eq(self.now + 1 + silence)
        with m.If(opens | departs):
            m.d.comb += new.probes.eq(0)
        with m.If(advances):
            m.d.comb += assign(new, retries=0, nacked=0, backing_off=0, stretch=0)
        with m.If(
            (opens & event.fresh) | ((old.failure == Status.SUCCESS) & (event.failure != Status.SUCCESS))
        ):
            m.d.comb += assign(new, failure=event.failure, unreadable=event.slot)
        m.d.comb += [forward(out, event), forward(out, new), copy(out, verdict, "timed_out")]
        m.d.comb += out.may_probe.eq(self._may_probe(new, settings.row))

    def _look(self, m: Module, old: Any, settings: Any, retry_end: Value) -> None:
        self._is_due = latched(m, "is_due", ~earlier(self.now, old.deadline))
        self._probe_is_due = latched(m, "probe_is_due", ~earlier(self.now, old.probe_at))
        self._retry_is_due = latched(m, "retry_is_due", ~earlier(self.now, retry_end))
        self._is_exhausted = latched(m, "is_exhausted", out_of_retries(settings, old.retries))
        stretch = lateness.stretch_after_timeout(
            old.stretch, self._event.slowest, settings.probe_period, old.nacked
        )
        self._stretch = latched(m, "stretch", stretch[: len(old.stretch)])

    def _may_probe(self, state: Any, settings: Any) -> Value:
        """A resend will draw an answer by itself, unless it is waiting for bytes in flight."""
        event = self._event
        will_resend = event.is_resending | (event.has_losses & event.has_none_in_flight)
        return (state.probes < settings.tail_probes) & ~will_resend

    def _count_retry(self, m: Module, old: Any) -> None:
        new = self.states.row
        with m.If(self._is_exhausted & (old.failure == Status.SUCCESS)):
            m.d.comb += new.failure.eq(Status.RETRIES_EXCEEDED)
        m.d.comb += new.retries.eq(old.retries + ~old.retries.all())
        m.d.sync += self._verdict.restarts_retry.eq(1)

    def _take_nack(self, m: Module, old: Any) -> None:
        event = self._event
        m.d.comb += assign(self.states.row, nacked=1, backing_off=old.backing_off & ~event.is_oldest)  # 7.4.4
        # In an incast one packet can be trimmed any number of times, so trims use retries no faster than
        # timeouts would. Any packet's NACK counts then, since its resends can hold the timer off.
        with m.If((event.is_oldest & ~event.trimmed) | self._retry_is_due):
            self._count_retry(m, old)

    def _take_expiry(self, m: Module, old: Any, settings: Any, timeout: Outbox) -> None:
        """Only one expiry is under way at a time, and none while a `timeout` waits, so that is free."""
        event, verdict, new = self._event, self._verdict, self.states.row
        m.d.sync += verdict.restarts_timer.eq(self._is_due)
        with m.If(~self._is_due):
            with m.If(self._may_probe(old, settings) & self._probe_is_due):
                m.d.comb += new.probes.eq(old.probes + 1)
                m.d.sync += verdict.probes.eq(1)
        # A resend that is still in the NIC has not had its chance.
        with m.Elif(event.reminds | event.oldest_is_lost | event.is_resending):
            with m.If(event.oldest_is_lost & ~event.roce):
                timeout.post(qp=event.qp, declares_loss=0)
        with m.Else():
            # NACKs show the peer alive, so the timer stays short until a whole retry has passed without one.
            # It must not run through the long retries at that pace.
            with m.If(self._retry_is_due):
                self._count_retry(m, old)
                m.d.comb += new.nacked.eq(0)
            m.d.comb += new.backing_off.eq(self._retry_is_due & ~old.nacked)
            with m.If(~event.roce & ~event.all_arrived):
                m.d.comb += new.stretch.eq(self._stretch)
            m.d.sync += verdict.timed_out.eq(1)
            timeout.post(qp=event.qp, declares_loss=1)
