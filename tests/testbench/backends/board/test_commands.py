"""The commands as a user types them, against `mrclab board simulate`. Nothing here asserts a time."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mrc_host.board import selftest as selftests
from mrclab.backends.board.simulation import model
from mrclab.cli import app
from tests.testbench.backends.mininet.live import wait_until
from tests.testbench.backends.mininet.needs import needs_mininet, on_both_switches

MRCLAB = [sys.executable, "-m", "mrclab"]
EXAMPLE = Path(__file__).parents[4] / "examples" / "board" / "both-ways.yaml"
INTERFACES = ["--interface", "mrc0", "--interface", "mrc1"]


def start(*command):
    return subprocess.Popen(map(str, command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(process):
    with process:
        try:
            return process.communicate(timeout=600)[0]
        finally:
            process.kill()


@contextmanager
def simulated(serial, *options, prefix=()):
    model.build()
    with start(*prefix, *MRCLAB, "board", "simulate", "--serial", serial, *options) as process:
        try:
            assert "The simulated board is on" in process.stdout.readline()
            yield process
        finally:
            process.terminate()


def test_the_selftest_passes(tmp_path, monkeypatch):
    # All of the memory would take a simulated serial line a quarter of a minute.
    monkeypatch.setattr(selftests, "selftest", partial(selftests.selftest, round_bytes=3000))
    with simulated(tmp_path / "tty") as board:
        result = CliRunner().invoke(app, ["board", "selftest", f"--serial={tmp_path / 'tty'}", "--rounds=2"])
    assert result.exit_code == 0, result.output
    assert "32 writes" in result.output and "OK: every byte of 5," in result.output
    assert board.returncode == 0
    assert not (tmp_path / "tty").is_symlink()


@pytest.mark.parametrize(
    ("pull", "says"), [(signal.SIGUSR1, "Ethernet cable"), (signal.SIGTERM, "USB cable pulled")]
)
def test_a_pulled_cable_ends_the_selftest(tmp_path, pull, says):
    with simulated(tmp_path / "tty") as board:
        test = start(*MRCLAB, "board", "selftest", "--serial", tmp_path / "tty", "--rounds", 1000)
        assert "has 2 ports" in test.stdout.readline()
        board.send_signal(pull)
        said = finish(test)
    assert (test.returncode, says in said) == (3, True), said


def test_a_port_that_is_not_there(tmp_path):
    result = CliRunner().invoke(app, ["board", "selftest", "--serial", str(tmp_path / "tty")])
    assert (result.exit_code, "no such port" in result.output) == (3, True)


@pytest.fixture
def fabric(tmp_path):
    """A simulated board, and a way to run commands beside its interfaces, in a namespace of their own."""
    with simulated(tmp_path / "tty", *INTERFACES, prefix=["unshare", "--net"]) as board:
        inside = ["nsenter", f"--net=/proc/{board.pid}/ns/net"]

        def run(size, *options, interfaces=INTERFACES):
            sizes = [f"--set=traffic.{entry}.size={size}" for entry in (0, 1)]
            board = ["--backend", "board", "--serial", tmp_path / "tty", *interfaces]
            return start(
                *inside, *MRCLAB, "run", EXAMPLE, "--out", tmp_path / "out", *sizes, *board, *options
            )

        run.ip = lambda *words: subprocess.check_output([*inside, "ip", "-d", "link", *words], text=True)
        yield run


@on_both_switches
def test_a_board_takes_a_hosts_place(fabric, kind, tmp_path):
    wait_until(lambda: fabric.ip().count("state UP") == 2)  # Linux reports a new link up to a second late
    before = fabric.ip()
    crossed = ["--interface", "mrc1", "--interface", "mrc0"]
    said = finish(run := fabric(9001, "--switch", kind, "--set=faults.0.probability=50%", interfaces=crossed))
    assert run.returncode == 0, said
    assert "port 0 on mrc0, port 1 on mrc1" in said

    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert (results["run"]["backend"], results["run"]["switch"]) == ("board", kind)
    assert [flow["verified"] for flow in results["flows"]] == [True, True]
    assert results["nics"]["h0"]["packets_placed"] == 9
    assert 0 < results["totals"]["lost"] <= results["totals"]["retransmits"]
    assert all(results["switches"][f"p{plane}.leaf0"]["port0_rx_bytes"] for plane in (0, 1))
    assert fabric.ip() == before


@needs_mininet
def test_what_a_run_refuses(fabric):
    def refusal(size, **options):
        said = finish(run := fabric(size, "--switch", "embedded", **options))
        return run.returncode, said

    status, said = refusal("1MB")
    assert (status, "does not fit the board" in said) == (2, True), said
    status, said = refusal(1, interfaces=["--interface", "mrc0", "--interface", "mrc9"])
    assert (status, "no interface 'mrc9'" in said) == (2, True), said


@needs_mininet
def test_a_pulled_cable_ends_a_run(fabric):
    run = fabric(100, "--switch", "embedded", "--set=traffic.0.at=1s")
    assert any(line.startswith("Running") for line in run.stdout)
    fabric.ip("set", "mrc1", "down")
    said = finish(run)
    assert (run.returncode, "mrc1" in said and "Ethernet cable" in said) == (3, True), said
