"""Suspects on the way out: losses, congestion, faulty links, pauses and queues."""

from collections.abc import Iterator, Sequence

import numpy as np

from mrclab.kernel.reports import Mishap
from mrclab.report.analysis.causes.evidence import Evidence
from mrclab.report.analysis.causes.finding import Finding
from mrclab.report.analysis.paths import Path
from mrclab.report.analysis.run import within
from mrclab.report.analysis.views import LOSSES
from mrclab.report.tables import count, number, size
from mrclab.scenario import FaultKind, LinkFault
from mrclab.scenario.units import US


def repair_us(case: Evidence) -> float:
    """What it took to find its losses and send them again."""
    rows = case.rows("evs", case.transfer.connections)
    rounds = len(set(rows["sample"][rows["lost"] > 0]))
    return (2 + rounds) * case.run.results.base_rtt_us + case.timeouts_us


def loss(case: Evidence) -> Iterator[Finding]:
    result, lost, where = case.transfer.result, case.total("lost"), case.where(*LOSSES)
    resent = (getattr(result, "retransmits", None) or 0) - case.total("trimmed")
    if lost:
        text = f"{count(lost, 'packet')} declared lost {case.on([path for path in case.paths if path.lost])}"
    elif resent > 0:
        text = f"{count(resent, 'packet')} resent"
    elif where or case.timeouts:
        text = ""
    else:
        return
    text = ", ".join(filter(None, [text, count(case.timeouts, "timeout") * bool(case.timeouts)]))
    # What the NIC never missed was another flow's, or was sent twice.
    cost = repair_us(case) if text else 0
    if case.run.recording and not where:
        where = "none of its packets was destroyed in the fabric"
    yield Finding("loss", text or None, where, cost if result.ok else np.inf)


def congestion(case: Evidence, unexplained_us: float) -> Iterator[Finding]:
    where = case.where(Mishap.TRIMMED, Mishap.MARKED)
    sent = case.total("sent") or getattr(case.transfer.result, "packets", None) or 1
    # A receiver that has no room also NACKs, and that is no congestion of the fabric.
    trimmed, marked = case.total("trimmed") * bool(len(case.of(Mishap.TRIMMED))), case.total("marked")
    if met := trimmed + marked:
        told = [f"{trimmed:,} NACKed"] * bool(trimmed) + [f"{count(marked, 'mark')} echoed"] * bool(marked)
        paths = [path for path in case.paths if path.trimmed or path.marked]
        text = f"{' and '.join(told)}, of {count(sent, 'packet')}, {case.on(paths)}"
    else:
        text, met = None, int(case.of(Mishap.TRIMMED, Mishap.MARKED)["count"].sum())
        met *= not case.run.shares_qps(case.transfer)
    if met:
        # A sender slows down for far more than the packets that were hit.
        cost = min(1, 4 * met / sent) * case.excess_us + case.run.results.base_rtt_us * bool(trimmed)
        # A queue that is paused grows and marks, but then the pause is the cause.
        yield Finding("congestion", text, where, min(cost, unexplained_us - longest_pause(case)[1]))


def bad_links(case: Evidence) -> Iterator[Finding]:
    """Those that are slow or late. A NIC sees no more of that than congestion, or a longer round trip."""
    crossing: dict[str, tuple[LinkFault, list[Path]]] = {}
    faults = case.run.links.faults
    for path in case.paths if faults else ():
        for fault in {each.id: each for way in path.directions for each in faults.get(way, ())}.values():
            if fault.kind in (FaultKind.SLOW, FaultKind.DELAY, FaultKind.DOWN) and case.overlap(fault):
                crossing.setdefault(fault.id, (fault, []))[1].append(path)
    for fault, paths in crossing.values():
        share = len(paths) / len(case.paths)
        if fault.kind is FaultKind.DOWN:
            # A link in the fabric has alternatives, but a host's is part of its rate.
            ports = [each for each in paths if any(fault in faults.get(way, ()) for way in _ends(each))]
            cost = len(ports) / len(case.paths) * case.overlap(fault)
        elif fault.rate_bps:
            carried = share * 8e6 * case.moved / fault.rate_bps
            cost = min(carried, case.overlap(fault), 0.5 * case.excess_us)
        else:
            cost = (fault.delay_ps or 0) / US
        yield Finding("faulty_link", None, f"fault {fault.id}, {fault}, {case.on(paths)}", cost)


def _ends(path: Path) -> tuple[int, int]:
    return path.directions[0], path.directions[-1]


def pauses(case: Evidence) -> Iterator[Finding]:
    links, (longest, paused_us) = case.run.links, longest_pause(case)
    known = {way for path in case.paths if case.transport.kind == "roce" for way in path.directions}
    worst = max(known, key=lambda way: links.counts["pauses"][way], default=None)
    where = f"{links.name(longest)} was paused for {number(paused_us)} us meanwhile" if paused_us else None
    if worst is not None and (frames := int(links.counts["pauses"][worst])):
        text = f"{count(frames, 'pause')} on {links.name(worst)} in the whole run"
        yield Finding("pauses", text, where, max(paused_us, 0.5 * case.excess_us))
    elif where:
        yield Finding("pauses", None, where, paused_us)


def longest_pause(case: Evidence) -> tuple[int, float]:
    """The way out of its leaf that was paused for longest, and that time."""
    links = case.run.links
    if case.transport.kind != "roce" or not case.run.recording:
        return 0, 0.0
    queues = within(case.run.recording.queues, case.samples)
    queues = queues[np.isin(queues["switch"], [links.switch[each.directions[0] ^ 1] for each in case.paths])]
    paused_ns = np.bincount(links.leaving(queues["switch"], queues["port"]), queues["paused_ns"], 1)
    return int(paused_ns.argmax()), float(paused_ns.max()) / 1e3


def queueing(case: Evidence) -> Iterator[Finding]:
    """RoCE measures no round trips, so there only the switches' queues tell."""
    if not case.transfer.result.ok or not case.run.recording:
        return
    base, most_us = case.rtt_us, 0.5 * case.excess_us
    least_us = 0.1 * base
    worst = max(case.paths, key=lambda path: path.round_trip_us or 0)
    if not worst.round_trip_us:
        where, waited = _deepest_queue(case, case.paths)
        if waited >= least_us:
            yield Finding("queueing", None, where, min(waited, most_us))
    elif (waited := worst.round_trip_us - base) >= least_us:
        text = (
            f"a round trip of {number(worst.round_trip_us)} us on {worst}, against {number(base)} us unloaded"
        )
        yield Finding("queueing", text, _deepest_queue(case, [worst])[0], min(waited, most_us))


def _deepest_queue(case: Evidence, paths: Sequence[Path]) -> tuple[str | None, float]:
    """With the microseconds that it takes to drain."""
    assert case.run.recording
    links, queues = case.run.links, within(case.run.recording.queues, case.samples)
    ways = [way for path in paths for way in path.possible_directions]
    queues = queues[np.isin(links.leaving(queues["switch"], queues["port"]), ways)]
    if not len(queues):
        return None, 0
    deepest = queues[queues["peak_bytes"].argmax()]
    way, depth = links.leaving(deepest["switch"], deepest["port"]), int(deepest["peak_bytes"])
    is_known = any(way in path.directions for path in paths)
    where = (
        f"up to {size(depth)} waited for {links.name(way)}"
        + ", one of the links that switches may choose for it" * (not is_known)
    )
    return where, 8e6 * depth / float(links.rate_bps[way])
