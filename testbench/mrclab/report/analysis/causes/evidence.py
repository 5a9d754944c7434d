"""What a run has recorded of one transfer, and of the traffic around it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mrclab.kernel.reports import Mishap
from mrclab.report.analysis.blame import ids_behind
from mrclab.report.analysis.paths import Path, paths_of
from mrclab.report.analysis.run import Run, Transfer, within
from mrclab.report.tables import count
from mrclab.results import CollectiveResult, FlowResult
from mrclab.results.recording import Table, directions_of
from mrclab.scenario import Flow, LinkFault, defaults
from mrclab.scenario.ideal import ideal_ps
from mrclab.scenario.schema.transport import Transport
from mrclab.scenario.units import US

MOST_QPS = 64
"""Whose paths are looked at. A large collective has millions."""

Side = tuple[str, int]
"""`from` or `to`, and a host."""


class Evidence:
    def __init__(self, run: Run, transfer: Transfer) -> None:
        self.run, self.transfer, self.scenario = run, transfer, run.scenario
        self.flow = transfer.planned if isinstance(transfer.planned, Flow) else None
        self.samples = run.samples_of(transfer)
        self.connections = self._most_troubled()
        self.paths = paths_of(run, self.connections, self.samples)
        self.mishaps = run.mishaps_of(transfer)
        self.moved = moved_by(transfer)

    def _most_troubled(self) -> Sequence[int]:
        connections = self.transfer.connections
        if len(connections) <= MOST_QPS:
            return connections
        rows = self.rows("evs", connections)
        sums = [
            np.bincount(rows["connection"], rows[name], connections[-1] + 1)[connections]
            for name in ("sent", "marked", "trimmed", "lost")
        ]
        return sorted(connections[each] for each in np.lexsort(sums)[-MOST_QPS:].tolist())

    def rows(self, name: str, connections: Sequence[int]) -> Table:
        """Of the time in which it was under way."""
        return within(self.run.rows(name, connections), self.samples)

    def total(self, name: str) -> int:
        return sum(getattr(path, name) for path in self.paths)

    def of(self, *kinds: Mishap) -> Table:
        return self.mishaps[np.isin(self.mishaps["kind"], kinds)]

    @property
    def transport(self) -> Transport:
        return self.paths[0].way.pair.transport

    @cached_property
    def timeouts(self) -> int:
        return getattr(self.transfer.result, "timeouts", None) or 0

    @cached_property
    def rtt_us(self) -> float:
        """Unloaded, on the longest of its paths."""
        ends = {(each.way.host, each.way.peer) for each in self.paths}
        hops = max(self.scenario.topology.hops(*each) for each in ends)
        return defaults.base_rtt_ps(self.scenario.fabric, hops, self.transport.mtu) / US

    def wire_us(self, payload: float) -> float:
        return 8e6 * payload / self.scenario.host_rate_bps

    @cached_property
    def alone_us(self) -> float:
        return ideal_ps(self.scenario, self.flow) / US if self.flow else self.wire_us(self.moved)

    @cached_property
    def excess_us(self) -> float:
        """How much longer it took than it would alone."""
        return max(0, self.transfer.duration_us - self.alone_us)

    @cached_property
    def late_us(self) -> float:
        """From when a flow was due until it was posted."""
        flow, slowdown = self.flow, getattr(self.transfer.result, "slowdown", None)
        if flow and not flow.group.after:
            return self.transfer.start_us - flow.start_ps / US
        return max(0, slowdown * self.alone_us - self.transfer.duration_us) if slowdown else 0

    @cached_property
    def rivals(self) -> dict[Side, list[tuple[Transfer, float]]]:
        """Other traffic that left or reached its hosts meanwhile, with the bytes at an even rate."""
        mine, rivals = self.transfer, dict[Side, list[tuple[Transfer, float]]]()
        own = {way: {host for each, host in self.sides if each == way} for way in ("from", "to")}
        for other in self.run.transfers:
            overlap = min(mine.end_us, other.end_us) - max(mine.start_us, other.start_us)
            if overlap <= 0 or other is mine:
                continue
            for side, way in enumerate(own):
                theirs = [other.hosts[side]] if isinstance(other.planned, Flow) else other.hosts
                for host in own[way].intersection(theirs):
                    amount = moved_by(other) * overlap / other.duration_us
                    rivals.setdefault((way, host), []).append((other, amount))
        return rivals

    @cached_property
    def sides(self) -> list[Side]:
        if self.flow:
            return [("from", self.flow.source), ("to", self.flow.destination)]
        return [(way, host) for way in ("from", "to") for host in self.transfer.hosts]

    def through(self, side: Side) -> float:
        """The bytes of all traffic there, while it was under way."""
        return self.moved + sum(amount for _, amount in self.rivals.get(side, ()))

    def shares_qps_with(self, other: Transfer) -> bool:
        return isinstance(other.planned, Flow) and self.flow is not None and other.planned.qp == self.flow.qp

    @cached_property
    def _entry_number(self) -> int:
        ids = [each["id"] for each in self.run.results.scenario["traffic"]]
        return ids.index(self.transfer.planned.group.id)

    @property
    def entry(self) -> Mapping[str, Any]:
        """As in the results."""
        return self.run.results.scenario["traffic"][self._entry_number]

    def entry_key(self, key: str) -> str:
        return f"traffic.{self._entry_number}.{key}"

    def transport_key(self, key: str) -> str:
        """In its entry, if that has a value of its own."""
        own = key.partition(".")[0] in self.entry.get("transport", ())
        return self.entry_key(f"transport.{key}") if own else f"transport.{key}"

    @property
    def timeouts_us(self) -> float:
        return self.timeouts * self.transport.timeout_ps / US

    def overlap(self, fault: LinkFault) -> float:
        return fault.held_ps(round(self.transfer.start_us * US), round(self.transfer.end_us * US)) / US

    def where(self, *kinds: Mishap) -> str | None:
        """The link on which most of those happened."""
        rows, links = self.of(*kinds), self.run.links
        if not len(rows):
            return None
        directions = directions_of(rows)
        worst = int(np.bincount(directions, rows["count"]).argmax())
        there = rows[directions == worst]

        kinds = tuple(kind for kind in kinds if kind in there["kind"])
        what = " and ".join(
            f"{there['count'][there['kind'] == kind].sum():,} {kind.name.lower()}" for kind in kinds
        )
        # These happen past the link's end. A switch counts its drops at the port whose queue was full.
        beyond = {*kinds} <= {Mishap.DROPPED, Mishap.OVERRUN}
        place = (
            f"at {links.receiver(worst)}, from {links.sender(worst)}" if beyond else f"on {links.name(worst)}"
        )
        text = f"{what} {place}"
        if faults := ids_behind(self.run, there):
            text += f" (fault {', '.join(faults)})"
        if others := len(set(directions)) - 1:
            text += f", and {rows['count'][directions != worst].sum():,} on {count(others, 'other link')}"
        return text

    def on(self, some: Sequence[Path]) -> str:
        paths = self.paths
        if len(paths) == 1:
            return "on its only path"
        if len(some) == len(paths):
            return f"on all {len(paths):,} paths"
        if len(names := set(map(str, some))) == 1:
            return f"on {names.pop()}"
        planes = {path.ev.port for path in some}
        one_plane = len(planes) == 1 < len({path.ev.port for path in paths})
        return f"on {len(some):,} of {len(paths):,} paths" + f", all in plane {min(planes)}" * one_plane


def moved_by(transfer: Transfer) -> float:
    """The bytes that each of its senders has sent."""
    result = transfer.result
    if isinstance(result, CollectiveResult):
        return result.bytes * (
            result.busbw_gbps / result.algbw_gbps if result.busbw_gbps and result.algbw_gbps else 1
        )
    return (
        result.placed_bytes
        if isinstance(result, FlowResult) and result.placed_bytes is not None
        else result.bytes
    )
