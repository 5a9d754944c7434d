"""A program's time, its sockets, and the ways in which it can end."""

import json
import os
import shutil
import socket
from pathlib import Path

import pytest

import mrclab
from mrclab import InputError, MissingToolError
from tests.testbench.programs.conftest import HERE
from tests.testbench.programs.lab import FABRIC


def children():
    return {pid for each in Path("/proc/self/task").glob("*/children") for pid in each.read_text().split()}


def test_what_a_program_learns_of_its_machine_follows_from_the_seed(lab):
    def identity(seed):
        lab.succeed(lab.entry(h1="WORD='a b' ./system identity"), seed=seed)
        return lab.output("p.h1").split()

    first, again, other = map(identity, (1, 1, 2))
    assert first == again
    assert [n for n, word in enumerate(first) if word != other[n]] == [2]
    assert (first[0], first[-2:]) == ("h1", ["a", "b"])


def test_a_program_has_one_core_on_any_machine_and_the_lab_keeps_its_own(lab):
    before = os.sched_getaffinity(0)
    lab.succeed(lab.entry(h1="taskset -c 200 nproc"))
    assert lab.output("p.h1") == "1\n"
    assert os.sched_getaffinity(0) == before


def test_sleeps_alarms_and_loops_around_the_clock_take_simulated_time(lab):
    results = lab.succeed(lab.entry(h0="./system time", at="1ms"))
    assert lab.output().split() == ["3000000", "3000250", "6000250", "7000000"]
    assert round(results["programs"][0]["finish_us"], -1) == 7_001_000


def test_so_does_a_timed_wait(lab):
    lab.succeed(lab.entry(h0="./system semaphore"))
    assert lab.output() == "2\n"


def test_a_sweep_keeps_their_output_and_runs_again_when_a_program_has_changed(lab, tmp_path):
    program = Path(shutil.copy(lab.directory / "system", tmp_path))
    data = {"fabric": FABRIC, "traffic": [lab.entry(h0=f"{program} exit 0")]}
    for points in 1, 2:
        mrclab.sweep(data, seeds=[1], out=lab.out)
        assert [each.read_text() for each in lab.out.glob("points/*/programs/p.h0.out")] == [
            "so far\n"
        ] * points
        program.write_bytes(program.read_bytes() + b"\0")


def test_a_stream_carries_data_and_its_end_in_half_a_round_trip_and_waits_for_its_listener(lab):
    results = lab.succeed(lab.entry(h0="./system echo h1"), lab.entry("late", h1="./system echo", at="2ms"))
    total, took_ns = map(int, lab.output().split())
    assert total == 300_000
    assert took_ns == pytest.approx(1000 * results["base_rtt_us"], rel=0.01)


def test_sockets_reach_nothing_on_this_machine_and_take_none_of_its_ports(lab):
    with socket.create_server(("127.0.0.1", 0)) as real:
        real.setblocking(False)
        port = real.getsockname()[1]
        lab.succeed(lab.entry(h0=f"./system dial 127.0.0.1 {port}", h1=f"./system listen {port}"))
        assert lab.output() == "Connection refused\n"
        with pytest.raises(BlockingIOError):
            real.accept()


def test_forks_threads_and_other_ways_out_fail_with_a_line_each(lab):
    lab.succeed(lab.entry(h0="./system refused"))
    lines = lab.output(stream="err").splitlines()
    for line, named in zip(
        lines, ["fork", "a thread", "other than TCP", "another process", "names"], strict=True
    ):
        assert line.startswith("mrclab: ") and named in line


def test_a_program_may_become_another(lab):
    results = lab.succeed(lab.entry(h1="./system exec ./verbs data", h0="env ./verbs data {h1}"))
    assert results["programs"][1]["bytes"] == 40_000


@pytest.mark.parametrize(
    ("command", "status", "exit_status", "said"),
    [
        ("exit 3", "failed", 3, "exited with status 3. Its last words: no luck"),
        ("crash", "failed", 139, "Segmentation fault"),
        ("abort", "failed", 134, "Aborted"),
        ("count", "hung", None, "computed or spun for 200ms without a call"),
        ("loop", "unfinished", None, "in a loop that makes no call"),
        ("semaphore for-ever", "unfinished", None, "for a lock or a semaphore"),
        ("nap", "unfinished", None, "in a sleep of 1s, when nothing had moved for 100s"),
        ("dial 198.18.0.2 8", "unfinished", None, "in connect, for h1 to listen on port 8"),
    ],
)
def test_a_program_that_goes_astray_ends_the_run_and_leaves_no_process(
    lab, command, status, exit_status, said
):
    before = children()
    results = lab.run(lab.entry(h0=f"./system {command}", h1="./system listen 7 accept", cpu_limit="0.2s"))
    own, other = results["programs"]
    assert (results["ok"], own["status"], own["exit_status"]) == (False, status, exit_status)
    assert said in own["message"]
    assert "in accept, on port 7" in other["message"] or exit_status or status == "hung"
    assert children() == before


def test_a_flapping_link_does_not_hide_a_deadlock(lab):
    flap = {"kind": "down", "host": "h0", "at": "15us", "until": "65us", "every": "150us"}
    results = lab.run(lab.entry(h0="./system listen 7 accept"), faults=[flap])
    assert "all were waiting, and nothing more could happen" in lab.messages["p.h0"]
    assert 1 < results["faults"][0]["periods"] < 1000


def test_a_static_program_is_stopped_at_its_first_trapped_call(lab, compiled):
    compiled("static", HERE / "system.c", "-static", "-pthread", "-Wl,--no-warnings")
    lab.run(lab.entry(h0="./static listen 7"))
    assert "dynamically linked" in lab.messages["p.h0"]


def test_stored_results_run_their_programs_only_when_asked_to(lab):
    first = lab.succeed(lab.entry(h0="./system identity"))
    with pytest.raises(InputError, match=r"names programs, such as './system identity'.*--run-programs"):
        mrclab.run(lab.out / "results.json")
    assert mrclab.run(lab.out / "results.json", run_programs=True)["programs"] == first["programs"]


def test_commands_start_from_the_scenario_s_folder(lab, tmp_path):
    (tmp_path / "own").symlink_to(lab.directory / "system")
    scenario = {
        "fabric": {"leaves": 2, "hosts_per_leaf": 1},
        "traffic": [{"programs": {"h0": "./own exit 0"}}],
    }
    (tmp_path / "scenario.json").write_text(json.dumps(scenario))
    assert mrclab.run(tmp_path / "scenario.json")["ok"]


@pytest.mark.parametrize(
    ("keys", "error", "said"),
    [
        ({"h0": "system"}, MissingToolError, "write ./system"),
        ({"h0": "./absent"}, MissingToolError, "no executable file"),
        ({"h0": "./system > file"}, InputError, "no shell runs the command"),
        ({"h0": "./system 'open"}, InputError, "no closing quotation"),
        ({"h0": "./system {h2}"}, InputError, "there is no host 'h2'"),
        ({"h2": "./system"}, InputError, "there is no host 'h2'"),
        ({"h0": "A=b"}, InputError, "names no program"),
        ({"h0": "./system", "id": "../up"}, InputError, "names the files"),
        ({"h0": "./system", "size": 5}, InputError, "takes no 'size'"),
        ({"h0": "./system", "directory": "/absent"}, InputError, "no directory"),
    ],
)
def test_a_mistake_in_an_entry_is_named(lab, keys, error, said):
    with pytest.raises(error, match=said):
        lab.run(lab.entry(**keys))
