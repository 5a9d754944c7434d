import pytest
from scapy.layers.l2 import Ether

from mrc_host.fabric import Entry, Lpm
from tests.p4.frames import (
    LEAF,
    PLAN,
    TO_H1,
    TO_H3_BY_SPINE0,
    counters,
    drops,
    frame,
    mac_text,
    make_switch,
    outer,
)


def test_un_changes_only_the_macs_the_destination_and_the_hop_limit():
    sent = frame(TO_H3_BY_SPINE0, fl=0xABCDE)
    expected = Ether(frame("fcbb:bb00:1400:1201:e01::", fl=0xABCDE, hlim=63))
    expected.src = mac_text(PLAN.mac(PLAN.topology.switch(LEAF)))
    expected.dst = mac_text(PLAN.mac(PLAN.topology.switch("p1.spine0")))
    assert make_switch().forward(sent, 0) == (2, bytes(expected))


@pytest.mark.parametrize(
    ("destination", "port", "leaves_as"),
    [
        pytest.param(TO_H1, 1, "fcbb:bb00:e01::", id="uN, then the NIC"),
        pytest.param("fcbb:bb00:1200:1401:3:4:5:6", 3, "fcbb:bb00:1401:3:4:5:6:0", id="six uSIDs"),
        pytest.param("fcbb:bb00:c03:c01:e01::", 3, "fcbb:bb00:c01:e01::", id="uA"),
        pytest.param("fcbb:bb00:1200:c02:1201::", 2, "fcbb:bb00:1201::", id="uN, then uA"),
        pytest.param("fcbb:bb00:1401:1201::", 3, "fcbb:bb00:1401:1201::", id="another's uN"),
        pytest.param("fd00::2", 1, "fd00::2", id="a host on this leaf"),
    ],
)
def test_routes(destination, port, leaves_as):
    out_port, data = make_switch().forward(frame(destination, hlim=2), 0)
    assert (out_port, outer(data).dst, outer(data).hlim) == (port, leaves_as, 1)


GOOD = frame(TO_H1)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "malformed"),
        (GOOD[:13], "malformed"),
        (GOOD[:53], "malformed"),
        (GOOD[:-1], "malformed"),
        (frame(TO_H1, version=4), "malformed"),
        (frame(TO_H1, plen=0xFFFF), "malformed"),
        (GOOD[:12] + b"\x08\x06" + GOOD[14:], "not_ip"),
        (frame(TO_H1, sender=PLAN.endpoint(3)), "wrong_mac"),
        (frame("fcbb:bb00:1200::"), "last_usid"),
        (frame("fcbb:bb00:c02::"), "last_usid"),
        (frame("fcbb:bb00:1200:e02::"), "no_route"),
        (frame("fcbb:bb00:200:e01::"), "no_route"),  # the same leaf of another plane
        (frame("2001:db8::1"), "no_route"),
        (frame(TO_H1, hlim=1), "hop_limit"),
        (frame(TO_H1, hlim=0), "hop_limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_drop_is_counted_once_with_its_reason(data, reason):
    switch = make_switch()
    assert switch.forward(data, 0) is None
    assert drops(switch) == {reason: 1}


def test_a_route_to_a_port_without_a_neighbour_drops():
    switch = make_switch()
    route = {"destination": Lpm(0, 0)}
    switch.install([Entry("ingress.routing.routes", route, "ingress.routing.forward", {"port": 9})])
    assert switch.forward(frame("2001:db8::1"), 0) is None
    assert drops(switch) == {"no_neighbour": 1}


def test_ethernet_padding_is_carried():
    _, data = make_switch().forward(GOOD + b"pad", 0)
    assert data[54:] == GOOD[54:] + b"pad"


def test_ports_count_what_they_receive_and_send():
    switch = make_switch()
    switch.forward(frame(TO_H1, size=300), 0)
    switch.forward(frame(TO_H1, size=500), 2)
    switch.forward(frame(TO_H1, size=150, hlim=1), 2)
    figures = [(p.rx_packets, p.rx_bytes, p.tx_packets, p.tx_bytes) for p in counters(switch).ports]
    assert figures == [(1, 300, 0, 0), (0, 0, 2, 800), (2, 650, 0, 0), (0, 0, 0, 0)]
