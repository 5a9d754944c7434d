"""The samples of a run, and their form in telemetry.npz."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mrclab.errors import InputError

VERSION = 1

Table = NDArray[np.void]
"""A structured array."""


def _columns(**names: str) -> np.dtype[np.void]:
    """Each argument is a NumPy type, and lists the columns that have it."""
    return np.dtype([(name, kind) for kind, columns in names.items() for name in columns.split()])


TABLES = {
    "samples": _columns(i8="start_ns end_ns"),
    "connections": _columns(i4="host qp peer peer_qp pair"),
    "evs": _columns(
        i4="sample connection round_trip_ns", u1="port path state", u2="sent answered marked trimmed lost"
    ),
    "qps": _columns(i4="sample connection active_evs", i8="window retransmits timeouts"),
    "ports": _columns(
        i4="sample switch port", i8="rx_packets rx_bytes tx_packets tx_bytes trimmed ecn_marked queue_drops"
    ),
    "progress": _columns(i4="sample", i8="placed_bytes"),
    "queues": _columns(i4="sample switch port", i8="bytes peak_bytes paused_ns"),
    "mishaps": _columns(i4="connection link first_psn last_psn", u1="down kind", i8="count first_ns last_ns"),
}
SPANS = _columns(i4="host job name", u1="activity", i8="start_ns end_ns")
FROM_DEVICES = ("evs", "qps", "ports")
FROM_SIMULATOR = ("progress", "queues", "mishaps")


class Activity(IntEnum):
    COMPUTE = 0
    COLLECTIVE = 1
    SEND = 2
    RECEIVE = 3


@dataclass(frozen=True, kw_only=True)
class Recording:
    """Times count from the scenario's time 0. A table has no row for what has not changed.

    `switch` and `link` are positions in the topology's `switches` and `links`.
    """

    samples: Table
    """The time that each covers. Between two there may be a gap, in which nothing happened."""
    connections: Table
    """Each end of each QP: hosts and QP numbers, and the position in the scenario's `queue_pairs()`."""

    evs: Table
    """As the sender counts, within the sample. `state` is an `EvState`; a `round_trip_ns` of 0 is none."""
    qps: Table
    """As the NIC has them at the sample's end: the window in bytes, and counts since the start."""
    ports: Table
    """The switches' P4 counters, within the sample."""

    progress: Table
    """Payload in the receivers' memories, since the start. Older files count a collective's by chunks."""
    queues: Table
    """What waits for a switch's port at the sample's end, the most within it, and the time under a pause."""
    mishaps: Table
    """For the whole run: each `Mishap` that a connection's data has met on a link, going up or `down`.

    A switch trims and marks on the link that it sends into, and drops at the end of the link that a packet
    came by.
    """

    spans: Table = field(default_factory=lambda: np.empty(0, SPANS))
    """Each `Activity` that a rank of a job has finished. Those of one rank may overlap."""
    names: NDArray[np.str_] = field(default_factory=lambda: np.empty(0, np.str_))
    """What `job` and `name` of the spans are positions in. Older files have neither."""

    def write(self, path: Path) -> None:
        """As `np.savez_compressed` does, but at the quickest level."""
        arrays = {"version": np.array(VERSION)} | {
            each.name: getattr(self, each.name) for each in fields(self)
        }
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with np.load(path) as file:
                if (version := int(file["version"])) > VERSION:
                    raise InputError(f"{path} is of version {version}, not {VERSION}: upgrade mrclab")
                tables = {name: file[name] for name in TABLES}
                timeline = {name: file[name] for name in ("spans", "names") if "spans" in file}
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}") from None
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            tables = {}
        if {name: each.dtype for name, each in tables.items()} != TABLES or not _is_timeline(**timeline):
            raise InputError(f"{path} is damaged, or is not the telemetry of a run")
        return cls(**tables, **timeline)


def _is_timeline(spans: Table | None = None, names: NDArray[np.str_] | None = None) -> bool:
    if spans is None or names is None:
        return True
    return (
        spans.dtype == SPANS
        and names.dtype.kind == "U"
        and all(spans[column].max(initial=-1) < len(names) for column in ("job", "name"))
    )


def table(name: str, columns: Mapping[str, Any]) -> Table:
    """One of `TABLES`, from arrays. A column may be a single value, and others are ignored."""
    kind = TABLES[name]
    names = kind.names or ()
    rows = np.empty(np.broadcast(*(columns[each] for each in names)).size, kind)
    for each in names:
        rows[each] = columns[each]
    return rows


def directions_of(mishaps: Table) -> NDArray[np.int32]:
    """Twice the link's position, and 1 more for the way down."""
    return 2 * mishaps["link"] + mishaps["down"]


def joined(name: str, parts: Sequence[Table]) -> Table:
    return np.concatenate([np.empty(0, TABLES[name]), *parts])
