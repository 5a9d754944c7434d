import pytest
from amaranth import Const

from mrc_rtl.requester.scoreboard import lateness
from mrc_rtl.requester.state import RTT_FRACTION_BITS
from mrc_rtl.serial import AGE_BITS, STAMP_BITS, age
from tests.rtl.harness import simulate

ONE = 1 << RTT_FRACTION_BITS
SLOWEST_BITS = AGE_BITS + RTT_FRACTION_BITS
OLDEST = (1 << AGE_BITS) - 1
MAX_REORDER = (1 << 14) - 1


def evaluate(expression):
    results = []

    async def bench(ctx):
        results.append(ctx.get(expression))

    simulate([], bench)
    return results[0]


def after_round_trip(slowest, round_trip):
    return evaluate(lateness.after_round_trip(Const(slowest, SLOWEST_BITS), Const(round_trip, AGE_BITS)))


def is_overdue(ticks, slowest, reorder):
    return ticks > evaluate(lateness.overdue_age(Const(slowest, AGE_BITS), Const(reorder, 14)))


def test_an_age_is_right_across_the_wrap_of_the_stamp():
    assert evaluate(age(Const((5 << STAMP_BITS) + 3, 33), Const((1 << STAMP_BITS) - 2, STAMP_BITS))) == 5


def test_an_age_stops_counting_and_does_not_wrap():
    assert evaluate(age(Const((1 << AGE_BITS) + 3, 33), Const(0, STAMP_BITS))) == OLDEST


def test_a_slower_round_trip_counts_at_once():
    assert after_round_trip(100 * ONE, 101) == 101 * ONE
    assert after_round_trip(0, OLDEST) == OLDEST * ONE


def test_the_maximum_fades_to_the_round_trip_and_never_below():
    slowest = 120 * ONE
    for sample in range(1, 300):
        slowest = after_round_trip(slowest, 100)
        assert slowest >= 100 * ONE
        assert abs(slowest / ONE - (100 + 20 * (255 / 256) ** sample)) < 1


def test_false_alarms_allow_more_but_only_up_to_half_the_timeout():
    for reorder, timeout in ((20, 5), (100, 6), (MAX_REORDER, 24)):
        history = [60 * ONE]
        for _ in range(20):
            slowest = Const(history[-1], SLOWEST_BITS)
            history.append(
                evaluate(lateness.after_false_alarm(slowest, Const(reorder, 14), Const(timeout, 5)))
            )
        assert history == sorted(history)
        assert history[1] > history[0]
        assert history[-2] == history[-1] < min((4 << timeout) + reorder, 1 << 16) * ONE


@pytest.mark.parametrize(
    ("before", "round_trip", "nacked", "after"),
    [
        *[(0, 0, 0, 0), (0, 0, 1, 1), (1, 0, 1, 2), (2, 0, 1, 2)],
        *[(0, 256, 1, 0), (0, 257, 0, 1), (1, 1024, 0, 1), (2, 257, 0, 2), (0, 1025, 0, 2)],
    ],
)
def test_signs_of_a_slow_link_stretch_the_timer(before, round_trip, nacked, after):
    slowest = Const(round_trip, AGE_BITS)
    stretch = lateness.stretch_after_timeout(Const(before, 2), slowest, Const(64), Const(nacked, 1))
    assert evaluate(stretch) == after


def test_a_packet_is_overdue_only_beyond_the_allowance():
    for slowest, reorder, allowed in ((100, 80, 180), (100, 30, 170)):
        assert not is_overdue(allowed, slowest, reorder)
        assert is_overdue(allowed + 1, slowest, reorder)
    assert not is_overdue(OLDEST, OLDEST, MAX_REORDER)
