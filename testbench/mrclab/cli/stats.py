"""`mrclab stats`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli import streams
from mrclab.cli.root import app, exit_status
from mrclab.errors import InputError


class By(StrEnum):
    PATH = "path"
    PLANE = "plane"
    LINK = "link"
    FLOW = "flow"


DirectoryArgument = Annotated[Path, typer.Argument(metavar="DIR", help="Where a run wrote its results.")]
HostOption = Annotated[
    str | None, typer.Option("--host", metavar="HOST", help="Only what concerns this host.")
]


@app.command(
    epilog="Without options: the planes, the slowest flows with their likely causes, and the alerts."
)
def stats(
    directory: DirectoryArgument,
    host: HostOption = None,
    by: Annotated[
        By | None,
        typer.Option(
            case_sensitive=False,
            help="Print a row for each path (its switches, state, share, mean round trip and its "
            "sender's counts), plane (the same, and the mean load of the hosts' links), direction"
            " of a link (load, marks, trims, drops, PFC pauses, deepest queue, destroyed packets "
            "and faults), or flow and collective.",
            show_default="path, with --host",
        ),
    ] = None,
    flow: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Follow a flow or a collective to its paths, links and packets."),
    ] = None,
    all_rows: Annotated[
        bool, typer.Option("--all", help="Show every row, and not just the worst 64.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with every row and more keys.")
    ] = False,
) -> None:
    """Show what a run's paths, planes, links and flows did.

    These are the kinds of finding, with their evidence. `*` marks what only the simulator knows.

    `loss`: losses, resends and timeouts; `*` the link and its fault.

    `congestion`: marks and trims; `*` the link.

    `sharing`: traffic of other QPs from its sender or to its receiver at the same time.

    `queueing`: a round trip above the unloaded one; `*` the deepest queue on that path. For RoCE, `*` the
    deepest that it may have met, as where ECMP has given two flows one link.

    `pauses`: PFC pauses on its hosts' links; `*` the time for which a way out of its leaf was paused.

    `faulty_link`: `*` a slow or late link on its paths, or a dead link of one of its hosts.

    `operator`: denied paths, or a drained plane.

    `limit`: its tenant's rate, `transport.window`, too few planes, or being posted late.

    These causes lie in the hosts:

    `nic`: its QPs ran at 70 % or more of the rate that the NIC's window or requests allow, and that is below
    the links'. Keys: `nic.window` or `nic.requests`, unless it is the largest; the entry's `qps`.

    `nic`: the same for the width and clock of the datapath and memory bus; or most of its losses were
    overruns. Keys: `nic.profile`, `nic.clock`.

    `host_memory`: its sender ran at 70 % or more of the rate that the read-ahead allows at that latency.
    Keys: `nic.tx_buffer`, `host.memory_latency`.

    `host_memory`: `*` the memory bus stalled for longer than its spare rate makes up for. Keys:
    `host.memory_stalls`.

    `congestion_control`: for 3 round trips or more, NSCC's window was below 70 % of what fills the links, or
    DCQCN had had a CNP, while no link on its way was 70 % full. Keys: `transport.gain`, `backoff` or `dcqcn`;
    `nic.congestion` for a plug-in.

    `own_qp`: earlier flows of its QP had not ended when it was due. Keys: the entry's `qps`, `depth`, `count`
    or `sizes`; `nic.qps`.

    `way_back`: SACKs were missing, or packets that had not been destroyed were sent again; `*` a fault on the
    reverse path that spared the data. Keys: that fault; `transport.timeout`.

    These are the alerts:

    `unfinished`: a flow or a collective was not delivered and verified.

    `retransmit_rate`: more than 1 % of a host's data packets, and at least 5, were resends.

    `hot_spot`: a port marked, trimmed or dropped more than 5 % of its packets, and at least 5; or PFC paused
    a link.

    `imbalance`: one of a switch's uplinks, or of a host's planes, carried under 50 % or over 150 % of their
    mean, if that is 32 full packets or more. It counts only at a hot spot, unless every QP sprays over all
    paths with `srv6` or `structured`.
    """
    with exit_status():
        from mrclab.report.analysis.stored import read_run
        from mrclab.report.stats import Printer, Stats

        if flow is not None and (host or by):
            raise InputError("--flow takes neither --host nor --by")
        run = read_run(directory)
        if flow is not None:
            found = Stats.of_flow(run, flow)
        elif host is not None or by:
            number = None if host is None else run.scenario.host_number(host, option="--host")
            found = Stats.by(run, by or By.PATH, number)
        else:
            found = Stats.overview(run)
        if as_json:
            print(json.dumps(found.to_data(), indent=2, allow_nan=False))
        else:
            home = directory if directory.is_dir() else directory.parent
            Printer(streams.console(), home, all_rows=all_rows).print(found)
