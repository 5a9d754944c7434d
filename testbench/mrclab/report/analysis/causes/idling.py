"""Congestion control as a suspect: it held a sender back while the links on its way had room."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mrc_host.congestion import WINDOW_OVERHEAD
from mrclab.kernel.reports import Mishap
from mrclab.report.analysis.causes.evidence import Evidence
from mrclab.report.analysis.causes.finding import Finding
from mrclab.report.analysis.paths import Path
from mrclab.report.analysis.run import within
from mrclab.report.tables import count, number, size
from mrclab.scenario.defaults import WIRE_OVERHEAD

IDLE = 0.7
"""The load below which the busiest link on a way has room."""
LEAST_RTTS = 3
"""Any control loop takes some round trips to find that there is room again."""
LEAST_USE = 0.4
"""A sender that uses less of its window waits for something else."""
MOST_PEERS = 8
"""Of a collective's pairs of hosts, those with the most trouble are looked at."""

Series = NDArray[np.float64]
"""A value for each sample in which the transfer was under way."""


def held_back(case: Evidence, unexplained_us: float) -> Iterator[Finding]:
    if case.run.blind_spot or case.transport.congestion == "none" or not len(case.samples):
        return
    peers: defaultdict[tuple[int, int], list[Path]] = defaultdict(list)
    for path in sorted(case.paths, key=lambda each: each.trouble, reverse=True):
        peers[path.way.host, path.way.peer].append(path)
    found = [
        each for paths in [*peers.values()][:MOST_PEERS] for each in _between(case, paths, unexplained_us)
    ]
    if found:
        yield max(found, key=lambda each: each.cost_us)


def _between(case: Evidence, paths: Sequence[Path], unexplained_us: float) -> Iterator[Finding]:
    assert case.run.recording
    transport, connections = case.transport, sorted({each.way.connection for each in paths})
    # Time in which nothing happened has no sample, and belongs to the one before.
    starts = case.run.recording.samples["start_ns"][case.samples.start : case.samples.stop] / 1e3
    spans = np.diff(starts, append=max(case.transfer.end_us, starts[-1] + 1e-3))
    evs = case.rows("evs", connections)
    sent = np.bincount(evs["sample"] - case.samples.start, evs["sent"], len(starts))
    held = (sent.cumsum() > 0) & (sent.cumsum() < sent.sum())

    if transport.kind == "roce":
        marks = case.of(Mishap.MARKED)
        cnps = case.run.results.nics[f"h{paths[0].way.host}"].get("cnps_received", 0)
        if not (cnps and len(marks)):
            return
        held &= starts >= marks["first_ns"].min() / 1e3
    else:
        shared = transport.context == "peer" and transport.congestion != "none"
        count_of_windows = 1 if shared else len(connections)
        windows = (np.max if shared else np.sum)([_window(case, each) for each in connections], axis=0)
        planes = len({each.ev.port for each in paths})
        needed = planes * case.scenario.fabric.link_rate_bps * case.rtt_us / 8e6
        held &= (windows > 0) & (windows < IDLE * min(needed, count_of_windows * transport.window_bytes))
    if not held.any():
        return
    load = _busiest(case, paths, spans)
    held &= load < IDLE
    # Waiting for the timer is what a loss costs.
    held_us = float(spans[held].sum()) - case.timeouts_us
    if held_us < LEAST_RTTS * case.rtt_us:
        return

    mean_load = float(np.average(load[held], weights=spans[held]))
    if transport.kind == "roce":
        what = f"after {count(cnps, 'CNP')} to its host, DCQCN kept its rate low"
        keys = ["dcqcn.additive", "dcqcn.increase_period"]
    else:
        # At the least window a trim also causes a pause.
        packet = transport.mtu + WINDOW_OVERHEAD
        least = windows <= count_of_windows * packet
        if packet * sent[held].sum() < LEAST_USE * (windows * spans)[held & ~least].sum() / case.rtt_us:
            return
        mean = size(int(np.average(windows[held], weights=spans[held])))
        whose = "its window" if case.flow else f"the window of h{paths[0].way.host} to h{paths[0].way.peer}"
        what = f"{whose} averaged {mean}, of the {size(int(needed))} that would fill its links,"
        keys = ["backoff"] * bool(2 * spans[held & least].sum() > held_us) + ["gain"]
    text = f"{what} for {number(held_us)} us in which the busiest link on its way was {mean_load:.0%} full"
    sender = case.scenario.hardware[paths[0].way.host]
    own = (sender.key("nic.congestion"),) if sender.nic.congestion else tuple(map(case.transport_key, keys))
    yield Finding("congestion_control", text, None, min(held_us * (1 - mean_load), unexplained_us), own)


def _window(case: Evidence, connection: int) -> Series:
    """A sample without a row has the window of the last that had one."""
    rows = case.run.rows("qps", [connection])
    return np.append(0.0, rows["window"])[np.searchsorted(rows["sample"], case.samples, "right")]


def _busiest(case: Evidence, paths: Sequence[Path], spans: Series) -> Series:
    """The load of the fullest link that those paths may take, with all hosts' traffic."""
    assert case.run.recording
    links = case.run.links
    taken = np.zeros(len(links), bool)
    taken[[way for each in paths for way in each.possible_directions]] = True
    rates = links.rate_bps.astype(float)
    for way, faults in links.faults.items():
        rates[way] = min(
            [rates[way], *(each.rate_bps for each in faults if each.rate_bps and case.overlap(each))]
        )

    ports, busiest = within(case.run.recording.ports, case.samples), np.zeros(len(spans))
    leaving = links.leaving(ports["switch"], ports["port"])
    # No switch sends on a host's way up, so there the leaf's count of what has come in must do.
    for ways, side, counted in ((leaving, "tx", taken), (leaving ^ 1, "rx", taken & (links.switch < 0))):
        own = counted[ways]
        rows, column = ports[own], ports["sample"][own] - case.samples.start
        bits = 8 * (rows[f"{side}_bytes"] + WIRE_OVERHEAD * rows[f"{side}_packets"])
        np.maximum.at(busiest, column, 1e6 * bits / rates[ways[own]] / spans[column])
    return busiest
