"""What each kind of EV profile puts on the wire, as Scapy reads it."""

from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrSegmentRouting
from scapy.utils import rdpcap

from mrc_host.addressing import EvFormat, EvSet, ExplicitEvs
from mrc_host.verbs import WriteRequest
from mrclab.cluster import Cluster
from tests.hostsw.pair import FABRIC, Side

OWN = {4: IPv4Address("10.0.0.1"), 6: IPv6Address("fd77::1")}
V4, V6 = IPv4Address("10.0.0.2"), IPv6Address("fd77::2")
A, B, C, D = (IPv6Address(f"fc00:0:{n}::") for n in range(1, 5))


def outer(packet):
    assert IPv6ExtHdrSegmentRouting not in packet
    return IPv6Address(packet[IPv6].dst)


def with_srh(packet):
    srh = packet[IPv6ExtHdrSegmentRouting]
    address, (segment,) = IPv6Address(packet[IPv6].dst), map(IPv6Address, srh.addresses)
    assert srh.segleft or segment == address
    return (address, segment) if srh.segleft else address


def structured(packet):
    return packet[UDP].sport << 16 | packet[IPv6].fl


def ecmp(packet):
    assert packet[IPv6].fl == packet[UDP].sport
    return packet[UDP].sport


def ecmp_over_ipv4(packet):
    assert packet[IP].dst == str(V4)
    return packet[UDP].sport


SRV6 = EvSet(peer=V6, ports=2, paths=3, template=A, port_slots=(0,), port_shift=12, path_slots=(1,))


@pytest.mark.parametrize(
    ("evs", "read"),
    [
        (SRV6, outer),
        (replace(SRV6, srh=True), with_srh),
        (EvSet(peer=V6, ports=1, paths=3, format=EvFormat.STRUCTURED, entropy_shift=4), structured),
        (EvSet(peer=V6, ports=1, paths=3, format=EvFormat.ECMP), ecmp),
        (EvSet(peer=V4, ports=1, paths=3, format=EvFormat.ECMP), ecmp_over_ipv4),
        (ExplicitEvs(peer=V6, values=[[], [A, B, C]]), outer),
        (ExplicitEvs(peer=V6, values=[[A], [B, C]], srh=True), with_srh),
        (ExplicitEvs(peer=V6, values=[[(A, B)], [(C, D)]], srh=True), with_srh),
        (ExplicitEvs(peer=V6, values=[[0xC001_0002], [0xF003_FFFF]], format=EvFormat.STRUCTURED), structured),
        (ExplicitEvs(peer=V6, values=[[49152, 50000], [65535]], format=EvFormat.ECMP), ecmp),
        (ExplicitEvs(peer=V4, values=[[49152], [50000]], format=EvFormat.ECMP), ecmp_over_ipv4),
    ],
    ids=lambda each: getattr(each, "__name__", type(each).__name__),
)
def test_packets_carry_exactly_the_values_of_the_profile(evs, read, tmp_path):
    with Cluster(fabric=FABRIC, captures=str(tmp_path)) as cluster:
        side = Side(cluster, 0, address=OWN[evs.peer.version])
        profile = side.controller.create_ev_profile(evs)
        qp, region = side.pd.create_qp(side.cq), side.region
        qp.connect(side.attributes(qp, evs=profile, path_mtu=256))
        qp.post_send(
            WriteRequest(address=region.address, length=64 * 256, lkey=region.key, remote_address=0, rkey=0)
        )
        cluster.sleep(10_000)
    packets = rdpcap(str(tmp_path / "h0.pcapng"))
    assert len(packets) >= 64
    assert set(map(read, packets)) == set(profile.evs.values())
