"""The NIC that a scenario gets when it names none."""

import pytest

from mrclab.scenario import parse
from mrclab.scenario.sizing import limits

PROFILE = (512, 256, 32768)
FAR = {"link_delay": "125us"}


def scenario(size="40MB", fabric=(), entry=(), **sections):
    traffic = [{"from": "h0", "to": "h1", "size": size} | dict(entry)]
    return parse({"fabric": {"leaves": 1, "hosts_per_leaf": 2} | dict(fabric), "traffic": traffic} | sections)


def sizes(s):
    return s.nic_config.window, s.nic_config.requests, s.nic_config.tx_buffer


def binding(s):
    return {each.key: each for each in limits(s, s.flows()[0]) if each.value < each.needed}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, PROFILE),
        ({"fabric": FAR}, (4096, 256, 32768)),
        ({"fabric": FAR, "size": "1MB"}, PROFILE),
        ({"fabric": FAR, "entry": {"qps": 8}}, PROFILE),
        ({"fabric": FAR, "transport": {"window": "500kB"}}, PROFILE),
        ({"host": {"memory_latency": "5us"}}, (512, 256, 131072)),
        ({"size": "100B", "entry": {"count": 500, "regions": "shared"}}, (512, 512, 32768)),
        ({"size": "100B", "entry": {"count": 500, "regions": "shared", "depth": 8}}, PROFILE),
    ],
)
def test_the_nic_grows_as_far_as_its_traffic_needs(keys, expected):
    s = scenario(**keys)
    assert sizes(s) == expected
    assert not binding(s)
    assert parse(s.to_data()) == s


def test_many_qps_on_a_long_link_need_a_larger_pool_and_no_larger_window():
    near, far = (scenario(fabric=fabric, entry={"qps": 8}).nic_config for fabric in ({}, FAR))
    assert (near.window, near.packet_pool, far.window, far.packet_pool) == (512, 4, 512, 8)


def test_short_messages_on_many_qps_need_a_larger_pool_of_requests():
    entries = ({"qps": 1000, "count": count, "regions": "shared"} for count in (1000, 8000))
    assert [scenario(64, entry=entry).nic_config.request_pool for entry in entries] == [4, 16]


def test_a_collective_on_a_long_link_needs_a_window_too():
    traffic = [{"collective": "all_reduce", "size": "40MB"}]
    s = parse({"fabric": {"leaves": 1, "hosts_per_leaf": 2} | FAR, "traffic": traffic})
    assert sizes(s) == (2048, 256, 32768)


@pytest.mark.parametrize("nic", [{"profile": "100g"}, {"window": 512}])
def test_a_named_nic_stays_and_is_known_as_the_limit(nic):
    s = scenario(fabric=FAR, nic=nic)
    assert sizes(s) == PROFILE
    assert binding(s)["nic.window"].rate_bps == pytest.approx(512 * 4096 * 8 / 502e-6, rel=0.01)


def test_the_largest_nic_can_be_the_limit():
    s = scenario("400MB", {"link_delay": "1ms"})
    assert binding(s)["nic.window"].value == 4096
