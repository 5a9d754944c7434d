"""`mrclab export DIR timeline`."""

import io
import json
from dataclasses import replace
from itertools import pairwise
from random import Random

import numpy as np

import mrclab
from mrclab.report.analysis.run import Run
from mrclab.report.analysis.stored import read_run
from mrclab.report.perfetto import write_timeline
from mrclab.results import ProgramResult, TraceResult
from mrclab.results.recording import SPANS, Activity
from tests.testbench.studies.stored.made import RELEASED, command, run_of


def slices_in(text):
    """Each with the names of its process and thread, and its times in nanoseconds."""
    events = json.loads(text)["traceEvents"]
    names = {(each["pid"], each.get("tid")): each["args"]["name"] for each in events if each["ph"] == "M"}
    return [
        each
        | {"process": names[each["pid"], None], "track": names[each["pid"], each["tid"]]}
        | {"start": round(1e3 * each["ts"]), "end": round(1e3 * (each["ts"] + each["dur"]))}
        for each in events
        if each["ph"] == "X"
    ]


def test_spans_that_overlap_get_as_few_lanes_as_can_be():
    random, run = Random(1), read_run(RELEASED / "roce")
    starts = [random.randrange(9000) for _ in range(300)]
    given = [(1, 0, 1, Activity.COLLECTIVE, start, start + random.randrange(1, 400)) for start in starts]
    spans = np.array([*given, (1, 0, 2, Activity.COMPUTE, 5, 9000)], SPANS)
    recording = replace(run.recording, spans=spans, names=np.array(["job", 'all "reduce"', "matmul"]))
    write_timeline(Run(run.scenario, replace(run.results, recording=recording)), 1, text := io.StringIO())

    slices = slices_in(text.getvalue())
    assert [(each["process"], each["name"]) for each in slices if each["track"] == "job compute"] == [
        ("h1", "matmul")
    ]
    own = sorted(
        (each["tid"], each["start"], each["end"]) for each in slices if each["name"] == 'all "reduce"'
    )
    assert sorted(each[1:] for each in own) == sorted(each[4:] for each in given)
    assert all(a[0] != b[0] or a[2] <= b[1] for a, b in pairwise(own))
    deepest = max(sum(start <= time < end for *_, start, end in given) for time in starts)
    assert len({tid for tid, *_ in own}) == deepest


def test_a_released_run_has_its_flows_faults_and_evs():
    study, text = mrclab.load(RELEASED / "mixed"), command("export", RELEASED / "mixed", "timeline").stdout
    slices = slices_in(text)
    shown = {each["args"]["id"]: each["end"] for each in slices if each["cat"] in ("flow", "collective")}
    assert shown == {row["id"]: round(1e3 * row["finish_us"]) for row in study.flows}
    [fault] = [each for each in slices if each["track"] == "fault cut"]
    bad = next(row for row in study.table("evs") if row["state"] == "assumed_bad")
    first = min((each for each in slices if each["cat"] == "ev"), key=lambda each: each["ts"])
    assert fault["ts"] < first["ts"] == bad["end_us"]
    name = f"assumed_bad: plane {bad['plane']} path {bad['path']} to {bad['peer']}"
    assert (bad["host"], name) in [(each["process"], each["name"]) for each in slices]
    steps = [
        (each["ts"], each["args"]["Gb/s"]) for each in json.loads(text)["traceEvents"] if each["ph"] == "C"
    ]
    placed = sum(gbps * (end - start) * 125 for (start, gbps), (end, _) in pairwise(steps))
    assert abs(placed / study.table("progress")[-1]["sim_placed_bytes"] - 1) < 1e-3


def test_what_does_not_end_lasts_until_the_run_does(tmp_path):
    faults = [{"switch": "p0.spine0", "kind": "down", "at": at} for at in ("5us", "1s")]
    done = command("export", run_of(tmp_path, [(1, 2.0), (1, None)], {"faults": faults}), "timeline")
    assert [(each["name"], each["start"], each["end"]) for each in slices_in(done.stdout)] == [
        ("p0.spine0 down", 5000, 21000),
        ("f0 to h2", 1000, 21000),
        ("f1 to h2 (qp_error)", 1000, 21000),
    ]
    assert "no ranks or EVs" in done.stderr


def test_programs_and_traces_have_tracks(tmp_path):
    times = {"start_us": 2.0, "finish_us": 3.5}
    programs = (ProgramResult(id="p", host="h1", status="failed", exit_status=1, **times),)
    traces = (TraceResult(id="t", status="ok", ranks=2, nodes=4, bytes=0, **times),)
    done = command("export", run_of(tmp_path, [(1, 2.0)], programs=programs, traces=traces), "timeline")
    shown = {(each["process"], each["name"], each["start"], each["end"]) for each in slices_in(done.stdout)}
    assert shown == {
        ("h1", "p (failed)", 2000, 3500),
        ("Jobs", "t", 2000, 3500),
        ("h0", "f0 to h2", 1000, 21000),
    }
