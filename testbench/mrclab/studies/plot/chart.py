"""What a chart shows, apart from how it is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Mark(NamedTuple):
    x: float
    y: float | None
    """None is a gap."""
    bar: tuple[float, float] | None = None
    """The ends of its error bar."""
    lack: str = ""
    """Why it is absent, or does not rest on all of its runs."""
    place: str = ""
    """Its x in words."""


@dataclass(frozen=True)
class Series:
    label: str
    style: int
    marks: Sequence[Mark]
    lack: str = ""
    """The same for the whole of it."""


@dataclass(frozen=True)
class Axis:
    label: str
    log: bool = False
    in_bytes: bool = False
    ticks: dict[float, str] = field(default_factory=dict)
    """The values of a varied key, with their names."""
    limits: tuple[float | None, float | None] = (None, None)
    """The user's."""


@dataclass(frozen=True)
class Chart:
    name: str
    """For its file."""
    form: Literal["lines", "bars", "steps"]
    x: Axis
    y: Axis
    series: Sequence[Series]
    caption: str
    """What the marks and bars are, for the author to put into words of their own."""

    def lack(self, mark: Mark) -> str:
        unfit = self.form != "steps" and self.y.log and mark.y is not None and mark.y <= 0
        return ", ".join(filter(None, [mark.lack, "0 is off the log axis" * unfit]))

    @property
    def lacks(self) -> list[str]:
        """A line for everything that a reader would otherwise miss."""
        lines = []
        for each in self.series:
            places = [(mark.place, self.lack(mark)) for mark in each.marks]
            for place, lack in [("", each.lack), *places]:
                if lack:
                    lines.append(
                        f"{' at '.join(filter(None, [each.label, place]))}: {lack}".removeprefix(": ")
                    )
        return lines
