"""`mrclab p4 build`, and scenarios that name the program which it wrote."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import mrc_p4
from mrc_p4.compile import COMPILER
from mrclab import scenario
from mrclab.cli import app
from mrclab.errors import InputError
from tests.testbench.experiment.runs import describe, flow, run

needs_p4c = pytest.mark.skipif(not shutil.which(COMPILER), reason=f"needs p4c: {COMPILER} is not on PATH")


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(*arguments):
    return CliRunner().invoke(app, ["p4", "build", *arguments])


def with_program(directory):
    return describe("fpga", fabric={"program": str(directory)}, traffic=[flow("4kB")], stop="200us")


def test_a_path_starts_from_where_it_was_written(tmp_path):
    Path("scenarios").mkdir()
    Path("scenarios/s.json").write_text(json.dumps(with_program("../mine")))
    loaded = scenario.load("scenarios/s.json")
    assert loaded.fabric.program == tmp_path / "mine"
    assert loaded.to_data()["fabric"]["program"] == str(tmp_path / "mine")
    overridden = scenario.load("scenarios/s.json", overrides=["fabric.program=other"])
    assert overridden.fabric.program == tmp_path / "other"


def test_a_directory_without_a_program_is_bad_input():
    with pytest.raises(InputError, match="nowhere holds no compiled program"):
        run(with_program("nowhere"))


@pytest.mark.parametrize("name", ["ingress.routing.routes", "egress.marking.marked"])
def test_a_program_must_keep_what_the_fabric_manager_uses(name):
    shutil.copytree(mrc_p4.COMPILED, "mine")
    for file in Path("mine").glob("*.json"):
        file.write_text(file.read_text().replace(f'"{name}"', '"renamed"'))
    with pytest.raises(InputError, match=rf"fabric\.program: .*{name}"):
        run(with_program("mine"))


@needs_p4c
def test_an_edit_of_the_program_changes_the_run():
    shutil.copytree(mrc_p4.SOURCE.parent, "mine")
    stage = Path("mine/hop_limit.p4")
    stage.write_text(stage.read_text().replace("hop_limit <= 1", "hop_limit >= 1"))
    done = build("mine/switch.p4")
    assert (done.exit_code, done.stdout.split()[-1]) == (0, "fabric.program=mine/compiled")

    results = run(with_program("mine/compiled"))
    assert not results.ok
    assert results.switches["p0.leaf0"]["drop_hop_limit"] > 0


@needs_p4c
def test_a_failed_build_writes_nothing_and_foreign_files_stay():
    Path("bad.p4").write_text("control {")
    assert (build("bad.p4").exit_code, Path("compiled").exists()) == (2, False)

    Path("switch.json").write_text("the user's")
    done = build(str(mrc_p4.SOURCE), "--out", ".")
    assert (done.exit_code, Path("switch.json").read_text()) == (2, "the user's")


def test_a_missing_source_and_a_missing_compiler(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert build("absent.p4").exit_code == 2
    done = build()
    assert done.exit_code == 3
    assert "p4lang-p4c" in done.stderr
