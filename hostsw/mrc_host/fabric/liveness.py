"""The entries with which adaptive routing leaves a switch's own ports while their links are down."""

from collections.abc import Container

from mrc_host.fabric.p4info import Entry
from mrc_host.fabric.topology import LeafSpine, Switch

_ADAPTIVE = "ingress.routing.multipath.adaptive"
_CANDIDATES = ("in_turn", "by_hash")
"""A table can be looked up only once for a packet, so each of the two ports that are compared has its own."""


def liveness_entries(topology: LeafSpine, switch: Switch, down: Container[int]) -> list[Entry]:
    """All that hold while those ports are `down`. A group with no port left stays as it is."""
    below = topology.downlinks(switch.tier)
    bundles = (below.ports[nth :: below.neighbours] for nth in range(below.neighbours))
    entries = []
    for group in (topology.uplinks(switch.tier).ports, *bundles):
        count = sum(port not in down for port in group)
        if not 0 < count < len(group):
            continue
        entries.append(
            Entry(f"{_ADAPTIVE}.shortened", {"first": group[0]}, f"{_ADAPTIVE}.shorten", {"count": count})
        )
        gaps = (port for port in group[:count] if port in down)
        spares = (port for port in group[count:] if port not in down)
        entries += [
            Entry(
                f"{_ADAPTIVE}.{each}.stand_ins", {"port": gap}, f"{_ADAPTIVE}.{each}.replace", {"live": spare}
            )
            for gap, spare in zip(gaps, spares, strict=True)
            for each in _CANDIDATES
        ]
    return entries
