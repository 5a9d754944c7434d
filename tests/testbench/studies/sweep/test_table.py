"""The table and the page, of figures that are given."""

import csv

from mrclab.studies.sweep.grid import Point
from mrclab.studies.sweep.outcome import Broken, Finding
from mrclab.studies.sweep.page import sweep_page
from mrclab.studies.sweep.parcel import Parcel
from mrclab.studies.sweep.table import Line, SweepTable
from tests.testbench.report.pages import chart

TIME, FAILED = ("=a", "time us"), ("=a", "failed")


def table_of(results):
    lines = [
        Line(Point({"key": value}, seed, Parcel(f"k{place}{seed}", "", b"", ())), result)
        for place, (value, own) in enumerate(results.items())
        for seed, result in enumerate(own, start=1)
    ]
    return SweepTable({"key": list(results)}, lines)


def took(time):
    return Finding(True, [], [(*TIME, time)])


LOST = Finding(False, ["a: gave up"], [(*FAILED, 2)])


def test_a_failed_seed_leaves_no_mean_of_the_survivors():
    table = table_of({"good": [took(10.0), took(20.0), took(30.0)], "bad": [took(10.0), LOST]})
    assert [(each.tally, each.cell(TIME), each.cell(FAILED)) for each in table.settings] == [
        ("3/3", "20.0±10.0", "0"),
        ("1/2", "-", "1.00±1.41"),
    ]
    assert (table.exit_status, table.verdict[0]) == (1, "FAILED")


def test_every_point_has_a_line_whatever_became_of_it(tmp_path):
    table = table_of({"<b>": [took(1.23456), LOST], "y": [Broken("no Verilator", 3), None]})
    table.write(tmp_path / "sweep.csv")
    assert list(csv.reader((tmp_path / "sweep.csv").read_text().splitlines())) == [
        ["key", "seed", "status", "'=a.time_us", "'=a.failed", "directory", "message", "version"],
        ["<b>", "1", "ok", "1.23456", "0", "points/k01", "", "1"],
        ["<b>", "2", "failed", "", "2", "points/k02", "a: gave up", "1"],
        ["y", "1", "error", "", "", "", "no Verilator", "1"],
        ["y", "2", "missing", "", "", "", "", "1"],
    ]
    assert (table.exit_status, table.verdict[0]) == (3, "INCOMPLETE")
    page = sweep_page(table, "name").html
    assert "key=&lt;b&gt;: 1.00±1.41" in chart(page, "failed by key")["data"][0]["hovertext"]
    assert page.count(">points/k0") == 2
