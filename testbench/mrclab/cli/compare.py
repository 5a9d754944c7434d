"""`mrclab compare`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli import inputs, streams
from mrclab.cli.root import INTERRUPTED, app, exit_status
from mrclab.errors import InputError
from mrclab.experiment.options import MAX_THREADS, RunOptions


@app.command(epilog="Exit status: as for run; 1 if any variant failed.")
def compare(
    scenario: inputs.ScenarioArgument,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Results go to DIR/VARIANT.", show_default="runs/<scenario>"),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Run this variant. Repeatable.", show_default="all"),
    ] = None,
    seed: inputs.SeedOption = None,
    overrides: inputs.SetOption = None,
    topo: inputs.TopoOption = None,
    start_unit: inputs.StartUnitOption = None,
    threads: Annotated[
        int | None, typer.Option(min=1, max=MAX_THREADS, metavar="N", help="Results do not depend on it.")
    ] = None,
    pcap: Annotated[bool, typer.Option("--pcap", help="Capture each host's frames in hN.pcapng.")] = False,
) -> None:
    """Run each of a scenario's variants, and show them side by side."""
    with exit_status():
        from mrclab import report
        from mrclab.api import runs as api
        from mrclab.api.memory import check_memory
        from mrclab.report import comparison
        from mrclab.report.analysis.run import Run
        from mrclab.results import names
        from mrclab.results.output import OutputDirectory

        source = inputs.read_source(scenario, overrides, seed, topo, start_unit)
        scenarios = {name: source.scenario(name) for name in only or source.variants()}
        if not scenarios:
            raise InputError(
                f"{scenario}: there is nothing to compare. Add a section such as "
                "'variants: {plain: {}, small: {transport.mtu: 1024}}'"
            )
        for each in scenarios.values():
            check_memory(each)
        out = out or Path("runs", scenario.stem)
        results = {}
        options = {name: RunOptions(out=out / name, threads=threads, pcap=pcap) for name in scenarios}
        with ExitStack() as stack:
            directories = {name: stack.enter_context(api.claimed(each)) for name, each in options.items()}
            common = stack.enter_context(OutputDirectory.claim(out, summary=names.REPORT))
            shown = stack.enter_context(streams.progress())
            for place, (name, directory) in enumerate(directories.items(), start=1):
                shown.say(f"Variant {name}, {place} of {len(scenarios)}")
                results[name], _ = api.run_in(directory, scenarios[name], options[name], shown)
                if not results[name].complete:
                    break
            runs = {name: Run(scenarios[name], each) for name, each in results.items()}
            page = report.publish_comparison(runs, common, shown)
        console = streams.console()
        comparison.print_comparison(console, scenarios, results, out, page)
    if not all(each.complete for each in results.values()):
        raise typer.Exit(INTERRUPTED)
    raise typer.Exit(0 if all(each.ok for each in results.values()) else 1)
