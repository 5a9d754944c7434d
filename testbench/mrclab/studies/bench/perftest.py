"""Writes between two hosts, in the columns of perftest's ib_write_bw and ib_write_lat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median, pstdev
from typing import Any, ClassVar

import numpy as np

from mrclab.experiment.statistics import nearest_rank
from mrclab.results import Results
from mrclab.scenario import Scenario
from mrclab.studies.bench.sweep import fabric_in_words

_RULE = "-" * 87


@dataclass(frozen=True, kw_only=True)
class _WriteTest:
    TITLE: ClassVar[str]
    COLUMNS: ClassVar[tuple[str, ...]]

    source: str
    destination: str | None
    """None is the last host."""
    iterations: int
    """On each QP."""
    qps: int = 1
    depth: int = 1

    def traffic(self, empty: Scenario, size: int) -> list[dict[str, Any]]:
        ends = {"from": self.source, "to": self.destination or f"h{empty.topology.hosts - 1}"}
        entry = ends | {"size": size, "count": self.iterations, "depth": self.depth, "regions": "shared"}
        return [entry] * self.qps

    def header(self, scenario: Scenario) -> Iterator[str]:
        flow = scenario.flows()[0]
        yield from (_RULE, f"{'':20}RDMA_Write {self.TITLE} Test", f" {fabric_in_words(scenario)}")
        yield f" Hosts           : h{flow.source} to h{flow.destination}"
        yield from (f" Number of qps   : {self.qps}", f" TX depth        : {self.depth}", _RULE)
        yield self._line(self.COLUMNS)

    def row(self, results: Results) -> str:
        figures = self._figures(results) if results.ok else ["N/A"] * (len(self.COLUMNS) - 2)
        return self._line([results.flows[0].bytes, len(results.flows), *figures])

    def footer(self, runs: Sequence[Results]) -> Iterator[str]:
        yield _RULE

    def _figures(self, results: Results) -> list[str]:
        raise NotImplementedError

    def _line(self, cells: Sequence[object]) -> str:
        widths = (max(len(column), 8) + 3 for column in self.COLUMNS)
        return " " + "".join(f"{cell:<{width}}" for cell, width in zip(cells, widths, strict=True)).rstrip()


class WriteBandwidth(_WriteTest):
    TITLE = "BW"
    COLUMNS = ("#bytes", "#iterations", "BW peak[Gb/sec]", "BW average[Gb/sec]", "MsgRate[Mpps]")

    def _figures(self, results: Results) -> list[str]:
        """A rate is that of a run of messages, from the post of the first to the completion of the last."""
        posts = sorted(flow.start_us or 0 for flow in results.flows)
        ends = sorted(flow.finish_us or 0 for flow in results.flows)
        average = len(ends) / (ends[-1] - posts[0])
        # Of the messages that were posted at one time, only the first can start the best run.
        firsts = [0, *(index for index, (a, b) in enumerate(pairwise(posts), start=1) if b > a)]
        times = np.array(ends)
        peak = max(
            (np.arange(1, len(ends) - first + 1) / (times[first:] - posts[first])).max() for first in firsts
        )
        gigabits = results.flows[0].bytes * 8e-3
        return [f"{peak * gigabits:.2f}", f"{average * gigabits:.2f}", f"{average:.6f}"]


class WriteLatency(_WriteTest):
    TITLE = "Latency"
    COLUMNS = (
        "#bytes",
        "#iterations",
        "t_min[usec]",
        "t_max[usec]",
        "t_typical[usec]",
        "t_avg[usec]",
        "t_stdev[usec]",
        "99% percentile[usec]",
        "99.9% percentile[usec]",
    )

    def _figures(self, results: Results) -> list[str]:
        """One way, from the post to the last byte in memory: what half a ping-pong estimates."""
        times = sorted((flow.delivered_us or 0) - (flow.start_us or 0) for flow in results.flows)
        middle = (median(times), fmean(times), pstdev(times))
        tail = (nearest_rank(times, 990), nearest_rank(times, 999))
        return [f"{each:.2f}" for each in (times[0], times[-1], *middle, *tail)]
