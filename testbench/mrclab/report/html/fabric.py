"""The fabric, plane by plane: a wiring diagram while its links can be told apart, and otherwise matrices."""

import math
from collections.abc import Iterator

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from mrc_host.fabric import Tier
from mrclab.report.analysis import views
from mrclab.report.analysis.run import Run
from mrclab.report.html import svg
from mrclab.report.html.charts import FULL, HALF, Figure, Key
from mrclab.report.html.svg import short, tag, text

MOST_LINES = 64
"""Of one tier in a diagram."""
MOST_CELLS = 24_000
"""In all matrices together. Beyond that a cell stands for several links, and shows the worst."""


def fabric_figure(run: Run) -> Figure:
    drawing = _Drawing(run)
    topology = run.scenario.topology
    small = max(map(topology.links_into, topology.tiers)) <= MOST_LINES
    pictures = [(drawing.diagram if small else drawing.matrices)(plane) for plane in range(topology.planes)]
    legend = [Key(f"load in the busier direction, 0 to {drawing.most:.0%}", shape="ramp")]
    legend += [Key("trims, drops or PFC pauses", svg.ORANGE, "dot")] * bool(drawing.congested.any())
    legend += [Key("a fault (simulator)", svg.VERMILION, "cross")] * bool(drawing.faulty.any())
    note = "Load is the mean over the time in which traffic was under way. Point at a link for its figures."
    return Figure("Load and faults on each link", "switches", pictures, legend, note, wide=True)


