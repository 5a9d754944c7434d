"""Which faults did what to the packets on a link."""

import numpy as np

from mrclab.kernel.reports import Mishap
from mrclab.report.analysis.run import Run
from mrclab.scenario import FaultKind, LinkFault
from mrclab.scenario.units import NS, S

_DOERS = {
    Mishap.LOST: (FaultKind.DOWN, FaultKind.LOSS, FaultKind.DROP),
    Mishap.CORRUPTED: (FaultKind.CORRUPT,),
    # A switch trims and marks what queues for a slow link.
    Mishap.TRIMMED: (FaultKind.TRIM, FaultKind.SLOW),
    Mishap.MARKED: (FaultKind.MARK, FaultKind.SLOW),
}


def faults_behind(run: Run, mishap: np.void) -> list[LinkFault]:
    """Those of the right kind on that direction, at the time of a row of the recording's `mishaps`."""
    there = run.links.reached_by.get(int(2 * mishap["link"] + mishap["down"]), [])
    kind, pair = Mishap(mishap["kind"]), run.scenario.queue_pairs()[mishap["connection"] // 2]
    first, last = NS * int(mishap["first_ns"]), NS * int(mishap["last_ns"])
    # A cut also takes the packets that are on the wire, and those are noted as they enter or leave it.
    flight = run.scenario.fabric.link_delay_ps + sum(each.delay_ps or 0 for each in there)
    rate_bps = min([run.links.rate_bps.min(), *(each.rate_bps for each in there if each.rate_bps)])
    flight += 2 * 8 * S * pair.transport.mtu // int(rate_bps)

    def did_it(fault: LinkFault) -> bool:
        cost, flow = run.fault_results[fault.id], fault.selection and fault.selection.flow
        if cost.hits == 0 or (kind is Mishap.LOST and not cost.lost):
            return False
        if flow and flow.qp != mishap["connection"] // 2:
            return False
        margin = flight if fault.kind is FaultKind.DOWN else NS
        # A row has the times of its first and its last packet only.
        spans = [(first, last)] if mishap["count"] > 2 else [(first, first), (last, last)]
        return any(fault.held_ps(start - margin, end + margin + 1) for start, end in spans)

    return [each for each in there if each.kind in _DOERS.get(kind, ()) and did_it(each)]


def ids_behind(run: Run, mishaps: np.ndarray) -> list[str]:
    if not run.links.reached_by:
        return []
    return list(dict.fromkeys(fault.id for row in mishaps for fault in faults_behind(run, row)))
