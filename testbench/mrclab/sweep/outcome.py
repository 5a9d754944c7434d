"""What comes back from a worker."""

from dataclasses import dataclass, field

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
    files: dict[str, bytes] = field(repr=False)


@dataclass(frozen=True)
class Broken:
    """A point without results. It is never stored, so the next sweep tries it again."""

    message: str
    exit_status: int
    killed: bool = False
    """Its process ended without a word, which need not be the point's fault."""


@dataclass(frozen=True)
class Refused:
    """By a worker whose mrclab is not the sweep's."""

    sources: str
    worker: str = ""


Outcome = Finished | Broken | Refused
