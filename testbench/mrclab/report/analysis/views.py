"""A run by path, plane, link and flow, and the packets to which something happened."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mrclab.kernel.reports import Mishap
from mrclab.report import tables
from mrclab.report.analysis.blame import faults_behind, ids_behind
from mrclab.report.analysis.paths import COUNTS, Path, paths_of
from mrclab.report.analysis.run import Run, Transfer
from mrclab.report.analysis.sheets import Column, Row, Sheet, words
from mrclab.results import FlowResult, ProgramResult, TraceResult
from mrclab.results.names import CAPTURE
from mrclab.results.recording import Table, directions_of, joined

LOSSES = (Mishap.LOST, Mishap.CORRUPTED, Mishap.DROPPED, Mishap.OVERRUN)

_KINDS: dict[type, str] = {FlowResult: "flow", ProgramResult: "program", TraceResult: "trace"}
_NIC_COLUMNS = (
    Column("sent", "Sent"),
    Column("share", "Share", tables.share),
    Column("round_trip_us", "RTT us"),
    Column("answered"),
    # What a sender has learned is not what happened, so these have other names than the run's totals.
    Column("marked", "Echoed"),
    Column("trimmed", "NACKed"),
    Column("lost", "Declared lost"),
)
_FAULTS = words("faults", "Faults", lambda ids: ", ".join(ids) or "-", simulator=True)


def _fault_columns(rows: Sequence[Row]) -> list[Column]:
    """Where packets were destroyed beside a fault that is not to blame, people see who is."""
    apart = any(each["destroyed"] and {*each["destroyed_by"]} != {*each["faults"]} for each in rows)
    return [replace(_FAULTS, key="destroyed_by", title="By" if apart else None), _FAULTS]


def _destroyed_rows(run: Run) -> Table:
    rows = run.recording.mishaps if run.recording else joined("mishaps", [])
    return rows[np.isin(rows["kind"], LOSSES)]


def through(switches: Sequence[str | None]) -> str:
    return " ".join(each.partition(".")[2] if each else "?" for each in switches)


def by_path(run: Run, paths: Sequence[Path]) -> Sheet:
    def row(path: Path) -> Row:
        way, state = path.way, path.state.name.lower()
        # Of a RoCE QP's path, the NIC knows only what it has sent.
        known = ("sent",) if way.pair.transport.kind == "roce" else COUNTS
        return {
            "host": f"h{way.host}",
            "qp": int(run.recording.connections["qp"][way.connection]) if run.recording else None,
            "peer": f"h{way.peer}",
            "entry": way.pair.group.id,
            "plane": path.ev.port,
            "path": path.ev.path,
            "switches": path.switches,
            "state": state,
            "ever_bad": path.ever_bad,
            "condition": "was bad" if path.ever_bad and state == "good" else state.removeprefix("assumed_"),
            "share": path.share,
            "round_trip_us": path.round_trip_us,
            "trouble": path.trouble,
        } | {name: getattr(path, name) if name in known else None for name in COUNTS}

    ways = {path.way for path in paths}
    columns = [
        words("host", "From" if len({way.host for way in ways}) > 1 else None),
        words("peer", "To" if len(ways) > 1 else None),
        Column("qp", "QP" if len(ways) > len({(way.host, way.peer) for way in ways}) else None, str),
        words("entry", None),
        Column("plane", "Plane"),
        Column("path", "Path"),
        words("switches", "Through", through),
        replace(words("state", "State"), shown_as="condition"),
        Column("ever_bad"),
        *_NIC_COLUMNS,
    ]
    title = "Paths"
    if len(ways) == 1:
        title += f" from h{paths[0].way.host} to h{paths[0].way.peer}"
    rows = [row(each) for each in paths]
    return Sheet("paths", f"{title}, as the sending NIC counts", columns, rows, lambda each: each["trouble"])


def by_plane(run: Run, host: int | None) -> Sheet:
    links, pairs = run.links, run.scenario.queue_pairs()
    known = ("sent",) if all(each.transport.kind == "roce" for each in pairs) else COUNTS
    evs, mishaps = (run.rows(name, run.senders(host)) for name in ("evs", "mishaps"))
    mishaps = mishaps[np.isin(mishaps["kind"], LOSSES)]
    ways_up = np.flatnonzero(links.switch < 0) if host is None else np.array(links.of_host(host))
    load, total = links.load(run.busy_us), int(evs["sent"].sum())

    def row(plane: int) -> Row:
        own, ups = evs[evs["port"] == plane], ways_up[links.plane[ways_up] == plane]
        trips = own["round_trip_ns"][own["round_trip_ns"] > 0]
        faults = (
            each for way, faults in links.faults.items() if links.plane[way] == plane for each in faults
        )
        destroyed = mishaps[links.plane[2 * mishaps["link"]] == plane]
        return {
            "plane": plane,
            "bytes": int(links.counts["bytes"][ups].sum()),
            "load": float(load[ups].mean()),
            "share": int(own["sent"].sum()) / total if total else None,
            "round_trip_us": float(trips.mean()) / 1e3 if len(trips) else None,
            **{
                name: int(own[name].sum()) if name in known and not run.blind_spot else None
                for name in COUNTS
            },
            "destroyed": int(destroyed["count"].sum()) if run.recording else None,
            "destroyed_by": ids_behind(run, destroyed),
            "faults": list(dict.fromkeys(each.id for each in faults)),
        }

    rows = [row(plane) for plane in range(run.scenario.topology.planes)]
    columns = [
        *(Column("plane", "Plane"), Column("bytes"), Column("load", "Load", tables.share)),
        *_NIC_COLUMNS,
        *(Column("destroyed", "Destroyed", simulator=True), *_fault_columns(rows)),
    ]
    whose = "all hosts send" if host is None else f"h{host} sends"
    return Sheet("planes", f"What {whose} into each plane", columns, rows)


def peak_queues(run: Run) -> NDArray[np.int64]:
    """The most bytes that have waited for each direction."""
    peaks = np.zeros(len(run.links), np.int64)
    if run.recording:
        queues = run.recording.queues
        np.maximum.at(peaks, run.links.leaving(queues["switch"], queues["port"]), queues["peak_bytes"])
    return peaks


def destroyed(run: Run) -> NDArray[np.int64]:
    """The data packets that each direction has lost or damaged, or that were dropped at its end."""
    counts, rows = np.zeros(len(run.links), np.int64), _destroyed_rows(run)
    np.add.at(counts, directions_of(rows), rows["count"])
    return counts


def by_link(run: Run, host: int | None) -> Sheet:
    """All that carried anything or had a fault, or those that a host's data is known to take."""
    links, sampled = run.links, bool(run.recording)
    if host is None:
        chosen = {*np.flatnonzero(links.counts["packets"]).tolist(), *links.faults}
    else:
        chosen = {each for path in paths_of(run, run.senders(host)) for each in path.directions}
        chosen |= {way_up + down for way_up in links.of_host(host) for down in (0, 1)}
    load, peaks, lost = links.load(run.busy_us), peak_queues(run), destroyed(run)
    losses = _destroyed_rows(run)
    ways = directions_of(losses)
    blamed = {way: ids_behind(run, losses[ways == way]) for way in links.reached_by if lost[way]}

    def row(direction: int) -> Row:
        return {
            "link": links.name(direction),
            "from": links.sender(direction),
            "to": links.receiver(direction),
            "cable": int(links.cable[direction]),
            "load": float(load[direction]),
            **{name: int(counts[direction]) for name, counts in links.counts.items()},
            "peak_queue_bytes": int(peaks[direction]) if sampled and links.switch[direction] >= 0 else None,
            "destroyed": int(lost[direction]) if sampled else None,
            "destroyed_by": blamed.get(direction, []),
            "faults": [each.id for each in links.faults.get(direction, ())],
        }

    def rank(each: Row) -> Any:
        return each["destroyed"] or 0, bool(each["faults"]), each["trimmed"] + each["dropped"], each["load"]

    rows = [row(each) for each in sorted(chosen)]
    columns = [
        words("link", "Link"),
        *(words("from", None), words("to", None), Column("cable"), Column("packets"), Column("bytes")),
        Column("load", "Load", tables.share),
        *(Column(key, key.title()) for key in ("marked", "trimmed")),
        *(Column(key, key.title() if links.counts[key].any() else None) for key in ("dropped", "pauses")),
        Column("peak_queue_bytes", "Queue", lambda n: "-" if n is None else tables.size(n), simulator=True),
        Column("destroyed", "Destroyed", simulator=True),
        *_fault_columns(rows),
    ]
    title = "Links" if host is None else f"The links of h{host} and its paths, with all hosts' traffic"
    return Sheet("links", f"{title}, as the switches count", columns, rows, rank)


