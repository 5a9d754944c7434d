"""The fabric, plane by plane: a wiring diagram while its links can be told apart, and otherwise matrices."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrc_host.fabric import Tier
from mrclab.report.analysis import views
from mrclab.report.analysis.run import Run
from mrclab.report.html.charts import Chart, Figure, Key, Trace, titled
from mrclab.report.html.colours import EMPTY, GREEN, GREY, INK, ORANGE, RAMP, SCALE, VERMILION
from mrclab.report.html.library import literal

MOST_LINES = 64
"""Of one tier in a diagram."""
MOST_CELLS = 24_000
"""In all matrices together. Beyond that a cell stands for several links, and shows the worst."""
_MUTE = {"hoverinfo": "skip"}
_FOLLOWED = {"meta": "followed", "x": [], "y": [], **_MUTE}
"""The script fills it with the links of the flow that is followed."""


def fabric_figure(run: Run) -> Figure:
    drawing = _Drawing(run)
    topology = run.scenario.topology
    if max(map(topology.links_into, topology.tiers)) <= MOST_LINES:
        charts = [drawing.diagram(plane) for plane in range(topology.planes)]
    else:
        charts = [each for plane in range(topology.planes) for each in drawing.matrices(plane)]
    legend = [Key("load in the busier direction, 0 to 100 % in steps of 10", shape="ramp")]
    legend += [Key("trims, drops or PFC pauses", ORANGE, "dot")] * bool(drawing.congested.any())
    legend += [Key("a fault (simulator)", VERMILION, "cross")] * bool(drawing.faulty.any())
    note = "Load is the mean over the time in which traffic was under way. Point at a link for its figures."
    return Figure("Load and faults on each link", "switches", charts, legend, note, wide=True)


class _Drawing:
    """Its arrays have a value for each link, and not for each direction."""

    def __init__(self, run: Run) -> None:
        self._links = links = run.links
        self._topology = run.scenario.topology
        self._loads, self._destroyed = links.load(run.busy_us), views.destroyed(run)
        self.load = self._loads.reshape(-1, 2).max(axis=1)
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
        return literal("\n".join([*lines, *(f"Fault {name}: {each}" for name, each in faults.items())]))

    def _signs(self, links: NDArray[np.intp], x: NDArray, y: NDArray, size: float) -> Iterator[Trace]:
        for which, marker in (
            (self.congested[links], {"color": ORANGE, "size": size}),
            (self.faulty[links], {"color": VERMILION, "size": 1.3 * size, "symbol": "x"}),
        ):
            marker["line"] = {"color": "#fff", "width": 0.7}
            if which.any():
                yield {"mode": "markers", "x": x[which], "y": y[which], "marker": marker, **_MUTE}

    def diagram(self, plane: int) -> Chart:
        topology, links = self._topology, self._links
        half = topology.planes > 1 and topology.hosts <= 32 and topology.leaves <= 8
        places, nodes = self._nodes(plane, 470 if half else 1020)
        own = np.flatnonzero(links.plane[::2] == plane)
        ends = np.array(
            [[places[links.sender(way)] for way in (2 * link, 2 * link + 1)] for link in own.tolist()]
        )
        cables = np.array([topology.downlinks(tier).cables for tier in topology.tiers])[links.tier[2 * own]]
        aside = np.minimum(0.006, 0.03 / cables) * (links.cable[2 * own] - (cables - 1) / 2)
        x, y = (ends[:, :, 0] + aside[:, None]).round(4), ends[:, :, 1]

        def lines(which: NDArray[np.bool_], **line: Any) -> Trace:
            across, up = ([at for pair in each[which].tolist() for at in (*pair, None)] for each in (x, y))
            return {"x": across, "y": up, "line": line, **_MUTE}

        shades = np.where(self.load[own] > 0, (self.load[own] * len(RAMP)).clip(0, len(RAMP) - 1), -1)
        shades, faulty = np.floor(shades).astype(int), self.faulty[own]
        traces = [_FOLLOWED | {"line": {"color": f"{GREEN}55", "width": 9}}]
        traces += [
            lines((shades == each) & ~faulty, color=RAMP[each] if each >= 0 else EMPTY, width=1.6 + each / 8)
            for each in np.unique(shades[~faulty]).tolist()
        ]
        traces += [lines(faulty, color=VERMILION, dash="5px,3px")] * bool(faulty.any())

        def along(share: float) -> list[NDArray[np.float64]]:
            return [(each @ [1 - share, share]).round(4) for each in (x, y)]

        # Links cross each other in their middles. The library finds only points under the pointer.
        tips = [self._tip(link) for link in own.tolist()]
        unseen = {"mode": "markers", "marker": {"color": "#0000"}, "hoverinfo": "text", "hovertext": tips}
        traces += [dict(zip("xy", along(share), strict=True)) | unseen for share in (0.3, 0.45, 0.7)]
        across, up = along(0.3)
        traces += [*nodes, *self._signs(own, across, up, 9)]

        rows = ["hosts", *("leaves" if tier == Tier.LEAF else f"{tier}s" for tier in topology.tiers)]
        heights = [-0.7, *range(len(topology.tiers))]
        fixed = {"fixedrange": True, "showgrid": False, "zeroline": False, "ticks": ""}
        layout = {
            "xaxis": {"range": [0, 1], "visible": False, **fixed},
            "yaxis": {"range": [-1.05, heights[-1] + 0.2], "tickvals": heights, "ticktext": rows, **fixed},
            **_frame(f"Plane {plane}", left=54, bottom=0),
        }
        height = 50 + (74 if half else 92) * len(topology.tiers)
        where = {"links": {"id": own, "x": x, "y": y}}
        return Chart(f"Plane {plane}", traces, layout, height, half=half, extras=where)

    def _nodes(self, plane: int, width: int) -> tuple[dict[str, tuple[float, float]], list[Trace]]:
        """The place of each, and their traces. `width` is about the pixels that a row has."""
        topology = self._topology
        slots = [
            leaf * topology.hosts_per_leaf + port
            for leaf, port in map(topology.locate, range(topology.hosts))
        ]
        places = {f"h{host}": ((slot + 0.5) / topology.hosts, -0.7) for host, slot in enumerate(slots)}
        mode = "markers+text" if width / topology.hosts >= 14 else "markers"
        rows: list[tuple[list[str], Trace]] = [
            ([*places], {"mode": mode, "marker": {"color": GREY}, "textposition": "bottom center"})
        ]
        for up, tier in enumerate(topology.tiers):
            count = topology.count(tier)
            own = {f"p{plane}.{tier}{index}": ((index + 0.5) / count, up) for index in range(count)}
            box = {"symbol": "square", "color": "#fff", "line": {"color": GREY, "width": 1}}
            marker = box | {"size": min(20, width / count - 2)}
            rows.append(([*own], {"mode": "markers+text", "marker": marker, "textfont": {"color": INK}}))
            places |= own
        return places, [
            {"x": [places[each][0] for each in names], "y": [places[each][1] for each in names]}
            | {"text": [*map(str, range(len(names)))], "hovertext": names, "hoverinfo": "text", **style}
            for names, style in rows
        ]

    def matrices(self, plane: int) -> Iterator[Chart]:
        """One for each tier of links, with a row for each switch and a column for each of its ports."""
        topology, links, tiers = self._topology, self._links, self._topology.tiers
        most = min(64, math.isqrt(MOST_CELLS // (topology.planes * len(tiers))))
        for place, tier in enumerate(tiers):
            own = np.flatnonzero((links.plane[::2] == plane) & (links.tier[::2] == place))
            ways = 2 * own + (place == 0)
            rows, columns = (each - each.min() for each in (links.switch[ways], links.port[ways]))
            dy, dx = (int(each.max()) // most + 1 for each in (rows, columns))
            rows, columns = rows // dy, columns // dx
            shape = int(rows.max()) + 1, int(columns.max()) + 1

            badness = self.load[own] + 2 * self.congested[own] + 4 * self.faulty[own]
            order = np.argsort(-badness, kind="stable")
            worst = order[np.unique((rows * shape[1] + columns)[order], return_index=True)[1]]
            merged = "" if dx * dy == 1 else f"The worst of up to {dx * dy} links:<br>"
            loads, tips = np.full(shape, None), np.full(shape, "", object)
            loads[rows[worst], columns[worst]] = [
                math.floor(1000 * each) / 10 if each else None for each in self.load[own[worst]].tolist()
            ]
            tips[rows[worst], columns[worst]] = [merged + self._tip(each) for each in own[worst].tolist()]

            pitch = min(14, 330 / shape[0])
            size, x, y = max(5, min(pitch, 440 / shape[1]) * 0.7), columns * dx, rows * dy
            cells: Trace = {"type": "heatmap", "z": loads, "dx": dx, "dy": dy, "xgap": 1, "ygap": 1}
            cells |= {"colorscale": SCALE, "zmin": 0, "zmax": 100, "hovertext": tips, "hoverinfo": "text"}
            ring = {"symbol": "square-open", "color": GREEN, "size": size + 3, "line": {"width": 2}}
            traces: list[Trace] = [
                cells | {"hoverongaps": True},
                _FOLLOWED | {"mode": "markers", "marker": ring},
                *self._signs(own[worst], x[worst], y[worst], size),
            ]
            owner = tiers[max(0, place - 1)]
            title = f"Plane {plane}: " + (f"links to the {tier}s" if place else "host links")
            plain = {"showgrid": False, "zeroline": False, "tickformat": "d"}
            across = f"The {owner}'s {'uplink' if place else 'port'}"
            layout = {
                "xaxis": titled(
                    across, range=[-dx / 2, dx * (shape[1] - 0.5)], dtick=_tick(dx, shape[1]), **plain
                ),
                "yaxis": titled(
                    owner.title(), range=[dy * (shape[0] - 0.5), -dy / 2], dtick=_tick(dy, shape[0]), **plain
                ),
                "plot_bgcolor": EMPTY,
                **_frame(title, left=54, bottom=42),
            }
            where = {"links": {"id": own, "x": x, "y": y}}
            yield Chart(title, traces, layout, 70 + max(40, round(pitch * shape[0])), half=True, extras=where)


def _tick(step: int, cells: int) -> int:
    return step << max(0, math.ceil(math.log2(cells / 8)))


def _frame(title: str, *, left: int, bottom: int) -> dict[str, Any]:
    return {
        "title": {"text": title},
        "showlegend": False,
        "margin": {"l": left, "r": 4, "t": 26, "b": bottom},
    }
