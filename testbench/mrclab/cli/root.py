"""What all commands share: the application, and the way from an error to an exit status."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from mrclab.cli import streams
from mrclab.errors import LabError, shortages_named
from mrclab.terminal import plain

INTERRUPTED = 130
_FILTERS = ("check", "export")
"""They only print, and perhaps without end, so they stop when their reader does. The others go on."""

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"mrclab {version('mrclab')}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run MRC NICs, written in Amaranth, on a fabric of P4 switches."""
    if context.invoked_subcommand in _FILTERS:
        streams.raise_when_output_fails()


def unwrap_help(group: typer.Typer) -> None:
    """Typer keeps a docstring's line breaks after its first paragraph, which suits no terminal's width."""
    for command in group.registered_commands:
        paragraphs = (command.help or command.callback.__doc__ or "").split("\n\n")
        command.help = "\n\n".join(" ".join(each.split()) for each in paragraphs)
    for child in group.registered_groups:
        assert child.typer_instance
        unwrap_help(child.typer_instance)


def complain(error: LabError) -> int:
    print(f"error: {plain(error)}", file=sys.stderr)
    return error.exit_status


@contextmanager
def exit_status() -> Iterator[None]:
    try:
        with shortages_named():
            yield
    except LabError as error:
        raise typer.Exit(complain(error)) from None
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    except Exception:
        traceback.print_exc()
        print("error: this is a fault in mrclab itself, not in your input", file=sys.stderr)
        raise typer.Exit(LabError.exit_status) from None
