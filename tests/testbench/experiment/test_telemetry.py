"""What the devices tell, held against what the simulator and the captures know."""

import signal
from dataclasses import replace

import numpy as np
import pytest

from mrc_rtl.layouts.registers import EvState
from mrclab import backends, scenario
from mrclab.api import runs as api
from mrclab.errors import InputError
from mrclab.experiment import sampler
from mrclab.experiment.options import RunOptions
from mrclab.kernel.reports import Mishap
from mrclab.progress import Silent
from mrclab.results.recording import TABLES, Recording
from tests.testbench.experiment.runs import deliver, describe, flow, run

FABRIC = {"planes": 2, "link_rate": "50Gbps"}
STORM = describe(
    "100g",
    fabric=FABRIC | {"queue": "20kB", "ecn_min": "5kB", "ecn_max": "15kB", "ecn_last_hop": True},
    traffic=[{"pattern": "incast", "to": "h0", "size": "400kB"}],
    faults=[{"kind": "down", "link": ["p1.leaf0", "p1.spine2"], "at": "10us"}],
    telemetry={"period": "1us"},
)


@pytest.fixture(scope="module")
def storm():
    return deliver(STORM)


def mishaps(recording, kind):
    return recording.mishaps[recording.mishaps["kind"] == kind]


def test_the_nics_count_every_packet_once(storm):
    evs, qps = storm.recording.evs, storm.recording.qps
    for number, result in enumerate(storm.flows):
        own = evs[evs["connection"] == 2 * number]
        assert own["sent"].sum() == result.packets + result.retransmits
        assert own["trimmed"].sum() + own["lost"].sum() == result.retransmits
        assert qps[qps["connection"] == 2 * number][-1]["retransmits"] == result.retransmits
    assert evs["trimmed"].sum() > 0
    assert 0 < evs["marked"].sum() <= min(evs["answered"].sum(), storm.totals.ecn_marked)


def test_the_path_that_a_nic_blames_is_the_one_that_was_cut(storm):
    recording, topology = storm.recording, scenario.parse(STORM).topology
    bad = recording.evs[recording.evs["state"] == EvState.ASSUMED_BAD]
    assert (1, 2) in {(row["port"], row["path"]) for row in bad}
    lost = mishaps(recording, Mishap.LOST)
    assert lost["count"].sum() == storm.totals.lost > 0
    for row in lost:
        end = recording.connections[row["connection"]]
        assert row["link"] == topology.route(end["host"], end["peer"], 1, 2)[2]
        assert (topology.links[row["link"]].a.node, row["down"]) == ("p1.leaf0", 1)


def test_the_samples_of_the_switches_add_up_to_their_counters(storm):
    ports, switches = storm.recording.ports, scenario.parse(STORM).topology.switches
    for name in ("tx_bytes", "rx_packets", "trimmed", "ecn_marked"):
        sums = {}
        for row in ports[ports[name] > 0]:
            key = switches[row["switch"]].name, f"port{row['port']}_{name}"
            sums[key] = sums.get(key, 0) + row[name]
        counters = storm.switches.items()
        assert sums == {(s, key): n for s, each in counters for key, n in each.items() if key.endswith(name)}
    assert mishaps(storm.recording, Mishap.TRIMMED)["count"].sum() == ports["trimmed"].sum() > 0


def test_the_queue_is_where_the_incast_meets(storm):
    queues, switches = storm.recording.queues, scenario.parse(STORM).topology.switches
    deepest = queues[queues["peak_bytes"].argmax()]
    assert (switches[deepest["switch"]].name[3:], deepest["port"]) == ("leaf0", 0)
    assert 15_000 < deepest["peak_bytes"] < 25_000
    assert storm.recording.progress[-1]["placed_bytes"] == 1_200_000


def test_counts_are_told_within_the_period_in_which_they_happen(storm):
    recording = storm.recording
    assert set(np.diff(recording.samples[:-1].tolist()).flat) == {1000}
    on_the_wire = recording.ports[np.isin(recording.ports["switch"], (0, 6)) & (recording.ports["port"] == 1)]
    sent = recording.evs[recording.evs["connection"] == 0]  # h1's, whose first link that is
    assert 0 <= on_the_wire["sample"][0] - sent["sample"][0] <= 2


