"""`mrclab compare`."""

from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli import inputs, streams
from mrclab.cli.root import INTERRUPTED, app, exit_status
from mrclab.errors import InputError
from mrclab.experiment.options import MAX_THREADS


@app.command(epilog="Exit status: as for run; 1 if any variant failed.")
def compare(
    scenario: inputs.ScenarioArgument,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Results go to DIR/VARIANT, or with --seeds as a sweep's do.",
            show_default="runs/<scenario>, or runs/<scenario>-seeds",
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Run this variant. Repeatable.", show_default="all"),
    ] = None,
    seed: inputs.SeedOption = None,
    seeds: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="Such as 1-5 or 1,4,9: run each variant with each seed, and show the mean and the "
            "sample standard deviation. It takes neither --seed nor --pcap.",
        ),
    ] = None,
    overrides: inputs.SetOption = None,
    topo: inputs.TopoOption = None,
    start_unit: inputs.StartUnitOption = None,
    threads: Annotated[
        int | None,
        typer.Option(
            "--threads",
            "--workers",
            min=1,
            max=MAX_THREADS,
            metavar="N",
            help="Threads of each run; with --seeds, the runs at once. Results do not depend on it.",
        ),
    ] = None,
    pcap: Annotated[bool, typer.Option("--pcap", help="Capture each host's frames in hN.pcapng.")] = False,
) -> None:
    """Run each of a scenario's variants, and show them side by side.

    The table has the times and rates of flows (of all together, with more than 8 entries); the offered load
    and slowdowns of Poisson arrivals; a collective's time and bus bandwidth; the time and GPU idle share of a
    training step or a trace; programs, tenants and recovery from faults; and what became of data packets. An
    entry whose traffic failed has no times or rates.

    --set and the other changes are applied after a variant's own.
    """
    with exit_status():
        from mrclab.cli.sweep import finish, sources_of
        from mrclab.report import comparison
        from mrclab.studies import variants
        from mrclab.studies.sweep.sweep import Sweep

        sources = sources_of(scenario, overrides, topo, start_unit)
        source = sources((), seed)
        names = variants.chosen(source, only or ())
        if seeds is None:
            scenarios, out = variants.checked(source, names), out or Path("runs", scenario.stem)
            with streams.progress() as shown:
                results, page = variants.run_each(scenarios, out, shown, threads, pcap)
            comparison.print_comparison(streams.console(), scenarios, results, out, page)
            complete = all(each.complete for each in results.values())
            status = int(not all(each.ok for each in results.values())) if complete else INTERRUPTED
        else:
            if pcap:
                raise InputError(
                    "--seeds takes no --pcap. Give that to 'mrclab run' with one run's results.json"
                )
            grid, out = variants.over_seeds(names, seed, seeds), out or Path("runs", f"{scenario.stem}-seeds")
            planned = Sweep(grid, sources, workers=threads)
            warning = comparison.workload_warning(variants.checked(sources((), grid.seeds[0]), names))
            with streams.progress(bar=False) as shown:
                swept = planned.run(out, shown)
            swept.table.print_side_by_side(streams.console(), warning)
            finish(swept, out)
            status = swept.table.exit_status
    raise typer.Exit(status)
