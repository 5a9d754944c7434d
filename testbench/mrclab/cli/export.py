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


@app.command(epilog="qps is each QP's window trace. Only the simulator knows queues, progress and mishaps.")
def export(
    directory: StudyArgument,
    what: Annotated[
        Export, typer.Argument(metavar="WHAT", case_sensitive=False, help=f"One of {', '.join(Export)}.")
    ],
    host: HostOption = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="For prometheus: the time of the scrape.", show_default="the end"),
    ] = None,
    where: WhereOption = None,
    kind: KindOption = None,
) -> None:
    """Print a table as CSV, a run's timeline for Perfetto, or its counters for Prometheus."""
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
