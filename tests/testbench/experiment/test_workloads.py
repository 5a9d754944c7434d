"""Collectives, training, waits, arrivals and split flows, on the real NIC and the real switch."""

import json
from itertools import pairwise

import pytest

from mrc_host.collectives import Collective, work
from tests.testbench.experiment.runs import deliver, describe, flow, run

REDUCE = {"collective": "all_reduce", "size": "40kB"}
QUICK_DEATH = {"timeout": "16us", "linear_retries": 1, "exponential_retries": 0}
H3_IS_CUT_OFF = [{"link": ["h3", "p0.leaf1"], "kind": "down"}]


def by_id(results):
    return {each.id: each for each in results.traffic}


def test_all_collectives_at_once_with_flows_and_loss_on_any_number_of_threads():
    traffic = [
        *(
            {"collective": kind, "size": 20_001, "ranks": ["h3", "h0", "h2"], "chunk": 2000}
            for kind in Collective
        ),
        REDUCE | {"id": "hd", "algorithm": "halving_doubling", "qps": 2, "count": 2},
        flow("50kB", after="broadcast"),
    ]
    data = describe("100g", traffic=traffic, faults=[{"plane": 0, "kind": "loss", "probability": "1%"}])
    one, two = (deliver(data, threads=threads) for threads in (1, 2))
    assert one.traffic == two.traffic
    assert one.totals.retransmits > 0
    sizes = [each["bytes"] for each in json.loads(json.dumps(one.to_data()))["collectives"]]
    assert sizes == [20_000, 19_992, 19_992, 19_992, 20_000, 20_000, 40_000, 40_000]


def test_a_ring_keeps_its_links_busy():
    traffic = [REDUCE | {"size": "1600kB", "ranks": ["h0", "h2", "h1", "h3"], "chunk": "32KiB"}]
    (result,) = deliver(describe("100g", traffic=traffic)).collectives
    assert result.busbw_gbps == pytest.approx(1.5 * 8 * 1600 / (result.finish_us - result.start_us), rel=1e-3)
    assert 85 < result.busbw_gbps < 96.2


def test_a_wrong_element_fails_the_run(monkeypatch):
    take = work.Work.take
    monkeypatch.setattr(work.Work, "take", lambda own, move, data: take(own, move, bytes(4) + data[4:]))
    results = run(describe("100g", traffic=[{"collective": "broadcast", "size": 400}]))
    (result,) = results.collectives
    assert (results.ok, result.status, result.wrong, result.busbw_gbps) == (False, "corrupt", 3, None)


def test_overlap_hides_all_but_the_last_collective():
    def train(**keys):
        phases = [REDUCE | {"size": 400, "compute": "100us", "repeat": 3} | keys]
        results = deliver(describe("100g", traffic=[{"pattern": "training", "phases": phases, "count": 2}]))
        return results.training[0], results.collectives[0]

    (overlapped, first), (blocked, _) = train(), train(blocking=True)
    alone = first.finish_us - first.start_us
    assert (first.id, first.start_us, len(overlapped.step_times_us)) == ("training.0.0", 100, 2)
    assert overlapped.step_us == pytest.approx(300 + alone, abs=5)
    assert blocked.step_us == pytest.approx(300 + 3 * alone, abs=15)
    assert overlapped.gpu_idle_share == pytest.approx(alone / (300 + alone), abs=0.01)


def test_waits_end_when_the_news_arrives_however_long_nothing_moves():
    traffic = [
        flow(1, "h1", "h0", id="last", after=["near", "pair.0"], at="1s"),
        flow("20kB", id="pair", count=2, depth=1, at="2s"),
        flow(1, id="near", after="pair"),
        flow(1, "h2", "h0", id="far", after="pair.0", at="3us"),
    ]
    flows = by_id(deliver(describe("100g", traffic=traffic)))
    waited = {
        (one, other): flows[other].start_us - flows[one].finish_us
        for one, other in [("pair.0", "pair.1"), ("pair.1", "near"), ("pair.0", "far"), ("near", "last")]
    }
    # A reaction to the completion, and another if the news comes from another host.
    assert list(waited.values()) == pytest.approx([1, 1, 2 + 3, 2 + 1e6], abs=0.002)


def test_a_failure_ends_all_that_waits_for_it():
    traffic = [
        REDUCE | {"id": "job", "count": 2},
        flow(1, id="next", after="job"),
        REDUCE | {"id": "then", "after": "next", "ranks": ["h0", "h1"]},
        flow(1, id="free"),
    ]
    results = run(describe("100g", traffic=traffic, transport=QUICK_DEATH, faults=H3_IS_CUT_OFF))
    found = by_id(results)
    assert not results.ok
    assert [found[name].status for name in ("job.0", "job.1", "free")] == ["qp_error", "unfinished", "ok"]
    assert "RETRIES_EXCEEDED" in found["job.0"].message
    assert found["next"].message == "it waits for job, which failed"
    assert found["then"].message == "it waits for next, which failed"


