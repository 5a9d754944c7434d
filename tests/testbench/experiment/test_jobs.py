"""Traces, parallel training and the servers' interconnect, on the real NIC and the real switch."""

import pytest
from typer.testing import CliRunner

import mrclab
from mrc_host.collectives.channel import Lane
from mrclab import InputError, scenario
from mrclab.cli import app
from mrclab.report import listings
from mrclab.report.analysis.stored import read_run
from tests.testbench.experiment.runs import deliver, describe, flow, run
from tests.testbench.scenario.traces import COMPUTE, KINDS, RECEIVE, SEND, chakra, collective, goal, node

INTERCONNECT = {"gpus": 2, "rate": "800Gbps", "latency": "2us"}
LOSS = [{"plane": 0, "kind": "loss", "probability": "2%"}]


def lab(*traffic, **keys):
    return describe("100g", traffic=list(traffic), **keys)


def spans(results):
    names, rows = results.recording.names, results.recording.spans
    return {
        (int(each["host"]), str(names[each["name"]])): (each["start_ns"] / 1e3, each["end_ns"] / 1e3)
        for each in rows
    }


def training(*phases, **keys):
    return {"pattern": "training", "phases": list(phases)} | keys


@pytest.mark.parametrize("kind", ["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast"])
def test_a_trace_of_one_collective_takes_as_long_as_that_collective(tmp_path, kind):
    trace = chakra(tmp_path, [collective(0, kind, 10_000 if kind == "all_gather" else 40_000)])
    assert (
        deliver(lab({"trace": trace})).finish_us
        == deliver(lab({"collective": kind, "size": 40_000})).finish_us
    )


def test_every_kind_of_node_with_groups_and_loss_on_any_number_of_threads(tmp_path):
    def nodes(rank):
        own = [
            collective(n, kind, 9001 + rank * (kind == "all_to_all"), pg_name="all")
            for n, kind in enumerate(KINDS)
        ]
        # The file's order contradicts the dependencies.
        own += [
            collective(20, after=[21], pg_name=f"rail {rank % 2}"),
            collective(21, "all_gather", after=[22], pg_name=f"rail {rank % 2}"),
        ]
        own += [node(22, COMPUTE, us=rank), node(23, SEND, [22], comm_size=70_001, comm_dst=(rank + 1) % 4)]
        return [*own, node(24, RECEIVE, [20], comm_size=70_001, comm_src=(rank - 1) % 4)]

    entry = {"trace": chakra(tmp_path, *map(nodes, range(4))), "chunk": 5000, "depth": 4}
    data = lab(entry, flow(1, after="trace"), faults=LOSS, interconnect=INTERCONNECT, host={"launch": "1us"})
    one, two = (deliver(data, threads=threads) for threads in (1, 2))
    assert one.traffic == two.traffic and one.totals.retransmits
    assert one.traces[0].bytes == pytest.approx(scenario.parse(data).jobs()[0].work.moved_bytes, rel=1e-3)
    assert one.flows[0].start_us >= one.traces[0].finish_us


def test_streams_tags_wildcards_and_irequires(tmp_path):
    first = "a: calc 30000; b: calc 10000; c: calc 5000 cpu 1; c irequires b; "
    first += "late: send 1b to 1 tag 1; late requires b; early: send 0b to 1 tag 2"
    second = "one: recv 1b from 0 tag 1; any: recv 9b from -1 tag -1; any requires one; "
    second += "self: send 5b to 1 tag 7; back: recv 5b from 1 tag 7"
    results = deliver(lab({"trace": goal(tmp_path, first, second)}))
    found = spans(results)
    assert [found[0, name] for name in "abc"] == [(0, 30), (30, 40), (30, 35)]
    assert 40 < found[1, "one"][1] < 50 and (1, "any") not in found  # its message was already there
    assert results.traces[0].compute_us == 40 / 2


