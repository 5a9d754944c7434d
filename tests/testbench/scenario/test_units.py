import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrclab.scenario import units
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.units import parse_integer, parse_probability, parse_rate, parse_size, parse_time


@pytest.mark.parametrize(
    ("parse", "spellings", "expected"),
    [
        (parse_rate, ["100Gbps", "100G", "100 Gb/s", "100gbps", "100 Gbit/s", "100GbE", "0.1Tbps"], 10**11),
        (parse_time, ["1us", "1\u00b5s", "1 \u03bcs", "1US", "1000ns", "1e-6s", "1usec", "1\u00a0us"], 10**6),
        (parse_time, [0, "0", "0ms"], 0),
        (parse_size, ["1MB", "1e6", 1e6, 10**6, "1_000_000", "1000 kB", "1mb", "1000000 bytes"], 10**6),
        (parse_size, ["1MiB", "1024KiB", "1 mib"], 2**20),
        (parse_probability, ["1%", "1 %", 0.01, "1e-2"], 0.01),
        (parse_integer, ["255", "0xff", 255.0, "0255"], 255),
    ],
)
def test_spellings(parse, spellings, expected):
    assert [parse(spelling) for spelling in spellings] == [expected] * len(spellings)


@pytest.mark.parametrize(
    ("parse", "value", "reason"),
    [
        (parse_rate, "100GB", "reads as bytes"),
        (parse_rate, "12.5GB/s", "reads as bytes"),
        (parse_rate, 100, "needs a unit"),
        (parse_time, "10", "needs a unit"),
        (parse_time, "10MB", "is not a time"),
        (parse_time, "1,5us", "decimal point"),
        (parse_time, "0.5ps", "whole number of picoseconds"),
        (parse_size, "2Mb", "reads as bits"),
        (parse_size, "64K", "kB or KiB"),
        (parse_size, "1e999999999", "expected a size"),
        (parse_probability, 5, "from 0% to 100%"),
        (parse_integer, True, "whole number"),
        (parse_integer, float("nan"), "whole number"),
    ],
)
def test_refusals(parse, value, reason):
    with pytest.raises(Invalid, match=reason):
        parse(value)


@given(st.integers(0, 10**16), st.floats(0, 1))
def test_what_is_written_reads_back_exactly(amount, probability):
    assert parse_time(units.format_time(amount)) == amount
    assert parse_rate(units.format_rate(amount)) == amount
    assert parse_size(units.format_size(amount)) == amount
    assert parse_probability(units.format_probability(probability)) == probability
