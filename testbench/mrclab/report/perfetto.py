"""A run's timeline in the Trace Event Format, the JSON that Perfetto and Chrome's trace viewer open."""

import heapq
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any, NamedTuple, TextIO

import numpy as np

from mrc_rtl.layouts.registers import EvState
from mrclab.report.analysis.paths import ev_keys
from mrclab.report.analysis.run import Run
from mrclab.report.listings import listing
from mrclab.results import TrafficResult
from mrclab.scenario.units import NS

_MOST_PERIODS = 100_000
"""Of one fault. A link that flaps while programs sleep for seconds has millions."""
_FABRIC, _JOBS = "Fabric", "Jobs"


class Slice(NamedTuple):
    process: str
    """A host, or one of the two above."""
    track: str
    category: str
    name: str
    start_ns: int
    end_ns: int | None
    """None for an instant."""
    details: dict[str, Any] | None = None


def write_timeline(run: Run, host: int | None, file: TextIO) -> None:
    """`host` leaves out the tracks of the other hosts."""
    hosts = range(run.scenario.topology.hosts) if host is None else [host]
    processes = [_FABRIC, _JOBS, *(f"h{each}" for each in hosts)]
    slices = (*_faults(run), *_jobs(run), *_ranks(run), *_traffic(run), *_evs(run))
    file.write('{"displayTimeUnit": "ns", "traceEvents": [')
    for place, event in enumerate(_events(processes, slices, _goodput(run))):
        file.write(f"{',' * bool(place)}\n{json.dumps(event, separators=(',', ':'))}")
    file.write("\n]}\n")


