"""A figure that stands in two places is the same in both, or the difference is told."""

import csv
import io
import re
from dataclasses import replace

import pytest
from rich.console import Console

from mrclab.report import comparison, summary
from mrclab.report.analysis.run import Run
from mrclab.report.analysis.stored import read_run
from mrclab.report.html.of_run import run_page
from tests.testbench.report.cases import output, ran, results, stats


def whole(text):
    return int(text.replace(",", ""))


@pytest.mark.parametrize("name", ["healthy", "requests"])
def test_a_rate_is_its_size_over_its_time(name):
    rows = re.findall(r" (\S+) (B|kB|MB) +(\S+) +(\S+) +\S+ +\S+ +\S+ +ok", ran(name)[1])
    assert rows
    for size, unit, time_us, gbps in rows:
        bits = 8 * float(size) * {"B": 1, "kB": 1e3, "MB": 1e6}[unit]
        assert float(gbps) == pytest.approx(bits / float(time_us) / 1e3, rel=0.01 if unit != "B" else 0.05)


def test_stats_and_compare_have_that_rate_too():
    for row in stats("mixed", "--by", "flow")["flows"]:
        seen = row["simulator"]
        if row["kind"] == "flow" and row["bytes"]:
            rate = 8e-3 * row["bytes"] / (seen["delivered_us"] - row["start_us"])
            assert seen["goodput_gbps"] == pytest.approx(rate, abs=1e-3)
    run = read_run(ran("healthy")[0])
    figures = dict(comparison.figures_of(run.scenario, run.results))
    assert figures["far", "Gb/s"] == pytest.approx(8e3 / figures["far", "placed us"], abs=1e-3)


def test_the_senders_marks_add_up_to_the_summarys():
    text, marked = " ".join(output("stats", "narrow").split()), results("narrow")["totals"]["ecn_marked"]
    assert re.search("Data packets: .*", ran("narrow")[1])[0] in text
    echoed = sum(row["marked"] for row in stats("narrow")["planes"])
    assert 0 < echoed < marked
    assert f"{echoed} echoed to senders = {marked} ECN-marked - {marked - echoed} " in text


def test_what_senders_gave_up_is_not_called_lost():
    text, (plane,) = output("stats", "way-back"), stats("way-back")["planes"]
    assert "Declared lost" in text and "Lost" not in text and "Data packets: 0 lost" in text
    assert f"{plane['lost']} declared lost by senders = 0 destroyed + {plane['lost']} " in text


def test_frames_that_nics_drop_are_in_every_summary():
    frames = results("overrun")["nics"]["h0"]["shell_drop_receive"]
    directory, printed = ran("overrun")
    for text in (printed, output("stats", "overrun"), (directory / "report.html").read_text()):
        assert f"Frames dropped by NICs: {frames:,} receive FIFO full (at h0)" in text
    destroyed = sum(row["simulator"]["destroyed"] for row in stats("overrun")["planes"])
    assert whole(re.search(r"(\S+) overrun,", printed)[1]) == destroyed > 0
    run = read_run(directory)
    assert dict(comparison.figures_of(run.scenario, run.results))["NICs", "frames dropped"] == frames
    assert "bad iCRC" in ran("blame")[1]
    assert "dropped by NICs" not in ran("healthy")[1]


def test_a_loss_is_blamed_on_a_fault_of_its_kind_time_and_direction():
    found = stats("blame", "--flow", "flow")
    blamed = {row["simulator"]["what"]: row["simulator"]["faults"] for row in found["packets"]}
    assert blamed == {"lost": "cut", "corrupted": "rot"}
    loss = next(each for each in found["flows"][0]["findings"] if each["kind"] == "loss")
    assert {*re.search(r"\(fault (.*)\)", loss["simulator"])[1].split(", ")} == {"cut", "rot"}
    links = {row["link"]: row["simulator"] for row in stats("blame", "--by", "link")["links"]}
    link = links["p0.leaf0 > p0.spine1"]
    assert ({*link["destroyed_by"]}, link["faults"]) == ({"cut", "rot"}, ["late", "before", "rot", "cut"])


def test_resends_are_counted_through_a_reconnection():
    rows = csv.DictReader(io.StringIO(output("export", "reconnected", "qps")))
    assert int([*rows][-1]["retransmits"]) == results("reconnected")["totals"]["retransmits"] > 0


def test_notes_and_later_losses_are_shown(tmp_path):
    run = read_run(ran("cut")[0])
    fault = replace(run.results.faults[0], lost=9, later_lost=4, later_connections=2)
    found = replace(run.results, faults=(fault,), notes=("column [red]<b> is ignored",))
    console = Console(file=io.StringIO(), width=200)
    summary.print_summary(console, run.scenario, found, tmp_path, ["results.json"])
    printed, page = console.file.getvalue(), run_page(Run(run.scenario, found), "x").html
    assert "Note: column [red]<b> is ignored" in printed and "column [red]&lt;b&gt; is ignored" in page
    for text in (printed, page):
        assert "2 QPs met fault @cut only later, and lost 4 of its 9 packets" in text


def test_the_offered_load_stands_beside_the_one_asked_for():
    assert re.search(rf"20.0% +{results('mixed')['arrivals'][0]['offered_load']:.1%}", ran("mixed")[1])
