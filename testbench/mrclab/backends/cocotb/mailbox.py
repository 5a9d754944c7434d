"""The files through which a run and its simulator talk."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mrclab.experiment.engine import Stopwatch
from mrclab.experiment.options import RunOptions
from mrclab.results.output import write_whole
from mrclab.scenario import Scenario

Slot = Literal["job", "progress", "outcome"]
"""They hold a `Job`, the arguments of `Progress.running`, and `Results` or a `LabError`."""


@dataclass(frozen=True)
class Job:
    scenario: Scenario
    options: RunOptions
    stopwatch: Stopwatch
    digest: str
    """Of the NIC that the simulator was built from."""


class Mailbox:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def put(self, slot: Slot, value: object) -> None:
        """A reader finds the old value or the new one, never a part."""
        write_whole(self._directory / slot, pickle.dumps(value))

    def get(self, slot: Slot) -> Any:
        """None until something has been put there."""
        path = self._directory / slot
        return pickle.loads(path.read_bytes()) if path.exists() else None
