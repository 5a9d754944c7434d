"""Stalling memory, the NIC's clock, immediates, and QPs that are torn down in mid-flight."""

import pytest

import mrclab
from mrclab import backends, scenario
from mrclab.errors import InputError
from mrclab.experiment.options import Backend, RunOptions
from mrclab.kernel.reports import AXI_CHANNELS
from mrclab.progress import Silent
from tests.testbench.experiment.runs import deliver, describe, flow


def test_memory_stalls_hold_up_every_channel_for_their_share_of_the_time():
    data = describe("100g", traffic=[flow("400kB")])
    plain = deliver(data)
    stalled = deliver(data | {"host": {"memory_stalls": "75%", "memory_stall_time": "4ns"}})
    assert not any(name.startswith("shell_stall") for name in plain.nics["h0"])
    assert all(stalled.nics["h0"][f"shell_stall_{name}"] for name in ("ar", "r"))
    assert all(stalled.nics["h2"][f"shell_stall_{name}"] for name in AXI_CHANNELS[2:])
    assert stalled.nics["h0"]["shell_stall_r"] == pytest.approx(3 * 400_000 / 64, rel=0.15)
    assert stalled.flows[0].goodput_gbps < 512 * 0.25 / 4 < plain.flows[0].goodput_gbps


def test_a_timer_runs_across_the_wrap_of_the_clock(tmp_path):
    faults = [{"kind": "drop", "nth": 1}]
    data = describe(
        "100g", traffic=[flow(100, transport={"tail_probes": 0, "timestamps": True})], faults=faults
    )
    plain = deliver(data, captures=tmp_path)
    stamped = (tmp_path / "h0.pcapng").read_bytes()
    # A whole number of the NIC's ticks, so that nothing else changes.
    uptime_ns = 2**40 - (int(plain.run.time_zero_us * 1000) + 20_000) // 128 * 128
    wrapped = deliver(data | {"host": {"uptime": f"{uptime_ns}ns"}}, captures=tmp_path)
    assert (tmp_path / "h0.pcapng").read_bytes() != stamped
    assert wrapped.flows == plain.flows
    assert wrapped.flows[0].timeouts == 1


def test_a_share_of_the_flows_have_immediates_and_sizes_of_their_own():
    entry = {"from": "h0", "to": "h2", "count": 30, "regions": "shared", "qps": 2}
    data = describe("fpga", traffic=[entry | {"immediates": "50%", "sizes": [[0, 0], [3000, 1]]}])
    flows = scenario.parse(data).flows()
    assert 5 < sum(each.immediate for each in flows) < 25 < len({each.size_bytes for each in flows})
    counting = {"kind": "delay", "delay": "1ns", "opcode": ["write_only_immediate", "write_last_immediate"]}
    results = deliver(data | {"faults": [counting]})
    assert results.faults[0].hits == sum(min(2, each.packets) for each in flows if each.immediate)


@pytest.mark.parametrize(("by", "counter"), [("destroy", "drop_unknown_qp"), ("reset", "drop_out_of_window")])
def test_a_reconnection_posts_again_what_it_flushed(by, counter, tmp_path):
    entry = flow("40kB", count=8, depth=4, qps=2, immediates="100%", reconnect_at="18us", reconnect_by=by)
    faults = [{"kind": "loss", "probability": "10%", "host": "h2", "at": "30us"}]
    faults += [{"kind": "delay", "delay": "40us", "opcode": "data", "at": "12us", "until": "18us"}]
    results = mrclab.run(describe("100g", traffic=[entry], faults=faults), out=tmp_path)
    assert results["ok"]
    reposted = [each["reposted"] for each in results["flows"]]
    assert 0 < sum(reposted) <= 4 and not reposted[0]
    assert results["nics"]["h2"][counter] and results["totals"]["lost"]
    assert mrclab.run(tmp_path / "results.json")["flows"] == results["flows"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"host": {"memory_stalls": "100%"}}, "memory_stalls: must be at most 95%"),
        ({"traffic": [flow(1, reconnect_by="reset")]}, "no effect without 'reconnect_at'"),
        ({"traffic": [flow(1, sizes=[[1, 1]])]}, "'size' or 'sizes', and not both"),
        ({"traffic": [{"collective": "all_reduce", "size": 64, "immediates": 1}]}, "takes no 'immediates'"),
    ],
)
def test_bad_keys(changes, message):
    with pytest.raises(InputError, match=message):
        scenario.parse(describe("100g", traffic=[flow(1)]) | changes)


@pytest.mark.parametrize(
    ("backend", "changes", "key"),
    [
        (Backend.COCOTB, {"host": {"memory_stalls": "1%"}}, "host.memory_stalls"),
        (Backend.COCOTB, {"host": {"uptime": "1s"}}, "host.uptime"),
        (Backend.BOARD, {"traffic": [flow(1, immediates=1)]}, "immediates"),
        (Backend.BOARD, {"traffic": [flow(1, reconnect_at="1us")]}, "reconnect_at"),
    ],
)
def test_a_backend_refuses_what_it_cannot_do(backend, changes, key, tmp_path):
    described = scenario.parse(describe("fpga", traffic=[flow(1)]) | changes)
    with pytest.raises(InputError, match=f"{key}: --backend {backend} cannot"):
        backends.run(described, RunOptions(out=tmp_path, backend=backend), Silent())