@pytest.mark.parametrize("reaction", ["1us", "1ns"])
@pytest.mark.parametrize("way", ["destroy", "reset"])
def test_sampling_delays_no_read_of_a_host_that_reconnects(way, reaction):
    traffic = [{"pattern": "all_to_all", "size": "60kB", "reconnect_at": "10us", "reconnect_by": way}]
    data = describe("100g", traffic=traffic, host={"reaction": reaction})
    periods = ({"enabled": False}, {}, {"period": "1us"})
    unsampled, *sampled = (deliver(data | {"telemetry": each}) for each in periods)
    assert any(each.reposted for each in unsampled.flows)
    assert [(each.flows, each.nics) for each in sampled] == [(unsampled.flows, unsampled.nics)] * 2


def test_sampling_changes_nothing_else(storm, tmp_path):
    def outcome(results):
        return replace(results, scenario={}, derived=None, run=None)

    unsampled = deliver(STORM | {"telemetry": {"enabled": False}})
    assert unsampled.recording is None
    assert outcome(unsampled) == outcome(storm)
    threaded = deliver(STORM, threads=2).recording
    threaded.write(tmp_path / "telemetry.npz")
    again = Recording.read(tmp_path / "telemetry.npz")
    assert all(np.array_equal(getattr(again, name), getattr(storm.recording, name)) for name in TABLES)


def test_idle_time_has_no_samples_and_a_long_run_has_longer_ones(monkeypatch):
    monkeypatch.setattr(sampler, "SAMPLES_AT_ONE_PERIOD", 8)
    traffic = [flow("10kB"), flow("1MB", at="2s")]
    samples = deliver(describe("100g", traffic=traffic)).recording.samples
    lengths = (samples["end_ns"] - samples["start_ns"])[:-1]
    assert len(samples) < 24
    assert list(lengths) == [5000 << number // 8 for number in range(len(lengths))]
    assert samples["end_ns"][-1] > 2 * 10**9


def test_a_stop_at_the_end_of_a_period_adds_no_sample():
    recording = run(describe("100g", traffic=[flow("1MB")], stop="20us")).recording
    assert recording.samples.tolist() == [(start, start + 5000) for start in range(0, 20_000, 5000)]
    assert set(recording.evs["sample"]) == {0, 1, 2, 3}


def test_a_nic_without_telemetry_leaves_the_rest():
    recording = deliver(describe("fpga", traffic=[flow("10kB")])).recording
    assert (len(recording.evs), len(recording.qps)) == (0, 0)
    assert recording.ports["tx_bytes"].sum() > 30_000


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04", b"text"])
def test_another_file_is_no_recording(tmp_path, content):
    (tmp_path / "x.npz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        Recording.read(tmp_path / "x.npz")


def test_ctrl_c_keeps_what_was_measured(tmp_path):
    class Impatient(Silent):
        def running(self, placed, *_):
            if placed > 200_000:
                signal.raise_signal(signal.SIGINT)

    described = scenario.parse(describe("100g", traffic=[flow("10kB", "h1"), flow("1GB")]))
    results = backends.run(described, RunOptions(out=tmp_path, threads=1), Impatient())
    assert (results.complete, results.ok) == (False, False)
    assert [(each.status, each.verified) for each in results.flows] == [("ok", True), ("unfinished", False)]
    assert "interrupted" in results.flows[1].message
    assert results.recording.evs["sent"].sum() * 4096 > results.flows[1].placed_bytes > 0
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_while_the_files_are_written_waits_for_them(tmp_path, monkeypatch):
    write = Recording.write
    monkeypatch.setattr(
        Recording, "write", lambda *given: (signal.raise_signal(signal.SIGINT), write(*given))
    )
    described = scenario.parse(describe("100g", traffic=[flow("10kB")]))
    with pytest.raises(KeyboardInterrupt):
        api.run_and_publish(described, RunOptions(out=tmp_path, threads=1), Silent())
    assert {"results.json", "telemetry.npz"} <= {each.name for each in tmp_path.iterdir()}
