"""`mrclab rtl`."""

from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli.root import app, exit_status


@app.command()
def rtl(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")],
    profile: Annotated[str, typer.Option(metavar="P", help="fpga, 100g, 400g or 800g.")] = "100g",
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="A key of a scenario's nic, as in qps=256. Repeatable."
        ),
    ] = None,
) -> None:
    """Export the NIC as SystemVerilog, with constraints, a C header and a page for its registers."""
    with exit_status():
        from mrclab.nic.export.files import MODULES, write
        from mrclab.nic.plugins import design_of
        from mrclab.scenario.nic import lone_nic

        nic = lone_nic(profile, settings or ())
        paths = write(design_of(nic), nic.clock_hz, out)
        beside = [path for path in paths if path.parent == out]
        for path in beside:
            print(f"Wrote {path}")
        print(f"Wrote {len(paths) - len(beside)} files in {out / MODULES}")
