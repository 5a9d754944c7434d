"""`mrclab export`."""

import sys
from contextlib import suppress
from enum import StrEnum
from typing import Annotated

import typer

from mrclab.cli.root import app, exit_status
from mrclab.cli.stats import HostOption
from mrclab.cli.studies import KindOption, StudyArgument, WhereOption, Written, narrowed, note, read_study
from mrclab.errors import InputError


class Export(StrEnum):
    RUNS = "runs"
    SUMMARY = "summary"
    FLOWS = "flows"
    SLOWDOWNS = "slowdowns"
    COLLECTIVES = "collectives"
    TRAINING = "training"
    STEPS = "steps"
    TRACES = "traces"
    SPANS = "spans"
    PROGRAMS = "programs"
    FAULTS = "faults"
    EVS = "evs"
    QPS = "qps"
    PORTS = "ports"
    QUEUES = "queues"
    PROGRESS = "progress"
    MISHAPS = "mishaps"
    PROMETHEUS = "prometheus"
    TIMELINE = "timeline"


@app.command()
def export(
    directory: StudyArgument,
    what: Annotated[
        Export, typer.Argument(metavar="WHAT", case_sensitive=False, help=f"One of {', '.join(Export)}.")
    ],
    host: HostOption = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="For prometheus: give the sampled metrics as of this time.",
            show_default="the end",
        ),
    ] = None,
    where: WhereOption = None,
    kind: KindOption = None,
) -> None:
    """Print a table as CSV, a run's timeline for Perfetto, or its counters for Prometheus.

    runs: each run with its figures, as in sweep.csv without version.

    summary: each setting, with seeds, seeds_ok, each figure's mean, and as FIGURE.sd its sample standard
    deviation. Both are empty if a seed that ran lacks the figure.

    flows: each flow, collective, trace and program that has sent, with its entry. warm_up is 1 if figures and
    plots leave it out. sim_goodput_gbps is bytes over the time from start_us to sim_delivered_us.

    slowdowns: each entry and size class, with flows, failed, and the mean, p50, p95, p99 and max of those
    that did not fail. up_to_bytes is 10kB, 100kB, 1MB, 2GiB, or empty for all. More than 8 entries that are
    not Poisson count as one, Flows.

    collectives, training, traces, programs, faults: each item of that list in results.json, with time_us if
    it has a start and a finish.

    steps: each training step that all ranks finished, numbered from 0.

    spans: each computation, collective, send or receive that a rank has finished, if it took any time. A
    trace's collectives are only here.

    qps: each QP and sample, with its window, and its resends and timeouts so far.

    evs, ports: each EV or switch port and sample, with the counts within that sample.

    queues, progress, mishaps: each row of that table of the telemetry. Only the simulator knows these.

    timeline: JSON for Perfetto, of one run. In a study, choose the run with --where.

    prometheus: one run's metrics in the text format, each with its HELP and without timestamps. Counters
    count from the start.

    --host narrows flows, programs, spans and the sampled tables to what a host sends, or to the ports that
    face it.
    """
    with exit_status(), suppress(BrokenPipeError):  # the reader has left, as `head` does
        from mrclab.report import listings
        from mrclab.report.analysis import series
        from mrclab.studies.stored.directory import kinds_in
        from mrclab.studies.stored.study import Kind

        if at is not None and what is not Export.PROMETHEUS:
            raise InputError("--at is only for prometheus")
        if host is not None and what is Export.PROMETHEUS:
            raise InputError("--host is only for CSV and the timeline: the metrics have a label for it")
        at_ps = None if at is None else _time(at)
        # `run` and `compare` have the same default directory.
        if kind is None and len(kinds := kinds_in(directory)) > 1 and Kind.RUN in kinds:
            note(f"this is the run in {directory}. For the {kinds[1]} there, add --kind {kinds[1]}")
            kind = Written.RUN
        study = narrowed(read_study(directory, kind), where)

        if what is Export.PROMETHEUS:
            from mrclab.report.analysis.prometheus import exposition

            sys.stdout.write(exposition(study.one_run(what), at_ps))
        elif what is Export.TIMELINE or (what in listings.SAMPLED and study.kind is Kind.RUN):
            from mrclab.report.perfetto import write_timeline

            run = study.one_run(f"a {what}")
            number = None if host is None else run.scenario.host_number(host, option="--host")
            if what is not Export.TIMELINE:  # perhaps millions of rows, which need not be held
                series.write_csv(run, what, number, sys.stdout)
                return
            if run.blind_spot:
                note(f"{run.blind_spot} The timeline has no {'EVs' if run.recording else 'ranks or EVs'}.")
            write_timeline(run, number, sys.stdout)
        else:
            study.listing(what, host).write_csv(sys.stdout)


def _time(text: str) -> int:
    from mrclab.scenario.invalid import Invalid
    from mrclab.scenario.units import parse_time

    try:
        return parse_time(text)
    except Invalid as error:
        raise InputError(f"--at: {error}") from None
