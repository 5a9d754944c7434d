"""How late a packet must be before it counts as lost (7.4.5).

Sprayed packets overtake each other all the time, so a gap in the PSNs means nothing; time does. A SACK
proves that its trigger has made the round trip. A packet that the same SACK shows to be missing is lost
if it is older, by the QP's `reorder` allowance, than both that trigger and the slowest recent round trip.
"""

from amaranth import Cat, Const, Mux, Value

from ..state import RTT_FRACTION_BITS
from .retries import TIMEOUT_UNIT_SHIFT

MOST_STRETCH = 2


def after_round_trip(slowest: Value, round_trip: Value) -> Value:
    """The maximum rises at once, and fades by 1/256 of the gap with each faster sample."""
    whole = slowest[RTT_FRACTION_BITS:]
    return Mux(round_trip > whole, Cat(Const(0, RTT_FRACTION_BITS), round_trip), slowest - whole + round_trip)


def after_false_alarm(slowest: Value, reorder: Value, timeout: Value) -> Value:
    """A packet that was declared lost has arrived. Its send time is gone, so just allow a little more.

    Beyond half the timeout that would leave all losses to the timer, and it stops.
    """
    whole = slowest[RTT_FRACTION_BITS:]
    may_grow = (whole[TIMEOUT_UNIT_SHIFT - 1 :] >> timeout == 0) & ~whole[-1]
    return Mux(may_grow, slowest + (reorder << RTT_FRACTION_BITS - 2), slowest)


def stretch_after_timeout(stretch: Value, slowest: Value, probe_period: Value, nacked: Value) -> Value:
    """On a slow link each further resend only lengthens the queue, so the timer is stretched.

    A timeout forgets the round trip, and the stretch takes its place: a step for each factor of 4 by which it
    exceeded the expected. NACKs from a queue that nothing has come through add a step too.
    From here on, `slowest` is in whole ticks.
    """
    suspected = nacked & (slowest == 0) & (stretch != MOST_STRETCH)
    is_slow = (slowest > probe_period << 2) & (stretch == 0)
    return Mux(slowest > probe_period << 4, MOST_STRETCH, stretch + (suspected | is_slow))


def overdue_age(slowest: Value, reorder: Value) -> Value:
    """An older packet is overdue. `slowest` must include the round trip of the SACK that shows it missing.

    Where queues are long they also change fast, so the allowance grows with them.
    """
    return Mux(slowest > reorder << 1, ((slowest << 1) - reorder).as_unsigned(), slowest + reorder)[
        : len(slowest) + 1
    ]


def silence(slowest: Value, probe_period: Value, reorder: Value) -> Value:
    """The last packets have no later ones to show them missing. A probe does, if sent this much later."""
    return Mux(slowest == 0, probe_period, slowest) + reorder
