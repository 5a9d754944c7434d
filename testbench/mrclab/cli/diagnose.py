"""`mrclab diagnose`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from mrclab.cli import inputs, streams
from mrclab.cli.root import app, exit_status
from mrclab.errors import InputError

T = TypeVar("T", int, float)

_TIMES_PS = (0, 10**12)
_TIMEOUTS_PS = (10**6, 8 * 10**9)
"""The NIC's measure of a round trip wraps at 8.39 ms."""


@app.command(
    epilog="Exit status: 0, no link is named; 1, one is; 2, bad input; 3, a tool is missing; "
    "4, a fault in mrclab itself; 130, interrupted."
)
def diagnose(
    scenario: inputs.ScenarioArgument,
    loss: Annotated[
        str,
        typer.Option(
            metavar="SHARE",
            help="The least loss to look for, from 0.1% to 50%. A link that loses this share of its "
            "frames in one direction is cleared by mistake once in 100. Half the loss takes twice"
            " the probes.",
        ),
    ] = "5%",
    load: Annotated[
        str,
        typer.Option(
            metavar="SHARE",
            help="The most that probes take of any link, on average over each round, from 0.01% to 10%.",
        ),
    ] = "1%",
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="When probing starts. A fault that does not hold throughout gets a note.",
            show_default="when the last fault begins",
        ),
    ] = None,
    timeout: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="A later probe is lost, so a link with this much delay is dead.",
            show_default="3 base RTTs and 1,000 NIC cycles",
        ),
    ] = None,
    actions: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write the actions that deny the named links to a new file, to be appended to a scenario.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    seed: inputs.SeedOption = None,
    overrides: inputs.SetOption = None,
    variant: inputs.VariantOption = None,
    topo: inputs.TopoOption = None,
    start_unit: inputs.StartUnitOption = None,
    threads: Annotated[
        int | None,
        typer.Option(
            min=1, max=1024, metavar="N", help="Threads of the simulation. Results do not depend on it."
        ),
    ] = None,
) -> None:
    """Probe every link of a scenario's fabric, and name the dead and lossy ones from the probes alone.

    These are the columns, with their keys in --json:

    State (`state`): `dead` if nothing got through in at least one direction; else `lossy`, or `suspect`.

    Loss (`loss`): an estimate for each frame, over both directions: a one-way loss shows as half. Null for a
    dead link.

    Probes lost (`probes`): `lost` of those `sent` over this link and over no other named one.

    Only up, Only down (`upward`, `downward`): those of them that crossed it in just that direction; up is
    away from the hosts.

    Odds (`log10_odds`): how much likelier the results are than under the best explanation that spares this
    link.

    The JSON lists `named`, `suspects` and `untested`; all others of its `links` are cleared. It also has
    `version`, `actions`, `probes`, `rounds`, `start_us`, `duration_us`, and `busiest_load` from the switches'
    counters.
    """
    with exit_status():
        import json

        from mrc_host.diagnosis.investigation import LOADS, LOSSES
        from mrclab.scenario.units import format_probability, format_time, parse_probability, parse_time
        from mrclab.studies.diagnosis import harness
        from mrclab.studies.diagnosis.verdict import Verdict

        least_loss = _read("--loss", loss, parse_probability, format_probability, LOSSES)
        most_load = _read("--load", load, parse_probability, format_probability, LOADS)
        start_ps, timeout_ps = (
            None if text is None else _read(option, text, parse_time, format_time, limits)
            for option, text, limits in (("--at", at, _TIMES_PS), ("--timeout", timeout, _TIMEOUTS_PS))
        )
        if actions and (actions.exists() or not actions.parent.is_dir()):
            raise InputError(f"--actions: {actions} must be a new file in a directory that exists")
        source = inputs.read_source(scenario, overrides, seed, topo, start_unit)
        loaded = source.checked(harness.probeable, variant)

        with streams.progress() as shown:
            probing = harness.diagnose(
                loaded,
                shown,
                start_ps=start_ps,
                timeout_ps=timeout_ps,
                threads=threads,
                loss=least_loss,
                load=most_load,
            )
        for fault in harness.passing_faults(loaded, probing):
            print(f"note: this fault did not hold all through the probing: {fault}", file=sys.stderr)
        verdict = Verdict(loaded.topology, probing, least_loss)
        console = streams.console()
        if as_json:
            console.out(json.dumps(verdict.document(), indent=2), highlight=False)
        else:
            verdict.show(console)
        if actions:
            try:
                with actions.open("x") as file:
                    file.write(verdict.actions())
            except OSError as error:
                raise InputError(f"--actions: cannot write {actions}: {error.strerror}") from None
    raise typer.Exit(1 if probing.diagnosis.named else 0)


def _read(
    option: str, text: str, parse: Callable[[str], T], form: Callable[[T], str], limits: tuple[T, T]
) -> T:
    from mrclab.scenario.invalid import Invalid

    try:
        value = parse(text)
    except Invalid as error:
        raise InputError(f"{option}: {error}") from None
    if not limits[0] <= value <= limits[1]:
        raise InputError(f"{option}: must be from {form(limits[0])} to {form(limits[1])}, not {form(value)}")
    return value