def _events(
    processes: Sequence[str], slices: Iterable[Slice], goodput: Iterable[tuple[float, float]]
) -> Iterator[dict[str, Any]]:
    tracks: defaultdict[str, defaultdict[str, list[Slice]]] = defaultdict(lambda: defaultdict(list))
    for each in slices:
        tracks[each.process][each.track].append(each)
    # Perfetto takes a thread with the number of a process for that process's main one.
    tids = count(len(processes) + 1)
    for pid, process in enumerate(processes, start=1):
        if tracks[process] or process == _FABRIC:
            yield {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": process}}
        for track, own in tracks[process].items():
            for lane in lanes(own):
                place = {"pid": pid, "tid": next(tids)}
                yield {"ph": "M", **place, "name": "thread_name", "args": {"name": track}}
                yield from (_event(each) | place for each in lane)
    for time_us, gbps in goodput:
        yield {"ph": "C", "pid": 1, "name": "Goodput", "ts": time_us, "args": {"Gb/s": gbps}}


def _event(each: Slice) -> dict[str, Any]:
    event: dict[str, Any] = {"name": each.name, "cat": each.category, "ts": each.start_ns / 1e3}
    event |= {"ph": "i"} if each.end_ns is None else {"ph": "X", "dur": (each.end_ns - each.start_ns) / 1e3}
    details = {key: value for key, value in (each.details or {}).items() if value is not None}
    return event | ({"args": details} if details else {})


def lanes(slices: Iterable[Slice]) -> list[list[Slice]]:
    """As few as can be. The format allows the slices of one thread to nest, but not to overlap."""
    made: list[list[Slice]] = []
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    for each in sorted(slices, key=lambda each: (each.start_ns, each.end_ns or 0)):
        while busy and busy[0][0] <= each.start_ns:
            heapq.heappush(free, heapq.heappop(busy)[1])
        if not free:
            free.append(len(made))
            made.append([])
        made[lane := heapq.heappop(free)].append(each)
        heapq.heappush(busy, (each.end_ns or each.start_ns, lane))
    return made


def _ns(time_us: float) -> int:
    return round(1e3 * time_us)


def _faults(run: Run) -> Iterator[Slice]:
    end_ps = _ns(run.end_us) * NS
    for fault in run.scenario.link_faults():
        details = {"what": str(fault), "lost in all": getattr(run.fault_results.get(fault.id), "lost", None)}
        for start, until in islice(fault.periods(end_ps), _MOST_PERIODS):
            name, end = f"{fault.target} {fault.kind}".strip(), min(until or end_ps, end_ps)
            yield Slice(_FABRIC, f"fault {fault.id}", "fault", name, start // NS, end // NS, details)
    for action in run.scenario.actions:
        yield Slice(_FABRIC, "actions", "action", str(action), action.at_ps // NS, None)


def _slice(run: Run, process: str, track: str, category: str, result: TrafficResult, name: str) -> Slice:
    """What has not finished lasts until the run's end, and what never began is an instant there."""
    name += "" if result.ok else f" ({result.status if result.status != 'ok' else 'unverified'})"
    details = {key: value for key, value in vars(result).items() if not key.endswith("_us")}
    if result.start_us is None:
        return Slice(process, track, category, name, _ns(run.end_us), None, details)
    end_us = max(result.start_us, run.end_us if result.finish_us is None else result.finish_us)
    return Slice(process, track, category, name, _ns(result.start_us), _ns(end_us), details)


def _jobs(run: Run) -> Iterator[Slice]:
    for trace in run.results.traces:
        yield _slice(run, _JOBS, "traces", "trace", trace, trace.id)
    for each in run.results.collectives:
        yield _slice(run, _JOBS, "collectives", "collective", each, f"{each.collective} {each.id}")


def _ranks(run: Run) -> Iterator[Slice]:
    if run.recording:
        for job, host, activity, name, start_us, end_us in listing(run, "spans").rows:
            track = f"{job} {'compute' if activity == 'compute' else 'communication'}"
            yield Slice(host, track, activity, name or activity, _ns(start_us), _ns(end_us))


def _traffic(run: Run) -> Iterator[Slice]:
    for program in run.results.programs:
        yield _slice(run, program.host, "programs", "program", program, program.id)
    for flow in run.results.flows:
        yield _slice(run, flow.source, "flows", "flow", flow, f"{flow.id} to {flow.destination}")


def _evs(run: Run) -> Iterator[Slice]:
    """Each time for which an EV was not good, between the ends of the samples that told of the changes."""
    if not run.recording:
        return
    recording = run.recording
    rows = recording.evs[np.argsort(ev_keys(recording.evs), kind="stable")]
    keys, states = ev_keys(rows), rows["state"]
    before = np.where(np.diff(keys, prepend=-1), EvState.GOOD, np.roll(states, 1))
    changes, keys = rows[states != before], keys[states != before]
    starts = recording.samples["end_ns"][changes["sample"]]
    last = np.diff(keys, append=-1) != 0
    ends = np.where(last, np.maximum(starts, _ns(run.end_us)), np.roll(starts, -1))
    # QPs that share a peer context have the same states.
    qps: defaultdict[tuple[str, str, int, int], list[int]] = defaultdict(list)
    for row, start, end in zip(changes, starts.tolist(), ends.tolist(), strict=True):
        if row["state"] != EvState.GOOD:
            own, state = recording.connections[row["connection"]], EvState(row["state"]).name.lower()
            name = f"{state}: plane {row['port']} path {row['path']} to h{own['peer']}"
            qps[f"h{own['host']}", name, start, end].append(int(own["qp"]))
    for (host, name, start, end), numbers in qps.items():
        yield Slice(host, "EVs", "ev", name, start, end, {"qps": " ".join(map(str, numbers))})


def _goodput(run: Run) -> Iterator[tuple[float, float]]:
    """The steps of a counter: each time, and the Gb/s of all hosts from then on."""
    if not run.recording:
        return
    progress = run.recording.progress
    placed = np.diff(progress["placed_bytes"], prepend=0).tolist()
    steps: dict[int, float] = {}
    for (start, end), size in zip(run.recording.samples[progress["sample"]].tolist(), placed, strict=True):
        steps |= {start: round(8 * size / max(1, end - start), 3), end: 0}
    yield from ((time / 1e3, gbps) for time, gbps in steps.items())