def by_flow(transfers: Iterable[Transfer], title: str = "Flows") -> Sheet:
    """A collective has no hosts, slowdown or counts of its own."""

    def row(transfer: Transfer) -> Row:
        result = transfer.result
        flow = isinstance(result, FlowResult)
        return {each.key: getattr(result, each.key, None) for each in columns} | {
            "from": getattr(result, "source" if flow else "host", None),
            "to": getattr(result, "destination", None),
            "kind": getattr(result, "collective", None) or _KINDS[type(result)],
            "time_us": tables.duration(result),
        }

    def rank(each: Row) -> Any:
        return each["status"] != "ok", each["slowdown"] or np.inf, each["time_us"] or 0

    columns = [
        *(words("id", "Flow"), words("kind", None), words("from", "From"), words("to", "To")),
        *(words("tenant", None), Column("bytes", "Size", tables.size)),
        *(Column("start_us"), Column("finish_us"), Column("time_us", "Done us")),
        *(Column("slowdown", "Slowdown"), Column("packets"), Column("retransmits", "Resent")),
        *(Column("timeouts", "Timeouts"), words("status", "Status"), words("message", None)),
        *(
            Column(key, simulator=True)
            for key in ("verified", "placed_bytes", "delivered_us", "goodput_gbps")
        ),
    ]
    return Sheet("flows", title, columns, [row(each) for each in transfers], rank)


