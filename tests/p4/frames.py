"""Frames and switches for tests. The frames are built by Scapy, which shares no code with the switch."""

from dataclasses import replace
from functools import cache

from scapy.layers.inet import UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from mrc_host.addressing import CodePoints
from mrc_host.fabric import LeafSpine, Plan, QueuePolicy, read_counters, switch_entries
from mrclab.translator import SwitchProgram

DSCP = CodePoints()
NOT_ECT, ECT1, ECT0, CE = range(4)

PLAN = Plan(LeafSpine(planes=2, leaves=2, spines=2, hosts_per_leaf=2))
"""Ports 0 and 1 of its p1.leaf0 lead to h0 and h1, and ports 2 and 3 to the spines."""
LEAF = "p1.leaf0"
TO_H1 = "fcbb:bb00:1200:e01::"
TO_H3_BY_SPINE0 = "fcbb:bb00:1200:1400:1201:e01::"

ROOMY = QueuePolicy(
    queue_bytes=1 << 30,
    ecn_min_bytes=1 << 30,
    ecn_max_bytes=1 << 30,
    ecn_last_hop=True,
    trimming=True,
    control_queue_bytes=1 << 30,
    trimmed_queue_bytes=1 << 30,
)

program = cache(SwitchProgram.load)


def make_switch(name=LEAF, plan=PLAN, seed=1, **policy):
    switch = program().create(seed)
    switch.install(switch_entries(plan, name, replace(ROOMY, **policy)))
    return switch


def mac_text(mac):
    return mac.to_bytes(6).hex(":")


def frame(destination, *, size=200, dscp=DSCP.trimmable, ecn=ECT0, sender=None, **outer):
    """IPv6 in IPv6 around UDP, as h0 sends it. `outer` sets fields of the outer header."""
    sender = sender or PLAN.endpoint(0)
    traffic_class = dscp << 2 | ecn
    headers = (
        Ether(src=mac_text(sender.mac), dst=mac_text(sender.gateway_mac))
        / IPv6(src=str(sender.address), dst=str(destination), tc=traffic_class, **{"hlim": 64, **outer})
        / IPv6(src=str(sender.address), dst="fd00::99", tc=traffic_class)
        / UDP(sport=49152, dport=sender.udp_port, chksum=0)
    )
    return bytes(headers / bytes(i % 251 for i in range(size - len(headers))))


def outer(data):
    return Ether(data)[IPv6]


def counters(switch):
    return read_counters(switch.read_counter, 4)


def drops(switch):
    return {reason: count for reason, count in counters(switch).drops.items() if count}
