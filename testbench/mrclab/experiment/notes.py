"""What a run shows to have gone otherwise than its scenario suggests."""

from collections.abc import Iterator
from itertools import pairwise

from mrclab.experiment.workload import Workload
from mrclab.scenario import Scenario
from mrclab.scenario.units import US, format_time

_MOST_NAMED = 5


def late_faults(scenario: Scenario, end_ps: int) -> Iterator[str]:
    late = [fault for fault in scenario.link_faults() if fault.at_ps >= end_ps]
    ended = f"the traffic had ended by {end_ps / US:,.1f} us"
    for fault in late[:_MOST_NAMED]:
        yield f"fault {fault.id} at {format_time(fault.at_ps)} had no effect: {ended}"
    if more := late[_MOST_NAMED:]:
        yield f"{len(more):,} more faults had no effect: {ended}"


def queued_arrivals(workload: Workload, scenario: Scenario) -> Iterator[str]:
    """Of the flows that should each have had a QP to themselves."""
    queued = sum(
        later.posted_ns is not None
        and (earlier.completed_ns is None or earlier.completed_ns > later.posted_ns)
        for connection in workload.connections.values()
        if connection.pair.group.qp_per_flow
        for earlier, later in pairwise(connection.transfers)
    )
    if queued:
        least = min(scenario.hardware.in_use, key=lambda each: each.nic.qps)
        yield (
            f"{queued:,} of the random arrivals waited in a QP behind another, because a NIC has only "
            f"{least.nic.qps:,} QPs ({least.key('nic.qps')})"
        )
