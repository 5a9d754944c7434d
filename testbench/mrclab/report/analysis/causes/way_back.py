"""The way back as a suspect: the data arrived, but its acknowledgements did not."""

from collections.abc import Iterator

import numpy as np

from mrc_host.congestion import WINDOW_OVERHEAD
from mrclab.report.analysis.causes.evidence import Evidence
from mrclab.report.analysis.causes.finding import Finding
from mrclab.report.analysis.paths import paths_of
from mrclab.report.analysis.views import LOSSES
from mrclab.report.tables import count
from mrclab.scenario import FaultKind, LinkFault
from mrclab.scenario.selection import OPCODES

ANSWERED = 0.9
"""A sender that has had fewer than this share of the SACKs that were due has missed some."""
_DESTROYERS = (FaultKind.DOWN, FaultKind.LOSS, FaultKind.DROP, FaultKind.CORRUPT)


def dead_way_back(case: Evidence, unexplained_us: float) -> Iterator[Finding]:
    transport, destroyed = case.transport, int(case.of(*LOSSES)["count"].sum())
    if not (faults := _faults(case, is_unharmed=bool(case.run.recording) and not destroyed)):
        return
    signs = []
    if transport.kind != "roce" and not case.run.blind_spot:
        # A responder SACKs once it has more than its threshold.
        due = int(case.moved // (transport.sack_threshold_bytes + transport.mtu + WINDOW_OVERHEAD))
        if case.flow and (answered := case.total("answered")) < ANSWERED * due:
            signs.append(f"{count(answered, 'SACK')} came of at least {due:,} that were due")
    resent = case.total("lost") or (getattr(case.transfer.result, "retransmits", None) or 0) - case.total(
        "trimmed"
    )
    needless = resent > destroyed and bool(case.run.recording or not case.run.results.totals.lost)
    if needless:
        timeouts = f", {count(case.timeouts, 'timeout')}" * bool(case.timeouts)
        signs.append(f"{count(resent, 'packet')} sent again{timeouts}")
    if not signs:
        return
    first, others = faults[0], f", and {count(len(faults) - 1, 'more fault')}" * (len(faults) > 1)
    where = f"fault {first.id}, {first}{others}"
    where += f"; {resent - destroyed:,} of those packets had not been destroyed" * needless
    cost = max(unexplained_us, case.timeouts_us * (needless and not destroyed))
    keys = [f"faults.{case.scenario.link_faults().index(first)}"]
    keys += [case.transport_key("timeout")] * bool(case.timeouts)
    failed = needless and not destroyed and not case.transfer.result.ok
    yield Finding("way_back", "; ".join(signs), where, np.inf if failed else cost, tuple(keys))


def _faults(case: Evidence, *, is_unharmed: bool) -> list[LinkFault]:
    """Those that could take its answers, and spare its data. All have spared data that `is_unharmed`."""
    links = case.run.links
    if not links.reached_by:
        return []
    back = paths_of(case.run, [each ^ 1 for each in case.connections], case.samples)

    def on(ways: set[int]) -> dict[str, LinkFault]:
        return {each.id: each for way in sorted(ways) for each in links.reached_by.get(way, ())}

    ways = {way for path in back for way in path.possible_directions}
    out = on({way for path in case.paths for way in path.possible_directions})

    def takes_answers(fault: LinkFault) -> bool:
        if not (selection := fault.selection):
            # A collective's data takes both directions, so there only a one-way fault stands out.
            return is_unharmed or (fault.id not in out if case.flow else len(fault.links) == 1)
        answers = not {*selection.opcodes} & {*OPCODES["data"]}
        own = not selection.flow or 2 * selection.flow.qp in case.connections
        return answers and own and bool(case.run.fault_results[fault.id].hits)

    return [
        each
        for each in on(ways).values()
        if each.kind in _DESTROYERS and case.overlap(each) and takes_answers(each)
    ]
