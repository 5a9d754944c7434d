"""The command line, the output directory and the summary, around a runner that simulates nothing."""

import io
import json
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console
from typer.testing import CliRunner

from mrclab import progress
from mrclab.cli import app
from mrclab.errors import LabError, MissingToolError
from mrclab.results import FaultResult, FlowResult, Results, RunInfo, Totals
from mrclab.results.output import OutputDirectory

SCENARIO = """\
fabric: {leaves: 2, hosts_per_leaf: 2}
traffic: [{id: "[red]:smile:", from: h0, to: h3, size: 2MB}]
faults: [{link: [p0.leaf0, p0.spine1], kind: down, at: 50us}]
"""
OUT = Path("runs/cut")


class Runner:
    def __init__(self):
        self.calls = []
        self.after = lambda results: results

    def run(self, scenario, options, shown):
        self.calls.append((scenario, options))
        shown.building("the NIC")
        shown.running(0, 100, 0)
        if options.pcap:
            (options.out / "h0.pcapng").write_text("frames")
        flows = tuple(
            FlowResult(
                id=flow.id,
                source=f"h{flow.source}",
                destination=f"h{flow.destination}",
                bytes=flow.size_bytes,
                status="ok",
                verified=True,
                start_us=0.0,
                finish_us=100.0 + index,
            )
            for index, flow in enumerate(scenario.flows())
        )
        results = Results(
            scenario=scenario.to_data(),
            base_rtt_us=9.4,
            flows=flows,
            totals=Totals(lost=37),
            faults=(FaultResult(id="down", lost=37, bypass_us=21.5, recovery_us=33.25),),
            run=RunInfo(backend=options.backend, switch="embedded", build_s=0, wall_s=1, setup_s=0),
        )
        return self.after(results)


@pytest.fixture(autouse=True)
def runner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    Path("cut.yaml").write_text(SCENARIO)
    runner = Runner()
    monkeypatch.setattr("mrclab.backends.run", runner.run)
    return runner


def run(*arguments, scenario="cut.yaml"):
    return CliRunner().invoke(app, ["run", scenario, *arguments])


def written():
    return json.loads((OUT / "results.json").read_text())


def visible():
    return sorted(path.name for path in OUT.glob("[!.]*"))


def test_a_good_run():
    done = run()
    assert done.exit_code == 0
    for text in ("[red]:smile:", "simulated", "p0.leaf0 <-> p0.spine1", "21.5", "37 lost", "OK", str(OUT)):
        assert text in done.stdout
    assert done.stderr.startswith("Building the NIC\nRunning: ")
    results = written()
    assert (results["version"], results["ok"], results["totals"]["dropped"]) == (1, True, None)
    assert (results["flows"][0]["from"], results["flows"][0]["to"]) == ("h0", "h3")


def test_options_reach_the_runner_and_results_run_again(runner):
    run("--seed", "7", "--set", "fabric.planes=2", "--backend", "cocotb", "--dut", "h3", "--waves")
    assert run(scenario=str(OUT / "results.json")).exit_code == 0
    (first, options), (again, _) = runner.calls
    assert (first.seed, first.fabric.planes) == (7, 2)
    assert (options.backend, options.dut, options.waves) == ("cocotb", 3, True)
    assert again == first


def test_many_flows_show_failures_and_the_slowest(runner):
    def fail_one(results):
        bad = replace(results.flows[3], status="qp_error", verified=False, message="out of [retries]")
        return replace(results, flows=(*results.flows[:3], bad, *results.flows[4:]))

    runner.after = fail_one
    done = run("--set", "traffic.0.count=50", "--set", "traffic.0.id=w")
    assert (done.exit_code, written()["ok"]) == (1, False)
    assert "w.3: out of [retries]" in done.stdout
    assert "11 of 50 flows" in done.stdout
    assert "w.49" in done.stdout
    assert "w.20" not in done.stdout


def test_the_summary_fits_the_terminal_and_splits_no_count(runner):
    assert "\nData packets: 37 lost\n" in run().stdout
    quiet = Totals(lost=0, corrupted=0, dropped=0, trimmed=5, ecn_marked=0, retransmits=0, duplicates=0)
    runner.after = lambda results: replace(results, totals=quiet)
    assert "\nData packets: 0 lost, 5 trimmed, 0 resent\n" in run().stdout

    busy = Totals(**dict.fromkeys(vars(quiet), 123_456))
    runner.after = lambda results: replace(results, totals=busy, problems=("word " * 20,))
    lines = run().stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert "Data packets: 123,456 lost, 123,456 corrupted, 123,456 dropped, 123,456 trimmed," in lines
    assert "              123,456 ECN-marked, 123,456 resent, 123,456 received twice" in lines
    assert "    word word word word word" in lines


