"""Faults with `every`."""

import pytest

from mrclab import scenario
from mrclab.errors import InputError
from mrclab.experiment.fabric import Fabric
from mrclab.scenario.units import US
from tests.testbench.experiment.runs import deliver, describe, flow

LINK = {"link": ["p0.leaf0", "p0.spine1"]}
FLAP = LINK | {"kind": "down", "at": "5us", "until": "12us", "every": "25us"}


def test_periods_and_the_time_that_they_hold():
    flap, once = scenario.parse(describe(faults=[FLAP, LINK | {"kind": "down", "at": "5us"}])).link_faults()
    assert list(flap.periods(55 * US)) == [(5 * US, 12 * US), (30 * US, 37 * US)]
    assert (list(once.periods(5 * US)), list(once.periods(99 * US))) == ([], [(5 * US, None)])
    assert flap.held_ps(10 * US, 56 * US) == (2 + 7 + 1) * US
    assert str(flap).endswith("down at 5us until 12us every 25us")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"until": None}, "needs 'until'"), ({"every": "7us"}, "must be longer than the 7us")],
)
def test_a_period_must_end_before_the_next(change, message):
    with pytest.raises(InputError, match=f"faults.0.every: .*{message}"):
        scenario.parse(describe(faults=[FLAP | change]))


@pytest.mark.parametrize(
    ("fault", "routing"),
    [
        ({}, "srv6"),
        ({}, "adaptive"),
        ({"link": ["h0", "p0.leaf0"]}, "srv6"),
        ({"kind": "loss", "probability": "50%"}, "srv6"),
        ({"kind": "slow", "rate": "10Gbps"}, "srv6"),
        ({"kind": "trim", "nth": 2}, "srv6"),
    ],
)
def test_it_does_what_its_periods_do_when_they_are_written_out(fault, routing):
    data = describe("100g", fabric={"routing": routing}, traffic=[flow("600kB")])
    repeated = deliver(data | {"faults": [FLAP | fault]})
    times = [{"at": f"{5 + 25 * n}us", "until": f"{12 + 25 * n}us", "every": None} for n in range(100)]
    written = deliver(data | {"faults": [FLAP | fault | each for each in times]})
    assert (repeated.flows, repeated.totals) == (written.flows, written.totals)
    assert repeated.switches == written.switches != deliver(data).switches

    (row,) = repeated.faults
    assert row.periods == sum(5 + 25 * n < repeated.finish_us for n in range(100)) > 1
    for name, combine in {"lost": sum, "hits": sum, "bypass_us": max, "recovery_us": max}.items():
        values = [value for each in written.faults if (value := getattr(each, name)) is not None]
        assert getattr(row, name) == (combine(values) if values else None)


def test_an_idle_stretch_costs_nothing_and_leaves_the_switches_right(monkeypatch):
    changes, tell = [], Fabric._tell_switches
    monkeypatch.setattr(Fabric, "_tell_switches", lambda *all_: (changes.append(all_[2]), tell(*all_)))
    # The second flow comes and goes while the link is down.
    flap = FLAP | {"at": "50us", "until": "90us", "every": "100us"}
    traffic = [flow("100kB"), flow("100kB", at="10000055us")]
    results = deliver(describe("100g", fabric={"routing": "adaptive"}, traffic=traffic, faults=[flap]))
    assert (results.faults[0].periods, results.faults[0].lost) == (100_001, 0)
    assert changes[0] == 1
    assert len(changes) < 10
