"""`mrclab rtl`."""

from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli.root import app, exit_status


@app.command()
def rtl(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the three files go.")],
    profile: Annotated[str, typer.Option(metavar="P", help="fpga, 100g, 400g or 800g.")] = "100g",
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="A key of a scenario's nic, as in qps=256. Repeatable."
        ),
    ] = None,
) -> None:
    """Export the NIC as Verilog, with a C header and a page for its registers."""
    with exit_status():
        from mrclab.nic.export.files import write
        from mrclab.nic.plugins import design_of
        from mrclab.scenario.nic import lone_nic

        for path in write(design_of(lone_nic(profile, settings or ())), out):
            print(f"Wrote {path}")
