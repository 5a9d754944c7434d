"""Reading traces, and what can be said of them before a run."""

import gzip
import json
from pathlib import Path
from random import Random

import pytest

from mrclab import InputError, scenario
from mrclab.scenario.traces import files
from tests.testbench.scenario.traces import (
    COLLECTIVE,
    COMPUTE,
    METADATA,
    RECEIVE,
    SEND,
    chakra,
    collective,
    framed,
    goal,
    node,
)

FABRIC = {"leaves": 4, "hosts_per_leaf": 2}
PING = ("a: calc 5; b: send 8b to 1 tag 3 cpu 0 nic 1; b requires a", "c: recv 8b from 0 tag 3")


def job(trace, **keys):
    return scenario.parse({"fabric": FABRIC, "traffic": [{"trace": trace} | keys]}).jobs()[0]


def teams(trace, **keys):
    return [(each.name, each.ranks) for each in job(trace, **keys).teams[1:]]


def refusal(trace, **keys):
    with pytest.raises(InputError) as caught:
        job(trace, **keys)
    return str(caught.value)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.upper().replace(" ", " \t").strip().encode(),
        lambda text: ("/* µs\nrank 9 {\n*/" + text.replace("\n", " // é\n").replace(" {", "\n{")).encode(
            "cp1252"
        ),
    ],
)
def test_goal_as_editors_save_it(tmp_path, resave):
    path = Path(goal(tmp_path, *PING))
    (other := tmp_path / "other.txt.gz").write_bytes(gzip.compress(resave(path.read_text())))
    clean, saved = (
        [
            [*zip(r.kinds, r.amounts, r.targets, r.tags, r.graph.needs, strict=True)]
            for r in job(str(each)).work.script.roles
        ]
        for each in (path, other)
    )
    assert saved == clean == [[(1, 5000, 0, 0, 0), (4, 8, 1, 3, 1)], [(5, 8, -1, 3, 0)]]


@pytest.mark.parametrize(
    ("ranks", "said"),
    [
        (["a: calc 1; a requires z"], "job.goal:4: rank 0 has no label 'z'"),
        (["a: calc 1; a: calc 2"], "job.goal:4: rank 0 has the label 'a' twice"),
        (["a: send 8b to 1"], "job.goal:3: there is no rank 1"),
        (["a: send 8 to 0"], "job.goal:3: rank 0: expected a line such as"),
        (["a: send 8b to -1"], "only a receive can have -1"),
        (["a: calc 99999999999999999"], "a node can take an hour"),
        (["", ""], "has no nodes"),
        (["a: calc 1; b: calc 1; a requires b; b irequires a"], "rank 0 can never start: "),
        (
            [PING[0], ""],
            "rank 0, b at line 4 is a send of 8 bytes to rank 1 with tag 3, but that rank has no receive",
        ),
        (
            ["", PING[1]],
            "rank 1, c at line 6 is a receive of 8 bytes from rank 0 with tag 3, but that rank has no send",
        ),
        ([PING[0], "c: recv 7b from 0 tag 3"], "tag 3, but rank 1, c at line 8 is a receive of 7 bytes"),
        (
            [PING[0], "c: recv 8b from -1; d: recv 8b from -1"],
            "rank 1, d at line 9 is the last of 2 receive(s)",
        ),
        (
            [f"r: recv 8b from {peer}; s: send 8b to {peer}; s requires r" for peer in (1, 0)],
            "for ever: rank 0, r at line 3 waits in a receive of 8 bytes from rank 1 with tag 0; rank 1, r",
        ),
        (["a: calc 1"] * 9, "it has 9 ranks, but the fabric has 8 hosts"),
    ],
)
def test_a_mistake_in_goal_names_its_place(tmp_path, ranks, said):
    assert said in refusal(goal(tmp_path, *ranks))


@pytest.mark.parametrize(
    ("ranks", "said"),
    [
        ([[node(1, COMPUTE, [7])]], "rank 0, node 1: it depends on node 7"),
        ([[node(1, COMPUTE), node(1, COMPUTE)]], "rank 0, node 1: two nodes have this id"),
        ([[node(1, COMPUTE, [2]), node(2, COMPUTE, control=[1])]], "rank 0 can never start: node "),
        ([[node(1, COLLECTIVE, comm_type=0)]], "rank 0, node 1 ('n1'): it has no comm_size"),
        ([[node(1, SEND, comm_size=1, comm_dst=2)], []], "its comm_dst is 2, and must be from 0 to 1"),
        (
            [[collective(1)], [collective(2, size=8)]],
            "rank 1, node 2 ('n2') is all_reduce of 8 bytes, where rank 0, node 1",
        ),
        (
            [[collective(1), collective(2)], [collective(1)]],
            "rank 0, node 2 ('n2') is all_reduce of 4,000 bytes, which rank 1 lacks",
        ),
        (
            [[collective(1), collective(2, after=[1])], [collective(1, after=[2]), collective(2)]],
            "rank 0, node 1 ('n1') waits in all_reduce of 4,000 bytes; rank 1, node 2",
        ),
        (
            [[collective(1, pg_name="1"), collective(2, pg_name="2")]],
            "does not tell who else is in the group '1'",
        ),
    ],
)
def test_a_mistake_in_chakra_names_its_rank_and_node(tmp_path, ranks, said):
    assert said in refusal(chakra(tmp_path, *ranks))


