"""The course of a run."""

import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from mrc_rtl import export
from mrclab.build.toolchain import toolchain
from mrclab.errors import InputError, LabError
from mrclab.experiment import statistics, verdicts
from mrclab.experiment.application import Application
from mrclab.experiment.counts import flow_counts
from mrclab.experiment.cuts import fault_results
from mrclab.experiment.engine import Engine, Program, SwitchSource
from mrclab.experiment.fabric import Fabric
from mrclab.experiment.flows import Transfer
from mrclab.experiment.interruption import Interrupted, ctrl_c
from mrclab.experiment.notes import late_faults, queued_arrivals
from mrclab.experiment.patience import patience_ps
from mrclab.experiment.workload import Participant, Workload
from mrclab.kernel import Responder, SimBuffer, SinkReport
from mrclab.kernel.native import MAX_TIME_PS
from mrclab.progress import Progress
from mrclab.results import Results, RunInfo, Totals
from mrclab.scenario import Flow, QueuePair, Scenario
from mrclab.scenario.ideal import ideal_ps
from mrclab.scenario.stored import derived_part
from mrclab.scenario.units import format_time
from mrclab.telemetry.recording import Recording
from mrclab.telemetry.sampler import End, Sampler

_US = 10**6
_INTERRUPTED = "the run was interrupted"
_CHORE_CYCLES = 2_000
"""Far more than the NIC takes for one register access or command."""


