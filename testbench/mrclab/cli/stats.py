"""`mrclab stats`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli import streams
from mrclab.cli.root import app, exit_status
from mrclab.errors import InputError


class By(StrEnum):
    PATH = "path"
    PLANE = "plane"
    LINK = "link"
    FLOW = "flow"


DirectoryArgument = Annotated[Path, typer.Argument(metavar="DIR", help="Where a run wrote its results.")]
HostOption = Annotated[
    str | None, typer.Option("--host", metavar="HOST", help="Only what concerns this host.")
]


@app.command(
    epilog="Without options: the planes, the slowest flows with their likely causes, and the alerts."
)
def stats(
    directory: DirectoryArgument,
    host: HostOption = None,
    by: Annotated[
        By | None,
        typer.Option(
            case_sensitive=False,
            help="Print a row for each path (its switches, state, share, mean round trip and its "
            "sender's counts), plane (the same, and the mean load of the hosts' links), direction"
            " of a link (load, marks, trims, drops, PFC pauses, deepest queue, destroyed packets "
            "and faults), or flow and collective.",
            show_default="path, with --host",
        ),
    ] = None,
    flow: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Follow a flow or a collective to its paths, links and packets."),
    ] = None,
    all_rows: Annotated[
        bool, typer.Option("--all", help="Show every row, and not just the worst 64.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with every row and more keys.")
    ] = False,
) -> None:
    """Show what a run's paths, planes, links and flows did."""
    with exit_status():
        from mrclab.report.analysis.stored import read_run
        from mrclab.report.stats import Printer, Stats

        if flow is not None and (host or by):
            raise InputError("--flow takes neither --host nor --by")
        run = read_run(directory)
        if flow is not None:
            found = Stats.of_flow(run, flow)
        elif host is not None or by:
            number = None if host is None else run.scenario.host_number(host, option="--host")
            found = Stats.by(run, by or By.PATH, number)
        else:
            found = Stats.overview(run)
        if as_json:
            print(json.dumps(found.to_data(), indent=2, allow_nan=False))
        else:
            home = directory if directory.is_dir() else directory.parent
            Printer(streams.console(), home, all_rows=all_rows).print(found)
