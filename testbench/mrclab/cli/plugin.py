"""`mrclab plugin`."""

from enum import StrEnum
from typing import Annotated

import typer

from mrclab.cli.root import app, exit_status
from mrclab.errors import InputError

plugin = typer.Typer(no_args_is_help=True, help="Work on your own path selector or congestion controller.")
app.add_typer(plugin, name="plugin")


class Kind(StrEnum):
    SELECTOR = "selector"
    CONGESTION = "congestion"


@plugin.command(epilog="Exit status: 0, every check passed; 1, one failed; 2, the block cannot be loaded.")
def test(
    kind: Annotated[Kind, typer.Argument(help="Its key under a scenario's nic.")],
    source: Annotated[str, typer.Argument(help="file.py:Class or file.v:module. Its code is run.")],
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="One of its parameters. Repeatable."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the random requests.")] = 1,
) -> None:
    """Run a block alone on the benches that mrclab's own must pass."""
    with exit_status():
        from mrclab.nic import plugins
        from mrclab.nic.plugins import benches
        from mrclab.scenario.invalid import Invalid
        from mrclab.scenario.overrides import apply_override
        from mrclab.scenario.schema.plugins import parse_location, parse_parameters

        given: dict[str, object] = {}
        for setting in settings or ():
            apply_override(given, setting, under=f"{kind}_parameters")
        try:
            block = plugins.load(kind, parse_location(source), dict(parse_parameters(given)), benches.CONFIG)
        except Invalid as error:
            raise InputError(str(error)) from None
        passed = True
        for verdict in benches.run(kind, block, seed):
            print(f"{'ok' if verdict.passed else 'FAILED':6}  {verdict.check}: {verdict.detail}", flush=True)
            passed &= verdict.passed
    raise typer.Exit(0 if passed else 1)
