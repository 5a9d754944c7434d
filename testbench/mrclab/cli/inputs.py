"""The arguments of every command that takes a scenario, and the way from them to one."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrclab.experiment.options import StartUnit
from mrclab.terminal import plain

if TYPE_CHECKING:
    from mrclab.scenario.loader import Source

ScenarioArgument = Annotated[
    Path,
    typer.Argument(
        metavar="SCENARIO",
        help="A YAML or JSON file, a run's results.json, htsim's .cm or .tm, or a CSV or ns-3 list of flows.",
    ),
]
TopoOption = Annotated[
    Path | None,
    typer.Option(
        "--topo", metavar="FILE", help="Take the fabric from htsim's or ns-3's topology, or a scenario."
    ),
]
StartUnitOption = Annotated[
    StartUnit | None,
    typer.Option("--start-unit", help="Of the start times in a .cm or .csv that name none."),
]
SeedOption = Annotated[int | None, typer.Option("--seed", metavar="N", help="Replace the scenario's seed.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Replace a key, as in fabric.planes=2. Repeatable."),
]
VariantOption = Annotated[
    str | None, typer.Option("--variant", metavar="NAME", help="Apply one of the scenario's variants.")
]


def read_source(
    path: Path,
    overrides: Sequence[str] | None,
    seed: int | None,
    topo: Path | None,
    start_unit: StartUnit | None,
    told: set[str] | None = None,
    *,
    run_programs: bool = False,
) -> "Source":
    """What the files hold and mrclab does not use is told on standard error, unless it is in `told`."""
    from mrclab.scenario.loader import Source

    lines = set() if told is None else told

    def note(line: str) -> None:
        if line not in lines:
            lines.add(line)
            print(f"note: {plain(line)}", file=sys.stderr)

    return Source.read(
        path, overrides or (), seed, topo=topo, start_unit=start_unit, note=note, run_programs=run_programs
    )
