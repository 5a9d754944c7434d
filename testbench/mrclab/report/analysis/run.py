"""A finished run, with the look-ups that every view of it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from mrclab.errors import InputError
from mrclab.report.analysis.links import Links
from mrclab.results import FaultResult, Results, TrafficResult
from mrclab.results.recording import Table, joined
from mrclab.scenario import Flow, Job, Program, Scenario
from mrclab.scenario.invalid import nearest, quoted
from mrclab.scenario.programs import pair_of


@dataclass(frozen=True)
class Transfer:
    """A flow, a collective, a trace, or a program from its first post to its last completion."""

    result: TrafficResult
    planned: Flow | Job | Program
    connections: Sequence[int]
    """The ends that send its data. The QP pair at position n has the ends 2n, its source, and 2n + 1."""
    start_us: float
    end_us: float
    """The run's end, if it has no finish."""

    @property
    def duration_us(self) -> float:
        return self.end_us - self.start_us

    @property
    def hosts(self) -> Sequence[int]:
        planned = self.planned
        return (planned.source, planned.destination) if isinstance(planned, Flow) else planned.hosts


class Run:
    """Everything is worked out when it is first asked for."""

    def __init__(self, scenario: Scenario, results: Results) -> None:
        if results.program_connections:
            programs = {each.group.id: each for each in scenario.programs()}
            made = (
                pair_of(programs[each.id], *each.hosts, each.ordinal) for each in results.program_connections
            )
            scenario = scenario.with_connections(made)
        self.scenario, self.results, self.recording = scenario, results, results.recording
        self._orders: dict[str, tuple[NDArray[np.intp], NDArray[np.int32]]] = {}

    @cached_property
    def links(self) -> Links:
        return Links(self.scenario, self.results.switches, self.end_us)

    @cached_property
    def fault_results(self) -> dict[str, FaultResult]:
        return {each.id: each for each in self.results.faults}

    @cached_property
    def end_us(self) -> float:
        if self.results.ok:
            return self.results.finish_us
        if self.recording:
            return float(self.recording.samples["end_ns"].max(initial=0)) / 1e3
        starts = (each.start_us or 0 for each in self.results.traffic)
        return max(self.results.finish_us, (self.scenario.stop_ps or 0) / 1e6, *starts)

    @cached_property
    def busy_us(self) -> float:
        """The time in which any traffic was under way, over which loads are taken.

        The wait for a stalled flow to give up is not part of it.
        """
        last = self.end_us
        if self.recording and not self.results.ok and self.recording.progress["placed_bytes"].any():
            sample = self.recording.progress["sample"][self.recording.progress["placed_bytes"].argmax()]
            last = float(self.recording.samples["end_ns"][sample]) / 1e3
        total = reached = 0.0
        for start, end in sorted((each.start_us, min(each.end_us, last)) for each in self.transfers):
            total += max(0, end - max(start, reached))
            reached = max(reached, end)
        return total

    @cached_property
    def transfers(self) -> list[Transfer]:
        def transfer(result: TrafficResult, planned: Flow | Job | Program, ends: Sequence[int]) -> Transfer:
            start, end = (self.end_us if us is None else us for us in (result.start_us, result.finish_us))
            return Transfer(result, planned, ends, start, max(start, end))

        def collectives() -> Iterator[Transfer]:
            collectives, traces = iter(self.results.collectives), iter(self.results.traces)
            positions = {id(pair): place for place, pair in enumerate(self.scenario.queue_pairs())}
            for job in self.scenario.jobs():
                first = positions[id(job.queue_pairs[0])] if job.queue_pairs else 0
                ends = range(2 * first, 2 * (first + len(job.queue_pairs)))
                own = islice(collectives, len(job.work.listed)) if job.work.listed else islice(traces, 1)
                yield from (transfer(each, job, ends) for each in own)

        def programs() -> Iterator[Transfer]:
            pairs = self.scenario.queue_pairs()
            for result, program in zip(self.results.programs, self.scenario.programs(), strict=True):
                if result.first_post_us is not None:
                    finish_us = result.last_completion_us or result.finish_us if result.ok else None
                    own = [
                        each for each in self.senders(program.host) if pairs[each // 2].group is program.group
                    ]
                    yield transfer(
                        replace(result.named, start_us=result.first_post_us, finish_us=finish_us),
                        program,
                        own,
                    )

        flows = zip(self.results.flows, self.scenario.flows(), strict=True)
        return [
            *(
                transfer(result, flow, range(2 * flow.qp, 2 * (flow.qp + flow.qps), 2))
                for result, flow in flows
            ),
            *collectives(),
            *programs(),
        ]

    @cached_property
    def slowest(self) -> list[Transfer]:
        """Failures first, the warm-up last, and otherwise by slowdown.

        A collective has none, so the longest of each job leads.
        """
        by_time = sorted(self.transfers, key=lambda each: -each.duration_us)
        longest = {id(each.planned): each for each in by_time[::-1] if isinstance(each.planned, Job)}

        def rank(each: Transfer) -> tuple[bool, bool, float]:
            leads = longest.get(id(each.planned)) is each
            slowdown = np.inf if leads else getattr(each.result, "slowdown", None) or 0
            return each.result.ok, getattr(each.result, "warm_up", False), -slowdown

        return sorted(by_time, key=rank)

    def transfer(self, name: str) -> Transfer:
        """A job's name stands for its slowest collective."""
        named = {each.planned.group.id: each for each in self.slowest[::-1] if isinstance(each.planned, Job)}
        named |= {each.result.id: each for each in self.transfers}
        if name not in named:
            raise InputError(f"--flow: there is no flow {quoted(name)}; {nearest(name, named, always=True)}")
        return named[name]

    def ends(self, connection: int) -> tuple[int, int]:
        """The host at that end, and its peer."""
        pair = self.scenario.queue_pairs()[connection // 2]
        return (pair.destination, pair.source) if connection % 2 else (pair.source, pair.destination)

    def senders(self, host: int | None = None) -> list[int]:
        """The connections' ends that carry data, on one host or on all."""
        return [
            2 * position + end
            for position, pair in enumerate(self.scenario.queue_pairs())
            for end, own in enumerate([pair.source] if pair.flows else [pair.source, pair.destination])
            if host in (None, own)
        ]

    def rows(self, name: str, connections: Sequence[int]) -> Table:
        """Those of one of the recording's tables, in its order. There are none without a recording."""
        if not self.recording or not len(connections):
            return joined(name, [])
        table: Table = getattr(self.recording, name)
        if name not in self._orders:
            order = np.argsort(table["connection"], kind="stable")
            self._orders[name] = order, table["connection"][order]
        order, keys = self._orders[name]
        firsts, stops = (np.searchsorted(keys, connections, side).tolist() for side in ("left", "right"))
        return table[np.sort(np.concatenate([order[a:b] for a, b in zip(firsts, stops, strict=True)]))]

    def samples_of(self, transfer: Transfer) -> range:
        """Those in which it was under way."""
        if not self.recording or transfer.result.start_us is None:
            return range(0)
        samples = self.recording.samples
        first = np.searchsorted(samples["end_ns"], 1e3 * transfer.start_us, "right")
        return range(first, np.searchsorted(samples["start_ns"], 1e3 * transfer.end_us, "right"))

    def mishaps_of(self, transfer: Transfer) -> Table:
        """The most frequent first. A row spans its QP's whole life, and so may count other flows' packets."""
        rows = self.rows("mishaps", transfer.connections)
        if self.shares_qps(transfer):
            rows = rows[
                (rows["last_ns"] >= 1e3 * transfer.start_us) & (rows["first_ns"] <= 1e3 * transfer.end_us)
            ]
        return rows[np.argsort(-rows["count"], kind="stable")]

    def shares_qps(self, transfer: Transfer) -> bool:
        planned = transfer.planned
        if isinstance(planned, Job):
            return len(planned.work.listed) > 1
        return isinstance(planned, Flow) and len(self.scenario.queue_pairs()[planned.qp].flows) > 1

    @property
    def blind_spot(self) -> str | None:
        """Why there is nothing to tell of the paths."""
        if not self.recording:
            if not self.scenario.telemetry.enabled:
                return "This run was not sampled, because its scenario has telemetry.enabled: false."
            if self.results.run.backend != "native":
                return "This run was not sampled: only the native backend takes samples."
            return "There are no samples of this run: its telemetry.npz is missing."
        for each in self.scenario.hardware.in_use:
            if not each.config.telemetry:
                whose = each.name or f"the profile {each.nic.profile}"
                return f"The NIC of {whose} does not count for each path."
        return None


def within(rows: Table, samples: range) -> Table:
    return rows[(rows["sample"] >= samples.start) & (rows["sample"] < samples.stop)]
