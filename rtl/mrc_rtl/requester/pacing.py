"""Holding a sender to a rate, with nothing that counts down."""

from amaranth import Module, Mux, Signal, Value

from ..layouts.registers import BYTE_TIME_FRACTION_BITS
from ..lib.bits import index_bits, saturate
from ..serial import AGE_BITS, TICK_BITS

_FRACTION_BITS = 12
DUE_BITS = TICK_BITS + _FRACTION_BITS
"""Of the time, in ticks with a fraction, by which all that has been sent is paid for."""
SLACK = 8
"""Ticks by which a sender may run ahead. They hide the time that a wake takes."""


class Payment:
    """Moves `due` on by the cost of a packet, which is its bytes times a byte time.

    Call the three steps in order, each in a state of its own. After the last, `due` is the new time, and
    `pause` the ticks to wait, if any. A sender that is late may make up `credit` ticks.
    """

    def __init__(self, now: Value, credit: int = SLACK) -> None:
        self._now, self._credit = now, credit
        self.due, self.pause = Signal(DUE_BITS, name="due"), Signal(AGE_BITS, name="pause")

    def begin(self, m: Module, due: Value) -> None:
        earliest = (self._now - self._credit)[:TICK_BITS]
        debt = (due[_FRACTION_BITS:] - earliest)[:TICK_BITS]
        # A sender that is further ahead would be pausing, so such a time is one that has wrapped.
        is_late = debt[8:].any() | (debt[:8] >= self._credit + SLACK)
        m.d.sync += self.due.eq(Mux(is_late, earliest << _FRACTION_BITS, due))

    def add(self, m: Module, cost: Value) -> None:
        m.d.sync += self.due.eq(self.due + cost[BYTE_TIME_FRACTION_BITS - _FRACTION_BITS :])

    def end(self, m: Module) -> None:
        ahead = (self.due[_FRACTION_BITS:] - self._now)[:TICK_BITS]
        must_wait = ~ahead[-1] & ahead[index_bits(SLACK) :].any()
        m.d.sync += self.pause.eq(Mux(must_wait, saturate(ahead, AGE_BITS), 0))