def test_a_problem_fails_the_run(runner):
    runner.after = lambda results: replace(results, problems=("h3 wrote outside its regions",))
    done = run()
    assert (done.exit_code, written()["ok"]) == (1, False)
    assert "h3 wrote outside its regions" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--set", "fabric.leafs=2"], "did you mean 'leaves'"),
        (["--seed", "-1"], "--seed -1"),
        (["--set", "nic.profile=fpga", "--set", "traffic.0.count=3000"], "cut.yaml:2: traffic.0.size"),
        (["--waves"], "needs --backend cocotb"),
        (["--backend", "cocotb", "--dut", "h4"], "--dut: there is no host"),
        (["--threads", "0"], "threads"),
        (["--out", "cut.yaml"], "Cannot write to cut.yaml"),
    ],
)
def test_bad_input_stops_before_anything_runs(runner, arguments, says):
    done = run(*arguments)
    assert (done.exit_code, runner.calls, OUT.exists()) == (2, [], False)
    assert says in done.stderr


@pytest.mark.parametrize(
    ("error", "status"),
    [(MissingToolError("x"), 3), (LabError("x"), 4), (KeyError("x"), 4), (KeyboardInterrupt(), 130)],
)
def test_a_run_that_breaks_off_keeps_the_last_results(runner, error, status):
    run()
    before = written()

    def break_off(_):
        raise error

    runner.after = break_off
    assert run("--seed", "2", "--pcap").exit_code == status
    assert (written(), visible()) == (before, ["report.html", "results.json"])


def test_a_new_run_removes_old_captures_and_nothing_else():
    run("--pcap")
    (OUT / "notes.txt").write_text("mine")
    assert visible() == ["h0.pcapng", "notes.txt", "report.html", "results.json"]
    assert run().exit_code == 0
    assert visible() == ["notes.txt", "report.html", "results.json"]


@pytest.mark.parametrize("name", ["results.json", "h0.pcapng", "report.html"])
def test_a_file_of_the_users_is_never_replaced(runner, name):
    run("--pcap")
    (OUT / name).write_text("mine")
    done = run("--pcap")
    assert (done.exit_code, len(runner.calls), (OUT / name).read_text()) == (2, 1, "mine")
    assert "is in the way" in done.stderr


def test_two_runs_cannot_share_a_directory():
    with OutputDirectory.claim(OUT):
        done = run()
    assert done.exit_code == 2
    assert "Another run" in done.stderr


def test_a_terminal_gets_a_bar():
    screen = io.StringIO()
    with progress.shown_on(Console(file=screen, force_terminal=True, force_interactive=True)) as shown:
        shown.building("the NIC")
        shown.running(10**6, 2 * 10**6, 50 * 10**6)
    assert "1.0 MB of 2.0 MB at 50.0 us" in screen.getvalue()


def test_version():
    assert CliRunner().invoke(app, ["--version"]).stdout.startswith("mrclab 0.")


def test_htsims_files_go_where_a_scenario_does(runner):
    htsim = Path(__file__).parents[3] / "examples" / "htsim"
    files = [str(htsim / "triggers.cm"), "--topo", str(htsim / "clos16.topo"), "--start-unit", "ns"]
    for command, *more in (["run"], ["compare", "--set", "variants={a: {}, b: {seed: 2}}"], ["topo"]):
        done = CliRunner().invoke(app, [command, *files, *more])
        assert (done.exit_code, done.stderr.count("note: ")) == (0, 2)
    assert [(each.topology.spines, each.flows()[1].start_ps) for each, _ in runner.calls] == [(4, 2000)] * 3


def test_the_name_of_a_file_sends_no_escape_sequence():
    name = "[red]\x1b[2J.yaml"
    Path(name).write_text(SCENARIO + "variants: {a: {}}")
    for arguments in (["run"], ["compare"], ["topo"], ["run", "--variant", "b"]):
        output = CliRunner().invoke(app, [*arguments, name]).output
        assert "\x1b" not in output and r"[red]\x1b[2J" in output


@pytest.mark.parametrize("command", ["run", "compare"])
def test_a_run_that_memory_cannot_hold_is_refused_at_once(runner, monkeypatch, command):
    monkeypatch.setattr("mrclab.api.memory.machine_bytes", lambda: 1 << 27)
    large = ["fabric.leaves=64", "fabric.hosts_per_leaf=32", "variants={a: {}}"]
    done = CliRunner().invoke(app, [command, "cut.yaml", *(f"--set={each}" for each in large)])
    assert (done.exit_code, runner.calls, OUT.exists()) == (2, [], False)
    assert "at least 0.2 GiB of memory, mostly for 2,048 hosts" in done.stderr
