"""`mrclab.load` and `mrclab export`, on what is stored."""

import csv
import io
import json
import shutil

import pytest

import mrclab
from mrclab.cli.export import Export
from mrclab.results import ProgramResult, TraceResult
from mrclab.studies.stored.quantities import Key
from mrclab.studies.stored.study import TABLES
from tests.testbench.studies.stored.made import RELEASED, command, results_of, run_of, sweep_of


def exported(*arguments):
    done = command("export", *arguments)
    assert done.exit_code == 0, done.output
    return list(csv.DictReader(io.StringIO(done.stdout)))


@pytest.mark.parametrize(
    ("name", "typed", "values", "unit"),
    [
        ("load", "30% 0.5 12.5%", [0.3, 0.5, 0.125], "share"),
        ("size", "2MB 4096 1KiB", [2_000_000, 4096, 1024], "bytes"),
        ("link_rate", "100gb 400G 2.5Gbps", [100, 400, 2.5], "Gb/s"),
        ("link_rate", "100gb 200gb", [100, 200], "Gb/s"),
        ("at", "0 500ns 1ms null", [0, 0.5, 1000, None], "us"),
        ("clock", "250MHz 1GHz", [250, 1000], "MHz"),
        ("gain", "1 0.5 0x10", [1, 0.5, 16], None),
        ("pfc", "true false", [True, False], None),
        ("window", "auto 1MB", ["auto", "1MB"], None),
        ("variant", "1 2", ["1", "2"], None),
    ],
)
def test_varied_values_are_numbers_if_all_are(name, typed, values, unit):
    key = Key.of(name, typed.split())
    assert (list(key.values.values()), key.unit) == (values, unit)


def test_the_first_releases_sweep_opens_down_to_its_flows():
    study = mrclab.load(RELEASED / "sweep")
    assert (study.kind, study.ok, study.varied) == ("sweep", True, {"transport.mtu": None})
    expected = [(1024, 1, 15.576), (4096, 1, 16.604)]
    assert [(row["transport.mtu"], row["seed"], row["a.time_us"]) for row in study.runs] == expected
    assert [(row["transport.mtu"], row["seed"], row["time_us"]) for row in study.flows] == expected
    assert [row["finish_us"] for row in exported(RELEASED / "sweep", "flows", "--where", "mtu=4096")] == [
        "16.604"
    ]


@pytest.mark.parametrize("name", TABLES)
def test_python_has_the_tables_that_export_prints(name):
    assert {*TABLES, "prometheus", "timeline"} == set(Export)
    table = mrclab.load(RELEASED / "mixed").table(name)
    texts = [{key: "" if cell is None else str(cell).lower() for key, cell in row.items()} for row in table]
    assert texts == [
        {key: cell.lower() for key, cell in row.items()} for row in exported(RELEASED / "mixed", name)
    ]
    assert [
        cell for row in table for cell in row.values() if isinstance(cell, str) and cell[:1].isdigit()
    ] == []


def test_pandas_takes_them_as_they_are(tmp_path):
    pandas = pytest.importorskip("pandas")
    lines = ["30%,2MB,1,ok,10", "30%,2MB,2,ok,20.5", "50%,2MB,1,ok,7", "50%,2MB,2,failed,"]
    study = mrclab.load(sweep_of(tmp_path, "load,size", lines))
    runs = pandas.DataFrame(study)
    assert [runs[key].dtype.kind for key in ("load", "size", "seed", "a.time_us")] == list("fiif")
    summary = pandas.DataFrame(study.summary).set_index("load")
    assert list(summary.loc[0.3, ["seeds_ok", "a.time_us", "a.time_us.sd"]]) == pytest.approx(
        [2, 15.25, 7.424621]
    )
    assert summary.loc[0.5, "seeds_ok"] == 1 and pandas.isna(summary.loc[0.5, "a.time_us"])


def test_slowdowns_by_size_are_those_of_the_results():
    [entry] = json.loads((RELEASED / "mixed/results.json").read_text())["arrivals"]
    rows = [row for row in mrclab.load(RELEASED / "mixed").slowdowns if row["entry"] == entry["id"]]
    stored = [entry["slowdown"], *entry["slowdown_by_size"]]
    assert [{key: row[key] for key in stored[0]} for row in rows] == stored


