"""What scripts/follow.js needs to follow any flow of a run.

NICs count for a QP, so the samples are kept once for each *group*: the QPs that carry the same flows.
Groups are numbered from that of the slowest flow on, and what does not fit is cut from the end.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrclab.report import tables
from mrclab.report.analysis import views
from mrclab.report.analysis.causes.evidence import MOST_QPS
from mrclab.report.analysis.paths import ev_keys, paths_by_key
from mrclab.report.analysis.run import Run, Transfer
from mrclab.report.html.cells import Cells, ev_cells, only, summed, window_cells
from mrclab.report.html.timeline import Timeline
from mrclab.results import FlowResult
from mrclab.results.recording import Table

MOST_FLOWS = 100_000
MOST_CELLS = 300_000
MOST_ROUTES = 150_000
MOST_MISHAPS = 20_000
MOST_MISHAPS_OF_ONE = 64


def flows_of(run: Run, timeline: Timeline | None) -> dict[str, Any]:
    transfers = run.slowest[:MOST_FLOWS]
    groups = [*{_key(each): each.connections for each in transfers}.values()]
    numbers = {each[0] if each else None: number for number, each in enumerate(groups)}
    rows = [_row(run, each) | {"group": numbers[_key(each)]} for each in transfers]
    data = {"flows": {key: [row[key] for row in rows] for key in rows[0]}, "total": len(run.transfers)}
    if not (timeline and run.recording) or run.blind_spot:
        return data | {"blindSpot": run.blind_spot or "This run has no samples."}

    group_of = np.full(len(run.recording.connections), len(groups))
    for number, connections in enumerate(groups):
        group_of[connections] = number
    evs, qps, mishaps = (
        table[group_of[table["connection"]] < len(groups)]
        for table in (run.recording.evs, run.recording.qps, run.recording.mishaps)
    )
    cells, windows, stride = _coarsened(
        ev_cells(evs, group_of[evs["connection"]], timeline),
        window_cells(qps, group_of[qps["connection"]], timeline),
        len(timeline),
    )
    routes = [*islice(_routes(run, evs, group_of, groups), MOST_ROUTES + 1)]
    mishaps = _most_frequent(mishaps, group_of)
    # A group is there whole or not at all.
    sampled = int(cells["group"][MOST_CELLS:].min(initial=len(groups)))
    routed = routes[-1][0] if len(routes) > MOST_ROUTES else len(groups)
    searched = int(group_of[mishaps["connection"][MOST_MISHAPS:]].min(initial=len(groups)))
    mishaps = mishaps[:MOST_MISHAPS]
    return data | {
        "stride": stride,
        "kept": {"samples": sampled, "routes": routed, "mishaps": searched},
        "evs": only(cells, cells["group"] < sampled),
        "windows": only(windows, windows["group"] < sampled),
        "routes": routes,
        "mishaps": [
            row | {"group": group}
            for row, group in zip(
                views.packets(run, mishaps).rows, group_of[mishaps["connection"]].tolist(), strict=True
            )
        ],
        "mostMishaps": MOST_MISHAPS_OF_ONE,
        "baseRtt": run.results.base_rtt_us,
    }


def _key(transfer: Transfer) -> int | None:
    return transfer.connections[0] if transfer.connections else None


def _row(run: Run, transfer: Transfer) -> dict[str, Any]:
    result, posted = transfer.result, transfer.result.start_us is not None
    pairs = run.scenario.queue_pairs()
    what = getattr(result, "collective", None) or getattr(result, "host", "trace")
    return {
        "id": result.id,
        "what": f"{result.source} > {result.destination}" if isinstance(result, FlowResult) else what,
        "size": tables.size(result.bytes),
        "start": round(transfer.start_us, 3) if posted else None,
        "time": round(transfer.duration_us, 3),
        "slowdown": round(getattr(result, "slowdown", None) or 0, 2),
        "resent": getattr(result, "retransmits", None),
        "timeouts": getattr(result, "timeouts", None),
        "failure": "" if result.ok else result.message or result.status,
        "shared": run.shares_qps(transfer),
        "roce": any(pairs[each // 2].transport.kind == "roce" for each in transfer.connections[:1]),
    }


def _coarsened(evs: Cells, windows: Cells, columns: int) -> tuple[Cells, Cells, int]:
    """Joins neighbouring columns until the cells fit. Also returns how many have become one."""
    stride = 1
    while len(evs["group"]) + len(windows["group"]) > MOST_CELLS and stride < columns:
        evs, windows = (summed(each | {"column": each["column"] // 2}) for each in (evs, windows))
        stride *= 2
    return evs, windows, stride


def _routes(
    run: Run, evs: Table, group_of: NDArray[np.int64], groups: Sequence[Sequence[int]]
) -> Iterator[tuple[int, int, str, list[int]]]:
    """The group, number, switches and links of each EV that was used. Many QPs would cover the fabric."""
    used = np.unique(ev_keys(evs[evs["sent"] > 0]))
    few = np.array([len(each) <= MOST_QPS for each in groups])
    used = used[few[group_of[used >> 16]]]
    for path in paths_by_key(run, used[np.argsort(group_of[used >> 16], kind="stable")].tolist()):
        group, links = int(group_of[path.way.connection]), [each // 2 for each in path.directions]
        yield group, path.ev.port << 8 | path.ev.path, views.through(path.switches), links


def _most_frequent(mishaps: Table, group_of: NDArray[np.int64]) -> Table:
    """By group, and in each the losses first: marks are many, and would crowd them out."""
    groups = group_of[mishaps["connection"]]
    order = np.lexsort((-mishaps["count"], ~np.isin(mishaps["kind"], views.LOSSES), groups))
    places = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return mishaps[order[places < MOST_MISHAPS_OF_ONE]]
