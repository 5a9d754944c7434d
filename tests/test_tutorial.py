"""Follows the tutorial and the README: saves their files, types their commands, and reads what they show."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mrclab.cli import app

ROOT = Path(__file__).parent.parent
STEPS = re.findall(r"^## \d\..*?(?=^## )", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL | re.MULTILINE)


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def typed(command):
    program, *arguments = shlex.split(command)
    if program == "cat":
        return Path(*arguments).read_text()
    assert program in ("mrclab", "scripts/run")
    done = CliRunner().invoke(app, arguments, env={"COLUMNS": "110"})
    assert done.exit_code == 0, done.output
    return done.stdout


def tidy(text):
    return "".join(f"{' '.join(line.split())}\n" for line in text.splitlines() if line.strip())


def follow(text):
    """Lines that a page shows must follow each other, except across a `...`."""
    for file in blocks(text, "yaml"):
        Path(re.match(r"# (\S+)\n", file)[1]).write_text(file)
    commands = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(text, "console")), re.MULTILINE)
    assert commands
    for command, shown in commands:
        printed, parts = tidy(typed(command)), [tidy(part) for part in shown.split("...\n")]
        assert any(parts), f"the page shows nothing for `{command}`"
        rest = printed
        for part in parts:
            assert part in rest, f"`{command}` now prints:\n{printed}"
            rest = rest[rest.index(part) + len(part) :]


@pytest.fixture(autouse=True)
def _empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_from_a_first_run_to_a_comparison():
    assert len(STEPS) == 5
    follow("".join(STEPS[:-1]))
    assert Path("runs/cut/report.html").is_file()


@pytest.mark.skipif(not shutil.which("ib_write_bw"), reason="needs Debian's package perftest")
def test_the_real_program():
    follow(STEPS[-1])


def test_the_readmes_first_run():
    Path("examples").symlink_to(ROOT / "examples")
    follow((ROOT / "README.md").read_text())
