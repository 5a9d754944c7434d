import pytest
from amaranth.sim import Simulator
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mrc_rtl.regions import RegionCheck

TOP = 1 << 64


def edgy(bits):
    return st.one_of(
        st.integers(0, 8), st.integers(0, (1 << bits) - 1), st.integers((1 << bits) - 8, (1 << bits) - 1)
    )


@st.composite
def cases(draw):
    """Mostly a request that is right but for one thing, near an edge of its region."""
    size = draw(edgy(48))
    start = min(draw(edgy(64)), TOP - size, TOP - 1)
    region = {"start": start, "length": size, "bus_address": min(draw(edgy(64)), TOP - size, TOP - 1)}
    region |= {"key": draw(edgy(32)), "pd": draw(edgy(16)), "valid": 1, "remote_write": 1}
    length = draw(edgy(32))
    edge = draw(
        st.sampled_from([start, start + size - length, start + size // 2, start + (1 << 48), -length])
    )
    request = {"address": (edge + draw(st.integers(-1, 1))) % TOP, "length": length}
    request |= {"key": region["key"], "pd": region["pd"]}
    flaw = draw(st.sampled_from([None, None, None, None, "key", "pd", "valid", "remote_write"]))
    if flaw:
        region[flaw] ^= 1 << draw(st.integers(0, {"key": 31, "pd": 15}.get(flaw, 0)))
    return region, request


def is_allowed(region, request, remote):
    opens = region["valid"] and all(region[name] == request[name] for name in ("key", "pd"))
    inside = region["start"] <= request["address"] <= region["start"] + region["length"] - request["length"]
    return request["length"] == 0 or bool(opens and inside and (region["remote_write"] or not remote))


LAST_PAGE = {
    "start": TOP - 4096,
    "length": 4096,
    "bus_address": 0,
    "key": 5,
    "pd": 1,
    "valid": 1,
    "remote_write": 1,
}


@pytest.mark.parametrize("remote", [False, True])
@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(case=cases())
@example(case=(LAST_PAGE, {"address": TOP - 1, "length": 1, "key": 5, "pd": 1}))
@example(case=(LAST_PAGE, {"address": TOP - 1, "length": 2, "key": 5, "pd": 1}))
@example(case=(LAST_PAGE, {"address": TOP - 4097, "length": 2, "key": 5, "pd": 1}))
@example(case=(LAST_PAGE | {"start": TOP - 1}, {"address": 0, "length": 1, "key": 5, "pd": 1}))
def test_only_a_range_inside_an_open_region_is_allowed(remote, case):
    region, request = case
    dut = RegionCheck(remote=remote)

    async def bench(ctx):
        ctx.set(dut.region, region)
        for name, value in request.items():
            ctx.set(getattr(dut, name), value)
        allowed = is_allowed(region, request, remote)
        assert ctx.get(dut.allowed) == allowed
        if allowed and request["length"]:
            assert ctx.get(dut.bus_address) == region["bus_address"] + request["address"] - region["start"]

    simulator = Simulator(dut)
    simulator.add_testbench(bench)
    simulator.run()
