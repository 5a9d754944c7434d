"""The two commands, on real runs of a few packets."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mrclab.cli import app

SCENARIO = """\
fabric: {leaves: 2, hosts_per_leaf: 2}
traffic:
  - {id: "[red]x", from: h0, to: h3, size: 20kB}
  - {collective: all_gather, size: 4kB}
  - {pattern: training, phases: [{compute: 9us, collective: broadcast, size: 1kB}]}
  - {pattern: poisson, load: 5%, duration: 10us, size: 1kB}
variants:
  plain: {}
  far: {fabric.link_delay: 2us}
  cut:
    faults: [{switch: p0.leaf1, kind: down}]
    transport: {timeout: 16us, linear_retries: 0, exponential_retries: 0}
  more: {traffic.0.size: 30kB}
"""


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    Path("s.yaml").write_text(SCENARIO)


def mrclab(line):
    return CliRunner().invoke(app, [*line.split(), "--threads", "1"])


def rows(done):
    return [
        line.split()
        for line in done.stdout.splitlines()
        if line.strip()[:1].isdigit() and "hosts" not in line
    ]


def results(path):
    return json.loads(Path(path, "results.json").read_text())


def test_a_collective_is_counted_as_nccl_tests_counts_it():
    done = mrclab("bench all_gather --scenario s.yaml --ranks 3 -b 6K -e 100K -f 16 -w 1 -n 2 --out kept")
    assert done.exit_code == 0
    assert "# Ranks on h0 h2 h1\n" in done.stdout
    assert "size count type redop root time algbw busbw #wrong" in " ".join(done.stdout.split())
    small, (size, count, *words, time, algbw, busbw, wrong) = rows(done)
    assert (small[0], size, count, words, wrong) == ("6144", "98304", "8192", ["float", "none", "-1"], "0")
    _, timed, last = results("kept/98304")["collectives"]
    assert float(time) == pytest.approx((last["finish_us"] - timed["start_us"]) / 2, abs=0.01)
    assert (float(algbw), float(busbw)) == pytest.approx(
        (98.304 / float(time), 65.536 / float(time)), abs=0.01
    )


def test_writes_are_counted_as_perftest_counts_them():
    done = mrclab("bench write_bw --set fabric.planes=1 -s 8K -n 150 -q 2 --out kept")
    ((size, iterations, peak, average, rate),) = rows(done)
    assert (size, iterations, results("kept/8192")["scenario"]["nic"]["regions"]) == ("8192", "300", 128)
    assert 85 < float(average) <= float(peak) < 96.2
    assert float(rate) * 8192 * 8e-3 == pytest.approx(float(average), abs=0.01)

    near, far = (
        rows(mrclab(f"bench write_lat --scenario s.yaml -s 2 -n 5 --to {to}"))[0] for to in ("h1", "h2")
    )
    assert float(far[4]) - float(near[4]) == pytest.approx(2, abs=0.1), "two more links, one way"


def test_a_failed_size_has_no_figures():
    done = mrclab("bench all_reduce --scenario s.yaml --variant cut -s 1K")
    assert (done.exit_code, rows(done)[0][5:]) == (1, ["N/A"] * 4)
    assert "RETRIES_EXCEEDED" in done.stderr


def test_variants_stand_side_by_side_and_a_failure_spoils_only_its_own():
    done = mrclab("compare s.yaml")
    assert done.exit_code == 1
    assert done.stdout.split()[:4] == ["plain", "far", "cut", "more"]
    plain, far, cut = (results(f"runs/s/{name}") for name in ("plain", "far", "cut"))
    assert (plain["ok"], far["scenario"]["fabric"]["link_delay"], cut["ok"]) == (True, "2us", False)
    times = [f"{each['flows'][0]['finish_us']:.1f}" for each in (plain, far)]
    text = " ".join(done.stdout.split())
    assert f"[red]x time us {times[0]} {times[1]} - " in text
    for words in (
        "bus Gb/s",
        "GPU idle",
        "slowdown p99",
        "Not the same workload as plain: more.",
        "FAILED in cut",
    ):
        assert words in text


def test_run_ignores_variants_and_sums_up_every_kind_of_traffic():
    done = mrclab("run s.yaml --set variants.broken.x=1")
    assert done.exit_code == 0
    for words in ("Bus Gb/s", "GPU idle", "p99", "flows and 2 collectives delivered"):
        assert words in done.stdout


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("compare s.yaml --set variants.last.fabric.planes=0", "fabric.planes: must be from 1"),
        ("compare s.yaml --set variants=null", "nothing to compare"),
        ("compare s.yaml --only plane", "did you mean 'plain'"),
        ("bench all_reduce --ranks 5", "the fabric has 4 hosts"),
        ("bench all_reduce --hosts h0,h9", "no host 'h9'"),
        ("bench all_reduce -b 2M -e 1MB", "is above --max"),
        ("bench all_reduce -s 0", "--size: must be from 1 byte"),
        ("bench broadcast --algorithm ring", "broadcast takes no 'algorithm'"),
        ("bench write_bw --set fabric.plains=2", "--set fabric.plains=2: fabric.plains: unknown key"),
        ("bench write_bw --set traffic.0.size=2", "makes its own traffic"),
        ("bench write_lat --to h0", "cannot send to itself"),
    ],
)
def test_bad_input_stops_before_anything_runs(monkeypatch, line, says):
    monkeypatch.delattr("mrclab.backends.run")
    done = mrclab(line)
    assert (done.exit_code, done.stdout, Path("runs").exists()) == (2, "", False)
    assert says in done.stderr
