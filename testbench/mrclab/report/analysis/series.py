"""The tables of a run as CSV, with names and times in place of the recording's indices."""

import csv
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import numpy as np

from mrc_rtl.layouts.registers import EvState
from mrclab.errors import InputError
from mrclab.report.analysis import views
from mrclab.report.analysis.paths import since_start
from mrclab.report.analysis.run import Run
from mrclab.report.analysis.sheets import Sheet
from mrclab.results.recording import FROM_SIMULATOR, TABLES, Table

SIMULATOR = "sim_"
_ROWS_AT_ONCE = 1 << 16
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(run: Run, name: str, host: int | None, file: TextIO) -> None:
    """`flows`, or a table of the recording. `host` keeps what it sends, or the ports that face it."""
    if name == "flows":
        rows = _of_sheet(views.by_flow(each for each in run.transfers if host in (None, *each.hosts)))
    else:
        if run.blind_spot and (not run.recording or name in ("evs", "qps")):
            raise InputError(f"{run.blind_spot} It has only 'flows' and 'prometheus' to export.")
        table = _table(run, name, host)
        rows = _of_sheet(views.packets(run, table)) if name == "mishaps" else _of_series(run, name, table)
    csv.writer(file, lineterminator="\n").writerows(rows)


def inert(value: Any) -> Any:
    """A spreadsheet would take some text for a formula, unless an apostrophe comes first."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _table(run: Run, name: str, host: int | None) -> Table:
    rows: Table = getattr(run.recording, name)
    if "connection" in (TABLES[name].names or ()):
        rows = run.rows(name, run.senders(host))
        for key in ("retransmits", "timeouts") if name == "qps" else ():
            rows[key] = since_start(rows, key)
        return rows
    if host is None:
        return rows
    if name == "progress":
        raise InputError("--host: progress is counted only for all hosts together")
    return rows[np.isin(run.links.leaving(rows["switch"], rows["port"]) ^ 1, run.links.of_host(host))]


def _of_sheet(sheet: Sheet) -> Iterator[Sequence[Any]]:
    yield [SIMULATOR * each.simulator + each.key for each in sheet.columns]
    for row in sheet.rows:
        yield [inert(row[each.key]) for each in sheet.columns]


def _of_series(run: Run, name: str, table: Table) -> Iterator[Sequence[Any]]:
    assert run.recording
    samples, ends, names = run.recording.samples, run.recording.connections, TABLES[name].names or ()
    prefix = SIMULATOR * (name in FROM_SIMULATOR)
    hosts = np.array([f"h{host}" for host in range(run.scenario.topology.hosts)], object)
    entries = np.array([inert(pair.group.id) for pair in run.scenario.queue_pairs()], object)
    states = np.array([each.name.lower() for each in EvState], object)
    nodes = np.array([run.links.sender(way) for way in range(len(run.links))] * ("switch" in names), object)

    def columns(rows: Table) -> dict[str, Any]:
        made = {f"{key}_us": samples[f"{key}_ns"][rows["sample"]] / 1e3 for key in ("start", "end")}
        if "connection" in names:
            own = ends[rows["connection"]]
            made |= {"host": hosts[own["host"]], "qp": own["qp"], "peer": hosts[own["peer"]]}
            made["entry"] = entries[own["pair"]]
        if "switch" in names:
            ways = run.links.leaving(rows["switch"], rows["port"])
            made |= {"switch": nodes[ways], "port": rows["port"], "to": nodes[ways ^ 1]}
        if name == "evs":
            made |= {"plane": rows["port"], "path": rows["path"], "state": states[rows["state"]]}
            made["round_trip_us"] = np.where(
                rows["round_trip_ns"], (rows["round_trip_ns"] / 1e3).astype(object), ""
            )
        if name == "qps":
            made["window_bytes"] = rows["window"]
        used = {"sample", "connection", "switch", "port", "path", "state", "round_trip_ns", "window"}
        return made | {prefix + key: rows[key] for key in names if key not in used}

    yield list(columns(table[:0]))
    for first in range(0, len(table), _ROWS_AT_ONCE):
        made = columns(table[first : first + _ROWS_AT_ONCE])
        yield from zip(*(each.tolist() for each in made.values()), strict=True)
