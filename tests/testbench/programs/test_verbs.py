"""Programs of libibverbs. verbs.c checks what it sees, and exits with 9 if that is wrong."""

import shutil

import numpy as np
import pytest

from mrclab.report.analysis.stored import read_run
from tests.testbench.experiment.runs import flow
from tests.testbench.programs.lab import FABRIC

KINDS = pytest.mark.parametrize("kind", ["mrc", "roce"])
LOSS = {"link": ["h1", "p0.leaf1"], "kind": "loss", "probability": "10%"}
needs_perftest = pytest.mark.skipif(not shutil.which("ib_write_bw"), reason="needs perftest")


@KINDS
def test_scatter_lists_inline_data_and_an_iova_arrive_despite_loss(lab, kind):
    results = lab.succeed(lab.pair("./verbs data"), transport={"kind": kind}, faults=[LOSS])
    receiver, sender = results["programs"]
    assert (sender["bytes"], receiver["bytes"]) == (40_000, 0)
    assert results["totals"]["retransmits"] == sender["retransmits"] >= results["totals"]["lost"] > 0


def test_a_qp_connects_again_after_a_reset_over_ipv4(lab):
    results = lab.succeed(lab.pair("./verbs reconnect"), fabric=FABRIC | {"routing": "ecmp", "ip": 4})
    assert results["programs"][1]["bytes"] == 80_000


@pytest.mark.parametrize(("kind", "completed"), [("mrc", 1), ("roce", 2)])
def test_a_channel_wakes_for_a_solicited_receive_which_with_mrc_is_any(lab, kind, completed):
    lab.succeed(lab.pair("./verbs solicited"), transport={"kind": kind})
    assert lab.output("p.h1") == f"{completed}\n"


def test_a_write_beyond_a_region_fails_at_both_ends(lab):
    assert lab.succeed(lab.pair("./verbs refused"))["programs"][1]["bytes"] == 0


def test_each_unsupported_call_gets_its_errno_and_one_line(lab):
    lab.succeed(lab.pair("./verbs limits"))
    lines = lab.output(stream="err").splitlines()
    assert [line.split()[1] for line in lines[:3]] == ["IBV_WR_SEND", "ibv_create_srq", "ibv_create_cq_ex"]
    assert lines[3:] == ["mrclab: the longest inline request of this QP has 100 bytes, not 101"]


def test_a_program_that_spins_on_memory_sees_each_write_soon_and_always_at_the_same_time(lab):
    seen = set()
    for _ in range(3):
        lab.succeed(lab.pair("./verbs spins"))
        seen.add(lab.output("p.h1"))
    (only,) = seen
    late_ns = [int(time) - 100_000 * (1 + n) for n, time in enumerate(only.split())]
    assert len(late_ns) == 4 and all(0 < each < 15_000 for each in late_ns)


def test_a_write_after_a_millisecond_of_polling_by_the_clock_is_not_held_back(lab):
    lab.succeed(lab.pair("./verbs paces"))
    round_trips_ns = [int(each) for each in lab.output("p.h0").split()]
    assert len(round_trips_ns) == 7 and max(round_trips_ns) < 25_000


def test_a_long_computation_is_not_taken_for_a_spin(lab):
    lab.succeed(lab.pair("./verbs computes"))
    assert lab.output("p.h1") == "0 20\n"


def test_programs_that_starve_say_what_they_waited_for(lab):
    assert not lab.run(lab.pair("./verbs starves"))["ok"]
    assert "for a write to its memory" in lab.messages["p.h1"]
    assert "polling its queue, with 0 writes and 4 receives outstanding" in lab.messages["p.h0"]


def test_flows_run_beside_programs_and_after_them_with_their_own_times(lab):
    flows = [
        flow("30kB", "h0", "h1", id="beside", at="20us", count=5),
        flow(1, "h1", "h0", id="last", after="p"),
    ]
    results = lab.succeed(lab.pair("./verbs reconnect"), *flows)
    *beside, last = results["flows"]
    assert all(4 < each["finish_us"] - each["delivered_us"] < 9 for each in (*beside, last))
    assert 0 <= last["start_us"] - max(each["finish_us"] for each in results["programs"]) <= 1


def test_telemetry_follows_a_program_s_qps_and_the_scenario_s_actions_reach_them(lab):
    deny = {"kind": "deny", "switch": "p0.spine2", "at": "0us"}
    results = lab.succeed(lab.pair("./verbs data") | {"at": "5us"}, actions=[deny], faults=[LOSS])
    run = read_run(lab.out)
    (transfer,) = run.transfers
    assert (transfer.result.id, transfer.result.bytes) == ("p.h0", 40_000)
    evs = run.rows("evs", transfer.connections)
    assert np.bincount(evs["path"], evs["sent"], 4).astype(bool).tolist() == [True, True, False, True]
    assert run.recording.mishaps["count"].sum() == results["totals"]["lost"]


def test_a_tenant_s_limit_holds_for_all_the_domains_of_its_programs(lab):
    results = lab.succeed(lab.pair("./verbs data") | {"tenant": "t"}, tenants={"t": {"rate_limit": "1Gbps"}})
    sender = results["programs"][1]
    assert sender["last_completion_us"] - sender["first_post_us"] > 280


@needs_perftest
@pytest.mark.parametrize("flags", ["-s 65536 -n 150", "-s 16384 -n 200 -q 3 -b"])
def test_ib_write_bw_fills_the_link(lab, flags):
    lab.succeed(lab.pair(f"ib_write_bw -F --report_gbits {flags}"))
    average = float(lab.output().splitlines()[-2].split()[3])
    assert 90 < average / (2 if "-b" in flags else 1) < 96.2


@needs_perftest
def test_ib_write_lat_takes_a_trip_and_the_host_s_reaction(lab):
    results = lab.succeed(lab.pair("ib_write_lat -F -n 20"), flow(2, "h0", "h1", after="p"))
    least, most = map(float, lab.output().splitlines()[-2].split()[2:4])
    one_way = results["flows"][0]["delivered_us"] - results["flows"][0]["start_us"]
    assert one_way + 1 <= least <= most < one_way + 1.3
