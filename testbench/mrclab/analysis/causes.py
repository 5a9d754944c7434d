"""Why a flow was slow.

Each suspect that has left evidence gets a rough estimate of the time that it cost, which only puts them in
order. A finding keeps what hosts and devices could tell apart from what the simulator adds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrc_rtl.layouts.registers import EvState
from mrclab.analysis.blame import ids_behind
from mrclab.analysis.paths import Path, paths_of
from mrclab.analysis.run import Run, Transfer, within
from mrclab.analysis.views import LOSSES
from mrclab.kernel.reports import Mishap
from mrclab.results import CollectiveResult, FlowResult
from mrclab.scenario import FaultKind, Flow, Job, LinkFault, defaults
from mrclab.scenario.ideal import ideal_ps
from mrclab.scenario.schema.operations import ActionKind
from mrclab.scenario.units import US, format_rate
from mrclab.tables import count, number, size

SLOW = 1.1
"""A flow that takes less than this times its time alone needs no cause."""
NEGLIGIBLE = 0.02
"""Of a transfer's time. A suspect that cannot have cost more is left out, unless packets were lost."""
MOST_QPS = 64
"""Whose paths are looked at. A large collective has millions."""
_TITLES = {
    "sharing": "a shared host",
    "faulty_link": "a faulty link",
    "operator": "an action",
    "limit": "a limit",
    "pauses": "PFC",
}


@dataclass(frozen=True)
class Finding:
    kind: str
    devices: str | None
    """What hosts, NICs and switches could tell."""
    simulator: str | None
    cost_us: float

    @property
    def title(self) -> str:
        return _TITLES.get(self.kind, self.kind)