def test_a_stop_cuts_a_job_short():
    traffic = [{"pattern": "training", "phases": [REDUCE | {"compute": "50us"}], "count": 3}]
    results = run(describe("100g", traffic=traffic, stop="170us"))
    assert [each.status for each in results.collectives] == ["ok", "unfinished", "unfinished"]
    assert "the run stopped at 170us" in results.collectives[1].message
    assert len(results.training[0].step_times_us) == 1


def test_a_split_flow_adds_no_packet_and_fills_more_windows():
    def sent(qps):
        entry = flow(100_001, qps=qps, source_offset=3, transport={"congestion": "none", "window": "10kB"})
        return deliver(
            describe("100g", traffic=[entry, flow(0, qps=qps), flow(5000, qps=qps, count=3)])
        ).flows

    one, four = sent(1), sent(4)
    assert [each.packets for each in four] == [each.packets for each in one] == [25, 1, 2, 2, 2]
    assert four[0].finish_us < one[0].finish_us / 2.5


def test_slowdown_is_near_one_on_an_idle_fabric_and_grows_with_load():
    def arrive(load, duration):
        sizes = [[100, 0], ["10kB", "80%"], ["40kB", 1]]
        entry = {"pattern": "poisson", "load": load, "duration": duration, "sizes": sizes, "to": "h0"}
        return deliver(describe("100g", traffic=[entry]))

    idle, busy = arrive("0.1%", "6ms"), arrive("95%", "200us")
    assert 1 <= min(each.slowdown for each in idle.flows) <= max(each.slowdown for each in idle.flows) < 1.05
    (entry,) = busy.arrivals
    assert entry.flows == sum(each.flows for each in entry.slowdown_by_size) > busy.scenario["nic"]["regions"]
    assert all(a.start_us <= b.start_us for a, b in pairwise(busy.flows))
    slowdowns = sorted(each.slowdown for each in busy.flows)
    assert (entry.slowdown.p50, entry.slowdown.max) == (slowdowns[(entry.flows - 1) // 2], slowdowns[-1])
    assert entry.slowdown.p99 > 1.4


def test_a_limit_holds_for_all_of_a_tenants_flows_and_collectives_and_for_no_one_else():
    traffic = [
        flow("150kB", tenant="slow", qps=2),
        flow("100kB", destination="h3", tenant="slow"),
        flow("250kB", tenant="free"),
        {"collective": "broadcast", "size": "125kB", "ranks": ["h1", "h3"], "tenant": "job"},
    ]
    tenants = {"slow": {"rate_limit": "10G"}, "free": None, "job": {"rate_limit": "5G"}}
    slow, free, job = deliver(describe("100g", traffic=traffic, tenants=tenants)).tenants
    assert (slow.placed_bytes, slow.senders, slow.rate_limit_gbps) == (250_000, 1, 10)
    assert (slow.goodput_gbps, job.goodput_gbps) == pytest.approx((10, 5), rel=0.05)
    assert free.goodput_gbps > 50


def test_a_limited_tenant_gets_its_rate_beside_busy_ones():
    traffic = [flow("250kB", tenant="slow"), flow("1200kB", tenant="a"), flow("1200kB", tenant="b")]
    tenants = {"slow": {"rate_limit": "10G"}, "a": None, "b": None}
    slow = deliver(describe("100g", traffic=traffic, tenants=tenants)).tenants[0]
    assert slow.goodput_gbps == pytest.approx(10, rel=0.06)


def test_an_urgent_message_passes_a_queue():
    def slowdown(priority):
        bulk = {"pattern": "incast", "to": "h2", "size": "200kB", "transport": {"congestion": "none"}}
        traffic = [bulk, flow(100, at="15us", priority=priority, tenant="a")]
        return deliver(describe("100g", traffic=traffic, tenants={"a": None})).flows[-1].slowdown

    assert slowdown("urgent") < 1.35 < 1.6 < slowdown("normal")


def test_collectives_run_on_roce_too():
    traffic = [REDUCE | {"qps": 2, "chunk": "2kB", "depth": 4}, {"collective": "all_to_all", "size": "16kB"}]
    results = deliver(describe("100g", traffic=traffic, transport={"kind": "roce"}))
    assert [each.verified for each in results.collectives] == [True, True]


def test_flows_of_the_warm_up_are_marked_and_in_no_percentile():
    entry = {"pattern": "poisson", "load": "30%", "size": "20kB", "warm_up": "10us", "duration": "15us"}
    results = deliver(describe("100g", traffic=[entry]))
    (arrivals,) = results.arrivals
    measured = [each.slowdown for each in results.flows if not each.warm_up]
    assert 0 < arrivals.warm_up_flows == len(results.flows) - len(measured)
    assert arrivals.flows == arrivals.slowdown.flows == len(measured)
    assert arrivals.slowdown.mean == pytest.approx(sum(measured) / len(measured), abs=1e-3)