def test_a_failed_flow_is_counted_in_its_class(tmp_path):
    flows = [(10_000, 2.0)] * 8 + [(10_001, None)]
    rows = mrclab.load(run_of(tmp_path, flows)).slowdowns
    assert [tuple(row.values())[:5] for row in rows] == [
        ("Flows", None, 9, 1, 2),
        ("Flows", 10_000, 8, 0, 2),
        ("Flows", 100_000, 1, 1, None),
    ]


def test_traces_have_a_table_and_figures(tmp_path):
    given = {"ranks": 2, "nodes": 9, "bytes": 5, "start_us": 2.0}
    traces = (
        TraceResult(id="=t", status="ok", finish_us=42.0, gpu_idle_share=0.25, **given),
        TraceResult(id="u", status="unfinished", **given),
    )
    run_of(tmp_path, [(1, 1.0)], traces=traces)
    assert [(row["id"], row["time_us"]) for row in exported(tmp_path, "traces")] == [
        ("'=t", "40.0"),
        ("u", ""),
    ]
    [row] = mrclab.load(tmp_path).runs
    assert (row["=t.time_us"], row["=t.gpu_idle"], row["u.failed"], row["status"]) == (40, 0.25, 1, "failed")


def test_programs_have_a_table(tmp_path):
    programs = tuple(ProgramResult(id="p", host=f"h{n}", status="ok", exit_status=0, bytes=n) for n in (1, 2))
    results_of([(1, 1.0)], programs=programs).write(tmp_path / "results.json")
    assert [(row["host"], row["bytes"]) for row in exported(tmp_path, "programs", "--host", "h2")] == [
        ("h2", "2")
    ]


def test_a_run_without_results_is_told_of(tmp_path):
    sweep = shutil.copytree(RELEASED / "sweep", tmp_path / "sweep")
    shutil.rmtree(sweep / "points/340e476a3b7a311b")
    done = command("export", sweep, "flows")
    assert len(done.stdout.splitlines()) == 2
    assert "no rows of 1 of 2 runs\n  transport.mtu=4096, seed 1" in done.stderr
    with pytest.warns(match="no rows of 1 of 2 runs"):
        assert len(mrclab.load(sweep).flows) == 1


def test_a_table_that_a_spreadsheet_has_saved(tmp_path):
    text = (RELEASED / "sweep/sweep.csv").read_text()
    (tmp_path / "sweep.csv").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert mrclab.load(tmp_path).summary == mrclab.load(RELEASED / "sweep").summary
    (tmp_path / "sweep.csv").write_text(text.replace(",", ";"))
    with pytest.raises(mrclab.InputError, match="commas between its columns"):
        mrclab.load(tmp_path)


def test_a_directory_with_a_run_and_a_released_comparison(tmp_path):
    for name in ("roce", "mixed"):
        shutil.copytree(RELEASED / name, tmp_path / name)
    assert [row["variant"] for row in mrclab.load(tmp_path)] == ["mixed", "roce"]
    (tmp_path / ".mrclab").mkdir()
    (tmp_path / ".mrclab/files-report.html").write_text("{}")
    run_of(tmp_path, [(1, 1.0)])
    with pytest.raises(mrclab.InputError, match="holds a run and a comparison"):
        mrclab.load(tmp_path)
    assert "--kind comparison" in command("export", tmp_path, "flows").stderr
    assert [row["id"] for row in exported(tmp_path, "flows")] == ["f0"]
    assert {row["variant"] for row in exported(tmp_path, "flows", "--kind", "comparison")} == {
        "mixed",
        "roce",
    }


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("timeline", "as in --where transport.mtu=1024 --where seed=1"),
        ("flows --where mtu=512", "transport.mtu is never '512'"),
        ("flows --where load=1", "no varied key 'load'"),
        ("flows --where mtu", "write key=a,b"),
        ("runs --host h0", "does not narrow"),
        ("flows --host h99", "no host 'h99'"),
        ("flows --kind comparison", "holds no comparison"),
    ],
)
def test_refusals(arguments, says):
    done = command("export", RELEASED / "sweep", *arguments.split())
    assert (done.exit_code, done.stdout, says in done.stderr) == (2, "", True), done.stderr
