"""A run's samples, as the figures of its report."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mrclab.report import tables
from mrclab.report.analysis import views
from mrclab.report.analysis.run import Run
from mrclab.report.html.cells import ev_cells, only
from mrclab.report.html.charts import Chart, Figure, Key, level, over_time, spread, steps, styled
from mrclab.report.html.colours import BLUE, GREY, ORANGE, VERMILION
from mrclab.report.html.timeline import Timeline
from mrclab.results.recording import Recording
from mrclab.scenario.buffers import queue_policy

MOST_QUEUES = 5
MOST_PATHS = 64
MOST_QPS = 2048
"""With more, every so many are taken for the spread of windows and round trips."""
EV_KEYS = {
    "sent": Key("packets sent per µs, from few to most", shape="ramp"),
    "lost": Key("packets declared lost", ORANGE, "box"),
    "bad": Key("assumed bad", VERMILION, "box"),
    "denied": Key("denied", GREY, "box"),
}


class Figures:
    def __init__(self, run: Run, recording: Recording, timeline: Timeline) -> None:
        self._run, self._recording, self._timeline = run, recording, timeline
        self._senders = run.senders()

    def goodput(self) -> Figure:
        gbps = 8e-3 * self._timeline.per_us(self._timeline.placed)
        chart = over_time("Goodput (Gb/s)", [steps("all hosts", gbps, fill="tozeroy", fillcolor="#0072b222")])
        note = "Payload placed in the receivers' memories."
        reposted = any(each.reposted for each in self._run.results.flows)
        note += " A flow that a reconnection flushed was placed in part twice." * reposted
        return Figure("Goodput of all hosts together", "simulator", [chart], note=note, wide=True)

    def planes(self) -> Figure:
        links, ports, timeline = self._run.links, self._recording.ports, self._timeline
        ways = links.leaving(ports["switch"], ports["port"])
        planes = np.where(links.switch[ways ^ 1] < 0, links.plane[ways], -1)
        traces = [
            steps(f"plane {plane}", 8e-3 * timeline.per_us(sums), styled(plane))
            for plane in range(self._run.scenario.topology.planes)
            for sums in [timeline.sums(ports["sample"], ports["rx_bytes"] * (planes == plane))]
        ]
        return Figure("Traffic into each plane", "switches", [over_time("Frames from hosts (Gb/s)", traces)])

    def signals(self) -> Iterator[Figure]:
        evs, timeline = self._recording.evs, self._timeline
        traces = [
            steps(name, timeline.per_us(timeline.sums(evs["sample"], evs[key])), line, showlegend=True)
            for key, name, line in (
                ("marked", "marks echoed", {"color": BLUE}),
                ("trimmed", "NACKed", {"color": ORANGE}),
                ("lost", "declared lost", {"color": VERMILION}),
            )
            if evs[key].any()
        ]
        if traces:
            chart = over_time("Packets per µs", traces)
            yield Figure("Marks, trims and losses", "NICs", [chart], note="When the senders learned of them.")

    def ev_states(self) -> Iterator[Figure]:
        """A row for each plane and path number, whichever QPs have it."""
        evs, topology = self._run.rows("evs", self._senders), self._run.scenario.topology
        if not len(evs):
            return
        cells = ev_cells(evs, np.zeros(len(evs), int), self._timeline)
        numbers, row_of = np.unique(cells["ev"], return_inverse=True)
        trouble = np.bincount(row_of, cells["lost"] + abs(cells["bad"]) + abs(cells["denied"]))
        shown = np.argsort(-trouble, kind="stable")[:MOST_PATHS]
        drawn = only({key: cells[key] for key in ("ev", "column", *EV_KEYS)}, np.isin(row_of, shown))

        note = "A row sums the EVs of all QPs that have its number. A stripe is the state of some of them."
        hops = {topology.hops(*self._run.ends(each)) == 2 for each in self._senders[:MOST_QPS]}
        note += " QPs within one leaf have only path 0." * (len(hops) > 1)
        if len(shown) < len(numbers):
            note += f" These are {len(shown)} of {len(numbers):,}, among them those with the most trouble."
        chart = Chart("EV states over time", [], {}, timed=True, extras={"evs": drawn})
        legend = [key for name, key in EV_KEYS.items() if cells[name].any()]
        yield Figure("EV states", "NICs", [chart], legend, note, wide=True)

    def windows(self) -> Iterator[Figure]:
        """And round trips. RoCE has neither."""
        pairs = self._run.scenario.queue_pairs()
        connections = [each for each in self._senders if pairs[each // 2].transport.kind != "roce"]
        taken = connections[:: len(connections) // MOST_QPS + 1]
        rtt = [level("base RTT", self._run.results.base_rtt_us)]
        for title, label, name, key, levels in (
            ("Congestion window", "Window (kB)", "qps", "window", []),
            ("Round trip", "Round trip (µs)", "evs", "round_trip_ns", rtt),
        ):
            values = self._by_qp(name, key, taken)
            if not np.isnan(values).all():
                traces = spread("median QP", values) if len(values) > 1 else [steps("the QP", values[0])]
                yield Figure(title, "NICs", [over_time(label, traces + levels)])

    def _by_qp(self, name: str, key: str, connections: Sequence[int]) -> NDArray[np.float64]:
        """The mean in each column, in thousands. A QP has none while nothing happens on it."""
        rows, width = self._run.rows(name, connections), len(self._timeline)
        rows = rows[rows[key] > 0]
        cells = np.searchsorted(connections, rows["connection"]) * width
        cells += self._timeline.column_of[rows["sample"]]
        size = len(connections) * width
        sums, counts = np.bincount(cells, rows[key], size), np.bincount(cells, minlength=size)
        return np.where(counts, sums / counts.clip(1) / 1e3, np.nan).reshape(-1, width)

    def queues(self) -> Iterator[Figure]:
        links, peaks, scenario = self._run.links, views.peak_queues(self._run), self._run.scenario
        deepest = [way for way in np.argsort(-peaks, kind="stable")[:MOST_QUEUES].tolist() if peaks[way]]
        if not deepest:
            return
        rows = self._recording.queues
        ways, columns = links.leaving(rows["switch"], rows["port"]), self._timeline.column_of[rows["sample"]]
        traces = []
        for place, way in enumerate(deepest):
            depths = np.zeros(len(self._timeline))
            np.maximum.at(depths, columns[ways == way], rows["peak_bytes"][ways == way] / 1e3)
            traces.append(steps(links.name(way), depths, styled(place), showlegend=True))

        policy = queue_policy(scenario.fabric, scenario.topology.tiers[links.tier[deepest[0]]])
        limits = []
        if any(pair.transport.kind != "roce" for pair in scenario.queue_pairs()):
            limits.append(("trimming" if policy.trimming else "dropping", policy.queue_bytes, "dash"))
            if policy.ecn_last_hop or links.switch[deepest[0] ^ 1] >= 0:
                limits.append(("marking", policy.ecn_min_bytes, "dot"))
        elif policy.lossless:
            limits.append(("marking", policy.lossless.ecn_min_bytes, "dot"))
        # A threshold far above all depths would flatten them.
        levels = [
            level(f"{what} from {tables.size(size)}", size / 1e3, dash)
            for what, size, dash in limits
            if size <= 2 * peaks.max()
        ]
        note = f"The deepest of the {np.count_nonzero(peaks):,} that were used, all priorities together."
        note += " The thresholds are those of the first." * bool(levels)
        chart = over_time("Peak depth (kB)", traces + levels)
        yield Figure("Queue depths", "simulator", [chart], note=note, wide=True)
