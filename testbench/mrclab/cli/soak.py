"""`mrclab soak`."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli import streams
from mrclab.cli.root import INTERRUPTED, app, exit_status
from mrclab.errors import LabError
from mrclab.experiment.options import MAX_THREADS

_MOST = 10**12


@app.command(
    epilog="Exit status: 0, every scenario passed; 1, some did not; 2, bad input; 3, a tool is missing; "
    "4, a fault in mrclab itself; 130, interrupted."
)
def soak(
    seed: Annotated[int, typer.Option(min=0, max=(1 << 64) - 1, metavar="N", help="Of the draw.")] = 1,
    start: Annotated[
        int, typer.Option(min=0, max=_MOST, metavar="N", help="The number of the first scenario.")
    ] = 0,
    count: Annotated[int, typer.Option(min=1, max=_MOST, metavar="N", help="How many to run.")] = 1000,
    jobs: Annotated[
        int | None,
        typer.Option(
            min=1, max=MAX_THREADS, metavar="N", help="Worker processes.", show_default="one a core"
        ),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where failed scenarios go.")] = Path("runs/soak"),
    keep: Annotated[bool, typer.Option("--keep", help="Write those that pass too.")] = False,
) -> None:
    """Run random scenarios that the NIC must survive in good time, and keep a file for each failure."""
    with exit_status():
        from mrclab.build.toolchain import usable_cores
        from mrclab.studies.soak.campaign import Campaign
        from mrclab.studies.soak.page import print_page

        began = time.monotonic()
        campaign = Campaign(seed, range(start, start + count), out, keep=keep)
        try:
            with suppress(KeyboardInterrupt), streams.progress() as shown:
                campaign.run(jobs or usable_cores(), shown)
        except Exception:
            if campaign.done:
                print_page(streams.console(), campaign, time.monotonic() - began)
            raise
        print_page(streams.console(), campaign, time.monotonic() - began)
    if campaign.done < count:
        raise typer.Exit(INTERRUPTED)
    broke = any(trial.broke for trial, _ in campaign.failures)
    raise typer.Exit(LabError.exit_status if broke else 1 if campaign.failures else 0)
