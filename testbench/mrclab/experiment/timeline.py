"""What the ranks of jobs have done when, as the telemetry keeps it."""

from typing import Any

import numpy as np

from mrclab.experiment.workload import Workload
from mrclab.results.recording import SPANS, Activity
from mrclab.scenario.graphs.script import Kind, Names

_ACTIVITIES = np.array([Activity.__members__.get(kind.name, Activity.COMPUTE) for kind in Kind])


def timeline_of(workload: Workload, origin_ns: int) -> dict[str, Any]:
    """The `spans` and `names` of a `Recording`."""
    names = Names()
    of_pytorch = [
        (each.program.host, names[each.program.group.id], names[name], Activity.COLLECTIVE, start_ns, end_ns)
        for each in workload.programs
        for name, start_ns, end_ns in each.account.collectives
    ]
    parts = [np.array(of_pytorch, SPANS)]
    for run in workload.jobs:
        host, name, kind, start_ns, end_ns = np.asarray(run.spans).reshape(-1, 5).T
        used, places = np.unique(name, return_inverse=True)
        parts.append(rows := np.empty(len(host), SPANS))
        rows["host"], rows["job"], rows["activity"] = host, names[run.job.group.id], _ACTIVITIES[kind]
        rows["name"] = np.array([names[run.script.names[each]] for each in used], np.int32)[places]
        rows["start_ns"], rows["end_ns"] = start_ns - origin_ns, end_ns - origin_ns
    return {"spans": np.concatenate(parts), "names": np.array([*names], np.str_)}
