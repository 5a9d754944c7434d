"""report.html: what it holds, and how it is published. test_browser.py has what a browser makes of it."""

import html
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from mrclab import scenario
from mrclab.report.analysis.paths import paths_by_key, paths_of
from mrclab.report.analysis.run import Run
from mrclab.report.analysis.stored import read_run
from mrclab.report.html import flows, ranks, timeline
from mrclab.report.html.colours import RAMP
from mrclab.report.html.fabric import fabric_figure
from mrclab.report.html.of_run import run_page
from mrclab.report.html.timeline import TimeAxis, Timeline
from mrclab.report.stats import Stats
from mrclab.results.recording import SPANS, Activity
from tests.testbench.experiment.runs import describe, flow
from tests.testbench.report.cases import HOSTILE, SCENARIOS, THREE_TIERS, mrclab, ran
from tests.testbench.report.pages import chart, unpacked, with_spans

SMALL = describe("100g", traffic=[flow("10kB")], variants={"a": {}, "b": {"transport.mtu": 1024}})


def page(name):
    return (ran(name)[0] / "report.html").read_text().partition("<script>")[0]


def captions(text):
    return [each.strip() for each in re.findall(r"<figcaption>([^<]*)", text)]


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_run_has_its_verdict_and_its_fabric(name):
    text = page(name)
    assert re.search(r'<h1><span class="word">(\w+)', text)[1] == (
        "FAILED" if "FAILED" in ran(name)[1] else "OK"
    )
    assert "Load and faults on each link" in captions(text)
    assert text.index('id="slowest"') < text.index("<figure")
    assert not re.search(r"\b(nan|inf|None)\b", re.sub(r'data-\w+="[^"]*"', "", text))


def test_a_run_with_a_fault_shows_it_everywhere():
    text = page("cut")
    wanted = ["Goodput of all hosts together", "EV states", "Congestion window", "Round trip"]
    assert {*wanted, "Completion times"} <= set(captions(text))
    assert "Queue depths" in captions(page("incast")) and "No frame had to wait" in page("lone-packet")
    assert "Fault @cut: p1.leaf0 &lt;-&gt; p1.spine2 down at 30us" in json.dumps(chart(text, "Plane 1"))
    events = unpacked(text, "data-common")["time"]["events"]
    assert [(each["mark"], each["periods"]) for each in events] == [("A1", [[5, None]]), ("F1", [[30, None]])]
    evs = chart(text, "EV states over time")["evs"]
    for state, ev in (("bad", 256 + 2), ("denied", 3)):
        assert {each for each, change in zip(evs["ev"], evs[state], strict=True) if change} == {ev}
    wanted = Stats.of_flow(read_run(ran("cut")[0]), HOSTILE).sheets[-1].rows[0]["filter"]
    assert wanted in html.unescape(text)


