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
    """Write the report.html of a stored run.

    Beyond 64 links in a tier, the report draws a plane as matrices. In the largest fabrics a cell shows the
    worst of several links.

    Beyond 600 samples, the report joins neighbours into one step. Zooming does not part them.

    Beyond 4,000 spans of jobs, the report shades each rank by the share of time at each activity. Beyond 64
    ranks, neighbours share a row.

    Beyond 8 jobs, the report has timelines of the first.

    Beyond 24 faults and actions, or 500 periods of one fault, the report marks the first; of periods, from
    where the charts open.

    Beyond 100,000 flows, the report can follow the slowest.

    Beyond 300,000 samples of single flows' EVs and windows, the report gives a followed flow longer steps,
    and at last keeps only the slowest flows'.

    Beyond 150,000 paths in use, or 64 QPs in a transfer, the report marks links only for the slowest flows,
    and none for that transfer.

    Beyond 20,000 rows of lost, trimmed or marked packets, or 64 for a flow's QPs, the report keeps those of
    the slowest flows, and losses first.
    """
    with exit_status():
        from mrclab.report import publish_run

        streams.console().out(plain(f"Wrote {publish_run(directory)}"), highlight=False)
