"""The programs of commit 02251ca's docs and examples still run. Nothing under programs/ is ever edited."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import mrc_p4
import mrclab
from benchmarks.figure import ROOT
from mrc_rtl.config import PROFILES
from mrclab import scenario
from mrclab.cli import app
from mrclab.cosim.build import run_cocotb, simulator
from tests.testbench.backends.mininet.needs import needs_mininet
from tests.testbench.nic.plugins.test_page import CHEAP

PROGRAMS = Path(__file__).parent / "programs"
DOCS, EXAMPLES = PROGRAMS / "docs", PROGRAMS / "examples"
DESIGNS = sorted([*EXAMPLES.glob("designs/*"), *EXAMPLES.glob("htsim/*.topo")])
SCENARIOS = sorted(
    {*PROGRAMS.rglob("*.yaml"), *EXAMPLES.glob("htsim/*.cm")} - {*DESIGNS, EXAMPLES / "diagnose.yaml"}
)


def named(path):
    return str(path.relative_to(PROGRAMS))


@pytest.mark.parametrize(
    ("program", "prints"),
    [
        ("docs/verbs.py", r"(SUCCESS b'from h[01]'\n){2}"),
        ("docs/collectives.py", r"(\[0 3 6 9\]\n){3}"),
        ("docs/diagnose.py", r"\[Ev\(port=0, path=1\)\]\n"),
        ("docs/switch.py", r"fcbb:bb00:2200:2403:2202:e01::\n1\n"),
        ("docs/from_python.py", r"1 True [\d.]+\n2 True [\d.]+\n4 True [\d.]+\n"),
        ("examples/verbs.py", r"h1 got immediate 42, and the message: True\nh0 sent \d+ packets: SUCCESS\n"),
        ("examples/controller.py", r".*Ev\(port=1, path=0\) as ASSUMED_BAD\n(.*\n){4}the write: SUCCESS\n"),
    ],
)
def test_a_program_prints_what_it_did(program, prints, capsys, monkeypatch):
    monkeypatch.chdir(PROGRAMS)
    runpy.run_path(program, run_name="__main__")
    assert re.fullmatch(prints, capsys.readouterr().out)


def test_the_codec():
    names = runpy.run_path(DOCS / "codec.py")
    assert names["decode"](names["reply"]).header.cack_psn == 100


def test_the_kernel():
    names = runpy.run_path(DOCS / "kernel.py")
    assert len(names["outcome"].results) == 2


def test_a_board():
    names = runpy.run_path(DOCS / "board.py", run_name="mrc_rtl.boards.mine")
    assert isinstance(names["BOARD"], names["Board"])


def test_the_names_that_the_p4runtime_shell_is_given():
    names = re.findall(r'"(ingress\.[\w.]+|no_route|destination)"', (DOCS / "p4runtime_shell.py").read_text())
    p4info = mrc_p4.P4INFO.read_text()
    assert len(names) == 5 and [name for name in names if f'"{name}"' not in p4info] == []


@pytest.mark.parametrize("path", SCENARIOS, ids=named)
def test_a_scenario_loads_with_each_of_its_variants(path):
    for variant in (None, *scenario.loader.Source.read(path, (), None).variants()):
        assert scenario.load(path, variant=variant).to_data()["traffic"]


@pytest.mark.parametrize("path", [*DESIGNS, EXAMPLES / "diagnose.yaml"], ids=named)
def test_a_fabric_is_planned(path):
    done = CliRunner().invoke(app, ["topo", str(path), "--json"])
    assert done.exit_code == 0 and len(json.loads(done.stdout)["fabrics"]) == 1, done.output


def test_the_plug_ins_carry_traffic():
    small = ["traffic.0.size=8kB", "traffic.1.size=1kB"]
    results = mrclab.run(EXAMPLES / "plugins/incast.yaml", overrides=[*CHEAP, *small])
    assert results["ok"] and results["run"]["plugins"].keys() == {"selector", "congestion"}


def test_the_other_selector_passes_its_benches():
    done = CliRunner().invoke(app, ["plugin", "test", "selector", f"{EXAMPLES}/plugins/bursts.py:Bursts"])
    assert done.exit_code == 0, done.output


def test_the_stranger_under_cocotb(tmp_path):
    env = {"PYTHONPATH": f"{EXAMPLES / 'foreign'}:{ROOT}"}
    run_cocotb(simulator(PROFILES["fpga"].config), "stranger", directory=tmp_path, env=env)
    results = json.loads((tmp_path / "results/results.json").read_text())
    assert results["ok"] and results["run"]["foreign_hosts"] == ["h1"]


def test_a_bench_of_ones_own(tmp_path, monkeypatch):
    """The page leaves the imports to its table, and has the bench and its caller in one block."""
    imports = (
        "from pathlib import Path\nimport cocotb\nfrom mrc_rtl.config import PROFILES\n"
        "from mrclab.cosim.build import run_cocotb, simulator\nfrom mrclab.cosim.device import CocotbDevice\n"
        "from mrclab.cosim.harness import NicHarness\nfrom mrclab.cosim.memory import StoredMemory\n"
    )
    bench, caller = (DOCS / "bench.py").read_text().split("# anywhere else")
    (tmp_path / "my_bench.py").write_text(imports + bench)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    exec(imports + caller, {})
    assert 'name="answers"' in (tmp_path / "runs/bench/results.xml").read_text()


@needs_mininet
def test_the_responder_under_mininet(tmp_path):
    command = [sys.executable, "-m", "mrclab", "run", EXAMPLES / "foreign/receive.yaml", "--out", tmp_path]
    command += ["--backend", "mininet", "--switch", "embedded", "--slowdown", "2000", "--dut", "h1"]
    command += ["--endpoint", shlex.join([sys.executable, str(EXAMPLES / "foreign/responder.py")])]
    command += ["--set", "traffic.0.size=3kB", "--set", "faults=[]"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