@pytest.mark.parametrize("columns", [600, 3])
@pytest.mark.parametrize("name", ["incast", "mixed"])
def test_the_goodput_that_is_drawn_is_what_was_delivered(name, columns, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_COLUMNS", columns)
    run = read_run(ran(name)[0])
    text = run_page(run, "x").html
    gbps = chart(text, "Goodput (Gb/s) over time")["data"][0]["steps"]
    drawn = 125 * np.diff(unpacked(text, "data-common")["time"]["edges"]) @ gbps
    assert drawn == pytest.approx(run.recording.progress["placed_bytes"][-1], rel=1e-4)


@pytest.mark.parametrize(("name", "stretches"), [("incast", 1), ("stalled", 1), ("mixed", 2)])
def test_the_charts_open_without_long_waits(name, stretches):
    time = unpacked(page(name), "data-common")["time"]
    assert len(time["stretches"]) == stretches and 0 == time["opening"][0] < time["opening"][1] < 1000
    assert ("The charts open on" in page(name)) == (name != "incast")


@pytest.mark.parametrize("bursts", [1, 2, 9])
def test_they_open_on_the_busiest_of_any_number_of_late_bursts(bursts):
    run = read_run(ran("incast")[0])
    samples = run.recording.samples.copy()
    for key in ("start_ns", "end_ns"):
        samples[key] += 10**9
    late = [(0, 0, Activity.COMPUTE, n * 10**9, n * 10**9 + 5000) for n in range(2, bursts + 1)]
    run = with_spans(run, late, samples=samples)
    axis = TimeAxis([Timeline(run, run.recording)])
    # The flows were posted at 0, which is a stretch too.
    assert len(axis.stretches) == bursts + 1
    assert 999_900 < axis.opening[0] < 1e6 < axis.opening[1] < 1_000_500


def test_link_colours_do_not_depend_on_the_busiest_link():
    def darkest(name):
        lines = [each["line"]["color"] for each in chart(page(name), "Plane 0")["data"] if "line" in each]
        return max(RAMP.index(each) for each in lines if each in RAMP)

    for name in ("lone-packet", "healthy"):
        run = read_run(ran(name)[0])
        assert darkest(name) == int(10 * run.links.load(run.busy_us).max())
    assert darkest("lone-packet") == 0 < darkest("healthy")


def test_each_rank_has_its_row_and_each_span_its_bar():
    run = read_run(ran("mixed")[0])
    drawn = chart(page("mixed"), "The ranks of sum")
    (bars,), hosts = drawn["data"], run.scenario.jobs()[0].hosts
    assert drawn["layout"]["yaxis"]["ticktext"] == [f"rank {n}, h{host}" for n, host in enumerate(hosts)]
    assert sorted(map(int, bars["y"])) == sorted(2 * [*range(len(hosts))])
    assert max(np.add(bars["base"], bars["x"])) == pytest.approx(
        run.results.collectives[-1].finish_us, abs=0.01
    )


def test_a_million_spans_are_drawn_as_the_share_of_time_that_they_cover():
    spans, at = np.zeros(10**6, SPANS), np.arange(10**6)
    # Of each 100 ns, two that overlap cover 30 ns on h0, and 80 ns on h1.
    spans["host"], spans["start_ns"] = at % 2, at // 4 * 100 + at // 2 % 2 * 10
    spans["end_ns"] = spans["start_ns"] + 20 + 50 * spans["host"]
    run = with_spans(read_run(ran("incast")[0]), spans)
    (figure,) = ranks.rank_figures(run, run.recording)
    shares = figure.charts[0].data[0]["z"]
    assert shares.shape == (2, 2000) and "1,000,000 spans" in figure.note
    assert np.abs(shares - [[30], [80]]).max() <= 1


@pytest.mark.parametrize("cells", [300_000, 40])
def test_every_flow_has_its_own_counts_however_coarse(cells, monkeypatch):
    monkeypatch.setattr(flows, "MOST_CELLS", cells)
    run = read_run(ran("incast")[0])
    data = unpacked(run_page(run, "x").html, "data-flows")
    assert data["flows"]["id"] == [each.result.id for each in run.slowest]
    assert len(data["evs"]["sent"]) <= cells and (data["stride"] > 1) == (cells == 40)
    sent = np.bincount(data["evs"]["group"], data["evs"]["sent"])[data["flows"]["group"]]
    assert [*sent] == [each.result.packets + each.result.retransmits for each in run.slowest]


@pytest.mark.parametrize("routing", ["srv6", "ecmp"])
def test_the_routes_of_many_evs_are_those_of_each_alone(routing):
    fabric = THREE_TIERS | {"planes": 2, "leaves": 4, "spines": 4, "cores": 4, "routing": routing}
    described = scenario.parse(describe(fabric=fabric, traffic=[{"pattern": "all_to_all", "size": 1}]))
    run = Run(described, replace(read_run(ran("one-path")[0]).results, recording=None))
    alone = paths_of(run, run.senders())
    keys = [each.way.connection << 16 | each.ev.port << 8 | each.ev.path for each in alone]
    assert len(keys) > 100
    assert [each.directions for each in paths_by_key(run, keys)] == [each.directions for each in alone]


def test_what_does_not_fit_is_cut_from_the_fastest_flows(monkeypatch):
    for limit, value in (("FLOWS", 2), ("CELLS", 4), ("ROUTES", 4)):
        monkeypatch.setattr(flows, f"MOST_{limit}", value)
    run = read_run(ran("incast")[0])
    data = unpacked(run_page(run, "x").html, "data-flows")
    assert (data["flows"]["id"], data["total"]) == ([each.result.id for each in run.slowest[:2]], 3)
    assert (data["kept"]["samples"], data["kept"]["routes"], set(data["evs"]["group"])) == (1, 1, {0})


def test_a_nic_without_telemetry_and_an_interrupted_run():
    found = read_run(ran("one-path")[0]).results
    recording = replace(found.recording, evs=found.recording.evs[:0], qps=found.recording.qps[:0])
    described = scenario.parse(describe("fpga", traffic=[flow("600kB")]))
    text = run_page(Run(described, replace(found, recording=recording, complete=False)), "x").html
    assert "INCOMPLETE" in text and "does not count for each path" in text
    assert "Traffic into each plane" in captions(text) and "EV states" not in captions(text)


def test_the_drawing_of_a_huge_fabric_is_bounded_and_keeps_its_fault():
    fabric = {"planes": 4, "leaves": 128, "spines": 64, "hosts_per_leaf": 16}
    faults = [{"kind": "down", "link": ["p2.leaf77", "p2.spine33"]}]
    described = scenario.parse(describe(fabric=fabric, traffic=[flow("600kB")], faults=faults))
    found = replace(read_run(ran("one-path")[0]).results, recording=None, switches={})
    charts = fabric_figure(Run(described, found)).charts
    assert sum(len(each.packed) for each in charts) < 1_000_000
    faulty = [each.label for each in charts if "p2.spine33 down" in str(each.data[0]["hovertext"].tolist())]
    assert faulty == ["Plane 2: links to the spines"]
    assert {(each.data[0]["zmin"], each.data[0]["zmax"]) for each in charts} == {(0, 100)}


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failure_in_the_report_loses_no_results(tmp_path, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr("mrclab.report.html.of_run.run_page", fail)
    (tmp_path / "s.json").write_text(json.dumps(SMALL))
    done = mrclab("run", tmp_path / "s.json", "--out", tmp_path)
    assert (done.exit_code, "no new report.html" in done.stderr) == (0, True)
    assert (tmp_path / "results.json").exists() and not (tmp_path / "report.html").exists()


def test_a_comparison_and_a_run_take_turns_in_one_directory(tmp_path):
    file, report = tmp_path / "s.json", tmp_path / "report.html"
    file.write_text(json.dumps(SMALL))
    assert mrclab("run", file, "--out", tmp_path).exit_code == 0
    assert mrclab("compare", file, "--out", tmp_path).exit_code == 0
    linked = set(re.findall(r'href="(\w/report.html)"', report.read_text()))
    assert len(linked) == 2 and all((tmp_path / each).exists() for each in (*linked, "results.json"))
    assert mrclab("run", file, "--out", tmp_path).exit_code == 0
    assert "mrclab comparison" not in report.read_text()
    report.write_text("mine")
    assert (mrclab("compare", file, "--out", tmp_path).exit_code, report.read_text()) == (2, "mine")


def test_the_library_is_in_the_file_but_its_package_is_not_imported(tmp_path):
    code = "import sys; from pathlib import Path; from mrclab import report; "
    code += "report.publish_run(Path(sys.argv[1])); assert 'plotly' not in sys.modules"
    shutil.copy(ran("lone-packet")[0] / "results.json", tmp_path)
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    assert (tmp_path / "report.html").read_text().count("* plotly.js v") == 1


def test_the_points_of_a_sweep_share_one_library(tmp_path):
    (file := tmp_path / "s.json").write_text(json.dumps(SMALL))
    assert mrclab("sweep", file, "--seeds", 1, "--out", tmp_path / "out").exit_code == 0
    (point,) = tmp_path.glob("out/points/*")
    page = (point / "report.html").read_text()
    assert "Goodput of all hosts together" in captions(page) and "* plotly.js v" not in page
    assert "* plotly.js v" in (point / re.search(r'<script src="(.*?)"', page)[1]).read_text()


def test_a_stored_run_gets_its_report_but_no_other_file_is_replaced(tmp_path):
    shutil.copy(ran("lone-packet")[0] / "results.json", tmp_path)
    assert [mrclab("report", tmp_path).exit_code for _ in range(2)] == [0, 0]
    (tmp_path / "report.html").write_text("mine")
    assert (mrclab("report", tmp_path).exit_code, (tmp_path / "report.html").read_text()) == (2, "mine")