class Inquiry:
    """Into one transfer."""

    def __init__(self, run: Run, transfer: Transfer) -> None:
        self.run, self.transfer = run, transfer
        self.samples = run.samples_of(transfer)
        self.connections = self._most_troubled()
        self.paths = paths_of(run, self.connections, self.samples)
        self.mishaps = run.mishaps_of(transfer)
        self._flow = transfer.planned if isinstance(transfer.planned, Flow) else None
        self._rtt_us = run.results.base_rtt_us

    @property
    def slow(self) -> bool:
        slowdown = getattr(self.transfer.result, "slowdown", None)
        return slowdown is None or slowdown >= SLOW

    @cached_property
    def findings(self) -> list[Finding]:
        """The likeliest cause comes first."""
        if self.transfer.result.start_us is None or not self.paths:
            return []
        suspects = (
            self._loss,
            self._congestion,
            self._sharing,
            self._bad_links,
            self._pauses,
            self._queueing,
        )
        found = [each for suspect in (*suspects, self._steering, self._limits) for each in suspect()]
        least = NEGLIGIBLE * self.transfer.duration_us if self.transfer.result.ok else 0
        found = [each for each in found if each.cost_us > least or each.kind == "loss"]
        return sorted(found, key=lambda each: -each.cost_us)

    @property
    def likely(self) -> Finding | None:
        return self.findings[0] if self.findings and self.slow else None

    @property
    def outcome(self) -> str:
        result = self.transfer.result
        if not result.ok:
            return f"It failed: {result.message or result.status}."
        took = f"It took {number(self.transfer.duration_us)} us"
        if isinstance(result, FlowResult) and result.slowdown:
            took += f", with a slowdown of {result.slowdown:.2f} against an empty fabric"
        if not self.slow:
            return f"{took}, so it was not slow."
        return f"{took}." if self.findings else f"{took}. Nothing that was measured points to a cause."

    @property
    def caveat(self) -> str | None:
        """About the counts."""
        caveats = []
        if len(self.connections) < (ends := len(self.transfer.connections)):
            caveats.append(f"The NICs' counts are those of the {MOST_QPS} most troubled of its {ends:,} QPs.")
        if self.run.shares_qps(self.transfer):
            caveats.append("It shares its QPs, so the counts may include other transfers' packets.")
        return " ".join(caveats) or None

    def _most_troubled(self) -> Sequence[int]:
        connections = self.transfer.connections
        if len(connections) <= MOST_QPS:
            return connections
        rows = within(self.run.rows("evs", connections), self.samples)
        sums = [
            np.bincount(rows["connection"], rows[name], connections[-1] + 1)[connections]
            for name in ("sent", "marked", "trimmed", "lost")
        ]
        return sorted(connections[each] for each in np.lexsort(sums)[-MOST_QPS:].tolist())

    def _total(self, name: str) -> int:
        return sum(getattr(path, name) for path in self.paths)

    def _loss(self) -> Iterator[Finding]:
        result, lost = self.transfer.result, self._total("lost")
        timeouts, resent = (getattr(result, key, None) or 0 for key in ("timeouts", "retransmits"))
        where = self._where(*LOSSES)
        if lost:
            text = (
                f"{count(lost, 'packet')} lost {_on([path for path in self.paths if path.lost], self.paths)}"
            )
        elif resent > self._total("trimmed"):
            text = f"{count(resent - self._total('trimmed'), 'packet')} resent"
        elif where or timeouts:
            text = ""
        else:
            return
        rows = within(self.run.rows("evs", self.transfer.connections), self.samples)
        rounds = len(set(rows["sample"][rows["lost"] > 0]))
        cost = (2 + rounds) * self._rtt_us + timeouts * self.paths[0].way.pair.transport.timeout_ps / US
        text = ", ".join(filter(None, [text, count(timeouts, "timeout") * bool(timeouts)]))
        if not text:
            cost = 0  # the NIC never missed them, so they were another flow's, or were sent twice
        yield Finding("loss", text or None, where, cost if result.ok else np.inf)

    def _congestion(self) -> Iterator[Finding]:
        counts = {name: self._total(name) for name in ("trimmed", "marked")}
        where = self._where(Mishap.TRIMMED, Mishap.MARKED)
        sent = self._total("sent") or getattr(self.transfer.result, "packets", None) or 1
        if any(counts.values()):
            met = sum(counts.values())
            told = " and ".join(f"{n:,} {name}" for name, n in counts.items() if n)
            paths = [path for path in self.paths if path.trimmed or path.marked]
            text = f"{told} of {count(sent, 'packet')}, {_on(paths, self.paths)}"
        else:
            text, met = None, int(self._of(Mishap.TRIMMED, Mishap.MARKED)["count"].sum())
            met *= not self.run.shares_qps(self.transfer)
        if met:
            # A sender slows down for far more than the packets that were hit.
            cost = min(1, 4 * met / sent) * self._excess_us + self._rtt_us * bool(counts["trimmed"])
            # A queue that is paused grows and marks, but then the pause is the cause.
            yield Finding("congestion", text, where, min(cost, self._excess_us - self._paused[1]))

    def _sharing(self) -> Iterator[Finding]:
        """Other traffic that left or reached the same host meanwhile, taken to have had an even rate."""
        mine, flow, hosts = self.transfer, self._flow, set(self.transfer.hosts)
        rivals: dict[tuple[str, int], list[float]] = {}
        for other in self.run.transfers:
            overlap = min(mine.end_us, other.end_us) - max(mine.start_us, other.start_us)
            if overlap <= 0 or other is mine:
                continue
            theirs = other.planned
            for side, (way, key) in enumerate((("from", "source"), ("to", "destination"))):
                own = {getattr(flow, key)} if flow else hosts
                for host in own.intersection(
                    theirs.hosts if isinstance(theirs, Job) else [other.hosts[side]]
                ):
                    rivals.setdefault((way, host), []).append(_moved(other) * overlap / other.duration_us)
        if rivals:
            (way, host), amounts = max(rivals.items(), key=lambda each: sum(each[1]))
            cost = 8e6 * sum(amounts) / self.run.scenario.host_rate_bps
            text = f"{count(len(amounts), 'other transfer')} {way} h{host} at the same time"
            # Where it explains the delay, the congestion that follows from it is not the cause.
            yield Finding("sharing", text, None, 1.5 * cost)

    def _bad_links(self) -> Iterator[Finding]:
        """Those that are slow or late. A NIC sees no more of that than congestion, or a longer round trip."""
        crossing: dict[str, tuple[LinkFault, list[Path]]] = {}
        faults = self.run.links.faults
        for path in self.paths if faults else ():
            for fault in {each.id: each for way in path.directions for each in faults.get(way, ())}.values():
                if fault.kind in (FaultKind.SLOW, FaultKind.DELAY, FaultKind.DOWN) and self._overlap(fault):
                    crossing.setdefault(fault.id, (fault, []))[1].append(path)
        for fault, paths in crossing.values():
            share = len(paths) / len(self.paths)
            if fault.kind is FaultKind.DOWN:
                # A link in the fabric has alternatives, but a host's is part of its rate.
                ports = [each for each in paths if any(fault in faults.get(way, ()) for way in _ends(each))]
                cost = len(ports) / len(self.paths) * self._overlap(fault)
            elif fault.rate_bps:
                carried = share * 8e6 * _moved(self.transfer) / fault.rate_bps
                cost = min(carried, self._overlap(fault), 0.5 * self._excess_us)
            else:
                cost = (fault.delay_ps or 0) / US
            yield Finding("faulty_link", None, f"fault {fault.id}, {fault}, {_on(paths, self.paths)}", cost)

    def _pauses(self) -> Iterator[Finding]:
        links, (longest, paused_us) = self.run.links, self._paused
        known = {
            way for path in self.paths if path.way.pair.transport.kind == "roce" for way in path.directions
        }
        worst = max(known, key=lambda way: links.counts["pauses"][way], default=None)
        where = (
            f"{links.name(longest)} was paused for {number(paused_us)} us meanwhile" if paused_us else None
        )
        if worst is not None and (pauses := int(links.counts["pauses"][worst])):
            text = f"{count(pauses, 'pause')} on {links.name(worst)} in the whole run"
            yield Finding("pauses", text, where, max(paused_us, 0.5 * self._excess_us))
        elif where:
            yield Finding("pauses", None, where, paused_us)

    @cached_property
    def _paused(self) -> tuple[int, float]:
        """The way out of its leaf that was paused for longest, and that time."""
        links = self.run.links
        leaves = [
            links.switch[each.directions[0] ^ 1]
            for each in self.paths
            if each.way.pair.transport.kind == "roce"
        ]
        if not leaves or not self.run.recording:
            return 0, 0.0
        queues = within(self.run.recording.queues, self.samples)
        queues = queues[np.isin(queues["switch"], leaves)]
        paused_ns = np.bincount(links.leaving(queues["switch"], queues["port"]), queues["paused_ns"], 1)
        return int(paused_ns.argmax()), float(paused_ns.max()) / 1e3

    def _queueing(self) -> Iterator[Finding]:
        timed = [path for path in self.paths if path.round_trip_us]
        if not timed or not self.transfer.result.ok:
            return
        scenario, links, way = self.run.scenario, self.run.links, timed[0].way
        hops = max(
            scenario.topology.hops(*ends) for ends in {(each.way.host, each.way.peer) for each in timed}
        )
        base = defaults.base_rtt_ps(scenario.fabric, hops, way.pair.transport.mtu) / US
        worst = max(timed, key=lambda path: path.round_trip_us or 0)
        waited = (worst.round_trip_us or 0) - base
        if waited < 0.1 * base or not self.run.recording:
            return
        queues = within(self.run.recording.queues, self.samples)
        queues = queues[np.isin(links.leaving(queues["switch"], queues["port"]), worst.directions)]
        where = None
        if len(queues):
            deepest = queues[queues["peak_bytes"].argmax()]
            name = links.name(links.leaving(deepest["switch"], deepest["port"]))
            where = f"up to {size(int(deepest['peak_bytes']))} waited for {name}"
        text = (
            f"a round trip of {number(worst.round_trip_us)} us on {worst}, against {number(base)} us unloaded"
        )
        yield Finding("queueing", text, where, min(waited, 0.5 * self._excess_us))

    def _steering(self) -> Iterator[Finding]:
        mine, actions = self.transfer, sorted(self.run.scenario.actions, key=lambda each: each.at_ps)
        if denied := [path for path in self.paths if path.state == EvState.DENIED]:
            cost = len(denied) / len(self.paths) * self._excess_us
            yield Finding("operator", f"sending was denied {_on(denied, self.paths)}", None, cost)
        for place, drain in enumerate(actions):
            if drain.kind is ActionKind.DRAIN and drain.host in (None, *mine.hosts):
                ends = [
                    each.at_ps / US
                    for each in actions[place:]
                    if (each.kind, each.plane) == (ActionKind.RESTORE, drain.plane)
                    and each.host in (None, drain.host)
                ]
                overlap = min([mine.end_us, *ends]) - max(mine.start_us, drain.at_ps / US)
                text = f"plane {drain.plane} was drained for {number(overlap)} us of its time"
                yield Finding("operator", text, None, overlap / self.run.scenario.topology.planes)

    def _limits(self) -> Iterator[Finding]:
        """Those that the scenario has set."""
        scenario, flow, moved = self.run.scenario, self._flow, _moved(self.transfer)

        def limit(rate_bps: float, text: str) -> Finding:
            return Finding("limit", text, None, 8e6 * moved * (1 / rate_bps - 1 / scenario.host_rate_bps))

        tenant = self.transfer.planned.group.tenant
        if tenant and (rate := scenario.tenants[tenant].rate_limit_bps):
            yield limit(rate, f"its tenant {tenant} may send {format_rate(rate)} from each NIC")
        if flow:
            planes, used = scenario.topology.planes, len({path.ev.port for path in self.paths})
            yield limit(used * scenario.fabric.link_rate_bps, f"it uses only {used} of the {planes} planes")
            if flow.transport.kind != "roce" and moved > (window := flow.qps * flow.transport.window_bytes):
                rtt = defaults.base_rtt_ps(scenario.fabric, scenario.topology.max_hops, flow.transport.mtu)
                yield limit(8e12 * window / rtt, f"its window of {size(window)} cannot fill its links")
            slowdown = getattr(self.transfer.result, "slowdown", None) or 0
            waited = slowdown * ideal_ps(scenario, flow) / US - self.transfer.duration_us
            if waited > self._rtt_us:
                yield Finding(
                    "limit", f"its host posted it {number(waited)} us after it was due", None, waited
                )

    @cached_property
    def _excess_us(self) -> float:
        """How much longer it took than it would alone."""
        scenario = self.run.scenario
        wire_us = 8e6 * _moved(self.transfer) / scenario.host_rate_bps
        return max(
            0, self.transfer.duration_us - (ideal_ps(scenario, self._flow) / US if self._flow else wire_us)
        )

    def _overlap(self, fault: LinkFault) -> float:
        until = np.inf if fault.until_ps is None else fault.until_ps / US
        return max(0, min(until, self.transfer.end_us) - max(fault.at_ps / US, self.transfer.start_us))

    def _of(self, *kinds: Mishap) -> np.ndarray:
        return self.mishaps[np.isin(self.mishaps["kind"], kinds)]

    def _where(self, *kinds: Mishap) -> str | None:
        """The link on which most of those happened."""
        rows = self._of(*kinds)
        if not len(rows):
            return None
        directions = 2 * rows["link"] + rows["down"]
        worst = int(np.bincount(directions, rows["count"]).argmax())
        there = {kind: rows["count"][(directions == worst) & (rows["kind"] == kind)].sum() for kind in kinds}
        what = " and ".join(f"{n:,} {kind.name.lower()}" for kind, n in there.items() if n)
        text = f"{what} on {self.run.links.name(worst)}"
        if faults := ids_behind(self.run, rows[directions == worst]):
            text += f" (fault {', '.join(faults)})"
        if others := len(set(directions)) - 1:
            text += f", and {rows['count'][directions != worst].sum():,} on {count(others, 'other link')}"
        return text


def _ends(path: Path) -> tuple[int, int]:
    return path.directions[0], path.directions[-1]


def _on(some: Sequence[Path], paths: Sequence[Path]) -> str:
    if len(paths) == 1:
        return "on its only path"
    if len(some) == len(paths):
        return f"on all {len(paths):,} paths"
    if len(names := set(map(str, some))) == 1:
        return f"on {names.pop()}"
    planes = {path.ev.port for path in some}
    among = (
        f", all in plane {min(planes)}" if len(planes) == 1 < len({path.ev.port for path in paths}) else ""
    )
    return f"on {len(some):,} of {len(paths):,} paths{among}"


def _moved(transfer: Transfer) -> float:
    """The bytes that each of its senders has sent."""
    result = transfer.result
    if isinstance(result, CollectiveResult):
        return result.bytes * (
            result.busbw_gbps / result.algbw_gbps if result.busbw_gbps and result.algbw_gbps else 1
        )
    return result.bytes if result.placed_bytes is None else result.placed_bytes
