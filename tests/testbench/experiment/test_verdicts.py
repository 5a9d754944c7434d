"""A run must not call a flow good unless every check passed."""

from dataclasses import replace

import pytest

from mrc_host.verbs import Status
from mrclab import scenario
from mrclab.experiment.verdicts import flow_result
from mrclab.experiment.workload import Workload
from mrclab.kernel import SinkReport

GOOD = SinkReport(
    placed=1000, placed_twice=0, wrong=0, first_wrong=None, holes=0, first_hole=None, last_placed_ps=9_000_000
)


def judge(sink, status=Status.SUCCESS):
    data = {
        "fabric": {"leaves": 1, "hosts_per_leaf": 2},
        "traffic": [{"from": "h0", "to": "h1", "size": 1000}],
    }
    (transfer,) = Workload(scenario.parse(data)).transfers
    transfer.due_ns, transfer.posted_ns, transfer.completed_ns, transfer.status = 4_000, 5_000, 12_000, status
    return flow_result(transfer, sink, None, ideal_ps=4_000_000, origin_ps=3_000_000, why_ended="it stopped")


def test_times_count_from_the_origin_and_goodput_ends_at_placement():
    result = judge(GOOD)
    assert result.ok
    assert (result.start_us, result.delivered_us, result.finish_us, result.goodput_gbps) == (2, 6, 9, 2)
    assert result.slowdown == 2, "it counts from when the flow was due"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"wrong": 3, "first_wrong": 17}, "3 bytes are wrong, the first at offset 17"),
        ({"placed_twice": 8}, "8 bytes were placed twice"),
        ({"placed": 900, "holes": 1, "first_hole": 64}, "the first hole is at offset 64"),
        ({"last_placed_ps": 13_000_000}, "completed before its last byte was placed"),
    ],
)
def test_a_successful_completion_does_not_excuse_bad_memory(damage, message):
    result = judge(replace(GOOD, **damage))
    assert (result.ok, result.status) == (False, "corrupt")
    assert message in result.message


@pytest.mark.parametrize(
    ("status", "verdict"), [(None, "unfinished"), (Status.REMOTE_ACCESS_ERROR, "qp_error")]
)
def test_good_memory_does_not_excuse_a_bad_completion(status, verdict):
    result = judge(GOOD, status)
    assert (result.ok, result.status, result.verified) == (False, verdict, True)
