"""`mrclab example`."""

from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli import streams
from mrclab.cli.root import app, exit_status
from mrclab.terminal import plain


@app.command()
def example(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A file or a folder of the list, to copy.")
    ] = None,
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the copy goes.")] = Path(),
) -> None:
    """List the examples, or copy one. No file is overwritten.

    An example in a folder comes with that folder. If another file is in the way, nothing is copied.
    """
    with exit_status():
        from rich.text import Text

        from mrclab.cli import examples
        from mrclab.report import tables

        console = streams.console()
        if name is not None:
            for file in examples.copy(name, directory):
                console.out(plain(file), highlight=False)
            return
        table = tables.blank(["Example", "Shows"], [])
        table.columns[0].no_wrap = True
        for row in examples.listing().items():
            table.add_row(*map(Text, row))
        console.print(table)
        console.print(Text("\nCopy one with 'mrclab example NAME [DIR]'."))
