import pytest
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st

from mrc_rtl.regions import RegionCheck

TOP = 1 << 64


def edgy(bits):
    return st.one_of(
        st.integers(0, 8), st.integers(0, (1 << bits) - 1), st.integers((1 << bits) - 8, (1 << bits) - 1)
    )


@st.composite
def cases(draw, address_bits):
    """Mostly a request that is right but for one thing, near an edge of its region."""
    start, end = sorted([draw(edgy(address_bits)), min(draw(edgy(address_bits)) + 1, TOP - 1)])
    start = min(start, (1 << address_bits) - 1)
    region = {
        "start": start,
        "end": end,
        "key": draw(edgy(32)),
        "pd": draw(edgy(16)),
        "valid": 1,
        "remote_write": 1,
    }
    length = draw(edgy(32))
    edge = draw(
        st.sampled_from([start, end - length, (start + end) // 2, start + (1 << address_bits), -length])
    )
    request = {"address": (edge + draw(st.integers(-1, 1))) % TOP, "length": length}
    request |= {"key": region["key"], "pd": region["pd"]}
    flaw = draw(st.sampled_from([None, None, None, None, "key", "pd", "valid", "remote_write"]))
    if flaw:
        region[flaw] ^= 1 << draw(st.integers(0, {"key": 31, "pd": 15}.get(flaw, 0)))
    return region, request


def is_allowed(region, request, remote):
    opens = region["valid"] and all(region[name] == request[name] for name in ("key", "pd"))
    inside = region["start"] <= request["address"] <= region["end"] - request["length"]
    return request["length"] == 0 or bool(opens and inside and (region["remote_write"] or not remote))


def check(region, request, address_bits, remote):
    dut = RegionCheck(address_bits, remote=remote)
    verdicts = []

    async def bench(ctx):
        ctx.set(dut.region, region)
        for name, value in request.items():
            ctx.set(getattr(dut, name), value)
        verdicts.append(bool(ctx.get(dut.allowed)))

    simulator = Simulator(dut)
    simulator.add_testbench(bench)
    simulator.run()
    return verdicts[0]


@pytest.mark.parametrize("address_bits", [32, 64])
@pytest.mark.parametrize("remote", [False, True])
@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_only_a_range_inside_an_open_region_is_allowed(remote, address_bits, data):
    region, request = data.draw(cases(address_bits))
    assert check(region, request, address_bits, remote) == is_allowed(region, request, remote)


@pytest.mark.parametrize(
    ("address", "length", "allowed"),
    [(TOP - 2, 1, True), (TOP - 2, 2, False), (TOP - 2, 3, False), (TOP - 4097, 2, False), (0, 1, False)],
)
def test_the_top_of_the_address_space_does_not_wrap(address, length, allowed):
    region = {"start": TOP - 4096, "end": TOP - 1, "key": 5, "pd": 1, "valid": 1, "remote_write": 1}
    assert check(region, {"address": address, "length": length, "key": 5, "pd": 1}, 64, True) == allowed
