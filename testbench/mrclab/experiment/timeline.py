"""What the ranks of jobs have done when, as the telemetry keeps it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mrclab.experiment.jobs import JobRun
from mrclab.results.recording import SPANS


def timeline_of(jobs: Sequence[JobRun], origin_ns: int) -> dict[str, Any]:
    """The `spans` and `names` of a `Recording`."""
    names: dict[str, int] = {}
    rows = [
        (
            host,
            names.setdefault(run.job.group.id, len(names)),
            names.setdefault(name, len(names)),
            activity,
            start - origin_ns,
            end - origin_ns,
        )
        for run in jobs
        for host, name, activity, start, end in run.spans
    ]
    return {"spans": np.array(rows, SPANS), "names": np.array(list(names), np.str_)}
