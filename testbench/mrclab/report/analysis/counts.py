"""What became of a run's packets, and how the senders' and the switches' counts add up to that."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import NamedTuple

from mrclab.kernel.reports import Mishap
from mrclab.report.analysis.run import Run
from mrclab.results import Results

DESTROYED = ("lost", "corrupted", "dropped", "overrun")
_NAMES = {"ecn_marked": "ECN-marked", "retransmits": "resent", "duplicates": "received twice"}
_REASONS = {
    "shell_drop_receive": "receive FIFO full",
    "shell_drop_control": "control queue full",
    "shell_drop_fcs": "bad FCS",
    "drop_no_buffer": "receive buffer full",
    "drop_bad_icrc": "bad iCRC",
    "drop_not_mrc": "not MRC",
    "drop_unknown_qp": "unknown QP",
}


def total_name(key: str) -> str:
    return _NAMES.get(key, key)


def data_packets(results: Results) -> dict[str, int | None]:
    """The results' totals, and those that found a NIC's receive FIFO full, which only the samples tell."""
    totals, overrun = asdict(results.totals), None
    if results.recording:
        mishaps = results.recording.mishaps
        overrun = int(mishaps["count"][mishaps["kind"] == Mishap.OVERRUN].sum())
    return {key: totals.get(key, overrun) for key in DESTROYED} | totals


def notable_packets(results: Results) -> dict[str, int]:
    """Losses and resends even if there were none, and the rest if it happened."""
    return {
        key: packets
        for key, packets in data_packets(results).items()
        if packets is not None and (packets or key in ("lost", "retransmits"))
    }


def nic_drops(results: Results) -> dict[str, Counter[str]]:
    """Frames of all kinds that NICs and their shells dropped, by counter and host. The most come first."""
    drops: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for host, counters in results.nics.items():
        for name, frames in counters.items():
            if name.startswith(("drop_", "shell_drop_")):
                drops[name][host] = frames
    return dict(sorted(drops.items(), key=lambda each: -each[1].total()))


def nic_drops_in_words(results: Results) -> list[str]:
    def words(name: str, hosts: Counter[str]) -> str:
        ((worst, most),) = hosts.most_common(1)
        where = f"at {worst}" if len(hosts) == 1 else f"{most:,} at {worst}"
        reason = _REASONS.get(name, name.removeprefix("drop_").replace("_", " "))
        return f"{hosts.total():,} {reason} ({where})"

    return [words(*each) for each in nic_drops(results).items()]


class _Rest(NamedTuple):
    """Why a device's count may be below the run's, and why above."""

    fewer: str
    more: str


def reconciliation(run: Run) -> Iterator[str]:
    """A sentence for each count of the devices that is not the same as the run's."""
    totals = {key: packets or 0 for key, packets in data_packets(run.results).items()}
    marked, trimmed = totals["ecn_marked"], totals["trimmed"]
    if run.recording and not run.blind_spot:
        evs = run.recording.evs
        echoed, nacked, declared = (int(evs[key].sum()) for key in ("marked", "trimmed", "lost"))
        kinds = {pair.transport.kind for pair in run.scenario.queue_pairs()}
        or_roce = ", or RoCE's" * ("roce" in kinds)
        parts = [f"{totals[key]:,} {key}" for key in DESTROYED if totals[key]]
        destroyed = sum(totals[key] for key in DESTROYED)
        if len(parts) > 1:
            yield f"{destroyed:,} destroyed = {' + '.join(parts)}."
        if "mrc" in kinds:
            rest = _Rest(
                f"also trimmed, destroyed or declared lost, or whose SACK was lost{or_roce}", "echoed twice"
            )
            yield from _sum(echoed, "echoed to senders", marked, "ECN-marked", rest)
            rest = _Rest(f"whose header or NACK did not arrive{or_roce}", "that a receiver could not take")
            yield from _sum(nacked, "NACKed", trimmed, "trimmed", rest)
            rest = _Rest(
                f"hit twice or never missed{or_roce}", "whose answer was late or lost, or that had no path"
            )
            yield from _sum(declared, "declared lost by senders", destroyed, "destroyed", rest)
    if run.results.switches and run.results.totals.ecn_marked is not None:
        counts = {key: int(run.links.counts[key].sum()) for key in ("marked", "trimmed", "dropped")}
        rest = _Rest("by faults", "on probes and other frames without data")
        yield from _sum(counts["marked"], "marked in the switches' counters", marked, "ECN-marked", rest)
        rest = _Rest("by faults", "other frames")
        yield from _sum(counts["trimmed"], "trimmed in the switches' counters", trimmed, "trimmed", rest)
        rest = _Rest("for other reasons than a full queue", "frames without data")
        yield from _sum(
            counts["dropped"], "dropped from the switches' queues", totals["dropped"], "dropped", rest
        )
    if totals["overrun"]:
        frames = nic_drops(run.results)["shell_drop_receive"].total()
        yield from _sum(
            frames,
            "found a receive FIFO full",
            totals["overrun"],
            "overrun",
            _Rest("", "frames without data"),
        )


def _sum(counted: int, name: str, total: int, total_name: str, rest: _Rest) -> Iterator[str]:
    if counted != total:
        sign, why = ("+", rest.more) if counted > total else ("-", rest.fewer)
        yield f"{counted:,} {name} = {total:,} {total_name} {sign} {abs(counted - total):,} {why}."