def test_scales_are_applied_and_told_and_the_results_outlive_the_trace(tmp_path):
    trace = goal(tmp_path, "a: calc 1000000; b: send 80000000b to 1; b requires a", "recv 80000000b from 0")
    with pytest.warns(UserWarning, match="scaled by"):
        results = mrclab.run(
            lab({"trace": trace, "size_scale": 0.001, "time_scale": 0.01}), out=tmp_path / "out"
        )
    assert (results["traces"][0]["bytes"], results["traces"][0]["compute_us"]) == (80_000, 5)
    assert results["notes"] == ["trace: its sizes are scaled by 0.001", "trace: its times are scaled by 0.01"]
    (tmp_path / "job.goal").unlink()
    assert read_run(tmp_path / "out").transfer("trace").result.size_scale == 0.001


def test_a_wildcard_that_takes_the_wrong_message_is_named_after_the_run(tmp_path):
    trace = goal(
        tmp_path,
        "any: recv 1b from -1; own: recv 1b from 1; own requires any",
        "send 1b to 0",
        "a: calc 50000; b: send 1b to 0; b requires a",
    )
    (result,) = run(lab({"trace": trace})).traces
    assert result.status == "unfinished"
    assert "rank 0, own at line 4 waits in a receive of 1 bytes from rank 1" in result.message


@pytest.mark.parametrize(
    "spoil", [lambda data: data[:-1] + bytes([data[-1] ^ 1]), lambda data: data[4:] + data[:4]]
)
def test_wrong_bytes_are_found_without_arrays(tmp_path, monkeypatch, spoil):
    send = Lane.send
    monkeypatch.setattr(Lane, "send", lambda lane, data, done: send(lane, spoil(data), done))
    stages = training(
        {"pass": "forward"},
        {"collective": "all_gather", "over": "data", "size": 80},
        parallel={"pipeline": 2},
        activations=99,
    )
    results = run(lab({"trace": goal(tmp_path, "send 90b to 1", "r: recv 90b from 0")}, stages))
    assert {each.status for each in results.traffic} == {"corrupt"}
    assert results.traces[0].message == "rank 1, r at line 6 has received wrong bytes"


@pytest.mark.parametrize("schedule", ["1f1b", "gpipe"])
def test_a_pipeline_has_the_bubble_that_theory_gives(schedule):
    phases = {"pass": "forward", "compute": "1ms"}, {"pass": "backward", "compute": "2ms"}
    results = deliver(
        lab(
            training(
                *phases, parallel={"pipeline": 4}, microbatches=6, activations=100, schedule=schedule, count=2
            )
        )
    )
    (job,) = results.training
    assert job.step_times_us == pytest.approx([(6 + 3) * 3000] * 2, rel=0.005)
    assert job.gpu_idle_share == pytest.approx(3 / 9, abs=0.005)
    found = spans(results)
    assert (found[3, "backward 0"] < found[3, "forward 1"]) == (schedule == "1f1b")


def test_groups_follow_the_dimensions():
    phases = [
        {"collective": "all_reduce", "over": over, "size": 8}
        for over in ("tensor", ["data", "expert"], "pipeline")
    ]
    data = lab(training(*phases, parallel={"tensor": 2, "expert": 2}), fabric={"hosts_per_leaf": 4})
    assert [each.ranks for each in scenario.parse(data).jobs()[0].teams[1:]] == [
        (0, 1),
        (2, 3),
        (4, 5),
        (6, 7),
        (0, 2, 4, 6),
        (1, 3, 5, 7),
    ]
    assert [(each.id, each.ranks) for each in deliver(data).collectives] == [
        ("training.0.0", 2),
        ("training.0.1", 4),
    ]


@pytest.mark.parametrize(("combine", "way"), [(False, "tx"), (True, "rx")])
def test_a_hot_expert_gets_and_returns_more(combine, way):
    phase = {"collective": "all_to_all", "size": "80kB", "weights": [5], "combine": combine}
    leaf = deliver(lab(training(phase))).switches["p0.leaf0"]
    assert 3.5 < leaf[f"port0_{way}_bytes"] / leaf[f"port1_{way}_bytes"] <= 5


def test_the_interconnect_carries_what_stays_in_a_server_at_its_rate():
    within = {"collective": "send_receive", "size": "10MB", "ranks": ["h2", "h3"]}
    results = deliver(lab(within, interconnect=INTERCONNECT))
    assert results.finish_us == pytest.approx(100 + 2, abs=0.01)
    assert not any(each.get("port0_rx_bytes") for each in results.switches.values())


