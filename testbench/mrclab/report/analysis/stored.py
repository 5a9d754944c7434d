"""Reads a run back from its directory."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from mrclab import scenario
from mrclab.errors import InputError
from mrclab.report.analysis.run import Run
from mrclab.results import VERSION, Results, names
from mrclab.results.recording import Recording


def read_run(directory: Path) -> Run:
    """`directory` may also be the results.json in it."""
    path = directory if directory.is_file() else directory / names.RESULTS
    try:
        data = json.loads(path.read_bytes())
        if data["version"] > VERSION:
            raise InputError(f"{path} is of version {data['version']}, not {VERSION}: upgrade mrclab")
        sampled = path.with_name(names.TELEMETRY)
        results = _results(data, Recording.read(sampled) if sampled.exists() else None)
    except FileNotFoundError:
        inner = sorted(each.parent for each in directory.glob(f"*/{names.RESULTS}"))
        hint = f"name one of the runs in it, such as {inner[0]}" if inner else "name the --out of a run"
        raise InputError(f"There is no {path}: {hint}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f"{path} is damaged, or is not the results of a run; name the --out of one"
        ) from None
    try:
        run = Run(scenario.parse(results.scenario), results)
    except InputError as error:
        raise InputError(f"{path}: scenario: {error}") from None
    _check(run, path)
    return run


def _results(data: dict[str, Any], sampled: Recording | None) -> Results:
    kinds = get_type_hints(Results, localns={"Recording": Recording})
    data["flows"] = [flow | {"source": flow["from"], "destination": flow["to"]} for flow in data["flows"]]
    names = [each.name for each in fields(Results) if each.name in data and each.name != "recording"]
    return Results(
        **{name: TypeAdapter(kinds[name]).validate_python(data[name]) for name in names}, recording=sampled
    )


def _check(run: Run, path: Path) -> None:
    if [each.id for each in run.results.flows] != [each.id for each in run.scenario.flows()]:
        raise InputError(f"{path} is damaged: its flows are not those of its scenario")
    if run.recording:
        ends = [[pair.source, pair.destination] for pair in run.scenario.queue_pairs()]
        topology, sampled = run.scenario.topology, run.recording
        if (
            sampled.connections["host"].reshape(-1, 2).tolist() != ends
            or sampled.queues["switch"].max(initial=0) >= len(topology.switches)
            or sampled.mishaps["link"].max(initial=0) >= len(topology.links)
        ):
            raise InputError(f"{path.with_name(names.TELEMETRY)} is not from the same run as {path}")
