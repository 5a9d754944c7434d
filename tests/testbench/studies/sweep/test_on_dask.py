"""Real sweeps: on local workers, and on a `dask scheduler` with `dask worker` processes, all on loopback."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import mrc_p4
import mrc_rtl
import mrclab
from mrclab.studies import pool

SCENARIO = "fabric: {leaves: 2, hosts_per_leaf: 1}\ntraffic: flows.csv\n"
FLOWS = "id,from,to,size\na,h0,h1,8kB\n"
PATIENCE_S = 900
"""Only against a hang: the first point may have to build the NIC."""


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    Path("s.yaml").write_text(SCENARIO)
    Path("flows.csv").write_text(FLOWS)


@pytest.fixture
def start():
    started = []

    def start(line, **options):
        started.append(psutil.Popen([sys.executable, "-m", *line.split()], text=True, **options))
        return started[-1]

    yield start
    for process in started:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.communicate()


class Sweep:
    def __init__(self, start, options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process, self.said = start(f"mrclab sweep s.yaml --out out {options}", **pipes), ""

    def until(self, words):
        while words not in self.said:
            line = self.process.stdout.readline()
            assert line, self.said
            self.said += line

    def end(self):
        self.said += self.process.stdout.read()
        assert "Traceback" not in self.said
        return self.process.wait()


class Cluster:
    def __init__(self, start, **settings):
        self._start, self._home = start, Path("cluster").absolute()
        self._home.mkdir()
        file = self._home / "scheduler.json"
        self._run(f"scheduler --port 0 --scheduler-file {file}", "scheduler", settings)
        eventually(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def workers(self, *names, **settings):
        started = [self._run(f"worker {self.address} --nthreads 1 --no-nanny", n, settings) for n in names]
        for name in names:
            eventually(lambda name=name: "Registered to" in (self._home / name).read_text())
        return started

    def _run(self, line, name, settings):
        line = f"dask {line} --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
        with (self._home / name).open("w") as log:
            return self._start(line, cwd=self._home, stderr=log, env=os.environ | settings)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def point_of(parent, besides=None):
    """The process of a point that `parent` runs: a worker's fork."""

    def find():
        for child in parent.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if child != besides and child.ppid() != parent.pid and pool.__name__ in child.cmdline():
                    return child

    return eventually(find)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def rows():
    return list(csv.DictReader(Path("out/sweep.csv").read_text().splitlines()))


def stored():
    return {path: path.stat().st_mtime_ns for path in Path("out").glob("points/*/point.json")}


def edited_rtl():
    """An environment in which mrclab's RTL is a copy with one more line."""
    copy = Path(shutil.copytree(mrc_rtl.__path__[0], "edited/mrc_rtl")).absolute()
    with (copy / "nic.py").open("a") as file:
        file.write("# edited\n")
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(copy.parent), os.environ.get("PYTHONPATH")]))}


def test_a_cluster_needs_no_file_of_the_client_and_survives_a_lost_worker(start):
    cluster = Cluster(start)
    doomed, _ = cluster.workers("one", "two")
    shutil.copytree(mrc_p4.COMPILED, "switch")
    options = "--set fabric.program=switch --vary transport.mtu=256,4096 --seeds 1-2"
    expected = mrclab.run("s.yaml", overrides=["fabric.program=switch", "transport.mtu=256"], seed=2)
    sweep = Sweep(start, f"{options} --scheduler {cluster.address}")
    sweep.until("4 points: 0 stored, 4 to run")
    shutil.rmtree("switch")
    Path("flows.csv").unlink()

    point = point_of(doomed)
    point.suspend()
    os.kill(doomed.pid, signal.SIGKILL)
    point.resume()
    assert sweep.end() == 0, sweep.said
    assert "is gone" in sweep.said
    eventually(lambda: has_ended(point))

    assert [(row["transport.mtu"], row["seed"], row["status"]) for row in rows()] == [
        (mtu, seed, "ok") for mtu in ("256", "4096") for seed in "12"
    ]
    results = json.loads(Path("out", rows()[1]["directory"], "results.json").read_text())
    assert results | {"run": None} == expected | {"run": None}
    assert float(rows()[1]["a.gbps"]) == expected["flows"][0]["goodput_gbps"] != float(rows()[3]["a.gbps"])
    page = Path("out/report.html").read_text()
    for row in rows():
        assert f'href="{row["directory"]}/report.html"' in page
        assert Path("out", row["directory"], "report.html").is_file()


