"""`mrclab example`."""

import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from typer.testing import CliRunner

from mrclab.cli import app
from mrclab.scenario import load

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def example(*arguments):
    return CliRunner().invoke(app, ["example", *arguments])


def test_all_are_listed():
    listed = example().stdout
    assert [path for path in EXAMPLES.rglob("*.yaml") if str(path.relative_to(EXAMPLES)) not in listed] == []
    assert "What is spraying worth?" in listed


def test_a_copy_brings_the_files_that_it_names():
    assert example("incast").stdout == "incast.yaml\n"
    assert example("lists/flows.yaml", "mine").exit_code == 0
    assert load("mine/lists/flows.yaml") == load(EXAMPLES / "lists/flows.yaml")
    assert example("lists", "mine").exit_code == 0


def test_nothing_is_overwritten():
    Path("lists").mkdir()
    Path("lists/sizes.txt").write_text("mine")
    done = example("lists")
    assert done.exit_code == 2 and "lists/sizes.txt is in the way" in done.stderr
    assert {path.name: path.read_text() for path in Path("lists").iterdir()} == {"sizes.txt": "mine"}


@pytest.mark.parametrize(
    ("name", "says"), [("incst", "did you mean 'incast'"), ("../README.md", "no example")]
)
def test_an_unknown_name(name, says):
    done = example(name)
    assert (done.exit_code, list(Path().iterdir())) == (2, []) and says in done.stderr


def test_a_wheel_has_them(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    [wheel] = WheelBuilder(str(EXAMPLES.parent)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(wheel) as archive:
        archive.extractall("installed")
    command = [sys.executable, "-m", "mrclab", "example", "htsim", "../copied"]
    subprocess.run(command, cwd="installed", env=os.environ | {"PYTHONPATH": "."}, check=True)
    assert load("copied/htsim/shift16.cm") == load(EXAMPLES / "htsim/shift16.cm")