def test_damage_is_refused_or_harmless(tmp_path):
    whole = framed(
        [
            node(0, COMPUTE, us=3),
            collective(1, after=[0], pg_name="g"),
            node(2, SEND, comm_size=1, comm_dst=0),
            node(3, RECEIVE, comm_size=1, comm_src=0),
        ]
    )
    random, refused = Random(1), 0
    for number in range(300):
        at = random.randrange(len(whole))
        (path := tmp_path / f"{number}.0.et").write_bytes(
            whole[:at] + (random.randbytes(1) + whole[at + 1 :]) * (number % 3 > 0)
        )
        try:
            job(str(path))
        except InputError:
            refused += 1
    assert refused > 200


def test_files_are_found_by_prefix_or_folder_and_one_stands_for_all(tmp_path):
    prefix = chakra(tmp_path, *[[collective(0)]] * 3, zipped=True)
    assert job(prefix).hosts == job(str(tmp_path)).hosts == (0, 1, 2)
    assert job(prefix, ranks=["h5", "h0", "h7"]).hosts == (5, 0, 7)
    assert "it lists 2 host(s), but the trace has 3 ranks" in refusal(prefix, ranks=["h0", "h1"])
    alone = job(f"{prefix}.2.et.gz")
    assert (len(alone.hosts), alone.notes) == (8, ["trace: the trace of rank 2 stands for all 8"])
    assert "has 'model'" in refusal(f"{prefix}s")
    Path(f"{prefix}.1.et.gz").unlink()
    assert "model.1.et, although there is one of rank 2" in refusal(prefix)


def test_groups_are_given_recorded_or_those_who_name_them(tmp_path):
    prefix = chakra(tmp_path, *([collective(1, pg_name=str(rank % 2)), collective(2)] for rank in range(4)))
    assert teams(prefix) == [("0", (0, 2)), ("", (0, 1, 2, 3)), ("1", (1, 3))]
    assert teams(prefix, groups={"0": [2, 0]})[0] == ("0", (2, 0))
    assert "rank 2, node 1 ('n1'): this rank is not in the group '0'" in refusal(prefix, groups={"0": [0]})

    listed = json.dumps([{"pg_name": "0", "ranks": []}, {"pg_name": "1", "ranks": [0, 2]}])
    chakra(
        tmp_path,
        [node(1, METADATA, inputs=f"['{listed}']"), collective(2, pg_name="0"), collective(3, pg_name="1")],
    )
    assert [ranks for _, ranks in teams(f"{prefix}.0.et")] == [(*range(8),), (0, 2), (1, 3), (4, 6), (5, 7)]
    assert "do not make up the 8 ranks" in refusal(f"{prefix}.0.et", groups={"1": [0, 1, 2]})


def test_pytorch_s_callers_are_no_dependencies_and_its_launches_no_collectives(tmp_path):
    nodes = [
        node(1, COLLECTIVE, [2], us=5, is_cpu_op=True, rf_id=1),
        node(2, COMPUTE, control=[1, 9], num_ops=4e8),
    ]
    role = job(chakra(tmp_path, nodes)).work.script.roles[0]
    assert ([*role.amounts], [*role.graph.needs], role.collectives) == ([5_000_000, 1_000_000], [1, 0], {})


def test_too_many_nodes_are_refused_before_they_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_NODES", 3)
    assert "at most 3 nodes" in refusal(goal(tmp_path, "nonsense; " + "; ".join(["calc 1"] * 4)))
    assert "at most 3 nodes" in refusal(chakra(tmp_path, *[[b"\xff"] * 2] * 2))


def test_a_stored_scenario_opens_without_its_trace_and_a_run_reads_it_again(tmp_path):
    (tmp_path / "groups.json").write_text('{"Odd Ones": [1, 0]}')
    chakra(tmp_path, *[[collective(1, pg_name="Odd Ones")]] * 2)
    (file := tmp_path / "s.yaml").write_text(
        f"fabric: {FABRIC}\ntraffic: [{{trace: model, groups: groups.json}}]"
    )
    loaded = scenario.load(file)
    assert loaded.jobs()[0].teams[1].ranks == (1, 0)
    (results := tmp_path / "results.json").write_text(
        json.dumps(
            {"version": 1, "flows": [], "ok": True, "scenario": loaded.to_data(), "derived": {"seed": 1}}
        )
    )

    chakra(tmp_path, *[[collective(1, size=80, pg_name="Odd Ones")]] * 2)
    assert scenario.parse(loaded.to_data()) == loaded
    with pytest.raises(InputError, match="has changed"):
        loaded.jobs()[0].work.script  # noqa: B018
    assert "is not the trace that those results came from" in scenario.load(results).notes[0]