class Experiment:
    """Everything that needs building must have been built: the clock for `wall_s` starts here."""

    def __init__(
        self,
        scenario: Scenario,
        engine: Engine,
        program: SwitchSource,
        captures: Path | None,
        guests: Mapping[int, Participant] | None = None,
    ) -> None:
        """`guests` run on hosts whose NICs are not ours, in place of our program. They can have no jobs."""
        self._began = time.monotonic()
        self._scenario = scenario
        self._engine = engine
        self._program = program
        self._fabric = _fabric(scenario, engine, program, captures)
        self._workload = Workload(scenario)
        self._sampler: Sampler | None = None
        self._guests = guests or {}
        self._ours = ours = {
            number: Application(number, host, device, scenario, self._workload)
            for number, (host, device) in enumerate(self._fabric.hosts)
            if number not in self._guests
        }
        everyone = {**ours, **self._guests}
        self._applications: list[Participant] = [everyone[number] for number in sorted(everyone)]
        for connection in self._workload.connections.values():
            self._applications[connection.pair.source].outgoing.append(connection)
            self._applications[connection.pair.destination].incoming.append(connection)
        for run in self._workload.jobs:
            for rank, host in enumerate(run.job.hosts):
                ours[host].jobs.append((run, rank))

    @ctrl_c.scope()
    def run(
        self,
        progress: Progress,
        *,
        backend: str,
        build_s: float,
        on_time_zero: Callable[[int], None] | None = None,
        sampled: bool = False,
    ) -> Results:
        """`on_time_zero` is told the kernel's time at the scenario's time 0, before that has come.

        To be `sampled`, all NICs and switches must run in the kernel. See `recording`.
        """
        scenario, kernel, applications = self._scenario, self._engine.kernel, self._applications
        self._chore("set-up", (each.create() for each in applications))
        self._chore("connecting", (each.connect() for each in applications))
        origin = (kernel.now_ps // _US + 1) * _US
        if on_time_zero:
            on_time_zero(origin)
        faults = [
            (each, self._fabric.add_fault(each, origin, self._qp_numbers)) for each in scenario.link_faults()
        ]
        if sampled:
            self._sampler = Sampler(scenario, self._engine, self._fabric, self._ends(), origin)
            for each in self._ours.values():
                each.count_job_payload()
        sampler = self._sampler
        setup_s = time.monotonic() - self._began

        try:
            ctrl_c.defer()
            why_ended = self._transfer(origin, progress, sampler or self._engine)
        except Interrupted:
            self._engine.cancel()
            why_ended = _INTERRUPTED
        if sampler:
            sampler.stop()
        # A run that has ended by itself has also waited for stragglers, which no fault can turn into a loss.
        end_ps = (
            kernel.now_ps if why_ended else 1000 * self._workload.last_end_ns() or kernel.now_ps
        ) - origin

        # What arrives after this moment, as it may when the run was cut short, is not part of the run.
        workload = self._workload
        sinks = [self._report(each, each.sink) for each in workload.transfers]
        spares = {each: self._report(each, each.spare) for each in workload.transfers if each.spare}
        observed = kernel.totals()
        costs = tuple(fault_results(faults, kernel, workload, self._responders(), origin))
        switches = self._fabric.switch_counters()
        self._chore("reading the counters", (each.take_stock() for each in applications))

        nics, problems = {}, []
        for number, application in enumerate(applications):
            report = application.host.report()
            shell = {
                "shell_drop_control": report.control_dropped,
                "shell_drop_receive": report.receive_dropped,
                **{f"shell_stall_{channel}": cycles for channel, cycles in report.stalled.items()},
            }
            nics[f"h{number}"] = {
                name: count for name, count in (application.counters | shell).items() if count
            }
            problems += verdicts.host_problems(f"h{number}", report)
        problems += [problem for each in self._ours.values() for problem in each.problems]

        counts = flow_counts(workload, scenario.plan, kernel.resends())
        flows = tuple(
            verdicts.flow_result(
                transfer,
                sink,
                counts.get(transfer),
                ideal_ps=ideal_ps(scenario, transfer.flow),
                origin_ps=origin,
                why_ended=why_ended,
                spare=spares.get(transfer),
            )
            for transfer, sink in zip(workload.transfers, sinks, strict=True)
        )
        if sampler:
            sampler.finish()
        data = scenario.to_data()
        return Results(
            complete=why_ended != _INTERRUPTED,
            scenario=data,
            derived=derived_part(data, scenario.given_data()),
            base_rtt_us=scenario.base_rtt_ps / _US,
            flows=flows,
            collectives=tuple(
                each for run in workload.jobs for each in verdicts.collective_results(run, origin, why_ended)
            ),
            training=tuple(statistics.training_result(run) for run in workload.jobs if run.job.training),
            arrivals=tuple(statistics.arrivals_results(scenario, flows)),
            tenants=tuple(statistics.tenant_results(scenario, workload, sinks)),
            totals=Totals(
                lost=observed.lost,
                corrupted=observed.corrupted,
                dropped=observed.dropped,
                trimmed=observed.trimmed,
                ecn_marked=observed.ecn_marked,
                retransmits=sum(each.count("retransmits") for each in workload.connections.values())
                + sum(run.retransmits for run in workload.jobs),
                duplicates=sum(each.counters.get("duplicates", 0) for each in applications),
            ),
            faults=costs,
            nics=nics,
            switches=switches,
            problems=tuple(problems),
            notes=(*scenario.notes, *late_faults(scenario, end_ps), *queued_arrivals(workload, scenario)),
            run=RunInfo(
                backend=backend,
                switch="embedded",
                rtl_hash=export.source_digest(),
                p4_hash=self._program.digest,
                tools=toolchain().versions,
                plugins=self._engine.plugins,
                foreign_hosts=tuple(f"h{number}" for number in sorted(self._guests)),
                build_s=round(build_s, 3),
                wall_s=round(time.monotonic() - self._began, 3),
                setup_s=round(setup_s, 3),
                time_zero_us=origin / _US,
                nic_cycles=kernel.nic_cycles,
            ),
        )

    def recording(self) -> Recording | None:
        """Of a run that was sampled. Close the kernel first, or both are in memory at once."""
        return self._sampler.recording() if self._sampler else None

    def _report(self, transfer: Transfer, sink: SimBuffer) -> SinkReport:
        return self._applications[transfer.flow.destination].host.sink_report(sink)

    def _ends(self) -> list[End]:
        told = {(id(pair), host): qp for host, each in self._ours.items() for pair, qp in each.remote_qps}
        return [
            End(host, told[id(pair), peer], peer, told[id(pair), host], position)
            for position, pair in enumerate(self._scenario.queue_pairs())
            for host, peer in ((pair.source, pair.destination), (pair.destination, pair.source))
        ]

    def _responders(self) -> dict[Responder, QueuePair]:
        """Every QP to which data may have gone, with the numbers that a reconnection has given up."""
        ends = [
            (each.pair, each.pair.destination, each.receiver.qp_num)
            for each in self._workload.connections.values()
        ]
        for host, application in self._ours.items():
            ends += [(pair, pair.source + pair.destination - host, qp) for pair, qp in application.remote_qps]
        addresses = [self._scenario.plan.endpoint(host).address for host in range(len(self._applications))]
        return {Responder.at(addresses[host], qp): pair for pair, host, qp in ends}

    def _placed(self) -> int:
        return self._engine.kernel.bytes_placed + sum(run.placed_bytes for run in self._workload.jobs)

    def _qp_numbers(self, flow: Flow) -> tuple[int, int]:
        connection = self._workload.connections[flow.qp]
        return connection.sender.qp_num, connection.receiver.qp_num

    def _chore(self, what: str, programs: Iterable[Program]) -> None:
        """Run programs that only talk to their own NICs, which must answer."""
        scenario = self._scenario
        step_ps = 10 * (scenario.host.reaction_ps + _CHORE_CYCLES * 10**12 // scenario.clock_hz)
        self._engine.start(list(programs))
        steps = 100 + len(scenario.flows()) + len(scenario.queue_pairs())
        if not self._engine.advance(self._after(step_ps * steps)):
            self._engine.cancel()
            raise LabError(f"A NIC stopped answering its driver during {what}")

    def _transfer(self, origin: int, progress: Progress, clock: Engine | Sampler) -> str:
        """Run the traffic. Returns what to say of a flow that has not ended by then."""
        scenario, engine, kernel = self._scenario, self._engine, self._engine.kernel
        workload = self._workload
        total_bytes = sum(flow.size_bytes for flow in scenario.flows()) + sum(
            job.moved_bytes for job in scenario.jobs()
        )
        stop = MAX_TIME_PS if scenario.stop_ps is None else min(origin + scenario.stop_ps, MAX_TIME_PS)
        patience = patience_ps(scenario)

        def watch(time_ps: int, _: int) -> None:
            progress.running(self._placed(), total_bytes, max(0, time_ps - origin))
            ctrl_c.check()

        def achieved() -> tuple[int, int]:
            ended = sum(each.status is not None for each in workload.transfers)
            return self._placed(), ended

        engine.start([each.transfer(origin // 1000) for each in self._applications])
        limit = origin + max((flow.start_ps for flow in scenario.flows()), default=0)
        while True:
            limit, before = min(max(limit, 1000 * workload.horizon.ns) + patience, stop), achieved()
            if clock.advance(limit, watch):
                # Stragglers are still on their way, and must not be placed either.
                engine.drain(max(0, min(2 * scenario.base_rtt_ps, stop - kernel.now_ps)))
                return ""
            if limit == stop or (achieved() == before and 1000 * workload.horizon.ns + patience <= limit):
                break
        engine.cancel()
        if limit == stop:
            return f"the run stopped at {format_time(stop - origin)}"
        return f"nothing moved for {patience / _US:,.0f} us"

    def _after(self, duration_ps: int) -> int:
        return min(self._engine.kernel.now_ps + duration_ps, MAX_TIME_PS)


def _fabric(scenario: Scenario, engine: Engine, program: SwitchSource, captures: Path | None) -> Fabric:
    if scenario.fabric.program is None:
        return Fabric(scenario, engine, program, captures)
    try:
        fabric = Fabric(scenario, engine, program, captures)
        fabric.switch_counters()  # a counter that is missing must not cost a whole run
    except ValueError as error:
        raise InputError(
            f"fabric.program: {scenario.fabric.program} must keep the tables and counters that the fabric "
            f"manager uses: {error}"
        ) from None
    return fabric
