"""report.html: what it holds, how it is published, and what a browser makes of it."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from mrclab import scenario
from mrclab.report.analysis.run import Run
from mrclab.report.analysis.stored import read_run
from mrclab.report.html.fabric import fabric_figure
from mrclab.report.html.of_comparison import comparison_page
from mrclab.report.html.of_run import run_page
from mrclab.report.html.timeline import Timeline
from mrclab.report.stats import Stats
from tests.testbench.experiment.runs import describe, flow
from tests.testbench.report.cases import HOSTILE, SCENARIOS, mrclab, ran

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
SMALL = describe("100g", traffic=[flow("10kB")], variants={"a": {}, "b": {"transport.mtu": 1024}})


def page(name):
    return (ran(name)[0] / "report.html").read_text()


def captions(text):
    return [each.strip() for each in re.findall(r"<figcaption>([^<]*)", text)]


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_run_has_its_verdict_and_its_fabric(name):
    text = page(name)
    assert re.search(r'<h1><span class="word">(\w+)', text)[1] == (
        "FAILED" if "FAILED" in ran(name)[1] else "OK"
    )
    assert captions(text)[0] == "Load and faults on each link"
    assert not re.search(r"\b(nan|inf|None)\b", text)


def test_a_run_with_a_fault_shows_it_everywhere():
    text = html.unescape(page("cut"))
    wanted = ["Goodput of all hosts together", "EV states", "Congestion window", "Round trip"]
    assert {*wanted, "Completion times", "Its EVs"} <= set(captions(text))
    assert "Queue depths" in captions(page("incast")) and "No frame had to wait" in page("lone-packet")
    for tip in (
        r"Fault @cut: p1.leaf0 <-> p1.spine2 down at 30us</title>",
        r"<title>deny plane 0 path 3 at 5us</title>",
        r"<title>plane 1 path 2, [^<]* assumed bad</title>",
        r"<title>plane 0 path 3, [^<]* denied</title>",
    ):
        assert re.search(tip, text), tip
    assert Stats.of_flow(read_run(ran("cut")[0]), HOSTILE).sheets[-1].rows[0]["filter"] in text


def test_the_goodput_that_is_drawn_is_what_was_delivered():
    tips = re.findall(r"Goodput \(Gb/s\), (\S+) to (\S+) µs\nall hosts: ([\d.]+)", page("incast"))
    drawn = sum((float(end) - float(start)) * float(gbps) * 125 for start, end, gbps in tips)
    assert drawn == pytest.approx(900_000, rel=0.01)


@pytest.mark.parametrize(("name", "spans"), [("incast", 1), ("stalled", 1), ("mixed", 2)])
def test_long_waits_are_left_out_and_told(name, spans):
    run = read_run(ran(name)[0])
    axis = Timeline(run, run.recording).axis
    assert len(axis.spans) == spans and sum(high - low for low, high in axis.spans) < 1000
    assert ("which the charts leave out" in page(name)) == (name != "incast")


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
    pictures = fabric_figure(Run(described, found)).pictures
    assert sum(map(len, pictures)) < 3_000_000
    assert ["p2.leaf77 &lt;-&gt; p2.spine33 down" in each for each in pictures] == [False, False, True, False]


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


def in_chromium(text, directory):
    """What `inspect.js` finds. The page's policy would forbid that script, and hide any request."""
    script = Path(__file__).with_name("inspect.js").read_text()
    text = re.sub(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", text)
    (directory / "page.html").write_text(text.replace("</body>", f"<script>{script}</script></body>"))
    command = [CHROMIUM, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    command += ["--disable-background-networking", "--disable-component-update", "--window-size=1200,900"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += [f"--user-data-dir={directory / 'profile'}", "--dump-dom", (directory / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    return json.loads(html.unescape(re.search(r"<output>(.*)</output>", dom)[1]))


@pytest.mark.skipif(not CHROMIUM, reason="needs a browser: chromium is not on PATH")
@pytest.mark.parametrize("kind", ["run", "comparison"])
def test_in_a_browser(kind, tmp_path):
    if kind == "run":
        text, verdict = page("cut"), "OK: 2 flows"
    else:
        runs = {name: read_run(ran(name)[0]) for name in ("cut", "stalled", "mixed", "unsampled")}
        text, verdict = comparison_page(runs, "x").html, "FAILED in stalled"
    found = in_chromium(text, tmp_path)
    assert found["verdict"].startswith(verdict) and found["verdictTop"] < 100
    assert (found["fetched"], found["overflows"], found["collisions"]) == ([], False, [])
    assert found["charts"] >= (12 if kind == "run" else 3) and found["emptyCharts"] == 0
    assert HOSTILE in found["text"]
