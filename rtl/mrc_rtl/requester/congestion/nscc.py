"""NSCC (8.2), in fixed point."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from ...layouts.registers import ALPHA_FRACTION_BITS, FRACTION_BITS, WINDOW_BITS
from ...layouts.wire import RCVD_BYTES_SHIFT
from ...lib.bits import assign, latched, minus, saturate, smaller
from ...lib.block import Block
from ...lib.divider import Divider
from ...lib.multiplier import Multiplier
from ...lib.random import random_bits
from ...lib.streams import Outbox, moves, sink, source
from ...lib.table import Table
from ...serial import AGE_BITS, STAMP_BITS, age
from ...tables import HostTables, opening_layout
from .messages import allowance_layout, signal_layout

AVERAGE_SHIFT = 6
"""Bits of the average's fraction."""
QUICK_AVERAGE_SHIFT = 2
_PENALTY_BITS = 7
_QUOTIENT_BITS = 20

_STATE = data.StructLayout(
    {
        "cwnd": WINDOW_BITS,
        "saved_cwnd": WINDOW_BITS,  # from before the responder's penalties; 0 if there are none
        "min_rtt": AGE_BITS,
        "excess": WINDOW_BITS,  # by how much max_cwnd is too large for that round trip
        "average": AGE_BITS + AVERAGE_SHIFT,  # of the delay
        "earned": WINDOW_BITS + _QUOTIENT_BITS,  # the increase that is due, times cwnd
        "received": WINDOW_BITS,  # since it was last paid out
        "adjusted_at": STAMP_BITS,
        "decreased_at": STAMP_BITS,
        "calm": WINDOW_BITS,  # bytes delivered in a row without delay
        "fast": 1,
        "measuring": 1,  # quick adapt's first period has begun
        "measured_from": STAMP_BITS,
        "achieved": WINDOW_BITS,  # in this period
        "must_adapt": 1,
        "ignored": WINDOW_BITS,  # bytes still to come that were sent before the last quick adapt
        "unmarked_queue": 1,
        "backoffs": 4,  # the longest pause, in steps
    }
)


