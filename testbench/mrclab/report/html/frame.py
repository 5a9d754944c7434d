"""The axes of a chart, and the marks of faults and actions on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from markupsafe import Markup

from mrclab.report.html import svg
from mrclab.report.html.axes import Axis, figure
from mrclab.report.html.svg import short, tag, text
from mrclab.report.html.timeline import Event


@dataclass
class Frame:
    """A plotting area with its axis below."""

    axis: Axis
    width: int
    height: float
    left: int = 70
    top: int = 24
    parts: list[Markup] = field(default_factory=list)

    @property
    def right(self) -> int:
        return self.width - 18

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def x(self, value: float) -> float:
        return self.left + (self.right - self.left) * self.axis.place(value)

    def rule(self, y: float, style: str) -> None:
        self.parts.append(tag("path", d=f"M{self.left} {short(y)}H{self.right}", class_=style))

    def vertical(self, axis: Axis) -> Callable[[float], float]:
        def y(value: float) -> float:
            return self.bottom - self.height * axis.place(value)

        for tick in axis.ticks(5):
            self.rule(y(tick), "grid")
            self.parts.append(text(self.left - 7, y(tick) + 4, figure(tick), "end"))
        turned = f"translate(13 {short(self.top + self.height / 2)}) rotate(-90)"
        self.parts.append(text(0, 0, axis.label, "middle", transform=turned, class_="label"))
        return y

    def mark(self, events: Sequence[Event]) -> None:
        free = 0.0
        for event in (each for each in events if self.axis.shows(each.at_us)):
            x, style = self.x(event.at_us), "fault" if event.is_fault else "action"
            line = f"M{short(x)} {self.top - 7}V{short(self.bottom)}"
            if event.until_us:
                line += f"M{short(x)} {self.top - 4}H{short(self.x(event.until_us))}"
                line += f"V{short(self.bottom)}" * self.axis.shows(event.until_us)
            # Marks that fall together stand side by side.
            place = max(x - 7, free)
            free = place + 7 * len(event.mark) + 4
            label = text(place, self.top - 11, event.mark) if place < min(x + 60, self.right) else ""
            self.parts.append(tag("g", tag("path", d=line), label, tip=event.words, class_=style))

    def picture(self, label: str) -> Markup:
        self.rule(self.bottom, "axis")
        ticks = self.axis.ticks(self.width // 70)
        for tick in ticks:
            self.parts.append(tag("path", d=f"M{short(self.x(tick))} {short(self.bottom)}v4", class_="axis"))
        free = -np.inf
        for tick in ticks:
            words = f"{tick:,.6f}".rstrip("0").rstrip(".")
            if self.x(tick) - 3.3 * len(words) > free:
                self.parts.append(text(self.x(tick), self.bottom + 17, words, "middle"))
                free = self.x(tick) + 3.3 * len(words) + 8
        for (_, high), (low, _) in pairwise(self.axis.spans):
            x, width = self.x(high), self.x(low) - self.x(high)
            tip = f"{figure(high)} to {figure(low)} µs is left out"
            self.parts.append(
                tag("rect", x=x, y=self.top - 1, width=width, height=self.height + 2, fill="#fff", tip=tip)
            )
            self.parts.append(text(x + width / 2, self.bottom + 4, "//", "middle", class_="label"))
        self.parts.append(
            text((self.left + self.right) / 2, self.bottom + 35, self.axis.label, "middle", class_="label")
        )
        return svg.picture(self.width, self.bottom + 41, label, self.parts)
