"""The course of a run."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from mrclab.errors import LabError
from mrclab.experiment.engine import Engine, Program, Watcher
from mrclab.experiment.fabric import Fabric
from mrclab.experiment.hosts import Hosts
from mrclab.experiment.interruption import Interrupted, ctrl_c
from mrclab.experiment.outcome import INTERRUPTED, Outcome
from mrclab.experiment.patience import never_rests, patience_ps
from mrclab.experiment.programs import PATIENCE_PS, ProgramFailed
from mrclab.experiment.sampler import Sampler
from mrclab.experiment.timeline import timeline_of
from mrclab.experiment.workload import Guest, Workload
from mrclab.kernel import Ending
from mrclab.kernel.native import MAX_TIME_PS
from mrclab.programs.launch import Launcher
from mrclab.progress import Progress
from mrclab.results import Results, RunInfo
from mrclab.scenario.units import US, S, format_time

_CHORE_CYCLES = 2_000
"""Far more than the NIC takes for one register access or command."""


def run_on(
    engine: Engine,
    progress: Progress,
    captures: Path | None = None,
    guests: Mapping[int, Guest] | None = None,
    launcher: Launcher | None = None,
) -> Results:
    """Run the engine's scenario, and close the engine. `captures` is an existing directory."""
    with closing(engine):
        experiment = Experiment(engine, captures, guests or {}, launcher)
        results = experiment.run(progress)
    if not experiment.sampler:
        return results
    try:  # only now, or the kernel and the samples would be in memory together
        return replace(results, recording=experiment.sampler.recording(experiment.timeline()))
    except MemoryError:
        progress.say("The results are kept, but not their telemetry: too little memory")
        return results


