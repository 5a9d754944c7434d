"""Every table of one run, with numbers as numbers: for `mrclab export` and for Python."""

import csv
import io
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any, NamedTuple, TextIO

from mrc_rtl.config import MAX_MESSAGE_BYTES
from mrclab.errors import InputError
from mrclab.experiment.statistics import percentiles
from mrclab.report import tables
from mrclab.report.analysis import series, views
from mrclab.report.analysis.run import Run
from mrclab.report.comparison import MOST_ENTRIES
from mrclab.results import (
    CollectiveResult,
    FaultResult,
    FlowResult,
    ProgramResult,
    TraceResult,
    TrainingResult,
)
from mrclab.results.recording import Activity

STATISTICS = ("mean", "p50", "p95", "p99", "max")
SAMPLED = ("evs", "qps", "ports", "queues", "progress", "mishaps")
_RECORDS: dict[str, Any] = {
    "collectives": CollectiveResult,
    "training": TrainingResult,
    "traces": TraceResult,
    "programs": ProgramResult,
    "faults": FaultResult,
}
NAMES = ("flows", "slowdowns", *_RECORDS, "steps", "spans", *SAMPLED)
BY_HOST = ("flows", "programs", "spans", *SAMPLED)

_SIZE_CLASSES = (10**4, 10**5, 10**6, MAX_MESSAGE_BYTES)
"""Those of results.json."""
_SAMPLED_WORDS = {
    "host",
    "peer",
    "entry",
    "state",
    "switch",
    "to",
    "what",
    "link",
    "capture",
    "filter",
    "faults",
}


class Listing(NamedTuple):
    columns: Sequence[str]
    rows: Iterable[Sequence[Any]]

    def write_csv(self, file: TextIO) -> None:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(series.inert, self.columns))
        writer.writerows(map(series.inert, row) for row in self.rows)


def listing(run: Run, name: str, host: str | None = None) -> Listing:
    """One of `NAMES`. Whatever is wrong is raised here, and not among the rows."""
    number = None if host is None else run.scenario.host_number(host, option="--host")
    if name in _RECORDS:
        return _records(run, name, number)
    if name in SAMPLED:
        return _sampled(run, name, number)
    if name == "steps":
        steps = ((job.id, *step) for job in run.results.training for step in enumerate(job.step_times_us))
        return Listing(["id", "step", "time_us"], steps)
    if name == "slowdowns":
        return Listing(["entry", "up_to_bytes", "flows", "failed", *STATISTICS], _slowdowns(run))
    return _flows(run, number) if name == "flows" else _spans(run, number)


def measured_flows(run: Run) -> Iterator[tuple[str, FlowResult]]:
    """Those that distributions are taken over, each with the id of its entry."""
    for flow, result in zip(run.scenario.flows(), run.results.flows, strict=True):
        if not result.warm_up:
            yield flow.group.id, result


def text_in(cell: str) -> str:
    """Undoes `series.inert`."""
    return cell[1:] if series.inert(cell[1:]) == cell else cell


def number_in(cell: str) -> float | None:
    return None if not cell else int(cell) if cell.lstrip("-").isdigit() else float(cell)


def _flows(run: Run, host: int | None) -> Listing:
    transfers = [each for each in run.transfers if host in (None, *each.hosts)]
    sheet = views.by_flow(transfers)
    rows = (
        [
            *(row[each.key] for each in sheet.columns),
            transfer.planned.group.id,
            int(getattr(transfer.result, "warm_up", False)),
        ]
        for row, transfer in zip(sheet.rows, transfers, strict=True)
    )
    return Listing(
        [*(series.SIMULATOR * each.simulator + each.key for each in sheet.columns), "entry", "warm_up"], rows
    )


def _slowdowns(run: Run) -> Iterator[Sequence[Any]]:
    """The entries are those of a comparison. Each has a row for all its flows, and one for each class."""
    measured, arrivals = list(measured_flows(run)), {each.id for each in run.results.arrivals}
    together = len({entry for entry, _ in measured} - arrivals) > MOST_ENTRIES
    entries: dict[str, dict[int | None, list[float | None]]] = {}
    for entry, flow in measured:
        name = "Flows" if together and entry not in arrivals else entry
        classes = entries.setdefault(name, {limit: [] for limit in (None, *_SIZE_CLASSES)})
        for limit in (None, _SIZE_CLASSES[bisect_left(_SIZE_CLASSES[:-1], flow.bytes)]):
            classes[limit].append(flow.slowdown)
    for name, classes in entries.items():
        for limit, own in classes.items():
            known = [each for each in own if each is not None]
            found = percentiles(known) if known else None
            if own:
                yield (
                    name,
                    limit,
                    len(own),
                    len(own) - len(known),
                    *(getattr(found, key, None) for key in STATISTICS),
                )


def _records(run: Run, name: str, host: int | None) -> Listing:
    keys = [each.name for each in fields(_RECORDS[name]) if each.name != "step_times_us"]
    timed = "finish_us" in keys
    rows = (
        [*(getattr(each, key) for key in keys), *([_rounded(tables.duration(each))] if timed else [])]
        for each in getattr(run.results, name)
        if host is None or each.host == f"h{host}"
    )
    return Listing([*keys, *["time_us"] * timed], rows)


def _rounded(time_us: float | None) -> float | None:
    return time_us and round(time_us, 6)


def _spans(run: Run, host: int | None) -> Listing:
    if not run.recording:
        raise InputError(f"{run.blind_spot} It has no spans.")
    spans, names = run.recording.spans, run.recording.names.tolist()
    own = spans if host is None else spans[spans["host"] == host]
    rows = (
        (names[job], f"h{rank}", Activity(activity).name.lower(), names[name], start / 1e3, end / 1e3)
        for rank, job, name, activity, start, end in own.tolist()
    )
    return Listing(["job", "host", "activity", "name", "start_us", "end_us"], rows)


def _sampled(run: Run, name: str, host: int | None) -> Listing:
    series.write_csv(run, name, host, text := io.StringIO())
    text.seek(0)
    columns = next(lines := csv.reader(text))
    readers = [
        text_in if each.removeprefix(series.SIMULATOR) in _SAMPLED_WORDS else number_in for each in columns
    ]
    return Listing(
        columns, ([read(cell) for read, cell in zip(readers, line, strict=True)] for line in lines)
    )