class Nscc(Block):
    """Each signal passes through the states below in order, skipping those that it does not need. They
    share one multiplier, one divider, and one adder that keeps the window within its bounds.

    With all its switches off it is UET's, as htsim has it. These rules are our own:

    `low_start`: the first window is three quarters of the largest. All that is sent beyond the
    bandwidth-delay product comes back as trims, which fall on senders by chance and leave them unequal.

    `quick_average`: a delay weighs a quarter in the average, and counts up to twice the target. At 1/80, a
    small window's average lags by many round trips, and trims set the pace instead.

    `unmarked_last_hop`: a fabric that sprays does not mark there, because every EV would look congested. So a
    trim at the last hop reveals an *unmarked queue*, of which delay is the only sign. Until the window is
    whole again, a delay above the target counts as a mark, and the target is a quarter lower.

    `backoff`: a window cannot be less than a packet. So a context that is trimmed with no more than that
    pauses before it tries again, for a random time that doubles with each trim and halves with each delivery.
    It never pauses after a delivery.

    Cycles: 3 for a signal that tells nothing, about 22 for a SACK, and 11 more for a division, or 21 on a
    narrow datapath. A step waits for the product or the new window that the one before it has asked for.
    """

    now: Signal
    opening: stream.Interface
    signal: stream.Interface
    allowance: stream.Interface

    def __init__(self, host: HostTables) -> None:
        config = host.config
        self._host = host
        self.states = Table(
            "windows_state", _STATE, config.peer_contexts, collisions=False, block=config.narrow
        )
        self._divider = Divider(WINDOW_BITS, _QUOTIENT_BITS, 1 if config.narrow else 2)
        self._multiplier = Multiplier(WINDOW_BITS, WINDOW_BITS)
        self._product = self._multiplier.product
        self._state: Any = Signal(_STATE, name="state")
        self._delay = Signal(AGE_BITS, name="delay")
        self._marked = Signal(name="marked")
        self._resizing = Signal(name="resizing")
        self._size = Signal(WINDOW_BITS, name="size")
        self._change = Signal(signed(WINDOW_BITS + 1), name="change")
        super().__init__(
            {
                "now": In(STAMP_BITS),
                "opening": sink(opening_layout(config)),
                "signal": sink(signal_layout(config)),
                "allowance": source(allowance_layout(config)),
            }
        )

    def build(self, m: Module) -> None:
        states, own = self.states, self.read(m, self.states)
        self._tunables = self.read(m, self._host.congestion)
        self.add(m, "divider", self._divider)
        self.add(m, "multiplier", self._multiplier)
        state, tunables, signal = self._state, self._tunables.row, self.signal.payload
        allowance, opens, pause = Outbox(m, self.allowance), Signal(), Signal(AGE_BITS)
        qp, context = (Mux(opens, self.opening.payload[name], signal[name]) for name in ("qp", "context"))
        random = random_bits(
            m, self._host.endpoint.seed, moves(self.allowance) & self.allowance.payload.pause.any()
        )

        active, resized = Signal(), Signal()
        with m.If(active):
            lower_target = tunables.target_delay - Mux(state.unmarked_queue, tunables.target_delay >> 2, 0)
            self._base_rtt = latched(m, "base_rtt", smaller(tunables.base_rtt, state.min_rtt))
            self._max_cwnd = latched(m, "max_cwnd", minus(tunables.max_cwnd, state.excess))
            self._target = latched(m, "target", lower_target[:AGE_BITS])
        m.d.comb += [self._size.eq(state.cwnd), states.row.eq(state)]
        m.d.sync += resized.eq(self._resizing)
        with m.If(self._resizing):
            wanted = latched(m, "wanted", self._size + self._change)
        with m.If(resized):
            is_least = (wanted < tunables.min_cwnd) | (self._max_cwnd < tunables.min_cwnd)
            m.d.sync += state.cwnd.eq(Mux(is_least, tunables.min_cwnd, smaller(wanted, self._max_cwnd)))

        with m.If(~resized & ~self._multiplier.busy), m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.opening.valid | self.signal.valid):
                for reader, name in (own, "context"), (self._tunables, "qp"):
                    m.d.comb += reader.fetch(
                        Mux(self.opening.valid, self.opening.payload[name], signal[name])
                    )
                m.d.sync += [opens.eq(self.opening.valid), pause.eq(0)]
                m.next = "LOAD"

            with m.State("LOAD"):
                m.d.sync += state.eq(own.row)
                m.next = "STORE"
                with m.If(opens):
                    spared = Mux(tunables.low_start, tunables.max_cwnd >> 2, 0)
                    m.d.sync += [state.eq(0), assign(state, cwnd=tunables.max_cwnd - spared, min_rtt=-1)]
                    m.d.sync += assign(state, adjusted_at=self.now, decreased_at=self.now)
                with m.Elif(tunables.enabled & (signal.sacked | (signal.lost != 0))):
                    m.next = "BOUNDS"

            self._measure(m)
            self._obey_responder(m)
            self._quick_adapt(m)
            self._react(m)
            self._adjust(m)
            self._take_losses(m, pause, random)

            with m.State("STORE"), m.If(allowance.free):
                # SACKs round their count up, so a whole packet's window would often let a second one out.
                window = Mux(state.backoffs != 0, state.cwnd >> 1, state.cwnd)
                allowance.post(
                    qp=qp,
                    context=context,
                    window=Mux(tunables.enabled, window, tunables.max_cwnd),
                    pause=pause,
                )
                m.d.comb += [
                    states.store(context),
                    self.opening.ready.eq(opens),
                    self.signal.ready.eq(~opens),
                ]
                m.next = "IDLE"

        m.d.comb += active.eq(~fsm.ongoing("IDLE"))
        self.busy_while(active)

    def _multiply(self, m: Module, a: Value, b: Value, then: str) -> None:
        """The state `then` has the product."""
        m.d.comb += [self._multiplier.start.eq(1), self._multiplier.a.eq(a), self._multiplier.b.eq(b)]
        m.next = then

    def _divide(self, m: Module, numerator: Value, then: str) -> None:
        m.d.comb += [self._divider.start.eq(1), self._divider.numerator.eq(numerator)]
        m.next = then

    def _resize(self, m: Module, *, to: Value | None = None, by: Any = 0) -> None:
        m.d.comb += [self._resizing.eq(1), self._change.eq(by)]
        if to is not None:
            m.d.comb += self._size.eq(to)

    def _scaled(self, fraction_bits: int) -> Value:
        return saturate(self._product[fraction_bits:], WINDOW_BITS)

    def _measure(self, m: Module) -> None:
        state, tunables, signal = self._state, self._tunables.row, self.signal.payload
        average = state.average[AVERAGE_SHIFT:]

        def add(field: str) -> Any:
            return state[field].eq(saturate(state[field] + signal.delivered, WINDOW_BITS))

        with m.State("BOUNDS"):  # they follow the state that has just been loaded
            m.d.sync += [add("achieved"), add("received")]
            m.d.sync += state.ignored.eq(minus(state.ignored, signal.delivered + signal.lost))
            m.next = "DELAY"

        with m.State("DELAY"):
            m.d.sync += self._delay.eq(Mux(signal.has_rtt, minus(signal.rtt, self._base_rtt), average))
            m.next = "MEASURE"

        with m.State("MEASURE"):
            delay, late = self._delay, self._delay >= self._target
            marked = signal.marked | signal.trimmed | (state.unmarked_queue & late)
            m.d.sync += self._marked.eq(marked)

            # In a quick average, one packet from a slow path must not pass for the congestion of all.
            bounded = Mux(tunables.quick_average, smaller(delay, self._target << 1), delay)
            # A trim stands for a full queue. A delay without a mark is of one that has since drained.
            unmarked = Mux(late & ~marked, self._base_rtt >> 2, bounded)
            sample = latched(
                m, "sample", Mux(signal.trimmed, tunables.adjust_period_threshold, unmarked)[:AGE_BITS]
            )

            with m.If(signal.trimmed):
                m.d.sync += assign(
                    state,
                    must_adapt=1,
                    unmarked_queue=state.unmarked_queue | (signal.last_hop & tunables.unmarked_last_hop),
                )
            with m.Elif(state.cwnd >= self._max_cwnd):
                m.d.sync += state.unmarked_queue.eq(0)
            with m.If(signal.delivered != 0):
                m.d.sync += state.backoffs.eq(Mux(delay < tunables.no_delay, 0, state.backoffs >> 1))

            m.next = "GAP"

        with m.State("GAP"):
            gap = latched(m, "gap", (sample << AVERAGE_SHIFT) - state.average)
            m.next = "STEP"

        with m.State("STEP"):
            thrice = gap + (gap << 1)
            slow = thrice + (thrice >> 4) + 128 >> 8  # a sample weighs 0.0125, which is 51/4096
            step = Mux(signal.has_rtt & tunables.quick_average, gap >> QUICK_AVERAGE_SHIFT, slow)
            step = latched(m, "step", step[: len(state.average)])
            m.next = "AVERAGE"

        with m.State("AVERAGE"):
            with m.If(signal.has_rtt | signal.trimmed):
                m.d.sync += state.average.eq(state.average + step)
            with m.If(signal.has_rtt & signal.full & (signal.rtt < self._base_rtt)):
                m.d.sync += state.min_rtt.eq(signal.rtt)
                self._multiply(m, tunables.base_rtt - signal.rtt, tunables.cwnd_per_tick, "NEARER")
            with m.Else():
                m.next = "PENALTY"

        with m.State("NEARER"):
            m.d.sync += state.excess.eq(self._scaled(0))
            m.next = "PENALTY"

    def _obey_responder(self, m: Module) -> None:
        """A penalty of 64 for a round trip halves the window (7.5.1)."""
        state, signal = self._state, self.signal.payload
        with m.State("PENALTY"):
            self._since = {
                name: latched(m, f"since_{name}", age(self.now, state[name]))
                for name in ("measured_from", "decreased_at", "adjusted_at")
            }
            self._calm = latched(m, "calm", saturate(state.calm + signal.delivered, WINDOW_BITS))
            self._used = latched(m, "used", saturate(signal.in_flight + signal.lost, WINDOW_BITS))
            self._overshoot = latched(m, "overshoot", state.average - (self._target << AVERAGE_SHIFT))
            m.next = "ADAPT"
            with m.If(signal.penalty != 0):
                with m.If(state.saved_cwnd == 0):
                    m.d.sync += state.saved_cwnd.eq(state.cwnd)
                self._multiply(m, signal.delivered, signal.penalty, "PENALIZED")
            with m.Elif(signal.restore & (state.saved_cwnd != 0)):
                self._resize(m, to=state.saved_cwnd)
                m.d.sync += state.saved_cwnd.eq(0)
            with m.Else():
                self._resize(m)
                with m.If(signal.sacked):
                    m.d.sync += state.saved_cwnd.eq(0)

        with m.State("PENALIZED"):
            self._resize(m, by=-self._scaled(_PENALTY_BITS))
            m.next = "ADAPT"

    def _quick_adapt(self, m: Module) -> None:
        """Under heavy congestion, fall at once to what was delivered in the last round trip."""
        state, tunables, signal = self._state, self._tunables.row, self.signal.payload
        period = saturate(self._base_rtt + self._target, AGE_BITS)

        def settled() -> None:
            m.d.sync += assign(state, earned=0, received=0)
            m.next = "BACK_OFF"

        with m.State("ADAPT"):
            m.next = "REACT"
            with m.If(tunables.disable_qa | ~(signal.sacked | signal.trimmed)):
                pass
            with m.Elif((state.ignored != 0) & self._marked):
                settled()
            with m.Elif(~state.measuring | (self._since["measured_from"] >= period)):
                m.d.sync += assign(state, measuring=1, measured_from=self.now, achieved=0)
                alarmed = state.must_adapt | (self._delay > tunables.qa_threshold)
                with m.If(state.measuring & alarmed & (state.achieved < self._max_cwnd >> tunables.qa_gate)):
                    self._resize(m, to=state.achieved)
                    m.d.sync += assign(state, ignored=signal.in_flight, must_adapt=0)
                    settled()

    def _react(self, m: Module) -> None:
        """Table 8-1."""
        state, tunables, signal = self._state, self._tunables.row, self.signal.payload
        delay, target = self._delay, self._target
        overshoot, calm = self._overshoot, self._calm

        with m.State("REACT"):
            m.next = "ADJUST"
            with m.If(~signal.sacked):
                m.next = "LOSSES"
            with m.Elif(self._marked):
                with m.If(delay >= target):
                    m.d.sync += assign(state, calm=0, fast=0)
                    with m.If((overshoot > 0) & (self._since["decreased_at"] > self._base_rtt)):
                        m.d.sync += [
                            state.decreased_at.eq(self.now),
                            self._divider.denominator.eq(state.average),
                        ]
                        self._divide(m, overshoot[: len(state.average)] << FRACTION_BITS, "OVERSHOOT")
            with m.Elif(signal.penalty != 0):
                pass
            with m.Elif(delay >= target):
                self._multiply(m, signal.delivered, tunables.fi, "EARN")
            with m.Else():
                is_calm = delay < tunables.no_delay
                fast = is_calm & (state.fast | (calm > state.cwnd))
                m.d.sync += assign(state, calm=Mux(is_calm, calm, 0), fast=fast)
                with m.If(fast):
                    self._multiply(m, signal.delivered, tunables.fi_scale, "FAST")
                with m.Else():
                    self._multiply(m, target - delay, tunables.alpha, "PROPORTIONAL")

        with m.State("FAST"):
            self._resize(m, by=self._scaled(FRACTION_BITS))
            m.next = "ADJUST"

        with m.State("PROPORTIONAL"):
            self._multiply(m, signal.delivered, self._scaled(ALPHA_FRACTION_BITS), "EARN")

        with m.State("EARN"):
            m.d.sync += state.earned.eq(saturate(state.earned + self._product, len(state.earned)))
            m.next = "ADJUST"

        with m.State("OVERSHOOT"), m.If(~self._divider.busy):
            self._multiply(m, self._divider.quotient, tunables.gamma, "CUT")

        with m.State("CUT"):
            most = (1 << FRACTION_BITS) - tunables.max_md_jump
            self._multiply(m, state.cwnd, smaller(self._scaled(FRACTION_BITS), most), "DECREASE")

        with m.State("DECREASE"):
            self._resize(m, by=-self._scaled(FRACTION_BITS))
            m.next = "ADJUST"

    def _adjust(self, m: Module) -> None:
        """Increases are gathered, so that few need a division."""
        state, tunables = self._state, self._tunables.row
        period_over = Signal()

        with m.State("ADJUST"):
            over = self._since["adjusted_at"] >= tunables.adjust_period_threshold
            m.d.sync += [period_over.eq(over), self._divider.denominator.eq(state.cwnd)]
            m.next = "LOSSES"
            with m.If(over | (state.received > tunables.adjust_bytes_threshold << RCVD_BYTES_SHIFT)):
                self._divide(m, state.earned, "INCREASE")

        with m.State("INCREASE"), m.If(~self._divider.busy):
            self._resize(m, by=self._divider.quotient + Mux(period_over, tunables.eta, 0))
            m.d.sync += assign(state, earned=0, received=0)
            with m.If(period_over):
                m.d.sync += state.adjusted_at.eq(self.now)
            m.next = "LOSSES"

    def _take_losses(self, m: Module, pause: Signal, random: Value) -> None:
        state, tunables, signal = self._state, self._tunables.row, self.signal.payload

        with m.State("LOSSES"):
            # Room in the window that was never used must not be filled with resends into a full queue.
            self._resize(
                m,
                to=Mux(signal.trimmed & state.unmarked_queue, smaller(state.cwnd, self._used), state.cwnd),
                by=-signal.lost,
            )
            m.next = "BACK_OFF"

        with m.State("BACK_OFF"):
            # The trims of a first burst count as one: they do not show that the least window is too much.
            alone = signal.trimmed & (signal.resent | (signal.in_flight == 0))
            longer = alone & (state.cwnd <= tunables.min_cwnd) & (tunables.backoff != 0)
            backoffs = Mux(longer, Cat(1, state.backoffs[:-1]), state.backoffs)
            m.d.sync += state.backoffs.eq(backoffs)
            m.next = "STORE"
            with m.If(backoffs != 0):
                self._resize(m, to=tunables.min_cwnd)
                with m.If(signal.trimmed):
                    self._multiply(m, tunables.backoff, backoffs, "DRAW")

        with m.State("DRAW"):
            self._multiply(m, self._scaled(0), random, "PAUSE")

        with m.State("PAUSE"):
            m.d.sync += pause.eq(saturate(self._product[len(random) :] + 1, AGE_BITS))
            m.next = "STORE"
