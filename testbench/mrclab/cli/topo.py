"""`mrclab topo`."""

from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli import inputs, streams
from mrclab.cli.root import app, exit_status


@app.command()
def topo(
    scenarios: Annotated[
        list[Path],
        typer.Argument(metavar="SCENARIO...", help="Scenarios or .topo files, to be shown side by side."),
    ],
    overrides: inputs.SetOption = None,
    topo: inputs.TopoOption = None,
    start_unit: inputs.StartUnitOption = None,
    switch: Annotated[str, typer.Option(metavar="NAME", help="Show the routes of this switch.")] = "p0.leaf0",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every route.")] = False,
) -> None:
    """Plan a fabric without simulating it: switches, links, paths, uSIDs and one switch's routes.

    --json prints `version` and a list `fabrics`, each with these keys:

    `name`, `routing`, `nics`, `planes`, `switches`, `links`, `nics_per_leaf`: the file's stem, and totals.

    `hops`, `paths`, `uplink_share`, `link_gbps_per_nic`: the switches on the longest path; the paths between
    the farthest NICs; one uplink's share of a leaf's; the Gb/s of links for each NIC.

    `tiers[]`: `tier`, `switches`; each one's `ports`, `capacity_gbps` and `oversubscription`; the `links`
    that come up to it, and their `link_gbps`.

    `usids`: `block`, `plane_bits`, `kind_bits`, `index_bits`, `ranges[]` and an `example` address; null
    without SRv6.

    `switch`, `routes[]`: `prefix`, `action`, `ports`, and the `neighbours` on those.
    """
    with exit_status():
        import json
        from dataclasses import asdict

        from mrclab.studies.planning.survey import survey
        from mrclab.studies.planning.tables import print_surveys

        surveys = [
            survey(path, inputs.read_source(path, overrides, None, topo, start_unit), switch)
            for path in scenarios
        ]
        console = streams.console()
        if as_json:
            document = {"version": 1, "fabrics": list(map(asdict, surveys))}
            console.out(json.dumps(document, indent=2), highlight=False)
        else:
            print_surveys(console, surveys)
