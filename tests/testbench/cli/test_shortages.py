"""A full disk, a closed pipe, too little memory, and the signals that end a command."""

import errno
import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mrclab.api import memory
from mrclab.cli import app
from mrclab.errors import InputError, LabError, ResourceError, shortages_named
from mrclab.results.output import OutputDirectory

SCENARIO = "fabric: {leaves: 2, hosts_per_leaf: 1}\ntraffic: [{from: h0, to: h1, size: 200kB}]\n"
MRCLAB = [sys.executable, "-m", "mrclab"]


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Path("s.yaml").write_text(SCENARIO)


def visible():
    return sorted(path.name for path in Path("out").glob("[!.]*"))


def test_files_that_do_not_fit_cost_no_results():
    assert CliRunner().invoke(app, ["run", "s.yaml", "--out", "out"]).exit_code == 0  # builds need room
    done = subprocess.run(
        [*MRCLAB, "run", "s.yaml", "--out", "out", "--pcap", "--seed", "2"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert [line for line in done.stderr.splitlines() if not line.startswith("Running")] == [
        "error: no room on the disk for the captures. The results are kept in out"
    ]
    results = json.loads(Path("out/results.json").read_text())
    assert (results["ok"], results["scenario"]["seed"]) == (True, 2)
    assert visible() == ["results.json", "telemetry.npz"]


class Summary:
    def __init__(self, fits):
        self.fits = fits

    def write(self, path):
        if not self.fits(path):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        path.write_text("figures")


def test_other_files_make_room_for_the_results():
    with OutputDirectory.claim(Path("out")) as out:
        (out.staging / "small").write_text("x")
        (out.staging / "large[1]").write_text("xx")
        out.publish(Summary(lambda path: not path.with_name("large[1]").exists()))
    assert (visible(), out.left_out) == (["results.json", "small"], ["large[1]"])


def test_results_that_do_not_fit_go_to_the_temporary_directory_and_the_last_stay():
    with OutputDirectory.claim(Path("out")) as out:
        out.publish(Summary(bool))
    with OutputDirectory.claim(Path("out")) as out, pytest.raises(InputError, match="No space") as caught:
        out.publish(Summary(lambda path: path.parent != out.staging))
    assert Path(str(caught.value).partition("They are in ")[2]).read_text() == "figures"
    assert visible() == ["results.json"]


def test_a_run_outlives_its_reader_and_two_signals_at_once_keep_its_results():
    command = [*MRCLAB, "run", "s.yaml", "--out", "out", "--set", "traffic.0.size=1GB"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        assert any(line.startswith("Running") for line in run.stdout)
        run.stdout.close()
        run.send_signal(signal.SIGHUP)
        run.send_signal(signal.SIGTERM)
    assert run.returncode == 130
    assert json.loads(Path("out/results.json").read_text())["complete"] is False
    assert visible() == ["report.html", "results.json", "telemetry.npz"]


def test_output_that_is_cut_short_is_an_error():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*MRCLAB, "wireshark"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr == "error: cannot write to standard output: No space left on device\n"


@pytest.mark.parametrize(
    ("error", "says"),
    [
        (MemoryError(), "too little memory"),
        (ImportError("a.so: failed to map segment"), "too little memory: a.so: failed to map segment"),
        (LabError("g++ failed:\nvirtual memory exhausted\n"), "too little memory: virtual memory exhausted"),
        (OSError(errno.EDQUOT, "Disk quota exceeded"), "no room on the disk: Disk quota exceeded"),
        (RuntimeError("can't start new thread"), "too many threads"),
    ],
)
def test_a_shortage_is_named_in_one_line(error, says):
    with pytest.raises(ResourceError, match=rf"^{says}[^\n]*\Z"), shortages_named():
        raise error


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/slurm/job/step", "slurm/job/memory.max"), ("4:memory:/docker/1", "memory/memory.limit_in_bytes")],
)
def test_a_limit_on_any_group_above_refuses_a_collective_with_its_reference(monkeypatch, line, file):
    Path("own").write_text(f"1:cpu:/\n{line}\n")
    Path(file).parent.mkdir(parents=True)
    Path(file).write_text(f"{1 << 30}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", Path("own"))
    monkeypatch.setattr(memory, "_GROUPS", Path())
    done = CliRunner().invoke(app, ["bench", "all_reduce", "-s", "200M"])
    assert done.exit_code == 2
    assert "mostly for the arrays of collectives, but may have only 1.0 GiB" in done.stderr
