"""What the sending NICs have counted on each path, summed over time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from mrc_host.addressing import Ev, EvSet
from mrc_rtl.layouts.registers import EvState
from mrclab.report.analysis.run import Run, within
from mrclab.results.recording import Table
from mrclab.scenario.transport import qp_way

COUNTS = ("sent", "answered", "marked", "trimmed", "lost")


class Way:
    """How one end of a connection reaches the other."""

    def __init__(self, run: Run, connection: int) -> None:
        scenario, self.run, self.connection = run.scenario, run, connection
        self.pair = pair = scenario.queue_pairs()[connection // 2]
        self.host, self.peer = ends = run.ends(connection)
        way = qp_way(pair.transport, scenario.fabric, scenario.plan, ends, pair.ordinal, scenario.seed)
        self.evs: EvSet = way["evs"]
        self.planes: Sequence[int] = [way["roce"].port] if "roce" in way else range(self.evs.ports)

    def directions(self, ev: Ev) -> list[int]:
        """Those that it is known to take, in order. The first half leads up."""
        links = self.run.scenario.plan.links_of(self.host, self.peer, self.evs, ev)
        return [2 * link + (2 * place >= len(links)) for place, link in enumerate(links)]


@dataclass
class Path:
    """One EV of one QP."""

    way: Way
    ev: Ev
    state: EvState = EvState.GOOD
    """The last that the NIC told."""
    ever_bad: bool = False
    round_trip_us: float | None = None
    """The mean of those that were sampled."""
    share: float | None = None
    """Of its QP's packets."""
    sent: int = 0
    answered: int = 0
    marked: int = 0
    trimmed: int = 0
    lost: int = 0

    @cached_property
    def directions(self) -> list[int]:
        return self.way.directions(self.ev)

    @property
    def switches(self) -> list[str | None]:
        """None stands for those that the switches choose."""
        links, (first, *_, last) = self.way.run.links, self.directions
        if len(self.directions) < self.way.run.scenario.topology.hops(self.way.host, self.way.peer):
            return [links.receiver(first), None, links.sender(last)]
        return [links.sender(each) for each in self.directions[1:]]

    @property
    def possible_directions(self) -> list[int]:
        """Where the switches choose, also every way up from its first leaf, and down to its last."""
        if None not in self.switches:
            return self.directions
        links, (first, *_, last) = self.way.run.links, self.directions
        return [first, *links.uplinks(links.switch[first ^ 1]), *links.uplinks(links.switch[last]) ^ 1, last]

    @property
    def trouble(self) -> tuple[int, bool, int, int]:
        return self.lost, self.ever_bad or self.state != EvState.GOOD, self.trimmed, self.marked

    def __str__(self) -> str:
        return f"plane {self.ev.port} path {self.ev.path}"


def paths_by_key(run: Run, keys: Iterable[int]) -> Iterator[Path]:
    """Without counts, for many `ev_keys` at once. Those of one connection should stand together.

    Routing each would take long, but the hosts of a leaf share its ways up, and a way down is one reversed.
    """
    topology = run.scenario.topology
    climbs: dict[tuple[object, ...], list[int]] = {}
    for connection, own in groupby(keys, lambda key: key >> 16):
        way = Way(run, connection)
        leaves = [topology.locate(host)[0] for host in (way.host, way.peer)]
        first, last = (run.links.of_host(host) for host in (way.host, way.peer))
        kind = topology.hops(way.host, way.peer), way.evs.format
        for key in own:
            path = Path(way, ev := Ev(key >> 8 & 0xFF, key & 0xFF))
            up, down = ((leaf, ev.port, way.evs.entropy_of(ev.path), *kind) for leaf in leaves)
            if up in climbs and down in climbs:
                descent = (each ^ 1 for each in climbs[down][::-1])
                path.directions = [first[ev.port], *climbs[up], *descent, last[ev.port] ^ 1]
            else:
                half = len(path.directions) // 2
                climbs[up] = path.directions[1:half]
                climbs[down] = [each ^ 1 for each in path.directions[half:-1][::-1]]
            yield path


def ev_keys(rows: Table) -> NDArray[np.int64]:
    """A number for each row of `evs`, which sorts by connection, port and path."""
    return rows["connection"].astype(np.int64) << 16 | rows["port"].astype(np.int64) << 8 | rows["path"]


def last_of_each(keys: NDArray[np.integer]) -> NDArray[np.intp]:
    """Where each key stands for the last time, in the order of the keys."""
    return len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]


def since_start(qps: Table, name: str) -> NDArray[np.int64]:
    """A count in each row of `qps`, with what the NIC had counted before a reconnection cleared it."""
    order = np.argsort(qps["connection"], kind="stable")
    counts, first = qps[name][order], np.diff(qps["connection"][order], prepend=-1) != 0
    steps = np.diff(counts, prepend=0)
    totals = np.where(first | (steps < 0), counts, steps).cumsum()
    carried = np.empty(len(qps), np.int64)
    carried[order] = totals - np.maximum.accumulate(np.where(first, totals - counts, 0))
    return carried


def paths_of(run: Run, connections: Sequence[int], samples: range | None = None) -> list[Path]:
    """Every EV of those ends, used or not, with the counts of some samples or of all."""
    rows = run.rows("evs", connections)
    if samples is not None:
        rows = rows[rows["sample"] < samples.stop]
    # A state may have been told long before.
    all_keys = ev_keys(rows)
    last = last_of_each(all_keys)
    states = dict(zip(all_keys[last].tolist(), rows["state"][last].tolist(), strict=True))

    rows = rows if samples is None else within(rows, samples)
    keys, group = np.unique(ev_keys(rows), return_inverse=True)
    columns = [rows[name] for name in COUNTS]
    columns += [rows["state"] == EvState.ASSUMED_BAD, rows["round_trip_ns"], rows["round_trip_ns"] > 0]
    sums = np.array([np.bincount(group, each, len(keys)) for each in columns], np.int64).T
    counted = dict(zip(keys.tolist(), sums.tolist(), strict=True))

    def of(way: Way) -> Iterator[Path]:
        for ev in (Ev(port, path) for port in way.planes for path in range(way.evs.paths)):
            key = way.connection << 16 | ev.port << 8 | ev.path
            *counts, bad, trips_ns, trips = counted.get(key, [0] * len(columns))
            round_trip = trips_ns / trips / 1e3 if trips else None
            yield Path(way, ev, EvState(states.get(key, 0)), bad > 0, round_trip, None, *counts)

    paths = []
    for connection in connections:
        own = list(of(Way(run, connection)))
        total = sum(each.sent for each in own)
        for each in own:
            each.share = each.sent / total if total else None
        paths += own
    return paths
