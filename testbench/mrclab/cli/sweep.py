"""`mrclab sweep`."""

from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrclab.cli import inputs, streams
from mrclab.cli.root import app, exit_status
from mrclab.errors import InputError, LabError, MissingToolError, shortages_named
from mrclab.experiment.options import MAX_THREADS
from mrclab.terminal import plain

if TYPE_CHECKING:
    from mrclab.scenario import Scenario


@app.command(epilog="Exit status: as for run, and the highest of any point.")
def sweep(
    scenario: inputs.ScenarioArgument,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,C", help="The values of a key, or of 'variant'. Repeatable."),
    ] = None,
    seeds: Annotated[
        str | None, typer.Option(metavar="LIST", help="Such as 1-5 or 1,4,9.", show_default="the scenario's")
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
            help="Local ones.",
            show_default="one a core, if memory allows",
        ),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers instead.")
    ] = None,
    wait: Annotated[
        int, typer.Option(min=0, metavar="SECONDS", help="Give up when it has had no worker for so long.")
    ] = 600,
    overrides: inputs.SetOption = None,
    variant: inputs.VariantOption = None,
    topo: inputs.TopoOption = None,
    start_unit: inputs.StartUnitOption = None,
) -> None:
    """Run a grid of settings and seeds. The same command again runs only what is missing."""
    with exit_status():
        from rich.text import Text

        from mrclab import progress, report
        from mrclab.api.memory import check_memory, shared_bytes
        from mrclab.build.toolchain import usable_cores
        from mrclab.results import names
        from mrclab.results.output import OutputDirectory
        from mrclab.studies.sweep import table
        from mrclab.studies.sweep.campaign import Campaign
        from mrclab.studies.sweep.grid import VARIANT, Grid
        from mrclab.studies.sweep.local import run_here
        from mrclab.studies.sweep.page import sweep_page

        grid = Grid.parse(vary or (), seeds)
        if not vary and seeds is None:
            raise InputError("there is nothing to sweep. Add --vary transport.mtu=1024,4096 or --seeds 1-5")
        if variant is not None and VARIANT in grid.axes:
            raise InputError("--variant and --vary variant exclude each other")
        if scheduler is not None and (workers or not scheduler.strip()):
            raise InputError("--scheduler takes an address such as tcp://HOST:8786, and no --workers")
        told: set[str] = set()
        needs: set[int] = set()

        def read(varied: Sequence[str], seed: int | None, own_variant: str | None) -> "Scenario":
            source = inputs.read_source(scenario, [*(overrides or ()), *varied], seed, topo, start_unit, told)
            loaded = source.scenario(own_variant or variant)
            if scheduler is None:
                needs.add(check_memory(loaded))
            return loaded

        points = grid.points(read)
        if scheduler is not None and not find_spec("distributed"):
            raise MissingToolError(
                "Dask is missing. Install mrclab's extra 'sweep', as `scripts/run sweep --scheduler` does: "
                "in mrclab's checkout, pip install '.[sweep]'."
            )
        out = out or Path("runs", f"{scenario.stem}-sweep")
        ending: BaseException | None = None
        files: list[str] = []
        with (
            OutputDirectory.claim(out, [names.REPORT], summary=names.SWEEP) as directory,
            streams.progress(bar=False) as shown,
        ):
            campaign = Campaign(points, out, shown)
            if scheduler is None:
                workers = workers or max(1, min(usable_cores(), shared_bytes() // max(needs)))
                place = partial(run_here, workers=workers, scratch=directory.staging)
            else:
                from mrclab.studies.sweep.dispatch import run_on_cluster

                place = partial(run_on_cluster, address=scheduler, wait_s=wait, progress=shown)
            try:
                with shortages_named():
                    campaign.run(place)
            except (KeyboardInterrupt, LabError) as error:
                # An empty table is not worth the last sweep's.
                if not any(line.result for line in campaign.lines()):
                    raise
                ending = error
            whole = table.SweepTable(grid.axes, campaign.lines())
            report.write(partial(sweep_page, whole), directory, notes := progress.Notes())
            try:
                files = directory.publish(whole)
            except InputError as error:  # the table is still shown
                ending = error
            else:
                for line in notes.lines:
                    shown.say(line)
        console = streams.console()
        whole.print(console)
        if files:
            console.print(
                Text(plain(f"Wrote {' and '.join(str(out / name) for name in files)}")), soft_wrap=True
            )
        if ending:
            raise ending
    raise typer.Exit(whole.exit_status)
