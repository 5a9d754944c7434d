"""`mrclab sweep`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrclab.cli import inputs, streams
from mrclab.cli.root import app, exit_status
from mrclab.experiment.options import MAX_THREADS, StartUnit
from mrclab.terminal import plain

if TYPE_CHECKING:
    from mrclab.studies.sweep.sweep import Sources, Swept


@app.command(epilog="Exit status: as for run, and the highest of any point.")
def sweep(
    scenario: inputs.ScenarioArgument,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B,C",
            help="The values of a key, or of 'variant'. They are written as for --set, and applied "
            "after it. Commas in brackets, braces or quotes are part of a value. Repeatable.",
        ),
    ] = None,
    seeds: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="Such as 1-5 or 1,4,9. Every setting runs with each seed.",
            show_default="the scenario's",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where results go, or are.", show_default="runs/<scenario>-sweep"),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=MAX_THREADS,
            metavar="N",
            help="Points that run at once on this machine, each on one thread and with its own memory.",
            show_default="one a core, if memory allows",
        ),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers instead.")
    ] = None,
    wait: Annotated[
        int,
        typer.Option(
            min=0, metavar="SECONDS", help="Give up when the scheduler has had no worker for so long."
        ),
    ] = 600,
    overrides: inputs.SetOption = None,
    variant: inputs.VariantOption = None,
    topo: inputs.TopoOption = None,
    start_unit: inputs.StartUnitOption = None,
) -> None:
    """Run a grid of settings and seeds. The same command again runs only what is missing."""
    with exit_status():
        from mrclab.studies.sweep.grid import Grid
        from mrclab.studies.sweep.sweep import Sweep

        sources = sources_of(scenario, overrides, topo, start_unit)
        planned = Sweep(Grid.parse(vary or (), seeds), sources, variant, workers, scheduler, wait)
        out = out or Path("runs", f"{scenario.stem}-sweep")
        with streams.progress(bar=False) as shown:
            swept = planned.run(out, shown)
        swept.table.print(streams.console())
        finish(swept, out)
    raise typer.Exit(swept.table.exit_status)


def sources_of(
    scenario: Path, overrides: Sequence[str] | None, topo: Path | None, start_unit: StartUnit | None
) -> "Sources":
    """Each note on the files is told once, however many points there are."""
    told: set[str] = set()
    return lambda varied, seed: inputs.read_source(
        scenario, [*(overrides or ()), *varied], seed, topo, start_unit, told
    )


def finish(swept: "Swept", out: Path) -> None:
    """After the table: where its files are, and what has ended the sweep early."""
    if swept.files:
        wrote = f"Wrote {' and '.join(str(out / name) for name in swept.files)}"
        streams.console().out(plain(wrote), highlight=False)
    if swept.ending:
        raise swept.ending
