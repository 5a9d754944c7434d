"""However a run ends, it leaves nothing and has touched nothing else."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mrclab.cli import app
from tests.testbench.backends.mininet.live import launched, wait_until
from tests.testbench.backends.mininet.needs import needs_mininet, on_both_switches

EXAMPLE = Path(__file__).parents[4] / "examples" / "mininet" / "spray.yaml"
# Some of what Mininet raises for the whole machine, if it is let.
SYSCTLS = ("fs/file-max", "net/core/rmem_max", "net/ipv4/neigh/default/gc_thresh1", "kernel/pty/max")


def machine():
    settings = [Path("/proc/sys", name) for name in SYSCTLS]
    return socket.if_nameindex(), [path.read_text() for path in settings if path.exists()]


@pytest.fixture(autouse=True)
def the_machine_stays_as_it_was():
    before = machine()
    yield
    assert machine() == before


def assert_nothing_is_left(run):
    """A namespace that has no name goes with its last process, and its interfaces with it."""
    assert run.processes() == {}
    assert list(run.temporary.iterdir()) == []


def stand_in_for_bmv2(directory, script):
    program = directory / "simple_switch_grpc"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return f"{directory}{os.pathsep}{os.environ['PATH']}"


@on_both_switches
def test_a_run_is_private_and_ctrl_c_ends_all_of_it(kind, tmp_path):
    before = machine()
    with launched(tmp_path, kind) as run:
        run.wait_for("Running")
        assert machine() == before
        (directory,) = run.temporary.iterdir()
        assert directory.stat().st_mode & 0o077 == 0
        assert (directory / "p0.leaf0.sock").is_socket()
        listening = subprocess.run(["ss", "-Hltunp"], capture_output=True, text=True, check=True).stdout
        assert not [pid for pid in run.processes() if f"pid={pid}," in listening]
        inside = ["nsenter", f"--net=/proc/{run.switch()}/ns/net", "ip", "-o", "address"]
        assert {line.split()[1] for line in subprocess.check_output(inside, text=True).splitlines()} == {"lo"}

        os.killpg(run.process.pid, signal.SIGINT)  # as a terminal does
        assert run.finish()[0] == 130
        assert_nothing_is_left(run)
    assert json.loads((tmp_path / "out" / "results.json").read_text())["complete"] is False


@on_both_switches
def test_a_crashed_switch_ends_the_run(kind, tmp_path):
    with launched(tmp_path, kind) as run:
        run.wait_for("Running")
        os.kill(run.switch(), signal.SIGKILL)
        status, messages = run.finish()
        assert status == 4
        assert "error: The switch p0.leaf0 ended by signal: Killed" in messages
        assert_nothing_is_left(run)
    assert not (tmp_path / "out" / "results.json").exists()


@needs_mininet
def test_a_switch_that_does_not_start_is_quoted(tmp_path):
    with launched(tmp_path, "bmv2", path=stand_in_for_bmv2(tmp_path, "echo no such option; exit 7")) as run:
        status, messages = run.finish()
        assert status == 4
        assert "The switch p0.leaf0 ended with status 7\n  no such option" in messages
        assert_nothing_is_left(run)


@needs_mininet
def test_sigterm_while_a_switch_starts_cleans_up(tmp_path):
    path = stand_in_for_bmv2(tmp_path, "kill -TERM $PPID; exec sleep 1000")
    with launched(tmp_path, "bmv2", path=path) as run:
        assert run.finish()[0] == 130
        assert_nothing_is_left(run)


@needs_mininet
def test_no_process_outlives_a_run_that_was_killed(tmp_path):
    path = stand_in_for_bmv2(tmp_path, "kill -KILL $PPID; exec sleep 1000")
    with launched(tmp_path, "bmv2", path=path) as run:
        assert run.finish()[0] == -signal.SIGKILL
        wait_until(lambda: not run.processes())


def refusal(tmp_path, *arguments):
    result = CliRunner().invoke(app, ["run", str(EXAMPLE), f"--out={tmp_path}", *arguments])
    return result.exit_code, result.stderr


def test_without_bmv2_both_ways_out_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    status, message = refusal(tmp_path, "--backend=mininet")
    assert status == 3
    assert "p4lang-bmv2" in message and "--switch embedded" in message


def test_without_root_it_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    status, message = refusal(tmp_path, "--backend=mininet", "--switch=embedded")
    assert status == 3
    assert "needs root" in message


@needs_mininet
def test_roce_that_counts_on_pfc_is_refused(tmp_path):
    status, message = refusal(tmp_path, "--backend=mininet", "--switch=embedded", "--set=transport.kind=roce")
    assert status == 2
    assert "fabric.pfc=false" in message


@pytest.mark.parametrize("option", ["--switch=bmv2", "--slowdown=100"])
def test_its_options_need_the_backend(option, tmp_path):
    status, message = refusal(tmp_path, option)
    assert status == 2
    assert "needs --backend mininet" in message
