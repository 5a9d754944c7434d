"""Frames as other makers' switches and NICs send them."""

import pytest
from scapy.layers.inet import IP
from scapy.layers.l2 import Ether

from tests.p4.frames import DSCP, FRAMINGS, counters, drops, framed, switch_for

TAG = b"\x81\x00\x60\x07"


def tagged(data):
    return data[:12] + TAG + data[12:]


def cut_short(framing, dscp):
    """The class is rewritten, and neither the length nor IPv4's checksum."""
    whole = framed(framing, size=1000)
    return whole[:14] + framed(framing, size=1000, dscp=dscp)[14:16] + whole[16:256]


@pytest.mark.parametrize("dscp", [DSCP.trimmed, DSCP.trimmed_last_hop])
@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_trimmed_packet_with_its_old_length_leaves_mended(framing, dscp):
    port, data = switch_for(framing).forward(cut_short(framing, dscp), 0)
    ip = Ether(data).payload
    assert (port, len(data)) == (1, 256)
    if framing == "ipv4":
        stated = ip.chksum
        del ip.chksum
        assert (ip.len, stated) == (256 - 14, IP(bytes(ip)).chksum)
    else:
        assert ip.plen == 256 - 54


@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_short_packet_of_another_class_is_still_malformed(framing):
    switch = switch_for(framing)
    assert switch.forward(cut_short(framing, DSCP.trimmable), 0) is None
    assert drops(switch) == {"malformed": 1}


@pytest.mark.parametrize("policy", [{}, {"queue_bytes": 0}], ids=["whole", "trimmed"])
@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_vlan_tag_is_passed_on_and_changes_nothing_else(framing, policy):
    data, switch = framed(framing, size=1000), switch_for(framing, **policy)
    port, plain = switch_for(framing, **policy).forward(data, 0)
    assert switch.forward(tagged(data), 0) == (port, tagged(plain))
    sent = counters(switch).ports[port]
    assert (sent.tx_packets, sent.tx_bytes, sent.trimmed) == (1, len(plain) + 4, len(policy))
