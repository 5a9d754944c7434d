from pathlib import Path

from typer.testing import CliRunner

from mrclab.cli import app

LUA = (Path(__file__).parents[3] / "scripts" / "mrc.lua").read_text()


def wireshark(*options):
    return CliRunner().invoke(app, ["wireshark", *options])


def test_it_prints_the_dissector_or_its_path():
    assert wireshark().stdout == Path(wireshark("--path").stdout.strip()).read_text() == LUA


def test_it_installs_over_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    installed = tmp_path / ".local/lib/wireshark/plugins/mrc.lua"
    assert [wireshark("--install").exit_code for _ in range(2)] == [0, 0]
    assert installed.read_text() == LUA
    installed.write_text("mine")
    done = wireshark("--install")
    assert (done.exit_code, installed.read_text()) == (2, "mine")
    assert "is in the way" in done.stderr
