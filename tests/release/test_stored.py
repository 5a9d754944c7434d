"""What commit 02251ca stored still opens, whole. Nothing under stored/ is ever made again or edited."""

import csv
import json
import shutil
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from mrclab.cli import app
from mrclab.report.analysis.stored import read_run
from mrclab.report.html.of_run import run_page
from mrclab.scenario import load
from mrclab.studies.sweep.store import Store
from tests.release.outline import STORED, key_paths, outline, printed

RELEASED = json.loads((STORED / "printed.json").read_text())
RUNS = ("mixed", "roce")
WORKED_OUT = ("slowdown",)
"""A later release may correct how these follow from what was stored."""


def results_in(directory):
    return json.loads((directory / "results.json").read_text())


def picked(rows, *keys):
    return {row["id"]: [row[key] for key in keys] for row in rows}


@pytest.mark.parametrize("command", RELEASED)
def test_stats_and_export_print_all_that_they_did(command):
    now, then = outline(command), RELEASED[command]
    assert then and then.keys() <= now.keys()
    kept = [name for name in then if name not in WORKED_OUT]
    assert {name: now[name] for name in kept} == {name: then[name] for name in kept}


@pytest.mark.parametrize("run", RUNS)
def test_stats_has_the_stored_transfers(run):
    stored, keys = results_in(STORED / run), ("bytes", "start_us", "finish_us", "status")
    shown = json.loads(printed(f"stats {run} --by flow --json"))["flows"]
    assert picked(shown, *keys) == picked(stored["flows"] + stored["collectives"], *keys)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("stats mixed", "sync"),
        ("stats mixed --by link", "cut"),
        ("stats mixed --host h0", "spine1"),
        ("stats mixed --flow bulk", "mrc.bth.psn == 2270011"),
        ("stats roce", "incast.0"),
    ],
)
def test_stats_in_a_terminal(command, words):
    assert words in printed(command)


@pytest.mark.parametrize(("run", "words"), [("mixed", ["cut", "sync", "load.9"]), ("roce", ["incast.0"])])
def test_the_report(run, words, tmp_path):
    run_page(read_run(STORED / run), run).write(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert [each for each in (*words, "<svg") if each not in page] == []


@pytest.mark.parametrize("run", RUNS)
def test_results_run_again(run, tmp_path):
    done = CliRunner().invoke(app, ["run", str(STORED / run / "results.json"), "--out", str(tmp_path)])
    assert done.exit_code == 0, done.output
    now, then = results_in(tmp_path), results_in(STORED / run)
    assert picked(now["flows"], "from", "to", "bytes") == picked(then["flows"], "from", "to", "bytes")
    assert picked(now["collectives"], "ranks", "bytes") == picked(then["collectives"], "ranks", "bytes")
    assert now["scenario"]["fabric"].items() >= then["scenario"]["fabric"].items()
    assert now["scenario"]["transport"]["kind"] == then["scenario"]["transport"]["kind"]
    # A counter is there only if it is not zero.
    assert key_paths(then | {"nics": {}, "switches": {}}) <= key_paths(now)


@pytest.mark.parametrize(
    "change", ["fabric.link_delay=100us", "transport.mtu=512", "host.memory_latency=9us"]
)
@pytest.mark.parametrize("run", RUNS)
def test_a_change_of_results_gives_what_it_would_on_their_file(run, change):
    assert load(STORED / run / "results.json", overrides=[change]) == load(
        STORED / f"{run}.yaml", overrides=[change]
    )


def rows_in(sweep):
    with (sweep / "sweep.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_points_of_the_sweep_open():
    sweep = STORED / "sweep"
    for row in rows_in(sweep):
        finish_us = float(row["Run.last_finish_us"])
        [flow] = json.loads(printed(f"stats sweep/{row['directory']} --by flow --json"))["flows"]
        assert flow["finish_us"] == finish_us
        point = SimpleNamespace(parcel=SimpleNamespace(key=row["directory"].removeprefix("points/")))
        assert ("Run", "last finish us", finish_us) in Store(sweep).finding(point).figures


def test_the_sweep_goes_on_in_its_directory_and_loses_no_point(tmp_path):
    out = shutil.copytree(STORED / "sweep", tmp_path / "sweep")
    points = {path: path.read_bytes() for path in out.glob("points/*/*")}
    options = ["--vary", "transport.mtu=4096", "--workers", "1", "--out", str(out)]
    done = CliRunner().invoke(app, ["sweep", str(STORED / "swept.yaml"), *options])
    assert done.exit_code == 0, done.output
    [row] = rows_in(out)
    assert row["status"] == "ok" and row.keys() >= rows_in(STORED / "sweep")[0].keys()
    assert len(points) == 6 and points == {path: path.read_bytes() for path in points}
