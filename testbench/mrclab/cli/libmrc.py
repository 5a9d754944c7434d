"""`mrclab libmrc`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli import streams
from mrclab.cli.root import app, exit_status
from mrclab.errors import InputError
from mrclab.terminal import plain


@app.command()
def libmrc(
    headers: Annotated[
        Path, typer.Argument(metavar="HEADERS", help="The folder with your copy of OCP's mrc.h.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where lib_mrc.so goes.")] = Path(),
) -> None:
    """Build lib_mrc.so, which gives programs OCP's mrc.h and mrc_ctl.h on the simulated NICs."""
    with exit_status():
        from mrclab.programs.build import MRC_LIBRARY, is_our_mrc_library, mrc_library

        target = out / MRC_LIBRARY
        try:
            if target.exists() and not is_our_mrc_library(target):
                raise InputError(
                    f"{target} is in the way: mrclab did not build it. Move it, or choose another --out."
                )
            with streams.progress() as shown:
                built = mrc_library(headers.absolute(), shown.building)
            out.mkdir(parents=True, exist_ok=True)
            shutil.copy(built, target)
        except OSError as error:
            raise InputError(f"Cannot write {target}: {error.strerror}") from None
        print(plain(f"Wrote {target}"))
