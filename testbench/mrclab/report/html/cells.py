"""The senders' samples, summed for groups of QPs in each column of the timeline."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from mrc_rtl.layouts.registers import EvState
from mrclab.report.analysis.paths import ev_keys
from mrclab.report.html.timeline import Timeline
from mrclab.results.recording import Table

Cells = dict[str, NDArray[np.int64]]
"""Columns of equal length, sorted by the first three: `group`, `ev` and `column`. The rest are sums.

`ev` is 256 times the plane, plus the path.
"""
_KEYS = ("group", "ev", "column")


def summed(rows: Mapping[str, NDArray]) -> Cells:
    group, ev, column = (rows[key].astype(np.int64) for key in _KEYS)
    keys, cell = np.unique(group << 32 | ev << 16 | column, return_inverse=True)
    return {"group": keys >> 32, "ev": keys >> 16 & 0xFFFF, "column": keys & 0xFFFF} | {
        name: np.bincount(cell, values, len(keys)).astype(np.int64)
        for name, values in rows.items()
        if name not in _KEYS
    }


def ev_cells(evs: Table, groups: NDArray[np.integer], timeline: Timeline) -> Cells:
    """`groups` has one for each row. `bad` and `denied` are by how many the QPs in that state have grown."""
    keys = ev_keys(evs)
    order = np.argsort(keys, kind="stable")
    continued = np.diff(keys[order], prepend=-1) == 0

    def entries(state: EvState) -> NDArray[np.int8]:
        now, changes = (evs["state"][order] == state).astype(np.int8), np.empty(len(evs), np.int8)
        changes[order] = now - np.roll(now, 1) * continued
        return changes

    return summed(
        {"group": groups, "ev": keys & 0xFFFF, "column": timeline.column_of[evs["sample"]]}
        | {name: evs[name] for name in ("sent", "marked", "trimmed", "lost")}
        | {"bad": entries(EvState.ASSUMED_BAD), "denied": entries(EvState.DENIED)}
        | {"trips": evs["round_trip_ns"] > 0, "trips_ns": evs["round_trip_ns"]}
    )


def window_cells(qps: Table, groups: NDArray[np.integer], timeline: Timeline) -> Cells:
    return summed(
        {"group": groups, "ev": np.zeros(len(qps)), "column": timeline.column_of[qps["sample"]]}
        | {"windows": qps["window"] > 0, "bytes": qps["window"]}
    )


def only(cells: Cells, which: NDArray[np.bool_]) -> Cells:
    return {name: values[which] for name, values in cells.items()}
