"""`mrclab sweep`."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrclab.cli import inputs
from mrclab.cli.root import app, discard_output, exit_status
from mrclab.errors import InputError, LabError, MissingToolError
from mrclab.options import MAX_THREADS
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
            min=1, max=MAX_THREADS, metavar="N", help="Local ones.", show_default="one for each core"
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
    """Run a grid of settings and seeds on Dask. The same command again runs only what is missing."""
    with exit_status():
        from rich.console import Console
        from rich.text import Text

        from mrclab import progress, report
        from mrclab.build.toolchain import usable_cores
        from mrclab.memory import check_memory
        from mrclab.output import OutputDirectory
        from mrclab.sweep import table
        from mrclab.sweep.grid import VARIANT, Grid

        grid = Grid.parse(vary or (), seeds)
        if not vary and seeds is None:
            raise InputError("there is nothing to sweep. Add --vary transport.mtu=1024,4096 or --seeds 1-5")
        if variant is not None and VARIANT in grid.axes:
            raise InputError("--variant and --vary variant exclude each other")
        if scheduler is not None and (workers or not scheduler.strip()):
            raise InputError("--scheduler takes an address such as tcp://HOST:8786, and no --workers")
        told: set[str] = set()

        def read(varied: Sequence[str], seed: int | None, own_variant: str | None) -> "Scenario":
            source = inputs.read_source(scenario, [*(overrides or ()), *varied], seed, topo, start_unit, told)
            loaded = source.scenario(own_variant or variant)
            if scheduler is None:
                check_memory(loaded)
            return loaded

        points = grid.points(read)
        if not find_spec("distributed"):
            raise MissingToolError(
                "Dask is missing. Install mrclab's extra 'sweep', as `scripts/run sweep` does: "
                "in mrclab's checkout, pip install '.[sweep]'."
            )
        from mrclab.sweep.campaign import Campaign
        from mrclab.sweep.clusters import local_cluster, remote_cluster

        out = out or Path("runs", f"{scenario.stem}-sweep")
        ending: BaseException | None = None
        with (
            OutputDirectory.claim(out, [report.FILE], summary=table.FILE) as directory,
            progress.shown_on(Console(stderr=True, force_interactive=False)) as shown,
        ):
            campaign = Campaign(points, out, shown)
            try:
                if campaign.missing and scheduler:
                    campaign.run(remote_cluster(scheduler, points[0].parcel.sources), wait)
                elif campaign.missing:
                    campaign.run(local_cluster(min(workers or usable_cores(), len(campaign.missing))), wait)
            except (KeyboardInterrupt, LabError) as error:
                # An empty table is not worth the last sweep's.
                if not any(line.result for line in campaign.lines()):
                    raise
                ending = error
            whole = table.SweepTable(grid.axes, campaign.lines())
            report.write_sweep(whole, directory, shown)
            files = directory.publish(whole)
        console = Console()
        console.on_broken_pipe = discard_output  # type: ignore[method-assign]
        whole.print(console)
        console.print(Text(plain(f"Wrote {' and '.join(str(out / name) for name in files)}")), soft_wrap=True)
        if ending:
            raise ending
    raise typer.Exit(whole.exit_status)
