"""`mrclab report`."""

from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli import streams
from mrclab.cli.root import app, exit_status
from mrclab.terminal import plain


@app.command()
def report(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Where a run has its results.")],
) -> None:
    """Write the report.html of a stored run."""
    with exit_status():
        from mrclab.report import publish_run

        streams.console().out(plain(f"Wrote {publish_run(directory)}"), highlight=False)
