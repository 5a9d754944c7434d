"""Each direction of each link, with what the switches have counted on it."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrclab.scenario import LinkFault, Scenario
from mrclab.scenario.defaults import WIRE_OVERHEAD
from mrclab.scenario.units import US

_AT_SENDER = {
    "tx_packets": "packets",
    "tx_bytes": "bytes",
    "ecn_marked": "marked",
    "trimmed": "trimmed",
    "queue_drops": "dropped",
    "pauses_received": "pauses",
    "paused_ns": "paused_ns",
}
# No switch sends on a host's way up, so there the leaf's count of what has come in must do.
_AT_RECEIVER = {"rx_packets": "packets", "rx_bytes": "bytes", "pauses_sent": "pauses"}


class Links:
    """A *direction* is twice a link's position in the topology, and 1 more for the way down.

    The arrays have a value for each direction.
    """

    def __init__(self, scenario: Scenario, counters: Mapping[str, Mapping[str, int]], end_us: float) -> None:
        self._scenario, self._counters, self._end_us = scenario, counters, end_us
        topology = scenario.topology
        self.switches = [each.name for each in topology.switches]
        self._numbers = {name: number for number, name in enumerate(self.switches)}

        # All planes are wired alike, so only the first is asked for.
        planes, wired = topology.planes, topology.links[: len(topology.links) // topology.planes]
        ends = [end for link in wired for end in (link.a, link.b)]
        self.plane = np.repeat(np.arange(planes), len(ends))
        first = np.tile([self._numbers.get(end.node, -1) for end in ends], planes)
        self.switch = np.where(first < 0, -1, first + self.plane * (len(self.switches) // planes))
        """The one that sends, or -1 for a host."""
        self.port = np.where(first < 0, self.plane, np.tile([end.port for end in ends], planes))
        self.cable = np.tile(np.repeat([link.cable for link in wired], 2), planes)
        counts = [2 * topology.links_into(tier) for tier in topology.tiers]
        self.tier = np.tile(np.repeat(np.arange(len(counts)), counts), planes)
        """The position in the topology's `tiers` of the one that the link comes up to."""
        self.rate_bps = np.array([scenario.fabric.rate_bps(tier) for tier in topology.tiers])[self.tier]
        self._per_plane = len(ends)

        self._leaving = np.full((len(self.switches), self.port.max() + 1), -1)
        sent = np.flatnonzero(self.switch >= 0)
        self._leaving[self.switch[sent], self.port[sent]] = sent

    def __len__(self) -> int:
        return len(self.plane)

    def leaving(self, switch: Any, port: Any) -> Any:
        """The direction into which a switch's port sends. Both may be arrays."""
        return self._leaving[switch, port]

    def uplinks(self, switch: int) -> NDArray[np.intp]:
        ways = self._leaving[switch]
        return ways[(ways >= 0) & (ways % 2 == 0)]

    def sender(self, direction: int) -> str:
        switch = self.switch[direction]
        return self.switches[switch] if switch >= 0 else f"h{direction % self._per_plane // 2}"

    def receiver(self, direction: int) -> str:
        return self.sender(direction ^ 1)

    def name(self, direction: int) -> str:
        topology = self._scenario.topology
        parallel = topology.downlinks(topology.tiers[self.tier[direction]]).cables > 1
        cable = f" cable {self.cable[direction]}" if parallel else ""
        return f"{self.sender(direction)} > {self.receiver(direction)}{cable}"

    def of_host(self, host: int) -> range:
        """Its way up in each plane."""
        return range(2 * host, len(self), self._per_plane)

    @cached_property
    def counts(self) -> dict[str, NDArray[np.int64]]:
        """Of the whole run: `packets`, `bytes`, `marked`, `trimmed`, `dropped`, `pauses` and `paused_ns`."""
        counts = {name: np.zeros(len(self), np.int64) for name in _AT_SENDER.values()}
        from_host = (self.switch < 0).tolist()
        for switch, counters in self._counters.items():
            leaving = self._leaving[self._numbers[switch]].tolist()
            for key, count in counters.items():
                port, _, name = key.partition("_")
                if not port.startswith("port"):
                    continue
                if name in _AT_SENDER:
                    counts[_AT_SENDER[name]][leaving[int(port[4:])]] = count
                elif name in _AT_RECEIVER and from_host[direction := leaving[int(port[4:])] ^ 1]:
                    counts[_AT_RECEIVER[name]][direction] = count
        return counts

    def load(self, duration_us: float) -> NDArray[np.float64]:
        """The share of that time for which each was sending, at the rate that it should have."""
        bits = 8 * (self.counts["bytes"] + WIRE_OVERHEAD * self.counts["packets"])
        return bits / self.rate_bps / (duration_us / 1e6) if duration_us else np.zeros(len(self))

    @cached_property
    def reached_by(self) -> dict[int, list[LinkFault]]:
        """The faults that began within the run, by direction."""
        began = [fault for fault in self._scenario.link_faults() if fault.at_ps <= self._end_us * US]
        between: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for direction in range(len(self) if began else 0):
            between[self.sender(direction), self.receiver(direction)].append(direction)
        faults: dict[int, list[LinkFault]] = {}
        for fault in began:
            for direction in (each for link in fault.links for each in between[link]):
                if fault.cable in (None, self.cable[direction]):
                    faults.setdefault(direction, []).append(fault)
        return faults

    @cached_property
    def faults(self) -> dict[int, list[LinkFault]]:
        """The same without the directed faults that name no place, and so lie on every host's way up."""
        placed = {way: [each for each in faults if each.target] for way, faults in self.reached_by.items()}
        return {way: faults for way, faults in placed.items() if faults}
