"""`mrclab run --backend cocotb`, as a user runs it."""

import json
import signal
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mrclab.cli import app

FABRIC = "fabric: {planes: 2, leaves: 2, spines: 2, hosts_per_leaf: 1, link_rate: 1Gbps}\n"
LOSSY = """\
traffic:
  - {id: out, from: h0, to: h1, size: 20001B}
  - {id: back, from: h1, to: h0, size: 20003B}
  - {id: late, from: h1, to: h0, size: 3kB, at: 20ms}
faults: [{link: [h0, p0.leaf0], kind: loss, probability: 10%}]
"""


def one_flow(size):
    return f"traffic: [{{from: h0, to: h1, size: {size}}}]\n"


def command(directory, traffic, *options, backend="cocotb"):
    scenario = directory / "scenario.yaml"
    scenario.write_text(FABRIC + traffic)
    out = directory / backend
    return [sys.executable, "-m", "mrclab", "run", scenario, "--out", out, "--backend", backend, *options]


def run(directory, traffic, *options, backend="cocotb", status=0):
    arguments = command(directory, traffic, *options, backend=backend)
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "cocotb.regression" not in done.stdout + done.stderr
    return json.loads((directory / backend / "results.json").read_text())


def test_a_lossy_exchange_goes_as_on_the_native_backend(tmp_path):
    native, cosim = run(tmp_path, LOSSY, backend="native"), run(tmp_path, LOSSY, "--pcap")
    assert cosim["ok"] and cosim["run"]["backend"] == "cocotb"
    assert cosim["totals"]["retransmits"] >= cosim["totals"]["lost"] > 0
    for ours, theirs in zip(cosim["flows"], native["flows"], strict=True):
        assert ours["verified"] and ours["start_us"] == theirs["start_us"]
        taken, expected = (flow["finish_us"] - flow["start_us"] for flow in (ours, theirs))
        assert taken == pytest.approx(expected, rel=0.05)
    # Clocking one NIC through the wait for the late flow would take 800,000 cycles.
    assert cosim["run"]["nic_cycles"] < 1.5 * native["run"]["nic_cycles"] < 100_000
    files = {path.name for path in (tmp_path / "cocotb").iterdir()}
    assert files == {".mrclab", "results.json", "report.html", "h0.pcapng", "h1.pcapng"}


def test_the_waveform_spans_the_run_and_has_internal_signals(tmp_path):
    results = run(tmp_path, one_flow("2kB"), "--waves", "--dut", "h1")
    waves = (tmp_path / "cocotb/h1.fst").read_bytes()
    # FST's header block: type, length, first and last time, two other fields, scopes, variables.
    kind, _, _, end_ps, _, _, scopes, variables = struct.unpack_from(">B7Q", waves)
    assert kind == 0 and end_ps > results["flows"][0]["finish_us"] * 1e6
    assert scopes > 20 and variables > 1000
    assert len(waves) > 50_000


def test_a_window_of_the_waveform_is_on_the_time_of_the_scenario(tmp_path):
    run(tmp_path, one_flow("2kB"), "--waves-from", "3us", "--waves-until", "5us")
    _, _, first_ps, last_ps = struct.unpack_from(">B3Q", (tmp_path / "cocotb/h0.fst").read_bytes())
    assert (first_ps, last_ps) == (3_000_000, 5_000_000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--waves-from", "3"), "--waves-from: "),
        (("--waves-from=2us", "--waves-until=1us"), "later than 2us"),
    ],
)
def test_a_window_that_is_none_is_refused(tmp_path, options, message):
    done = CliRunner().invoke(app, [str(word) for word in command(tmp_path, one_flow("1kB"), *options)[3:]])
    assert done.exit_code == 2 and message in done.stderr


def test_a_run_that_is_cut_short_ends_with_status_1(tmp_path):
    results = run(tmp_path, one_flow("1MB") + "stop: 20us\n", status=1)
    assert results["flows"][0]["status"] == "unfinished"


def test_a_libpython_that_cannot_be_had_is_named_before_anything_is_built(tmp_path, monkeypatch):
    def offline(*arguments, **keywords):
        raise OSError("no network")

    monkeypatch.delenv("LIBPYTHON_LOC", raising=False)
    monkeypatch.setattr("mrclab.cosim.interpreter.find_libpython", lambda: None)
    monkeypatch.setattr("mrclab.build.conda._install", offline)
    monkeypatch.setenv("MRCLAB_CACHE", str(tmp_path / "cache"))
    done = CliRunner().invoke(app, [str(word) for word in command(tmp_path, one_flow("1kB"))[3:]])
    assert (done.exit_code, list(tmp_path.glob("cache/NIC*"))) == (3, [])
    assert "Python as a shared library" in done.stderr


def simulators_in(directory):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            found += [link] * link.readlink().is_relative_to(directory)
    return found


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_the_simulator_does_not_outlive_its_run(tmp_path, number, status):
    arguments = command(tmp_path, one_flow("100MB"))
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("Running") for line in process.stderr)
            assert simulators_in(tmp_path)
            process.send_signal(number)
            assert process.wait(60) == status
        finally:
            process.kill()
    give_up = time.monotonic() + 60
    while simulators_in(tmp_path):
        assert time.monotonic() < give_up
        time.sleep(0.1)
