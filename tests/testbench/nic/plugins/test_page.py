"""Follows docs/plugins.md. The tests that run a NIC share one build, with a plug-in in each language."""

import hashlib
import json
import re
import shlex
import shutil
from dataclasses import replace

import pytest
from amaranth.lib.wiring import In
from typer.testing import CliRunner

from benchmarks.figure import ROOT
from mrc_rtl.plugins import Fate
from mrc_rtl.plugins.interfaces import CONGESTION, SELECTOR, width
from mrclab import scenario
from mrclab.cli import app
from mrclab.experiment.engine import Engine
from mrclab.experiment.experiment import run_on
from mrclab.nic.plugins import benches
from mrclab.progress import Silent

PAGE = (ROOT / "docs/plugins.md").read_text()
EXAMPLES = ROOT / "examples/plugins"
COMMANDS = [shlex.split(line)[1:] for line in re.findall(r"^mrclab .*", PAGE, re.MULTILINE)]
# The NIC that is quickest to build, with parameters whose effect cannot be mistaken.
CHEAP = [
    *("nic.profile=fpga", "nic.qps=32", "nic.regions=32", "fabric.link_rate=1Gbps"),
    *("nic.congestion_parameters={increase: 0, decrease: 0.5}", "nic.selector_parameters.PATHS=2"),
]


def observe(*overrides, skip_idle=True):
    described = scenario.load(EXAMPLES / "incast.yaml", overrides=[*CHEAP, *overrides])
    results = run_on(Engine(described, 1, skip_idle=skip_idle), Silent())
    assert results.ok
    return results


@pytest.fixture
def copied(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "command", [each for each in COMMANDS if each[0] == "plugin"], ids=lambda each: each[2]
)
def test_an_example_passes_the_checks_that_the_page_lists(copied, command):
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 0, done.output
    passed = re.findall(r"^ok +(.*?):", done.stdout, re.MULTILINE)
    assert len(passed) == len(benches.BENCHES[command[2]].CHECKS)
    assert all(f"| {name} |" in PAGE for name in passed)


def test_the_scenario_runs_on_16_hosts_with_both_plug_ins(copied):
    assert re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1] in (copied / "incast.yaml").read_text()
    [command] = [each for each in COMMANDS if each[0] == "run"]
    settings = (*CHEAP, "traffic.0.size=40kB", "traffic.1.size=4kB")
    done = CliRunner().invoke(app, [*command, *(f"--set={each}" for each in settings)])
    assert done.exit_code == 0, done.output
    results = json.loads((copied / "runs/incast/results.json").read_text())
    assert len(results["flows"]) == 31
    assert results["run"]["plugins"].keys() == {"selector", "congestion"}
    assert (
        results["run"]["plugins"]["congestion"]
        == hashlib.sha256((copied / "aimd.py").read_bytes()).hexdigest()
    )

    def carried(spine):
        counters = results["switches"][f"p0.spine{spine}"]
        return sum(count for name, count in counters.items() if name.endswith("tx_bytes"))

    assert min(carried(0), carried(1)) > 20 * max(carried(2), carried(3), 1000)


def test_the_controller_sets_the_window():
    """This one never increases, so an early loss slows the whole flow."""
    lossy = (
        *("fabric={planes: 2, leaves: 1, hosts_per_leaf: 2, link_rate: 1Gbps, link_delay: 40us}",),
        "traffic=[{from: h0, to: h1, size: 400kB}]",
        "faults=[{plane: 0, kind: loss, probability: 30%, until: 600us}]",
        "transport.plane_load=equal",  # or the lossy plane would be cut back, and not the window
    )
    [theirs], [fixed] = observe(*lossy).flows, observe(*lossy, "transport.congestion=none").flows
    assert theirs.retransmits > 0 and theirs.goodput_gbps < 0.8 * fixed.goodput_gbps


def test_a_dead_path_is_left_and_skipping_idle_cycles_changes_nothing():
    cut = (
        "fabric={planes: 2, leaves: 2, spines: 2, hosts_per_leaf: 1, link_rate: 1Gbps}",
        "traffic=[{from: h0, to: h1, size: 150kB}, {from: h1, to: h0, size: 5kB, at: 3ms}]",
        "faults=[{link: [p0.leaf0, p0.spine1], kind: down, at: 50us}]",
    )
    skipped, clocked = observe(*cut), observe(*cut, skip_idle=False)
    assert 0 < skipped.totals.lost < 12  # of the 36 packets that the selector proposes for that path
    assert replace(skipped, run=None) == replace(clocked, run=None)
    assert skipped.run.nic_cycles < clocked.run.nic_cycles / 2


def test_the_page_has_every_port_with_its_direction_and_width():
    documented = {}
    for names, directions, bits in re.findall(
        r"^\| (`.*?`) \| (in|out|in, out) \| (\w+) \|", PAGE, re.MULTILINE
    ):
        for number, name in enumerate(re.findall(r"`(\w+)`", names)):
            documented[name] = ((directions.split(", ") * 3)[number], int(bits.replace("any", "5")))
    ports = SELECTOR.ports(5) | CONGESTION.ports(5)
    assert documented == {
        name: ("in" if each.flow is In else "out", width(each)) for name, each in ports.items()
    }
    assert all(f"{fate.value} `{fate.name}`" in PAGE for fate in Fate)
