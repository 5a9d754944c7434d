"""DCQCN's reaction point (Zhu et al., SIGCOMM 2015), and the pacing that enforces its rate."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..layouts.registers import BYTE_TIME_AT_1_MBPS, BYTE_TIME_BITS, RATE_BITS, Counter
from ..lib.bits import assign, index_bits, smaller
from ..lib.block import Block
from ..lib.divider import Divider
from ..lib.streams import sink, source
from ..lib.table import Table
from ..requester.congestion.messages import allowance_layout
from ..requester.messages import charge_layout
from ..requester.pacing import DUE_BITS, pay
from ..serial import STAMP_BITS, TICK_BITS, age
from ..tables import HostTables, opening_layout

ALPHA_BITS = 16
WIRE_OVERHEAD = 82
"""The least that a packet takes on the wire besides its payload."""

_STATE = data.StructLayout(
    {
        "congested": 1,  # until the first CNP, the rate is the line's and the timers stand still
        "rate": RATE_BITS,
        "target": RATE_BITS,
        "alpha": ALPHA_BITS,  # a fraction; all ones stands for 1
        "stage": 8,  # increases since the last cut
        "cut_at": STAMP_BITS,
        "raised_at": STAMP_BITS,
        "decayed_at": STAMP_BITS,
        "byte_time": BYTE_TIME_BITS,  # the rate's reciprocal; 0 until it has been worked out
        "due": DUE_BITS,
    }
)


class Dcqcn(Block):
    """Takes a `charge` for each packet. If the QP must then wait, it tells the sender by `holds` as it takes
    the charge, and the gate by an `allowance`.

    Its two timers matter only when a packet is sent or a CNP comes, so it catches up on them then. Increases
    go by the timer alone, without the paper's byte counter. A cut that follows a cut keeps the target, or a
    burst of CNPs would leave nothing to recover to. After 8.39 ms without a packet, a QP starts afresh.

    Cycles: 5 for a packet, one more for each period that has passed, and 15 more when the rate has changed.
    """

    now: Signal
    opening: stream.Interface
    cnp: stream.Interface
    charge: stream.Interface
    holds: Signal
    allowance: stream.Interface
    events: Signal

    def __init__(self, host: HostTables) -> None:
        config = host.config
        self._states = Table(_STATE, config.qps, collisions=False)
        self._own, self._tunables = self._states.reader(), host.dcqcn.reader()
        self._state: Any = Signal(_STATE, name="state")
        super().__init__(
            {
                "now": In(TICK_BITS),
                "opening": sink(opening_layout(config)),
                "cnp": sink(index_bits(config.qps)),
                "charge": sink(charge_layout(config)),
                "holds": Out(1),
                "allowance": source(allowance_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        states = self.add(m, "states", self._states)
        divider = self.add(m, "divider", Divider(RATE_BITS, BYTE_TIME_BITS, 2))
        state, tunables, charge = self._state, self._tunables.row, self.charge.payload
        qp, notified = self.allowance.payload.qp, Signal()
        cost = Signal(len(charge.length) + 1 + BYTE_TIME_BITS)
        m.d.comb += self.allowance.payload.context.eq(charge.context)
        m.d.comb += [divider.numerator.eq(BYTE_TIME_AT_1_MBPS), divider.denominator.eq(state.rate)]

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    m.d.comb += [self.opening.ready.eq(1), states.store(self.opening.payload.qp)]
                with m.Elif(self.cnp.valid | self.charge.valid):
                    index = Mux(self.cnp.valid, self.cnp.payload, charge.qp)
                    m.d.comb += [self._own.fetch(index), self._tunables.fetch(index), self.cnp.ready.eq(1)]
                    m.d.comb += self.events[Counter.CNPS_RECEIVED].eq(self.cnp.valid)
                    m.d.sync += [qp.eq(index), notified.eq(self.cnp.valid)]
                    m.next = "LOAD"

            with m.State("LOAD"):
                old = self._own.row
                m.d.sync += state.eq(old)
                with m.If(~old.congested | age(self.now, old.decayed_at).all()):
                    m.d.sync += assign(state, congested=0, rate=tunables.line_rate, alpha=-1)
                    with m.If(old.rate != tunables.line_rate):
                        m.d.sync += state.byte_time.eq(0)
                m.next = "CATCH_UP"

            with m.State("CATCH_UP"):
                behind = self._catch_up(m)
                with m.If(behind):
                    pass
                with m.Elif(notified):
                    m.next = "CUT"
                with m.Elif(state.byte_time == 0):
                    m.d.comb += divider.start.eq(1)
                    m.next = "DIVIDE"
                with m.Else():
                    m.d.sync += cost.eq((charge.length + WIRE_OVERHEAD) * state.byte_time)
                    m.next = "PAY"

            with m.State("DIVIDE"), m.If(~divider.busy):
                m.d.sync += state.byte_time.eq(divider.quotient)
                m.next = "CATCH_UP"

            with m.State("CUT"):
                self._cut(m)
                m.next = "STORE"

            with m.State("PAY"):
                due, pause = pay(m, state.due, self.now, cost)
                m.d.sync += [state.due.eq(due), assign(self.allowance.payload, pause=pause, window=-1)]
                m.d.sync += [self.allowance.valid.eq(pause != 0), self.holds.eq(pause != 0)]
                m.next = "STORE"

            with m.State("STORE"), m.If(~self.allowance.valid | self.allowance.ready):
                m.d.comb += [states.row.eq(state), states.store(qp), self.charge.ready.eq(~notified)]
                m.d.sync += self.allowance.valid.eq(0)
                m.next = "IDLE"

        self.busy_while(~fsm.ongoing("IDLE"))

    def _catch_up(self, m: Module) -> Signal:
        """One period of each timer that is behind. Returns whether one is."""
        state, tunables, behind = self._state, self._tunables.row, Signal()

        with m.If(state.congested & (age(self.now, state.decayed_at) >= tunables.alpha_period)):
            decay = state.alpha >> tunables.g_shift
            m.d.comb += behind.eq(1)
            m.d.sync += state.alpha.eq(state.alpha - decay)
            m.d.sync += state.decayed_at.eq(
                Mux(decay == 0, self.now, state.decayed_at + tunables.alpha_period)
            )

        with m.If(state.rate == tunables.line_rate):
            pass
        with m.Elif(age(self.now, state.raised_at) >= tunables.increase_period):
            recovery = tunables.recovery_periods
            step = Mux(state.stage < 2 * recovery, tunables.additive, tunables.hyper)
            target = Signal(RATE_BITS)
            m.d.comb += behind.eq(1)
            m.d.comb += target.eq(
                smaller(state.target + Mux(state.stage < recovery, 0, step), tunables.line_rate)
            )
            m.d.sync += assign(
                state,
                target=target,
                rate=(state.rate + target + 1) >> 1,
                byte_time=0,
                stage=state.stage + ~state.stage.all(),
                raised_at=state.raised_at + tunables.increase_period,
            )
        return behind

    def _cut(self, m: Module) -> None:
        state, tunables = self._state, self._tunables.row
        rate = state.rate - (state.rate * state.alpha)[ALPHA_BITS + 1 :]
        with m.If(~state.congested | (age(self.now, state.cut_at) >= tunables.cut_period)):
            with m.If(~state.congested | (state.stage != 0)):
                m.d.sync += state.target.eq(state.rate)
            m.d.sync += assign(
                state,
                congested=1,
                rate=Mux(rate < tunables.min_rate, tunables.min_rate, rate),
                alpha=state.alpha + (~state.alpha >> tunables.g_shift),
                byte_time=0,
                stage=0,
                **dict.fromkeys(("cut_at", "raised_at", "decayed_at"), self.now),
            )
