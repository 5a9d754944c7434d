"""IPv4, SRHs and decapsulation, and what trimming and marking do in every framing."""

from dataclasses import replace

import pytest
from scapy.layers.inet import IPOption_NOP
from scapy.layers.inet6 import IPv6ExtHdrSegmentRouting
from scapy.layers.l2 import Ether

from tests.p4.frames import (
    CE,
    DSCP,
    ECT0,
    ECT1,
    H1,
    NOT_ECT,
    PLAN,
    TO_H1,
    counters,
    drops,
    framed,
    make_switch,
    outer,
    switch_for,
)

DECAPSULATING = replace(PLAN, decapsulate=True)
IPV4 = replace(PLAN, routing="ecmp", ip_version=4)
TUNNELS = ["srv6", "srh", "long_srh"]
TRIMMED_BYTES = {"ipv4": 62, "ipv6": 82, "srv6": 122, "srh": 146, "long_srh": 162}
TO_H1_AFTER = "fcbb:bb00:e01::"
ONWARD = "fcbb:bb00:1401:1201:e00::"


def mended(data, **fields):
    """The frame from its IP header on, with new fields in that header, and Scapy's length and checksum."""
    ip = Ether(data).payload
    for name in {"len", "chksum", "plen"} & set(ip.fields):
        delattr(ip, name)
    ip.fields.update(fields)
    size = 20 if ip.version == 4 else 40
    ip.remove_payload()
    return bytes(ip / data[14 + size :])


def forwarded(framing, data, traffic_class):
    if framing == "ipv4":
        return mended(data, ttl=63, tos=traffic_class)
    return mended(data, hlim=63, tc=traffic_class, dst=H1 if framing == "ipv6" else TO_H1_AFTER)


@pytest.mark.parametrize("framing", TRIMMED_BYTES)
def test_every_framing_is_queued_marked_and_trimmed(framing):
    switch = switch_for(framing, queue_bytes=2000, ecn_min_bytes=0, ecn_max_bytes=0)
    sent, kept = framed(framing, size=1000), TRIMMED_BYTES[framing]
    first, second, third = (switch.ingress(sent, 0) for _ in range(3))
    control = switch.ingress(framed(framing, dscp=DSCP.control), 0)
    assert control.priority > third.priority > first.priority
    assert (third.port, third.length) == (1, kept)

    assert switch.egress(third)[14:] == forwarded(framing, sent[:kept], DSCP.trimmed_last_hop << 2 | ECT0)
    assert switch.egress(first)[14:] == forwarded(framing, sent, DSCP.trimmable << 2 | CE)
    assert switch.egress(second)[14:] == forwarded(framing, sent, DSCP.trimmable << 2 | ECT0)
    port = counters(switch).ports[1]
    assert (port.tx_packets, port.tx_bytes, port.trimmed, port.ecn_marked) == (3, 2000 + kept, 1, 1)


