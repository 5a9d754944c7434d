"""`mrclab wireshark`."""

from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli.root import app, exit_status
from mrclab.errors import InputError
from mrclab.terminal import plain

DISSECTOR = Path(__file__).parent.parent / "packets" / "mrc.lua"
_PLUGINS = "~/.local/lib/wireshark/plugins"


@app.command(epilog='To use it once: wireshark -X "lua_script:$(mrclab wireshark --path)" FILE')
def wireshark(
    path: Annotated[bool, typer.Option("--path", help="Print its path instead.")] = False,
    install: Annotated[
        bool, typer.Option("--install", help=f"Copy it to {_PLUGINS}. No other file is overwritten.")
    ] = False,
) -> None:
    """Print Wireshark's dissector for MRC, or install it."""
    with exit_status():
        if path and install:
            raise InputError("give --path or --install, and not both")
        if install:
            print(plain(_install(Path(_PLUGINS).expanduser() / DISSECTOR.name)))
        elif path:
            print(DISSECTOR)
        else:
            print(DISSECTOR.read_text(), end="")


def _install(target: Path) -> str:
    from mrclab.results.output import write_whole

    content = DISSECTOR.read_bytes()
    try:
        if target.is_file() and target.read_bytes() == content:
            return f"{target} is up to date."
        if target.exists() or target.is_symlink():
            raise InputError(
                f"{target} is in the way: it is another version, or has been changed. "
                "Remove it, and install again."
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        write_whole(target, content)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}") from None
    return f"Wrote {target}. Wireshark loads it when it next starts."
