"""The causes in the hosts, for a whole run. Unlike losses and marks, they show in none of its counts."""

from collections import defaultdict
from dataclasses import dataclass

from mrclab.report.analysis.causes.finding import Finding
from mrclab.report.analysis.causes.inquiry import Inquiry
from mrclab.report.analysis.run import Run, Transfer

MOST_ENTRIES = 4
HARDWARE = ("nic", "host_memory")
UNASKED = (*HARDWARE, "congestion_control", "way_back")
"""Flows that share a QP do so because the scenario says so, unless the NIC has too few."""
NOTABLE = 0.1
"""Of a transfer's time. Hardware that has cost so much is named even if something else cost more."""


@dataclass(frozen=True)
class EndpointCause:
    transfer: str
    finding: Finding
    likely: bool

    @property
    def lead(self) -> str:
        return f"{'Likely' if self.likely else 'Another'} cause for {self.transfer}"


def endpoint_causes(run: Run) -> list[EndpointCause]:
    """Each once, from the slowest and the longest transfer of each of the slowest entries."""
    entries: defaultdict[str, list[Transfer]] = defaultdict(list)
    for each in run.slowest:
        entries[each.planned.group.id].append(each)
    causes: dict[tuple[str, str], EndpointCause] = {}
    for own in [*entries.values()][:MOST_ENTRIES]:
        longest = max(own, key=lambda each: each.duration_us)
        for transfer in [own[0]] + [longest] * (longest is not own[0]):
            inquiry = Inquiry(run, transfer)
            for finding in inquiry.findings if inquiry.slow else ():
                likely = finding is inquiry.likely
                notable = finding.kind in HARDWARE and finding.cost_us > NOTABLE * transfer.duration_us
                too_few_qps = any(key.endswith("nic.qps") for key in finding.keys)
                if notable or (likely and (finding.kind in UNASKED or too_few_qps)):
                    key = finding.kind, finding.keys[0] * (finding.kind in HARDWARE)
                    causes.setdefault(key, EndpointCause(transfer.result.id, finding, likely))
    return [*causes.values()]