class _Drawing:
    """Its arrays have a value for each link, and not for each direction."""

    def __init__(self, run: Run) -> None:
        self._links = links = run.links
        self._topology = run.scenario.topology
        self._loads, self._destroyed = links.load(run.busy_us), views.destroyed(run)
        self.load = self._loads.reshape(-1, 2).max(axis=1)
        self.most = math.ceil(100 * min(1, self.load.max()) - 1e-9) / 100 or 1
        signs = links.counts["trimmed"] + links.counts["dropped"] + links.counts["pauses"]
        self.congested = signs[::2] + signs[1::2] > 0
        self.faulty = np.zeros(len(self.load), bool)
        self.faulty[np.array([*links.faults], int) // 2] = True
        self._counts = {key: links.counts[key].tolist() for key in ("marked", "trimmed", "dropped", "pauses")}
        self._counts["destroyed (simulator)"] = self._destroyed.tolist()

    def _tip(self, link: int) -> str:
        lines = []
        for way in (2 * link, 2 * link + 1):
            counts = (f", {each[way]:,} {key}" for key, each in self._counts.items() if each[way])
            lines.append(f"{self._links.name(way)}: {self._loads[way]:.0%}{''.join(counts)}")
        faults = {
            each.id: each for way in (2 * link, 2 * link + 1) for each in self._links.faults.get(way, ())
        }
        return "\n".join([*lines, *(f"Fault {name}: {each}" for name, each in faults.items())])

    def _signs(self, link: int, x: float, y: float, size: float, tip: str | None = None) -> Iterator[Markup]:
        if self.congested[link]:
            yield tag(
                "circle",
                cx=x,
                cy=y,
                r=size * (1.5 if self.faulty[link] else 0.9),
                class_="hot",
                tip=tip,
            )
        if self.faulty[link]:
            side = short(2 * size)
            cross = f"M{short(x - size)} {short(y - size)}l{side} {side}m0 -{side}l-{side} {side}"
            strokes = (
                tag("path", d=cross, stroke=colour, stroke_width=size * width)
                for colour, width in (("#fff", 1.1), (svg.VERMILION, 0.55))
            )
            yield tag("g", *strokes, stroke_linecap="round", tip=tip)

    def _of(self, plane: int, tier: int) -> NDArray[np.intp]:
        return np.flatnonzero((self._links.plane[::2] == plane) & (self._links.tier[::2] == tier))

    def diagram(self, plane: int) -> Markup:
        topology, links = self._topology, self._links
        width = FULL if topology.planes == 1 or topology.hosts > 32 or topology.leaves > 8 else HALF
        left, rise = 50, 74 if width == HALF else 92
        bottom = 40 + rise * (len(topology.tiers) - 1) + 50
        rows = {"h": (topology.hosts, bottom)}
        rows |= {
            tier: (topology.count(tier), bottom - 50 - rise * up) for up, tier in enumerate(topology.tiers)
        }
        places, nodes = {}, []
        for kind, (count, y) in rows.items():
            pitch = (width - left) / count
            nodes.append(text(0, y + 4, {"h": "hosts", Tier.LEAF: "leaves"}.get(kind, f"{kind}s")))
            for index in range(count):
                if kind == "h":
                    leaf, port = topology.locate(index)
                    name, x = f"h{index}", left + pitch * (leaf * topology.hosts_per_leaf + port + 0.5)
                    nodes.append(tag("circle", cx=x, cy=y, r=3, fill=svg.GREY, tip=name))
                    nodes += [text(x, y + 16, str(index), "middle")] * (pitch >= 14)
                else:
                    name, x, half = (
                        f"p{plane}.{kind}{index}",
                        left + pitch * (index + 0.5),
                        min(15, pitch / 2 - 1),
                    )
                    box = tag("rect", x=x - half, y=y - 9, width=2 * half, height=18, rx=3, class_="node")
                    nodes.append(
                        tag("g", box, text(x, y + 4, str(index), "middle", class_="label"), tip=name)
                    )
                places[name] = x, y

        lines = []
        signs: list[Markup] = []
        own = np.flatnonzero(links.plane[::2] == plane)
        for link in own[np.argsort(self.load[own], kind="stable")].tolist():
            (x0, y0), (x1, y1) = places[links.sender(2 * link)], places[links.receiver(2 * link)]
            cables = topology.downlinks(topology.tiers[links.tier[2 * link]]).cables
            aside = min(4, 22 / cables) * (links.cable[2 * link] - (cables - 1) / 2)
            x0, x1, y0, y1 = x0 + aside, x1 + aside, y0 - (9 if links.tier[2 * link] else 0), y1 + 9
            share = min(1, self.load[link] / self.most)
            style = {"stroke": svg.shade(share) if share else "#dde2e7", "stroke_width": 1 + 1.6 * share}
            if self.faulty[link]:
                style |= {"stroke": svg.VERMILION, "stroke_dasharray": "5 3"}
            lines.append(tag("line", x1=x0, y1=y0, x2=x1, y2=y1, tip=self._tip(link), **style))
            # Links cross each other in their middles.
            along = 0.3 if links.tier[2 * link] else 0.45
            signs += self._signs(link, x0 + along * (x1 - x0), y0 + along * (y1 - y0), 4, self._tip(link))
        heading = text(0, 14, f"Plane {plane}", class_="heading")
        return svg.picture(width, bottom + 26, f"Plane {plane}", [heading, *lines, *nodes, *signs])

    def matrices(self, plane: int) -> Markup:
        """One for each tier of links, with a row for each switch and a column for each of its ports."""
        topology, links, tiers = self._topology, self._links, self._topology.tiers
        width = FULL if topology.planes == 1 or len(tiers) == 3 else HALF
        room = width // len(tiers)
        most = min(64, math.isqrt(MOST_CELLS // (topology.planes * len(tiers))))
        parts, bottom = [text(0, 14, f"Plane {plane}", class_="heading")], 0.0
        signs: list[Markup] = []
        for place, tier in enumerate(tiers):
            own = self._of(plane, place)
            ways = 2 * own + (place == 0)
            rows, columns = (each - each.min() for each in (links.switch[ways], links.port[ways]))
            row_step, column_step = (int(each.max()) // most + 1 for each in (rows, columns))
            rows, columns = rows // row_step, columns // column_step
            height, across = int(rows.max()) + 1, int(columns.max()) + 1
            dx, dy = min(22, (room - 62) / across), min(14, (room - 62) / height)
            left, top = place * room + 46, 58

            owner = tiers[max(0, place - 1)]
            what = (
                "Host links: the leaf's port" if place == 0 else f"Links to the {tier}s: the {owner}'s uplink"
            )
            parts.append(text(left, 35, what, class_="label"))
            turned = f"translate({left - 34} {short(top + dy * height / 2)}) rotate(-90)"
            parts.append(text(0, 0, owner.title(), "middle", transform=turned, class_="label"))
            for row in range(0, height, 2 ** max(0, math.ceil(math.log2(14 / dy)))):
                parts.append(text(left - 4, top + dy * (row + 0.5) + 3.5, str(row * row_step), "end"))
            for column in range(0, across, 2 ** max(0, math.ceil(math.log2(22 / dx)))):
                parts.append(text(left + dx * (column + 0.5), top - 5, str(column * column_step), "middle"))

            badness = self.load[own] + 2 * self.congested[own] + 4 * self.faulty[own]
            order = np.argsort(-badness, kind="stable")
            worst = order[np.unique((rows * across + columns)[order], return_index=True)[1]]
            merged = (
                "" if row_step * column_step == 1 else f"The worst of up to {row_step * column_step} links:\n"
            )
            for link, row, column in zip(
                *(each[worst].tolist() for each in (own, rows, columns)), strict=True
            ):
                x, y, fill = left + dx * column, top + dy * row, svg.shade(self.load[link] / self.most)
                tip = merged + self._tip(link)
                parts.append(tag("rect", x=x, y=y, width=dx - 0.6, height=dy - 0.6, fill=fill, tip=tip))
                signs += self._signs(link, x + dx / 2, y + dy / 2, max(2, min(dx, dy) / 3))
            bottom = max(bottom, top + dy * height)
        # The cells below the signs have the tips.
        parts.append(tag("g", *signs, pointer_events="none"))
        return svg.picture(width, bottom + 10, f"Plane {plane}", parts)
