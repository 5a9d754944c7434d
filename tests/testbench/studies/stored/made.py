"""Studies of given figures and flows, which need no simulation."""

import json
from pathlib import Path

from typer.testing import CliRunner

from mrclab.cli import app
from mrclab.results import FlowResult, Results, RunInfo, Totals
from mrclab.scenario import parse

RELEASED = Path(__file__).parents[3] / "release" / "stored"
FABRIC = {"planes": 1, "leaves": 2, "hosts_per_leaf": 2}


def command(*arguments):
    return CliRunner().invoke(app, [str(each) for each in arguments], env={"COLUMNS": "100"})


def sweep_of(directory, keys, lines, figure="a.time_us"):
    """Each line has its keys, seed, status and figure."""
    rows = [f"{keys},seed,status,{figure},directory,message,version"]
    rows += [f"{line},{'points/gone' * ('ok' in line or 'failed' in line)},,1" for line in lines]
    (directory / "sweep.csv").write_text("\n".join(rows) + "\n")
    return directory


def results_of(flows, more=(), **fields):
    """Each flow is a size and a slowdown, which is None if it failed."""
    traffic = [{"id": f"f{n}", "from": "h0", "to": "h2", "size": size} for n, (size, _) in enumerate(flows)]
    scenario = parse(json.loads(json.dumps({"fabric": FABRIC, "traffic": traffic, **dict(more)})))
    made = tuple(
        FlowResult(
            id=f"f{n}",
            source="h0",
            destination="h2",
            bytes=size,
            status="ok" if slowdown else "qp_error",
            verified=bool(slowdown),
            start_us=1.0,
            finish_us=slowdown and 1 + 10 * slowdown,
            slowdown=slowdown,
        )
        for n, (size, slowdown) in enumerate(flows)
    )
    info = RunInfo(backend="native", switch="embedded", build_s=0, wall_s=1, setup_s=0)
    return Results(
        scenario=scenario.to_data(), base_rtt_us=9, flows=made, totals=Totals(), run=info, **fields
    )


def run_of(directory, *arguments, **fields):
    directory.mkdir(parents=True, exist_ok=True)
    results_of(*arguments, **fields).write(directory / "results.json")
    return directory
