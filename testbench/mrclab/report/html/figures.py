"""A run's samples, as the figures of its report."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mrc_rtl.layouts.registers import EvState
from mrclab.report.analysis import views
from mrclab.report.analysis.paths import ev_keys
from mrclab.report.analysis.run import Run, Transfer
from mrclab.report.html import charts, svg
from mrclab.report.html.axes import figure
from mrclab.report.html.charts import FULL, Figure, Key, Series, limit_key, styled
from mrclab.report.html.timeline import Timeline
from mrclab.results.recording import Recording, Table
from mrclab.scenario.buffers import queue_policy

MOST_QUEUES = 5
MOST_QPS = 4096
"""With more, every so many are taken for the spread of windows and round trips."""


class Figures:
    def __init__(self, run: Run, recording: Recording) -> None:
        self._run, self._recording = run, recording
        self.timeline = Timeline(run, recording)

    def goodput(self) -> Figure:
        timeline = self.timeline
        series = [
            Series("all hosts", timeline.gbps(np.arange(len(timeline.placed)), timeline.placed), filled=True)
        ]
        picture = charts.over_time(timeline, "Goodput (Gb/s)", series, width=FULL)
        note = "Payload placed in the receivers' memories."
        reposted = any(each.reposted for each in self._run.results.flows)
        note += " A flow that a reconnection flushed was placed in part twice." * reposted
        return Figure("Goodput of all hosts together", "simulator", [picture], note=note, wide=True)

    def planes(self) -> Figure:
        links, ports = self._run.links, self._recording.ports
        ways = links.leaving(ports["switch"], ports["port"])
        planes = np.where(links.switch[ways ^ 1] < 0, links.plane[ways], -1)
        series = [
            Series(f"plane {plane}", self.timeline.gbps(own["sample"], own["rx_bytes"]), *styled(plane))
            for plane in range(self._run.scenario.topology.planes)
            for own in [ports[planes == plane]]
        ]
        picture = charts.over_time(self.timeline, "Frames from hosts (Gb/s)", series)
        return Figure("Traffic into each plane", "switches", [picture], [each.key for each in series])

    def signals(self) -> Iterator[Figure]:
        evs, timeline = self._recording.evs, self.timeline
        series = [
            Series(name, timeline.sums(evs["sample"], evs[key]) / (timeline.ends - timeline.starts), *style)
            for key, name, style in (
                ("marked", "marks echoed", (svg.BLUE, None)),
                ("trimmed", "NACKed", (svg.ORANGE, None)),
                ("lost", "declared lost", (svg.VERMILION, "5 2")),
            )
            if evs[key].any()
        ]
        if series:
            picture = charts.over_time(timeline, "Packets per µs", series)
            legend = [each.key for each in series]
            yield Figure(
                "Marks, trims and losses", "NICs", [picture], legend, "When the senders learned of them."
            )

    def ev_states(self, connections: Sequence[int], title: str, most_rows: int) -> Iterator[Figure]:
        """A row for each plane and path number, whichever QPs have it."""
        everything = self._run.rows("evs", connections)
        if not len(everything):
            return
        numbers, row_of = np.unique(ev_keys(everything) & 0xFFFF, return_inverse=True)
        shape = len(numbers), len(self.timeline)
        column_of = self.timeline.next_columns(everything["sample"])

        def summed(values: NDArray, shown_only: bool = True) -> NDArray[np.int64]:
            weights = values * self.timeline.is_shown(everything["sample"]) if shown_only else values
            totals = np.bincount(row_of * (shape[1] + 1) + column_of, weights, shape[0] * (shape[1] + 1))
            return totals.reshape(shape[0], -1)[:, :-1].astype(np.int64)

        sent, lost = summed(everything["sent"]), summed(everything["lost"])
        bad, denied = (
            summed(_entries(everything, state), False).cumsum(axis=1)
            for state in (EvState.ASSUMED_BAD, EvState.DENIED)
        )
        trouble = lost.sum(axis=1) + bad.any(axis=1) + denied.any(axis=1)
        rows = np.sort(np.argsort(-trouble, kind="stable")[:most_rows])
        most, single = max(1, int(sent.max())), len(connections) == 1
        cells = np.stack([sent, lost, bad, denied], axis=2)[rows].tolist()

        def cell(row: int, column: int) -> tuple[str, str, str | None]:
            packets, losses, bads, denials = cells[row][column]
            words = [f"{packets:,} sent"] + [f"{losses:,} declared lost"] * bool(losses)
            for count, state in ((bads, "assumed bad"), (denials, "denied")):
                words += [state if single else f"{state} by {count:,} of the QPs"] * bool(count)
            fill, state_fill = (
                svg.shade(packets / most),
                svg.VERMILION if bads else svg.GREY if denials else None,
            )
            if state_fill and single:
                return state_fill, ", ".join(words), svg.ORANGE if losses else None
            return fill, ", ".join(words), svg.VERMILION if bads else svg.ORANGE if losses else state_fill

        names = [f"plane {number >> 8} path {number & 0xFF}" for number in numbers[rows].tolist()]
        legend = [Key(f"packets sent, 1 to {most:,}", shape="ramp")]
        for words, colour, counts in (
            ("packets declared lost", svg.ORANGE, lost),
            ("assumed bad", svg.VERMILION, bad),
            ("denied", svg.GREY, denied),
        ):
            legend += [Key(words, colour, "box")] * bool(counts.any())
        note = (
            ""
            if single
            else "A row sums the EVs of all QPs that have its number. A stripe is the state of some of them."
        )
        hops = {
            self._run.scenario.topology.hops(*self._run.ends(each)) == 2 for each in connections[:MOST_QPS]
        }
        note += " QPs within one leaf have only path 0." * (len(hops) > 1)
        if len(rows) < len(numbers):
            note += f" These are {len(rows)} of {len(numbers):,}, among them those with the most trouble."
        yield Figure(title, "NICs", [charts.grid(self.timeline, title, names, cell)], legend, note, wide=True)

    def windows(self, connections: Sequence[int], slowest: Transfer | None = None) -> Iterator[Figure]:
        """And round trips. RoCE has neither."""
        pairs, timeline = self._run.scenario.queue_pairs(), self.timeline
        connections = [each for each in connections if pairs[each // 2].transport.kind != "roce"]
        own = sorted(set(slowest.connections).intersection(connections)) if slowest else []
        taken = connections[:: len(connections) // MOST_QPS + 1]
        rtt = [self._run.results.base_rtt_us]
        for title, label, name, key, limits in (
            ("Congestion window", "Window (kB)", "qps", "window", []),
            ("Round trip", "Round trip (µs)", "evs", "round_trip_ns", rtt),
        ):
            values = self._by_qp(name, key, taken)
            if np.isnan(values).all():
                continue
            with warnings.catch_warnings(
                action="ignore", category=RuntimeWarning
            ):  # of columns without values
                series = [
                    Series(
                        "its QP" if len(values) == 1 else "median of the QPs", np.nanmedian(values, axis=0)
                    )
                ]
                if len(values) > 1:
                    series.insert(
                        0, Series("least to most", np.nanmax(values, axis=0), floor=np.nanmin(values, axis=0))
                    )
                    if slowest and len(own) == 1:
                        series.append(
                            Series(
                                f"slowest: {slowest.result.id}",
                                self._by_qp(name, key, own)[0],
                                svg.VERMILION,
                                "5 2",
                            )
                        )
            picture = charts.over_time(timeline, label, series, limits=limits, idle=None)
            legend = [each.key for each in series if len(series) > 1]
            yield Figure(title, "NICs", [picture], legend + [limit_key("base RTT")] * len(limits))

    def _by_qp(self, name: str, key: str, connections: Sequence[int]) -> NDArray[np.float64]:
        """The mean in each column, in thousands. A QP has none while nothing happens on it."""
        rows, columns = self.timeline.shown(self._run.rows(name, connections))
        told = rows[key] > 0
        cells = (np.searchsorted(connections, rows["connection"]) * len(self.timeline) + columns)[told]
        size = len(connections) * len(self.timeline)
        sums, counts = np.bincount(cells, rows[key][told], size), np.bincount(cells, minlength=size)
        return np.where(counts, sums / counts.clip(1) / 1e3, np.nan).reshape(-1, len(self.timeline))

    def queues(self) -> Iterator[Figure]:
        links, peaks, scenario = self._run.links, views.peak_queues(self._run), self._run.scenario
        deepest = [way for way in np.argsort(-peaks, kind="stable")[:MOST_QUEUES].tolist() if peaks[way]]
        if not deepest:
            return
        rows, columns = self.timeline.shown(self._recording.queues)
        ways, series = links.leaving(rows["switch"], rows["port"]), []
        for place, way in enumerate(deepest):
            depths = np.zeros(len(self.timeline))
            np.maximum.at(depths, columns[ways == way], rows["peak_bytes"][ways == way] / 1e3)
            series.append(Series(links.name(way), depths, *styled(place)))

        policy = queue_policy(scenario.fabric, scenario.topology.tiers[links.tier[deepest[0]]])
        limits = []
        if any(pair.transport.kind != "roce" for pair in scenario.queue_pairs()):
            limits.append(("trimming" if policy.trimming else "dropping", policy.queue_bytes))
            if policy.ecn_last_hop or links.switch[deepest[0] ^ 1] >= 0:
                limits.append(("marking", policy.ecn_min_bytes))
        elif policy.lossless:
            limits.append(("marking", policy.lossless.ecn_min_bytes))
        # A threshold far above all depths would flatten them.
        limits = [(what, size) for what, size in limits if size <= 2 * peaks.max()]
        sizes = [size / 1e3 for _, size in limits]
        picture = charts.over_time(self.timeline, "Peak depth (kB)", series[::-1], width=FULL, limits=sizes)
        legend = [each.key for each in series]
        legend += [limit_key(f"{what} from {figure(size / 1e3)} kB") for what, size in limits]
        note = f"The deepest of the {np.count_nonzero(peaks):,} that were used, all priorities together."
        note += " The thresholds are those of the first." * bool(limits)
        yield Figure("Queue depths", "simulator", [picture], legend, note, wide=True)


def _entries(rows: Table, state: EvState) -> NDArray[np.int64]:
    """For each row of `evs`: 1 if its EV has entered that state, and -1 if it has left it."""
    keys = ev_keys(rows)
    order = np.argsort(keys, kind="stable")
    now = (rows["state"][order] == state).astype(np.int64)
    before = np.roll(now, 1) * (np.diff(keys[order], prepend=-1) == 0)
    changes = np.empty(len(rows), np.int64)
    changes[order] = now - before
    return changes