def test_what_is_not_udp_is_not_trimmed():
    switch = make_switch(queue_bytes=0)
    assert switch.forward(framed("ipv6", nh=6), 0) is None
    assert drops(switch) == {"data_queue_full": 1}


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (framed("ipv4", chksum=1), "bad_checksum"),
        (framed("ipv4", options=[IPOption_NOP()] * 4), "ipv4_options"),
        (framed("ipv4", ihl=4), "malformed"),
        (framed("ipv4", version=6), "malformed"),
        (framed("ipv4", len=19), "malformed"),
        (framed("ipv4")[:-1], "malformed"),
        (framed("ipv4")[:33], "malformed"),
        (framed("ipv4", ttl=1), "hop_limit"),
        (framed("ipv4", "192.0.2.1"), "no_route"),
        (framed("ipv6"), "no_route"),
        (framed("srv6"), "no_route"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_an_ipv4_fabric_drops(data, reason):
    switch = make_switch(plan=IPV4)
    assert switch.forward(data, 0) is None
    assert drops(switch) == {reason: 1}


@pytest.mark.parametrize(
    ("destination", "segments", "left", "port", "leaves_as", "left_after"),
    [
        pytest.param(TO_H1, [TO_H1], 0, 1, TO_H1_AFTER, 0, id="a copy of the path stays"),
        pytest.param("fcbb:bb00:1200:1400::", [ONWARD], 1, 2, "fcbb:bb00:1400::", 1, id="not yet"),
        pytest.param("fcbb:bb00:1200::", [ONWARD], 1, 3, ONWARD, 0, id="after a uN"),
        pytest.param("fcbb:bb00:c02::", [ONWARD], 1, 2, ONWARD, 0, id="after a uA"),
        pytest.param("fcbb:bb00:1200::", ["fcbb:bb00:c01:7::"], 1, 1, "fcbb:bb00:7::", 0, id="to a uA"),
        pytest.param("fcbb:bb00:1200::", [ONWARD, TO_H1], 1, 3, ONWARD, 0, id="with the first listed too"),
        pytest.param("fcbb:bb00:1200::", [TO_H1, ONWARD], 2, 3, ONWARD, 1, id="the first of two"),
        pytest.param(TO_H1, [TO_H1] * 3, 0, 1, TO_H1_AFTER, 0, id="a longer SRH is carried"),
    ],
)
def test_the_srh_gives_the_next_container(destination, segments, left, port, leaves_as, left_after):
    out, data = make_switch().forward(framed("srh", destination, addresses=segments, segleft=left), 0)
    srh = outer(data)[IPv6ExtHdrSegmentRouting]
    assert (out, outer(data).dst, srh.segleft, srh.addresses) == (port, leaves_as, left_after, segments)


@pytest.mark.parametrize(
    ("srh", "reason"),
    [
        ({"segleft": 0}, "last_usid"),
        ({"segleft": 2}, "malformed"),
        ({"segleft": 2, "lastentry": 1}, "malformed"),
    ],
)
def test_an_srh_with_no_next_container_drops(srh, reason):
    switch = make_switch()
    assert switch.forward(framed("srh", "fcbb:bb00:1200::", **srh), 0) is None
    assert drops(switch) == {reason: 1}


@pytest.mark.parametrize("framing", TUNNELS)
def test_the_last_leaf_delivers_the_inner_packet_as_if_it_had_been_routed(framing):
    switch, sent = make_switch(plan=DECAPSULATING), framed(framing, size=1000)
    inner = framed("ipv6", size=1000 - TRIMMED_BYTES[framing] + TRIMMED_BYTES["ipv6"])
    assert switch.forward(sent, 0) == make_switch().forward(inner, 0)
    assert counters(switch).ports[1].tx_bytes == len(inner)
    assert switch.ingress(sent, 0).length == len(inner)
    assert len(switch.forward(framed(framing, ONWARD, size=1000), 0)[1]) == 1000


@pytest.mark.parametrize("framing", TUNNELS)
def test_the_inner_header_inherits_a_trim_from_here_or_from_an_earlier_switch(framing):
    sent = framed(framing, size=1000)
    inner = framed("ipv6", size=1000 - TRIMMED_BYTES[framing] + TRIMMED_BYTES["ipv6"])
    expected = forwarded("ipv6", inner[:82], DSCP.trimmed_last_hop << 2 | ECT0)
    earlier = sent[:12] + make_switch(queue_bytes=0).forward(sent, 0)[1][12:]
    for data, queue_bytes in (sent, 0), (earlier, 1000):
        switch = make_switch(plan=DECAPSULATING, queue_bytes=queue_bytes)
        assert switch.forward(data, 0)[1][14:] == expected
        assert counters(switch).ports[1].tx_bytes == 82


@pytest.mark.parametrize(
    ("inner", "tunnel", "result"), [(ECT0, CE, CE), (CE, ECT0, CE), (ECT1, NOT_ECT, ECT1)]
)
def test_a_mark_on_either_header_survives_decapsulation(inner, tunnel, result):
    _, data = make_switch(plan=DECAPSULATING).forward(framed("srv6", ecn=inner, tc=tunnel), 0)
    assert outer(data).tc & 3 == result


@pytest.mark.parametrize(
    "data",
    [framed("ipv6", TO_H1), framed("srh", segleft=1), framed("srv6", ecn=NOT_ECT, tc=CE)],
    ids=["no inner packet", "segments left", "a mark with nowhere to go"],
)
def test_what_cannot_be_decapsulated_is_dropped(data):
    switch = make_switch(plan=DECAPSULATING)
    assert switch.forward(data, 0) is None
    assert drops(switch) == {"bad_tunnel": 1}
