"""CSV, and the Prometheus text format."""

import csv
import io
import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from mrclab.cli.export import Export
from tests.testbench.report.cases import HOSTILE, SCENARIOS, mrclab, output, ran, results


def table(name, *arguments):
    return list(csv.DictReader(io.StringIO(output("export", name, *arguments))))


def scrape(name, *arguments):
    families = text_string_to_metric_families(output("export", name, "prometheus", *arguments))
    samples = [
        ((each.name, *sorted(each.labels.items())), each.value) for f in families for each in f.samples
    ]
    assert len(dict(samples)) == len(samples)
    return dict(samples)


def total(samples, name, **labels):
    return sum(value for (own, *has), value in samples.items() if own == name and labels.items() <= set(has))


def test_series_have_names_and_times():
    flow, evs = results("cut")["flows"][0], table("cut", "evs", "--host", "h0")
    assert sum(int(row["sent"]) for row in evs) == flow["packets"] + flow["retransmits"]
    bad = next(row for row in evs if row["state"] == "assumed_bad")
    assert [bad[key] for key in ("host", "peer", "plane", "path")] == ["h0", "h2", "1", "2"]
    assert 10 < float(bad["start_us"]) < float(bad["end_us"]) < flow["finish_us"]

    windows = table("incast", "qps", "--host", "h2")
    assert int(windows[0]["window_bytes"]) > 2 * min(int(row["window_bytes"]) for row in windows)
    ports = table("incast", "ports", "--host", "h0")
    assert {(row["switch"], row["to"]) for row in ports} == {("p0.leaf0", "h0")}
    assert sum(int(row["trimmed"]) for row in ports) == results("incast")["totals"]["trimmed"]
    assert table("incast", "progress")[-1]["sim_placed_bytes"] == "900000"


def test_a_name_is_no_formula():
    assert [row["id"] for row in table("cut", "flows")] == [f"'{HOSTILE}", "calm"]
    assert table("cut", "qps")[0]["entry"] == f"'{HOSTILE}"


def test_metrics_add_up_to_the_results():
    samples, found = scrape("cut"), results("cut")
    flow = found["flows"][0]
    assert total(samples, "mrc_ev_sent_packets_total", entry=HOSTILE) == flow["packets"] + flow["retransmits"]
    assert total(samples, "mrc_qp_retransmitted_packets_total") == found["totals"]["retransmits"]
    assert total(samples, "mrc_ev_state", host="h0", plane="1", path="2") == 1
    assert total(samples, "mrc_flow_duration_seconds", flow=HOSTILE) == pytest.approx(flow["finish_us"] / 1e6)
    assert total(samples, "mrcsim_fault_lost_packets_total", fault="@cut") == found["totals"]["lost"]
    assert total(samples, "mrcsim_placed_bytes_total") == 700_000


def test_counters_only_rise_from_one_scrape_to_the_next():
    early, late, end = scrape("cut", "--at", "20us"), scrape("cut", "--at", "1s"), scrape("cut")
    counters = [key for key in early if key[0].endswith("_total")]
    assert all(early[key] <= late[key] == end[key] for key in counters)
    assert 0 < total(early, "mrc_port_tx_bytes_total") < total(end, "mrc_port_tx_bytes_total") / 2


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_export_of_every_run(name):
    assert total(scrape(name), "mrcsim_failed_flows") == {"stalled": 2, "nothing": 1}.get(name, 0)
    assert json.loads(output("export", name, "timeline"))["traceEvents"]
    for what in ["flows"] if name == "unsampled" else set(Export) - {"prometheus", "timeline"}:
        header, *rows = csv.reader(io.StringIO(output("export", name, what)))
        assert len(header) > 2 and all(len(row) == len(header) for row in rows)


@pytest.mark.parametrize(
    ("name", "arguments", "says"),
    [
        ("unsampled", ["evs"], "not sampled"),
        ("unsampled", ["prometheus", "--at", "1us"], "not sampled"),
        ("cut", ["prometheus", "--at", "soon"], "--at"),
        ("cut", ["evs", "--at", "1us"], "only for prometheus"),
    ],
)
def test_refusals(name, arguments, says):
    done = mrclab("export", ran(name)[0], *arguments)
    assert (done.exit_code, done.stdout, says in done.stderr) == (2, "", True), done.stderr