class Experiment:
    def __init__(
        self, engine: Engine, captures: Path | None, guests: Mapping[int, Guest], launcher: Launcher | None
    ) -> None:
        self._engine, self._scenario = engine, engine.scenario
        self._fabric = Fabric(engine, captures)
        self._workload = Workload(engine.scenario)
        self._hosts = Hosts(engine.scenario, self._fabric, self._workload, guests, launcher)
        self.sampler: Sampler | None = None

    @ctrl_c.scope()
    def run(self, progress: Progress) -> Results:
        engine, fabric, hosts = self._engine, self._fabric, self._hosts
        self._chore("set-up", (each.create() for each in hosts))
        self._chore("connecting", (each.connect() for each in hosts))
        origin = self._origin_ps = self._choose_time_zero()
        faults = [
            (each, fabric.add_fault(each, origin, hosts.qp_numbers)) for each in self._scenario.link_faults()
        ]
        self._start_sampling(origin)
        setup_s = engine.stopwatch.since_builds_s

        why_ended = self._transfer(origin, progress)
        outcome = Outcome(engine, fabric, hosts, self._workload, faults, origin, why_ended)

        self._chore("reading the counters", (each.take_stock() for each in hosts))
        if self.sampler:
            self.sampler.finish()
        return outcome.results(self._record(origin, setup_s))

    def timeline(self) -> dict[str, Any]:
        return timeline_of(self._workload, self._origin_ps // 1000)

    def _chore(self, what: str, programs: Iterable[Program]) -> None:
        """Run programs that only talk to their own NICs, which must answer."""
        scenario, engine = self._scenario, self._engine
        kinds = scenario.hardware.in_use
        step_ps = 10 * max(each.host.reaction_ps + _CHORE_CYCLES * S // each.nic.clock_hz for each in kinds)
        steps = 100 + len(scenario.flows()) + len(scenario.queue_pairs())
        steps += max(each.nic.qps + each.nic.regions for each in kinds) * bool(scenario.programs())
        # A QP is stopped only once its staged packets have left.
        slowest_bps = min(
            [
                scenario.fabric.link_rate_bps,
                *(each.rate_bps for each in scenario.link_faults() if each.rate_bps),
            ]
        )
        drain_ps = 4 * 8 * S * max(each.nic.tx_buffer for each in kinds) // slowest_bps
        engine.start(list(programs))
        if not engine.advance(min(engine.kernel.now_ps + step_ps * steps + drain_ps, MAX_TIME_PS)):
            engine.cancel()
            raise LabError(f"A NIC stopped answering its driver during {what}")

    def _choose_time_zero(self) -> int:
        origin = (self._engine.kernel.now_ps // US + 1) * US
        self._engine.expect_time_zero(origin)
        return origin

    def _start_sampling(self, origin: int) -> None:
        if self._engine.sampled:
            ends = self._hosts.ends()
            self.sampler = Sampler(self._engine, self._fabric, ends, self._hosts.peer_contexts(ends), origin)
            connections = self._workload.world.connections
            connections.on_new, connections.on_open = self.sampler.add_connection, self.sampler.add_end
            for application in self._hosts.ours.values():
                application.count_job_payload()

    def _transfer(self, origin: int, progress: Progress) -> str:
        """Run the traffic. Returns what to say of a flow that has not ended by then."""
        try:
            ctrl_c.defer()
            why_ended = self._await_traffic(origin, progress)
        except Interrupted:
            why_ended = INTERRUPTED
        except ProgramFailed as failure:
            why_ended = str(failure)
        if why_ended:
            self._engine.cancel()
        if self.sampler:
            self.sampler.stop()
        return why_ended

    def _await_traffic(self, origin: int, progress: Progress) -> str:
        scenario, engine, workload = self._scenario, self._engine, self._workload
        total_bytes = scenario.moved_bytes
        stop = MAX_TIME_PS if scenario.stop_ps is None else min(origin + scenario.stop_ps, MAX_TIME_PS)
        patience = patience_ps(scenario)
        if workload.programs:
            total_bytes, patience = 0, max(patience, PATIENCE_PS if scenario.stop_ps is None else MAX_TIME_PS)

        def placed() -> int:
            collected = sum(each.account.collected_bytes for each in workload.programs)
            return engine.kernel.bytes_placed + sum(run.placed_bytes for run in workload.jobs) + collected

        def watch(time_ps: int, _: int) -> None:
            progress.running(placed(), total_bytes, max(0, time_ps - origin))
            ctrl_c.check()

        def achieved() -> tuple[int, int, int]:
            ended = sum(each.status is not None for each in workload.transfers)
            return placed(), ended, workload.world.achievements

        workload.world.meanwhile = lambda: watch(engine.kernel.now_ps, 0)
        engine.start([each.transfer(origin // 1000) for each in self._hosts])
        limit = origin + max((flow.start_ps for flow in scenario.flows()), default=0)
        while True:
            limit, before = min(max(limit, 1000 * workload.horizon.ns) + patience, stop), achieved()
            ending = self._advance(limit, watch, achieved)
            if ending is Ending.DONE:
                # Stragglers are still on their way, and must not be placed either.
                engine.drain(max(0, min(2 * scenario.base_rtt_ps, stop - engine.kernel.now_ps)))
                return ""
            if ending is Ending.QUIET:
                return "all were waiting, and nothing more could happen"
            if limit == stop:
                return f"the run stopped at {format_time(stop - origin)}"
            if achieved() == before and 1000 * workload.horizon.ns + patience <= limit:
                return (
                    f"nothing had moved for {format_time(patience)}"
                    if workload.programs
                    else f"nothing moved for {patience / US:,.0f} us"
                )

    def _advance(self, limit_ps: int, watch: Watcher, achieved: Callable[[], object]) -> Ending:
        """Where a flapping link keeps the kernel busy, a deadlock must be told by the programs themselves."""
        kernel, workload = self._engine.kernel, self._workload
        restless = bool(workload.programs) and never_rests(self._scenario)
        step_ps = patience_ps(self._scenario) if restless else MAX_TIME_PS

        def all_wait() -> bool:
            planned = 1000 * workload.horizon.ns >= kernel.now_ps
            return (
                restless and not planned and all(each.waits_for_others for each in self._hosts.ours.values())
            )

        while True:
            end_ps, waited, before = min(kernel.now_ps + step_ps, limit_ps), all_wait(), achieved()
            if (self.sampler or self._engine).advance(end_ps, watch):
                return Ending.DONE
            if workload.programs and kernel.next_due_ps is None:
                return Ending.QUIET
            if end_ps == limit_ps:
                return Ending.STOP_TIME
            if waited and all_wait() and achieved() == before:
                return Ending.QUIET

    def _record(self, origin: int, setup_s: float) -> RunInfo:
        stopwatch = self._engine.stopwatch
        return RunInfo(
            **self._engine.record(),
            foreign_hosts=tuple(f"h{number}" for number in sorted(self._hosts.guests)),
            build_s=round(stopwatch.build_s or 0, 3),
            wall_s=round(stopwatch.since_builds_s, 3),
            setup_s=round(setup_s, 3),
            time_zero_us=origin / US,
        )