def test_a_cluster_that_cannot_do_the_work_ends_the_sweep_with_the_reason(start):
    cluster = Cluster(start, DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0")
    (only,) = cluster.workers("only")
    sweep = Sweep(start, f"--seeds 1-4 --scheduler {cluster.address} --wait 1")
    point = point_of(only)
    point.suspend()
    os.kill(only.pid, signal.SIGKILL)
    point.resume()
    assert sweep.end() == 3, sweep.said
    assert "has had no workers" in sweep.said
    assert {(row["status"], row["message"]) for row in rows()} == {
        ("error", "1 worker died while running it"),
        ("missing", ""),
    }

    sweep = Sweep(start, f"--seeds 1-2 --scheduler {cluster.address}")
    sweep.until("Waiting up to")
    cluster.workers("late", **edited_rtl())
    assert sweep.end() == 2, sweep.said
    assert "has other mrclab sources" in sweep.said
    assert not stored()


def test_a_worker_without_mrclab_is_named_and_the_scheduler_needs_none(start, tmp_path):
    Path("bare").mkdir()
    Path("bare/mrclab.py").write_text("raise ModuleNotFoundError('not installed')")
    cluster = Cluster(start, PYTHONPATH=str(tmp_path / "bare"))
    sweep = Sweep(start, f"--seeds 1 --scheduler {cluster.address}")
    sweep.until("Waiting up to")
    cluster.workers("bare", PYTHONPATH=str(tmp_path / "bare"))
    assert sweep.end() == 3, sweep.said
    assert "a worker cannot import mrclab: not installed" in sweep.said

    sweep = Sweep(start, f"--seeds 1 --scheduler {cluster.address}")
    assert sweep.end() == 3, sweep.said
    assert "the worker at tcp://127.0.0.1:" in sweep.said


def test_an_interrupted_sweep_resumes_and_never_takes_a_stale_point(start, monkeypatch):
    options = "--seeds 1-2 --workers 1"
    sweep = Sweep(start, options)
    first = point_of(sweep.process)
    assert sweep.process.net_connections("all") == first.net_connections("all") == []
    second = point_of(sweep.process, besides=first)
    second.suspend()
    sweep.until("1/2")  # the second starts while the first is being stored
    sweep.process.send_signal(signal.SIGTERM)
    assert sweep.end() == 130, sweep.said
    assert [row["status"] for row in rows()] == ["ok", "missing"]
    eventually(lambda: has_ended(second))

    before = stored()
    sweep = Sweep(start, options)
    assert sweep.end() == 0, sweep.said
    assert "1 stored, 1 to run" in sweep.said
    assert [row["status"] for row in rows()] == ["ok", "ok"]
    assert before.items() < stored().items()

    before, small = stored(), rows()[0]
    Path("flows.csv").write_text(FLOWS.replace("8kB", "16kB"))
    sweep = Sweep(start, "--seeds 1")
    assert sweep.end() == 0, sweep.said
    assert "the scenario or its files have changed" in sweep.said
    assert float(rows()[0]["a.gbps"]) > float(small["a.gbps"])
    assert before.items() < stored().items()

    monkeypatch.setenv("PYTHONPATH", edited_rtl()["PYTHONPATH"])
    sweep = Sweep(start, "--seeds 1 --scheduler nothing://127.0.0.1")
    assert sweep.end() == 2, sweep.said
    assert "mrclab's sources have changed since.\n1 point: 0 stored" in sweep.said
    assert "cannot reach a Dask scheduler" in sweep.said


def test_a_point_that_keeps_crashing_costs_only_itself(start):
    sweep, point = Sweep(start, "--seeds 1-2 --workers 1"), None
    for _ in range(2):
        point = point_of(sweep.process, besides=point)
        point.kill()
    assert sweep.end() == 4, sweep.said
    assert [row["status"] for row in rows()] == ["error", "ok"]
    assert "ERROR at seed 1: its process ended with signal 9" in sweep.said
    assert len(stored()) == 1
