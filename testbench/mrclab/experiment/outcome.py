"""From the state in which a run has ended to its results."""

from collections.abc import Iterator, Sequence

from mrclab.experiment import statistics, verdicts
from mrclab.experiment.counts import flow_counts
from mrclab.experiment.cuts import fault_results
from mrclab.experiment.engine import Engine
from mrclab.experiment.fabric import Fabric
from mrclab.experiment.flows import Transfer
from mrclab.experiment.hosts import Hosts
from mrclab.experiment.notes import late_faults, queued_arrivals
from mrclab.experiment.workload import Workload
from mrclab.kernel import SimBuffer, SinkReport
from mrclab.results import FlowResult, ProgramConnection, Results, RunInfo, Totals
from mrclab.scenario import LinkFault, Replay, Training
from mrclab.scenario.ideal import ideal_ps
from mrclab.scenario.stored import derived_part
from mrclab.scenario.units import US

INTERRUPTED = "the run was interrupted"


class Outcome:
    """Made when the traffic ends. What arrives later, as after a cut-off, is no part of the run."""

    def __init__(
        self,
        engine: Engine,
        fabric: Fabric,
        hosts: Hosts,
        workload: Workload,
        faults: Sequence[tuple[LinkFault, int]],
        origin_ps: int,
        why_ended: str,
    ) -> None:
        """`why_ended` is what to say of a flow that has not ended. It is empty if all have."""
        self._engine, self._hosts, self._workload = engine, hosts, workload
        self._origin_ps, self._why_ended = origin_ps, why_ended
        kernel = engine.kernel

        def report(transfer: Transfer, sink: SimBuffer) -> SinkReport:
            return hosts[transfer.flow.destination].host.sink_report(sink)

        self._sinks = [report(each, each.sink) for each in workload.transfers]
        self._spares = {each: report(each, each.spare) for each in workload.transfers if each.spare}
        self._waits = {each: each.task.waiting if each.task else "" for each in workload.programs}
        self._totals = kernel.totals()
        self._switches = fabric.switch_counters()
        # A run that has ended by itself has also waited for stragglers, which no fault can turn into a loss.
        self._end_ps = (
            kernel.now_ps if why_ended else 1000 * workload.last_end_ns(origin_ps // 1000) or kernel.now_ps
        )
        self._faults = tuple(
            fault_results(faults, kernel, workload, hosts.responders(), self._end_ps - origin_ps)
        )

    def results(self, run: RunInfo) -> Results:
        """Once the hosts have taken stock."""
        scenario, workload, seen = self._engine.scenario, self._workload, self._totals
        data, flows = scenario.to_data(), tuple(self._flows())
        nics, problems = self._nics()
        problems += verdicts.cut_computations(workload.jobs, self._why_ended)
        programs = tuple(each.result(self._why_ended, self._waits[each]) for each in workload.programs)
        return Results(
            complete=self._why_ended != INTERRUPTED,
            scenario=data,
            derived=derived_part(data, scenario.given_data()),
            base_rtt_us=scenario.base_rtt_ps / US,
            flows=flows,
            collectives=tuple(
                each
                for job in workload.jobs
                for each in verdicts.collective_results(job, self._origin_ps, self._why_ended)
            ),
            training=tuple(
                statistics.training_result(each, each.job.work, self._origin_ps)
                for each in workload.jobs
                if each.job.is_training and isinstance(each.job.work, Training)
            ),
            traces=tuple(
                verdicts.trace_result(each, each.job.work, self._origin_ps, self._why_ended)
                for each in workload.jobs
                if isinstance(each.job.work, Replay)
            ),
            programs=programs,
            program_connections=tuple(
                ProgramConnection(
                    id=pair.group.id, hosts=(pair.source, pair.destination), ordinal=pair.ordinal
                )
                for _, pair, _ in workload.world.connections.all
            ),
            arrivals=tuple(statistics.arrivals_results(scenario, flows)),
            tenants=tuple(statistics.tenant_results(scenario, workload, self._sinks)),
            totals=Totals(
                lost=seen.lost,
                corrupted=seen.corrupted,
                dropped=seen.dropped,
                trimmed=seen.trimmed,
                ecn_marked=seen.ecn_marked,
                retransmits=sum(each.count("retransmits") for each in workload.connections.values())
                + sum(each.retransmits for each in workload.jobs)
                + sum(each.retransmits for each in programs),
                duplicates=sum(each.counters.get("duplicates", 0) for each in self._hosts),
            ),
            faults=self._faults,
            nics=nics,
            switches=self._switches,
            problems=tuple(problems),
            notes=(
                *scenario.notes,
                *workload.world.notes,
                *late_faults(scenario, self._end_ps - self._origin_ps),
                *queued_arrivals(workload, scenario),
            ),
            run=run,
        )

    def _flows(self) -> Iterator[FlowResult]:
        scenario = self._engine.scenario
        counts = flow_counts(self._workload, scenario.plan, self._engine.kernel.resends())
        for transfer, sink in zip(self._workload.transfers, self._sinks, strict=True):
            result = verdicts.flow_result(
                transfer,
                sink,
                counts.get(transfer),
                ideal_ps=ideal_ps(scenario, transfer.flow),
                origin_ps=self._origin_ps,
                why_ended=self._why_ended,
                spare=self._spares.get(transfer),
            )
            for guest in self._hosts.guests.values():
                result = guest.judged(result)
            yield result

    def _nics(self) -> tuple[dict[str, dict[str, int]], list[str]]:
        """Each one's counters that are not zero, and the findings that belong to no one flow."""
        nics, problems = {}, []
        for number, each in enumerate(self._hosts):
            report = each.host.report()
            counters = {
                **each.counters,
                "shell_drop_control": report.control_dropped,
                "shell_drop_receive": report.receive_dropped,
                **{f"shell_stall_{channel}": cycles for channel, cycles in report.stalled.items()},
                **self._engine.shell_counters(number),
            }
            nics[f"h{number}"] = {name: count for name, count in counters.items() if count}
            problems += verdicts.host_problems(f"h{number}", report)
        return nics, problems + [problem for each in self._hosts.ours.values() for problem in each.problems]
