"""What deserves a look in a run. Alerts come from the devices' counters, so every backend has them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mrc_host.fabric import Routing
from mrclab.report.analysis.paths import last_of_each, since_start
from mrclab.report.analysis.run import Run
from mrclab.report.tables import count

RESENT_SHARE = 0.01
"""Of a host's data packets."""
HOT_SHARE = 0.05
"""Of the packets for a port, that were marked, trimmed or dropped."""
LEAST_PACKETS = 5
"""Fewer that were resent, or met congestion, are chance."""
IMBALANCE = 0.5
"""How far from the mean of its alternatives a link's bytes may lie."""
LEAST_MEAN_PACKETS = 32
"""Full ones, on each of the alternatives. Fewer do not spread evenly."""


@dataclass(frozen=True)
class Alert:
    kind: str
    subject: str
    """The worst flow, host or link."""
    message: str
    """About that one."""
    others: int
    """How many more are past the threshold."""

    @property
    def title(self) -> str:
        return self.kind.replace("_", " ").capitalize()

    def __str__(self) -> str:
        return self.message + (f" ({self.others:,} more like it)" if self.others else "")


def alerts_of(run: Run) -> list[Alert]:
    """At most one of each kind."""
    return [each for find in (_unfinished, _retransmits, _hot_spot, _imbalance) for each in find(run)]


def _unfinished(run: Run) -> Iterator[Alert]:
    if failed := [each for each in run.results.traffic if not each.ok]:
        first = failed[0]
        yield Alert("unfinished", first.id, f"{first.id}: {first.message or first.status}", len(failed) - 1)


def _retransmits(run: Run) -> Iterator[Alert]:
    resent: Counter[str] = Counter()
    if run.recording and len(qps := run.recording.qps):
        last = last_of_each(qps["connection"])
        for connection, packets in zip(
            qps["connection"][last], since_start(qps, "retransmits")[last], strict=True
        ):
            resent[f"h{run.ends(connection)[0]}"] += int(packets)
    else:
        for flow in run.results.flows:
            resent[flow.source] += flow.retransmits or 0
    # A packet for which no path is left counts as resent, but never reaches the wire.
    counters = {host: run.results.nics.get(host, {}) for host in resent}
    sent = {host: own.get("data_sent", 0) + own.get("drop_no_path", 0) for host, own in counters.items()}
    shares = {host: n / sent[host] for host, n in resent.items() if sent[host] and n >= LEAST_PACKETS}
    if high := [host for host, share in shares.items() if share > RESENT_SHARE]:
        host = max(high, key=shares.__getitem__)
        message = f"{shares[host]:.1%} of the {sent[host]:,} data packets from {host} were resends"
        yield Alert("retransmit_rate", host, message, len(high) - 1)


def _congestion(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """For each direction, the share of its packets that met congestion, and whether that is a hot spot."""
    counts = run.links.counts
    met = counts["marked"] + counts["trimmed"] + counts["dropped"]
    share = met / np.maximum(1, counts["packets"] + counts["dropped"])
    return share, ((share > HOT_SHARE) & (met >= LEAST_PACKETS)) | (counts["pauses"] > 0)


def _hot_spot(run: Run) -> Iterator[Alert]:
    share, hot = _congestion(run)
    if hot.any():
        counts, candidates = run.links.counts, np.flatnonzero(hot)
        worst = max(candidates.tolist(), key=lambda each: (share[each], counts["pauses"][each]))
        name = run.links.name(worst)
        parts = [
            f"{counts[key][worst]:,} {key}" for key in ("marked", "trimmed", "dropped") if counts[key][worst]
        ]
        parts += [count(int(counts["pauses"][worst]), "PFC pause")] * bool(counts["pauses"][worst])
        offered = counts["packets"][worst] + counts["dropped"][worst]
        message = f"{name}: {offered:,} packets, {', '.join(parts)}"
        yield Alert("hot_spot", name, message, len(candidates) - 1)


def _imbalance(run: Run) -> Iterator[Alert]:
    """Among a host's planes, and among a switch's ways up.

    Traffic that does not use all paths is uneven by design, which matters only if the busiest is congested.
    """
    links, scenario = run.links, run.scenario
    ups = np.arange(0, len(links), 2)
    hosts = -1 - ups // 2 % (len(ups) // scenario.topology.planes)
    _, group, sizes = np.unique(
        np.where(links.switch[ups] < 0, hosts, links.switch[ups]), return_inverse=True, return_counts=True
    )
    carried = links.counts["bytes"][ups]
    mean = (np.bincount(group, carried) / sizes)[group]
    deviation = np.where(mean >= LEAST_MEAN_PACKETS * scenario.transport.mtu, carried / mean.clip(1) - 1, 0)
    uneven = abs(deviation) > IMBALANCE
    if not _sprays_everywhere(run):
        congested = np.bincount(group, _congestion(run)[1][ups])[group] > 0
        uneven &= congested
    if uneven.any():
        worst = int(np.where(uneven, abs(deviation), 0).argmax())
        name, node = links.name(ups[worst]), links.sender(ups[worst])
        among = f"{node}'s {sizes[group[worst]]} {'planes' if links.switch[ups[worst]] < 0 else 'uplinks'}"
        message = f"{name} carried {1 + deviation[worst]:.0%} of the mean of {among}"
        yield Alert("imbalance", name, message, len(set(group[uneven])) - 1)


def _sprays_everywhere(run: Run) -> bool:
    topology = run.scenario.topology
    # The NIC numbers an EV with whole bits for the port.
    needed = topology.paths_via(topology.tiers[-1]) << (topology.planes - 1).bit_length()
    return run.scenario.plan.routing in (Routing.SRV6, Routing.STRUCTURED) and all(
        pair.transport.kind != "roce" and pair.transport.paths >= needed
        for pair in run.scenario.queue_pairs()
    )
