"""A NIC tells of an EV's new state once, for the QP that found it. It holds for the whole peer context."""

import numpy as np
from numpy.typing import NDArray

from mrc_rtl.layouts.registers import EvState
from mrclab.results.recording import Table, joined


def with_shared_states(evs: Table, contexts: NDArray[np.int64]) -> Table:
    """Adds a row without counts for each other connection of the context. `contexts` has that of each."""
    is_shared = np.bincount(contexts)[contexts] > 1
    if not (is_shared.any() and evs["state"].any()):
        return evs
    rows = evs[is_shared[evs["connection"]]]
    keys = contexts[rows["connection"]] << 16 | rows["port"].astype(np.int64) << 8 | rows["path"]
    order = np.argsort(keys, kind="stable")
    rows, keys = rows[order], keys[order]
    is_first = np.diff(keys, prepend=-1) != 0
    changes = rows["state"] != np.where(is_first, EvState.GOOD, np.roll(rows["state"], 1))

    added = []
    for row, key in zip(rows[changes], keys[changes], strict=True):
        same = rows[slice(*np.searchsorted(keys, [key, key + 1]))]
        told = same["connection"][(same["sample"] == row["sample"]) & (same["state"] == row["state"])]
        others = np.setdiff1d(np.flatnonzero(contexts == key >> 16), told)
        added.append(copies := np.zeros(len(others), evs.dtype))
        copies["connection"] = others
        for name in ("sample", "port", "path", "state"):
            copies[name] = row[name]
    whole = joined("evs", [evs, *added])
    return whole[np.argsort(whole["sample"], kind="stable")]
