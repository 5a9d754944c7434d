"""Suspects among the other traffic: that of the same hosts, and earlier flows of the same QP."""

from collections.abc import Iterator

from mrclab.experiment.flows import Turns
from mrclab.report.analysis.causes.evidence import Evidence
from mrclab.report.analysis.causes.finding import Finding
from mrclab.report.analysis.run import Transfer
from mrclab.report.tables import count, number
from mrclab.scenario import Flow


def sharing(case: Evidence, queued: list[Transfer], explained_us: float) -> Iterator[Finding]:
    """`queued` are the flows of its own QP, and `explained_us` is what its rivals cannot have cost."""
    own = set(map(id, queued))
    rivals = {
        side: [amount for other, amount in others if id(other) not in own]
        for side, others in case.rivals.items()
    }
    (way, host), amounts = max(rivals.items(), key=lambda each: sum(each[1]), default=(("", 0), []))
    if amounts:
        text = f"{count(len(amounts), 'other transfer')} {way} h{host} at the same time"
        # Where it explains the delay, the congestion that follows from it is not the cause.
        cost = 1.5 * case.wire_us(sum(amounts))
        yield Finding("sharing", text, None, min(cost, 1.5 * (case.excess_us - explained_us)))


def of_its_qps(case: Evidence) -> list[Transfer]:
    """In the order of posting, with itself. A flow with fewer packets than its entry has QPs takes some."""
    if not case.flow or not case.run.shares_qps(case.transfer):
        return [case.transfer]
    turns, taken = Turns(case.flow.qps), []
    for each in sorted(filter(case.shares_qps_with, case.run.transfers), key=lambda each: each.start_us):
        assert isinstance(each.planned, Flow)
        taken.append((each, {turn for turn, _ in turns.split(each.planned)}))
    own = next(qps for each, qps in taken if each is case.transfer)
    return [each for each, qps in taken if qps & own]


def own_qp(case: Evidence, queued: list[Transfer], explained_us: float) -> Iterator[Finding]:
    """A QP sends and completes its requests in order (6.2.1). `explained_us` held up the whole QP."""
    mine, flow = case.transfer, case.flow
    if not flow:
        return
    earlier = queued[: next(place for place, each in enumerate(queued) if each is mine)]
    due_us = mine.start_us - case.late_us
    late = case.late_us > case.run.results.base_rtt_us
    if not (ahead := [each for each in earlier if each.end_us > due_us]):
        if late:
            text = f"its host posted it {number(case.late_us)} us after it was due"
            yield Finding("limit", text, None, case.late_us)
        return
    # Its turn came when the last of them had been sent, which is a flow's latency before that one's end.
    latency_us = case.alone_us - case.wire_us(case.moved)
    waited = max(0, max(each.end_us for each in ahead) - latency_us - mine.start_us) + case.late_us
    text = f"it waited {number(waited)} us behind {count(len(ahead), 'earlier flow')} of its entry"
    text += f", {number(case.late_us)} us of that to be posted" * late
    if flow.group.qp_per_flow:
        ends = (case.scenario.hardware[host] for host in (flow.source, flow.destination))
        key = min(ends, key=lambda each: each.nic.qps).key("nic.qps")
    elif late and flow.group.depth:
        key = case.entry_key("depth")
    elif flow.group.load or flow.packets == 1:
        key = case.entry_key("qps")
    else:
        # More QPs would not help: each of these flows would be split over all of them.
        text += "; as an entry of its own it would have its own QP"
        key = case.entry_key("sizes" if "sizes" in case.entry else "count")
    yield Finding("own_qp", text, None, waited - explained_us, (key,))
