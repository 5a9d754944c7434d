"""Collectives, in the columns of nccl-tests."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from statistics import fmean
from typing import Any

from mrc_host.collectives import Collective
from mrclab.errors import InputError
from mrclab.results import Results
from mrclab.scenario import Scenario
from mrclab.scenario.graphs.calls import ELEMENT_BYTES
from mrclab.scenario.phases import IN_BLOCKS
from mrclab.studies.bench.sweep import fabric_in_words

_COLUMNS = (
    ("size", "(B)", 12),
    ("count", "(elements)", 12),
    ("type", "", 8),
    ("redop", "", 6),
    ("root", "", 6),
    ("time", "(us)", 9),
    ("algbw", "(GB/s)", 6),
    ("busbw", "(GB/s)", 6),
    ("#wrong", "", 6),
)
_REDUCING = (Collective.ALL_REDUCE, Collective.REDUCE_SCATTER)


@dataclass(frozen=True, kw_only=True)
class CollectiveTest:
    collective: Collective
    ranks: int | None
    hosts: Sequence[str] | None
    algorithm: str | None
    chunk_bytes: int | None
    qps: int
    iterations: int
    warmup: int

    def traffic(self, empty: Scenario, size: int) -> list[dict[str, Any]]:
        if self.ranks and self.ranks > empty.topology.hosts:
            raise InputError(
                f"--ranks: the fabric has {empty.topology.hosts} hosts, not {self.ranks}. "
                "Grow it, as with --set fabric.leaves=4"
            )
        return [
            {
                "collective": self.collective,
                "size": size,
                "ranks": self.hosts or [f"h{host}" for host in across_leaves(empty)[: self.ranks]],
                "algorithm": self.algorithm,
                "chunk": self.chunk_bytes,
                "qps": self.qps,
                "count": self.warmup + self.iterations,
            }
        ]

    def header(self, scenario: Scenario) -> Iterator[str]:
        (job,) = scenario.jobs()
        how = f" ({job.work.listed[0].algorithm})" if self.collective is Collective.ALL_REDUCE else ""
        yield f"# {fabric_in_words(scenario)}"
        yield (
            f"# {self.collective}{how}  nRanks {len(job.hosts)}  QPs per peer {self.qps}  "
            f"warmup iters: {self.warmup}  iters: {self.iterations}"
        )
        yield f"# Ranks on {' '.join(f'h{host}' for host in job.hosts[:16])}{' ...' * (len(job.hosts) > 16)}"
        yield "#"
        for line in (0, 1):
            yield "#" + _line([column[line] for column in _COLUMNS])[1:]

    def row(self, results: Results) -> str:
        first = results.collectives[0]
        count = first.bytes // ELEMENT_BYTES // (first.ranks if self.collective in IN_BLOCKS else 1)
        redop = "sum" if self.collective in _REDUCING else "none"
        root = 0 if self.collective is Collective.BROADCAST else -1
        figures = [f"{each:.2f}" for each in self._measured(results) or ()] or ["N/A"] * 3
        wrong = sum(each.wrong for each in results.collectives)
        return _line(
            [first.bytes, count, "float", redop, root, *figures, wrong if wrong or results.ok else "N/A"]
        )

    def footer(self, runs: Sequence[Results]) -> Iterator[str]:
        wrong = sum(each.wrong for run in runs for each in run.collectives)
        yield f"# Out of bounds values : {wrong} {'OK' if all(run.ok for run in runs) else 'FAILED'}"
        if measured := list(filter(None, map(self._measured, runs))):
            yield f"# Avg bus bandwidth    : {fmean(busbw for _, _, busbw in measured):.4f}"

    def _measured(self, results: Results) -> tuple[float, float, float] | None:
        """The time of one iteration, and both bandwidths."""
        if not results.ok:
            return None
        first, last = results.collectives[0], results.collectives[-1]
        began_us = results.collectives[self.warmup].start_us
        time_us = ((last.finish_us or 0) - (began_us or 0)) / self.iterations
        algbw = first.bytes / time_us / 1000 if time_us else 0
        return time_us, algbw, algbw * self.collective.bus_factor(first.ranks)


def across_leaves(scenario: Scenario) -> list[int]:
    """All hosts, one from each leaf in turn, so that neighbours meet through the spines."""
    leaves = defaultdict(list)
    for host in range(scenario.topology.hosts):
        leaves[scenario.topology.locate(host)[0]].append(host)
    return [host for host in chain.from_iterable(zip_longest(*leaves.values())) if host is not None]


def _line(cells: Sequence[object]) -> str:
    return "  ".join(f"{cell:>{width}}" for cell, (_, _, width) in zip(cells, _COLUMNS, strict=True)).rstrip()
