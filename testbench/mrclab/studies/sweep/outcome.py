"""What comes back from a worker."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mrclab.results import Results
from mrclab.studies.sweep.parcel import Parcel

CHANGED = "mrclab's sources have changed since this sweep began"

Figures = list[tuple[str, str, int | float | None]]
"""What each is of, what it is, and its value, as `mrclab compare` has them."""


@dataclass(frozen=True)
class Finding:
    """Of a point that ran to its end."""

    ok: bool
    reasons: list[str]
    figures: Figures


@dataclass(frozen=True)
class Finished:
    finding: Finding
    results: Results = field(repr=False)
    files: dict[str, bytes] = field(repr=False)
    """The others of a run."""
    remarks: list[str]
    """What a run would have told the user, such as why some of those are missing."""


@dataclass(frozen=True)
class Broken:
    """A point without results. It is never stored, so the next sweep tries it again."""

    message: str
    exit_status: int


@dataclass(frozen=True)
class Refused:
    """By a worker whose mrclab is not the sweep's."""

    sources: str
    worker: str = ""


Outcome = Finished | Broken | Refused
Keep = Callable[[Parcel, Finished | Broken], None]
