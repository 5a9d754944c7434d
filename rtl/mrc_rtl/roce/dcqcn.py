"""DCQCN's reaction point (Zhu et al., SIGCOMM 2015), and the pacing that enforces its rate."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..layouts.registers import BYTE_TIME_AT_1_MBPS, BYTE_TIME_BITS, RATE_BITS, Counter
from ..lib.bits import assign, index_bits, latched, smaller
from ..lib.block import Block
from ..lib.divider import Divider
from ..lib.multiplier import Multiplier
from ..lib.streams import sink, source
from ..lib.table import Table
from ..requester.congestion.messages import allowance_layout
from ..requester.messages import charge_layout
from ..requester.pacing import DUE_BITS, Payment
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
    """Takes a `charge` for each packet. If the QP must then wait, it tells the scheduler by `holds` as it
    takes the charge, and the pacer by an `allowance`.

    Its two timers matter only when a packet is sent or a CNP comes, so it catches up on them then. Increases
    go by the timer alone, without the paper's byte counter. A cut that follows a cut keeps the target, or a
    burst of CNPs would leave nothing to recover to. After 8.39 ms without a packet, a QP starts afresh.

    Cycles: 8 for a packet, 3 more for each period that has passed, and 17 more when the rate has changed.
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
        self._host = host
        self.states = Table("rates", _STATE, config.qps, collisions=False)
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
        states, own = self.states, self.read(m, self.states)
        self._tunables = self.read(m, self._host.dcqcn)
        divider = self.add(m, "divider", Divider(RATE_BITS, BYTE_TIME_BITS, 2))
        multiplier = self.add(m, "multiplier", Multiplier(ALPHA_BITS, BYTE_TIME_BITS))
        state, tunables, charge = self._state, self._tunables.row, self.charge.payload
        qp, notified, payment = Signal.like(charge.qp), Signal(), Payment(self.now)
        m.d.comb += assign(
            self.allowance.payload, qp=qp, context=charge.context, pause=payment.pause, window=-1
        )
        m.d.comb += [divider.numerator.eq(BYTE_TIME_AT_1_MBPS), divider.denominator.eq(state.rate)]
        m.d.comb += multiplier.a.eq(Mux(notified, state.alpha, charge.length + WIRE_OVERHEAD))
        m.d.comb += multiplier.b.eq(Mux(notified, state.rate, state.byte_time))

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    m.d.comb += [self.opening.ready.eq(1), states.store(self.opening.payload.qp)]
                with m.Elif(self.cnp.valid | self.charge.valid):
                    index = Mux(self.cnp.valid, self.cnp.payload, charge.qp)
                    m.d.comb += [own.fetch(index), self._tunables.fetch(index), self.cnp.ready.eq(1)]
                    m.d.comb += self.events[Counter.CNPS_RECEIVED].eq(self.cnp.valid)
                    m.d.sync += [qp.eq(index), notified.eq(self.cnp.valid)]
                    m.next = "LOAD"

            with m.State("LOAD"):
                old = own.row
                m.d.sync += state.eq(old)
                with m.If(~old.congested | age(self.now, old.decayed_at).all()):
                    m.d.sync += assign(state, congested=0, rate=tunables.line_rate, alpha=-1)
                    with m.If(old.rate != tunables.line_rate):
                        m.d.sync += state.byte_time.eq(0)
                m.next = "AGE"

            # The product is begun at once, for usually no timer is behind.
            with m.State("AGE"):
                self._age(m)
                m.d.comb += multiplier.start.eq(1)
                m.next = "CATCH_UP"

            with m.State("CATCH_UP"):
                payment.begin(m, state.due)
                self._catch_up(m)
                with m.If(self._must_raise):
                    m.next = "RAISE"
                with m.Elif(self._must_decay):
                    m.next = "AGE"
                with m.Elif(notified):
                    m.next = "CUT"
                with m.Elif(state.byte_time == 0):
                    m.d.comb += divider.start.eq(1)
                    m.next = "DIVIDE"
                with m.Else():
                    m.next = "PAY"

            with m.State("RAISE"):
                m.d.sync += assign(state, rate=(state.rate + state.target + 1) >> 1, byte_time=0)
                m.next = "AGE"

            with m.State("DIVIDE"), m.If(~divider.busy):
                m.d.sync += state.byte_time.eq(divider.quotient)
                m.next = "AGE"

            with m.State("CUT"), m.If(~multiplier.busy):
                self._cut(m, multiplier.product[ALPHA_BITS + 1 :])
                m.next = "STORE"

            with m.State("PAY"), m.If(~multiplier.busy):
                payment.add(m, multiplier.product)
                m.next = "PAUSE"

            with m.State("PAUSE"):
                payment.end(m)
                m.d.sync += state.due.eq(payment.due)
                m.next = "STORE"

            with m.State("STORE"):
                m.d.comb += self.allowance.valid.eq(~notified & payment.pause.any())
                with m.If(~self.allowance.valid | self.allowance.ready):
                    m.d.comb += [states.row.eq(state), states.store(qp), self.charge.ready.eq(~notified)]
                    m.d.comb += self.holds.eq(self.allowance.valid)
                    m.next = "IDLE"
        self.busy_while(~fsm.ongoing("IDLE"))

    def _age(self, m: Module) -> None:
        state, tunables = self._state, self._tunables.row

        def has_passed(since: str, period: Value) -> Value:
            return age(self.now, state[since]) >= period

        decays = state.congested & has_passed("decayed_at", tunables.alpha_period)
        raises = (state.rate != tunables.line_rate) & has_passed("raised_at", tunables.increase_period)
        self._must_decay, self._must_raise = (
            latched(m, "must_decay", decays),
            latched(m, "must_raise", raises),
        )
        self._may_cut = latched(m, "may_cut", ~state.congested | has_passed("cut_at", tunables.cut_period))
        recovery = tunables.recovery_periods
        step = Mux(
            state.stage < recovery, 0, Mux(state.stage < 2 * recovery, tunables.additive, tunables.hyper)
        )
        self._step = latched(m, "step", step)

    def _catch_up(self, m: Module) -> None:
        """One period of each timer that is behind."""
        state, tunables = self._state, self._tunables.row
        with m.If(self._must_decay):
            decay = state.alpha >> tunables.g_shift
            m.d.sync += state.alpha.eq(state.alpha - decay)
            m.d.sync += state.decayed_at.eq(
                Mux(decay == 0, self.now, state.decayed_at + tunables.alpha_period)
            )
        with m.If(self._must_raise):
            m.d.sync += assign(
                state,
                target=smaller(state.target + self._step, tunables.line_rate),
                stage=state.stage + ~state.stage.all(),
                raised_at=state.raised_at + tunables.increase_period,
            )

    def _cut(self, m: Module, cut: Value) -> None:
        state, tunables = self._state, self._tunables.row
        rate = (state.rate - cut[:RATE_BITS])[:RATE_BITS]
        with m.If(self._may_cut):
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
