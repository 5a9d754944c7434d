"""How much slower than the scenario's time a run goes, and the clock that holds it to that."""

import time
from dataclasses import dataclass

from mrclab.errors import InputError
from mrclab.scenario import Scenario
from mrclab.scenario.defaults import WIRE_OVERHEAD, frame_overheads

# What two cores carry with plenty to spare.
_FRAMES_PER_S = 4_000
"""Through all switches together."""
_CYCLES_PER_S = 30_000
"""Of all NICs together."""
_SHORTEST_RTT_S = 0.1
"""So long that a process which waits for a core does not look like a lost packet."""

_SLACK_S = 0.01
"""The longest lag that the NICs make up for. They send in a burst while they do."""


@dataclass(frozen=True)
class Pace:
    slowdown: float
    frame_bytes: float
    """The mean of the scenario's data frames."""
    sack_bytes: int

    @classmethod
    def of(cls, scenario: Scenario, least: int | None = None) -> "Pace":
        """Slow enough for every sender to fill its links, unless `least` says how slow."""
        flows, jobs, topology = scenario.flows(), scenario.jobs(), scenario.topology
        payloads = [
            *((flow.size_bytes, flow.transport.mtu) for flow in flows),
            *((job.work.moved_bytes, job.transport.mtu) for job in jobs),
        ]
        packets = sum(max(1, -(-size // mtu)) for size, mtu in payloads)
        overhead, sack_bytes = frame_overheads(scenario.fabric)
        frame_bytes = overhead + sum(size for size, _ in payloads) / packets
        link_pps = _packets_per_s(scenario.fabric.link_rate_bps, frame_bytes)

        senders = {flow.source for flow in flows}.union(*(job.hosts for job in jobs))
        busy = senders | {flow.destination for flow in flows}
        # Each packet may draw an answer, and both pass every switch on the longest path.
        frames_per_s = len(senders) * topology.planes * link_pps * 2 * (topology.max_hops - 1)
        wanted = least or max(
            frames_per_s / _FRAMES_PER_S,
            sum(scenario.hardware[host].nic.clock_hz for host in busy) / _CYCLES_PER_S,
            _SHORTEST_RTT_S * 1e12 / scenario.base_rtt_ps,
            1,
        )
        # BMv2 takes a port's rate in whole packets per second.
        if link_pps < wanted:
            raise InputError(
                f"Slowed {wanted:,.0f} times, a link would carry less than one packet per second. "
                + ("Lower --slowdown." if least else "Use fewer hosts, or the native backend.")
            )
        return cls(link_pps / (link_pps // wanted), frame_bytes, sack_bytes)

    def data_pps(self, rate_bps: int) -> int:
        """What a link of that rate carries in a second of wall time. It is at least 1."""
        return max(1, round(_packets_per_s(rate_bps, self.frame_bytes) / self.slowdown))

    def control_pps(self, rate_bps: int) -> int:
        return max(1, round(_packets_per_s(rate_bps, self.sack_bytes) / self.slowdown))


def _packets_per_s(rate_bps: int, frame_bytes: float) -> float:
    return rate_bps / (8 * (frame_bytes + WIRE_OVERHEAD))


class WallClock:
    """Says how far the kernel may go by now."""

    def __init__(self, slowdown: float) -> None:
        self.late_s = 0.0
        """Wall time that was written off, because the kernel fell further behind than it may catch up."""
        self._ps_per_s = 1e12 / slowdown
        self.resume(0)

    def resume(self, kernel_ps: int) -> None:
        """The kernel has stood still on purpose, and that time does not count."""
        self._zero_s = time.monotonic() - kernel_ps / self._ps_per_s

    def lag_s(self, kernel_ps: int) -> float:
        lag = time.monotonic() - self._zero_s - kernel_ps / self._ps_per_s
        if lag > _SLACK_S:
            self.late_s += lag - _SLACK_S
            self._zero_s += lag - _SLACK_S
        return min(lag, _SLACK_S)

    def span_ps(self, seconds: float) -> int:
        return round(seconds * self._ps_per_s)