def packets(run: Run, mishaps: Table) -> Sheet:
    """Rows of the recording's `mishaps`, each with the filter that finds its first packet."""

    def row(each: np.void) -> Row:
        connection, direction = int(each["connection"]), int(2 * each["link"] + each["down"])
        assert run.recording
        host, peer = run.ends(connection)
        return {
            "what": Mishap(each["kind"]).name.lower(),
            "link": run.links.name(direction),
            "host": f"h{host}",
            "qp": int(run.recording.connections["qp"][connection]),
            "peer": f"h{peer}",
            **{key: int(each[key]) for key in ("count", "first_psn", "last_psn")},
            **{f"{end}_us": int(each[f"{end}_ns"]) / 1e3 for end in ("first", "last")},
            "capture": CAPTURE(host),
            "filter": _filter(run, connection, int(each["first_psn"])),
            "faults": ", ".join(fault.id for fault in faults_behind(run, each)),
        }

    columns = [
        *(words("what", "What"), words("link", "Link"), Column("count", "Packets")),
        *(words("host", None), Column("qp"), words("peer", None)),
        *(Column("first_us", "First us"), Column("first_psn", "First PSN", str)),
        *(Column("last_us", "Last us"), Column("last_psn", "Last PSN", str)),
        *(words("capture", None), words("filter", None), words("faults", None)),
    ]
    columns = [replace(each, simulator=True) for each in columns]
    return Sheet(
        "packets", "Where its packets were lost, trimmed or marked", columns, [row(each) for each in mishaps]
    )


def _filter(run: Run, connection: int, psn: int) -> str:
    """QP numbers are unique only within a NIC, so it takes the peer's address too."""
    assert run.recording
    address = run.scenario.plan.endpoint(run.ends(connection)[1]).address
    qp = run.recording.connections["peer_qp"][connection]
    roce = run.scenario.queue_pairs()[connection // 2].transport.kind == "roce"
    bth, field = ("infiniband.bth", "destqp") if roce else ("mrc.bth", "destination_qp")
    ip = "ipv6" if address.version == 6 else "ip"
    return f"{ip}.dst == {address} && {bth}.{field} == {qp} && {bth}.psn == {psn}"
