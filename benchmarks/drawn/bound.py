"""The fluid bound: the least time in which some split of the flows over their paths fits every link.

Starts and faults cut time into intervals, in each of which the links' rates are constant. A linear program
chooses what each flow sends on each path in each interval, and makes the last interval as short as it can.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, product
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import dok_array

from benchmarks.drawn.case import Case
from mrclab.scenario import FaultKind, Scenario, defaults
from mrclab.scenario.units import US, S

HOSTS_US = 2.5
"""For posting a write, reading and placing its payload, and completing it."""
_INFEASIBLE = 2
"""A status of `linprog`."""


class _Wire(NamedTuple):
    """One direction of a cable."""

    sender: str
    receiver: str
    cable: int
    rate_bps: int


@dataclass(frozen=True)
class _Demand:
    start_ps: int
    bits: int
    paths: list[list[_Wire]]


def bound_us(case: Case) -> float:
    """Until the last completion: the bytes on the wire, the longest flow's base round trip, and the hosts."""
    scenario = case.resolved()
    if scenario.jobs():
        raise ValueError(f"{case.name} has a collective, and the bound is only for flows")
    round_trip_ps = max(
        defaults.base_rtt_ps(
            scenario.fabric, scenario.topology.hops(each.source, each.destination), each.transport.mtu
        )
        for each in scenario.flows()
    )
    demands = _demands(scenario)
    starts = {each.start_ps for each in demands}
    changes = {time for each in scenario.link_faults() for time in (each.at_ps, each.until_ps or 0)}
    times = sorted(starts | changes)
    for last in range(times.index(max(starts)), len(times)):
        end_us = _least_end_us(scenario, demands, times[: last + 1])
        if end_us < (times[last + 1] / US if last + 1 < len(times) else inf):
            return end_us + round_trip_ps / US + HOSTS_US
    raise ValueError(f"the faults of {case.name} leave a flow without a path")


def _demands(scenario: Scenario) -> list[_Demand]:
    """Flows that have their hosts and their start in common are one."""
    overhead = defaults.frame_overheads(scenario.fabric)[0] + defaults.WIRE_OVERHEAD
    bits: Counter[tuple[int, int, int]] = Counter()
    for each in scenario.flows():
        bits[each.source, each.destination, each.start_ps] += 8 * (each.size_bytes + each.packets * overhead)
    return [
        _Demand(start, total, _paths(scenario, source, destination))
        for (source, destination, start), total in bits.items()
    ]


def _paths(scenario: Scenario, source: int, destination: int) -> list[list[_Wire]]:
    topology, paths = scenario.topology, []
    numbers = range(topology.paths_via(topology.summit(source, destination)))
    for plane, number in product(range(topology.planes), numbers):
        route, wires = topology.route(source, destination, plane, number), []
        for hop, position in enumerate(route):
            link = topology.links[position]
            sender, receiver = (link.a, link.b) if hop < len(route) // 2 else (link.b, link.a)
            rate_bps = scenario.fabric.rate_bps(topology.switch(link.b.node).tier)
            wires.append(_Wire(sender.node, receiver.node, link.cable, rate_bps))
        paths.append(wires)
    return paths


def _bits_per_us(scenario: Scenario, wire: _Wire, time_ps: int) -> float:
    """What gets across at that time. Faults that only delay, or that pick packets, count for nothing."""
    rate_bps, share = wire.rate_bps, 1.0
    for fault in scenario.link_faults():
        hits = (wire.sender, wire.receiver) in fault.links and fault.cable in (None, wire.cable)
        if hits and fault.at_ps <= time_ps < (fault.until_ps or inf) and not fault.selection:
            rate_bps = min(rate_bps, fault.rate_bps or rate_bps)
            if fault.kind in (FaultKind.DOWN, FaultKind.LOSS, FaultKind.CORRUPT):
                share *= 1 - fault.probability
    return rate_bps * share * US / S


def _least_end_us(scenario: Scenario, demands: list[_Demand], times: list[int]) -> float:
    """If intervals begin at those times, and nothing changes after the last. Infinite if there is none."""
    # A column is the share of a demand that takes a path in an interval. One more is the last one's length.
    columns = [
        (index, path, time)
        for index, demand in enumerate(demands)
        for path, time in product(demand.paths, times)
        if time >= demand.start_ps
    ]
    used = dict.fromkeys((wire, time) for _, path, time in columns for wire in path)
    rows = {key: row for row, key in enumerate(used)}
    shares, loads = (dok_array((height, len(columns) + 1)) for height in (len(demands), len(rows)))
    for column, (index, path, time) in enumerate(columns):
        shares[index, column] = 1
        for wire in path:
            loads[rows[wire, time], column] = demands[index].bits

    lengths_us = {time: (following - time) / US for time, following in pairwise(times)}
    room = np.zeros(len(rows))
    for (wire, time), row in rows.items():
        if time in lengths_us:
            room[row] = _bits_per_us(scenario, wire, time) * lengths_us[time]
        else:
            loads[row, -1] = -_bits_per_us(scenario, wire, time)

    cost = [0] * len(columns) + [1]
    result = linprog(cost, A_ub=loads, b_ub=room, A_eq=shares, b_eq=np.ones(len(demands)))
    if result.status == _INFEASIBLE:
        return inf
    if not result.success:
        raise RuntimeError(f"The linear program failed: {result.message}")
    return times[-1] / US + result.fun