def test_gpus_that_wait_for_one_port_hold_up_no_other(tmp_path):
    server = {"interconnect": {"gpus": 4, "rate": "80Gbps", "latency": "2us"}}
    assert deliver(lab({"collective": "all_to_all", "size": "1200kB"}, **server)).finish_us == pytest.approx(
        90 + 2, abs=0.1
    )
    trace = goal(
        tmp_path,
        "send 1000000b to 1; send 1b to 2",
        "recv 1000000b from 0",
        "a: recv 1b from 0; b: recv 1b from 3",
        "send 1b to 2",
    )
    found = spans(deliver(lab({"trace": trace}, **server)))
    assert found[2, "b"][1] == 2 and found[2, "a"][1] < 30


def test_every_view_of_a_job_and_a_trace(tmp_path):
    stages = training(
        {"pass": "forward", "compute": "50us"},
        {"pass": "backward", "compute": "100us"},
        parallel={"pipeline": 2},
        activations=100,
    )
    out, trace = tmp_path / "out", goal(tmp_path, "send 90b to 1", "recv 90b from 0")
    results = mrclab.run(lab(stages | {"id": "job"}, {"id": "t", "trace": trace}), out=out)
    assert max(each["finish_us"] - each["start_us"] for each in results["collectives"]) < 20
    commands = [
        ["report", out],
        ["stats", out, "--flow", "job"],
        ["plot", out, "--entry", "t", "--out", tmp_path / "t.svg"],
    ]
    for command in *commands, *(["export", out, name] for name in (*listings.NAMES, "timeline")):
        assert CliRunner().invoke(app, [*map(str, command)]).exit_code == 0, command


def test_a_hierarchical_all_reduce_is_right_and_spares_the_fabric():
    ring, hierarchical = (
        deliver(
            lab({"collective": "all_reduce", "size": "400kB", "algorithm": each}, interconnect=INTERCONNECT)
        )
        for each in ("ring", "hierarchical")
    )
    assert hierarchical.finish_us < 0.75 * ring.finish_us


def test_launch_and_reduction_take_their_time():
    def time_us(**host):
        return deliver(
            lab({"collective": "reduce_scatter", "size": "20kB", "ranks": ["h0", "h1"]}, host=host)
        ).finish_us

    free = time_us()
    assert time_us(launch="7us") == pytest.approx(free + 7, abs=0.1)
    assert free + 70 < time_us(reduction_rate="1Gbps") <= free + 80


def test_a_stop_in_the_last_computation_fails_the_run():
    results = run(
        lab(training({"collective": "broadcast", "size": 4, "blocking": True}, {"compute": "1s"}), stop="1ms")
    )
    assert results.problems == ("training: the run stopped at 1ms before its last computation had ended",)


REDUCE = {"collective": "all_reduce", "size": 8}


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (lab(training(REDUCE, parallel={"tensor": 3})), "3, does not divide the number of ranks, 4"),
        (lab(training(REDUCE, parallel={"tensor": 2})), "a collective needs 'over'"),
        (lab(training(REDUCE | {"over": "data"})), "needs 'parallel'"),
        (lab(training(REDUCE, microbatches=2)), "microbatches: has no effect"),
        (lab(training({"pass": "forward"}, parallel={"pipeline": 2})), "needs 'activations'"),
        (lab(training({"pass": "backward"}, REDUCE | {"pass": "forward"})), "list the forward pass and then"),
        (lab(training(REDUCE | {"weights": [1]})), "all_reduce takes no 'weights'"),
        (lab(REDUCE | {"algorithm": "hierarchical"}), "needs servers"),
        (
            lab(REDUCE | {"algorithm": "hierarchical"}, interconnect=INTERCONNECT | {"gpus": 3}),
            "h0 has 3, and that of h3 has 1",
        ),
        (lab(REDUCE, interconnect={"rate": "1Tbps"}), "it needs 'gpus'"),
    ],
)
def test_mistakes(data, said):
    with pytest.raises(InputError, match=said):
        scenario.parse(data)
