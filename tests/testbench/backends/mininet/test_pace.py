import time

import pytest

from mrclab import scenario
from mrclab.backends.mininet.pace import Pace, WallClock
from mrclab.errors import InputError
from tests.testbench.experiment.runs import describe, flow


def pace(traffic, least=None, **fabric):
    return Pace.of(scenario.parse(describe(fabric=fabric, traffic=traffic)), least)


def test_more_senders_make_a_run_slower():
    everyone = [{"pattern": "shift", "by": 1, "size": "1MB"}]
    assert pace(everyone, hosts_per_leaf=8).slowdown > 3 * pace(everyone).slowdown


@pytest.mark.parametrize("least", [1, 20_000, 1_000_000])
def test_a_link_carries_a_whole_number_of_packets_each_second(least):
    chosen = pace([flow(10 * 4096)], least)
    carried_bps = chosen.data_pps(100 * 10**9) * 8 * (4096 + 162) * chosen.slowdown
    assert carried_bps == pytest.approx(100e9)
    assert least <= chosen.slowdown < 1.5 * least


def test_less_than_a_packet_each_second_is_refused():
    with pytest.raises(InputError, match="Lower --slowdown"):
        pace([flow("1MB")], 10**8)


def test_the_clock_writes_off_a_stall_and_says_so(monkeypatch):
    now = 50.0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    clock = WallClock(slowdown=1000)
    assert clock.lag_s(10**9) == pytest.approx(-1)
    now += 4
    catch_up_s = clock.lag_s(10**9)
    assert 0 < catch_up_s < 0.1
    assert clock.late_s == pytest.approx(3 - catch_up_s)
    assert clock.lag_s(2 * 10**9) == pytest.approx(catch_up_s - 1)
