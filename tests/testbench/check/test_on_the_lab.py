"""No finding on what the lab's NICs send, from any point of view; and every change to it is found."""

from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from typer.testing import CliRunner

from mrc_rtl.config import PROFILES
from mrclab import backends, scenario
from mrclab.check import LAB_DSCP, Checker, Direction, Settings
from mrclab.check.capture import frames
from mrclab.cli import app
from mrclab.cosim.build import run_cocotb, simulator
from mrclab.errors import LabError
from mrclab.experiment.options import RunOptions
from mrclab.packets import Sack, build, decode
from mrclab.progress import Silent
from tests.testbench.check.talk import edited
from tests.testbench.experiment.runs import deliver, describe, flow

EXAMPLES = Path(__file__).parents[3] / "examples"
FAULTS = [
    {"kind": "loss", "opcode": "any", "probability": "4%"},
    {"kind": "trim", "probability": "4%"},
    {"kind": "mark", "probability": "4%"},
    {"kind": "duplicate", "opcode": "any", "probability": "2%"},
    {"kind": "delay", "delay": "30us", "opcode": "any", "probability": "2%"},
    {"kind": "down", "link": ["h2", "p1.leaf1"], "at": "10us", "until": "40us"},
]


@pytest.mark.parametrize("name", ["incast", "link-failure"])
def test_an_example_has_no_finding(tmp_path, name):
    described = scenario.load(EXAMPLES / f"{name}.yaml")
    assert backends.run(described, RunOptions(out=tmp_path, pcap=True), Silent()).ok
    mpr = described.nic_config.window // 128
    result = CliRunner().invoke(app, ["check", str(tmp_path), "--from-start", "--mpr", str(mpr)])
    assert result.exit_code == 0
    assert result.stdout.count("No breach") == described.topology.hosts
    assert "--at" not in result.stdout, "the lab's captures are known to be whole"


@pytest.fixture(scope="module", params=[{"srh": True}, {"routing": "ecmp", "ip": "ipv4"}], ids=str)
def captures(request, tmp_path_factory):
    """Of the requester and the responder, on a fabric where everything goes wrong."""
    out = tmp_path_factory.mktemp("captures")
    transport = {"mtu": 1024, "window": "60kB", "initial_psn": 0xFFFF80}
    transport |= dict.fromkeys(("timestamps", "service_time", "dynamic_mpr"), "srh" in request.param)
    traffic = [flow(40_001, count=8)]
    deliver(describe(fabric=request.param, transport=transport, traffic=traffic, faults=FAULTS), captures=out)
    with (out / "h0.pcapng").open("rb") as one, (out / "h2.pcapng").open("rb") as other:
        return list(frames(one, "")), list(frames(other, ""))


def check(capture, snap=None, **settings):
    found = []
    checker = Checker(Settings(**{"dscp": LAB_DSCP, "mpr": 8} | settings), found.append)
    for data, length, time_ns, direction, _ in capture:
        checker.check(data[:snap], time_ns, direction, length)
    checker.finish()
    return found


def test_no_start_port_snap_length_or_loss_in_the_capture_makes_a_finding(captures):
    random = Random(1)
    for capture in captures:
        assert check(capture, from_start=True) == []
        for start in range(1, len(capture), 23):
            assert check(capture[start:]) == [], start
        for snap in range(60, 200, 12):
            assert check(capture, snap) == [], snap
        for port in range(4):
            assert check([each for each in capture if each[4].name == f"port{port}"], partial=True) == []
        for share in 0.3, 0.9, 0.99:
            assert check([each for each in capture if random.random() < share], partial=True, dscp={}) == []
    merged = sorted(captures[0] + captures[1], key=lambda each: each[2])
    assert check(merged) == check(merged, partial=True) == []


def test_one_wrong_field_in_one_sack_is_found(captures):
    capture = captures[1]
    sent = {at: decode(each[0]) for at, each in enumerate(capture) if each[3] is Direction.OUTBOUND}
    sacks = [
        (at, each) for at, each in sent.items() if isinstance(each.header, Sack) and each.header.ooo_count
    ]
    for at, packet in sacks[3::20]:
        sack = packet.header
        further = (sack.cack_psn + 500) % (1 << 24)
        for wrong in (
            edited(packet, entropy=sack.entropy ^ 0x2000_0000),
            edited(packet, ooo_count=sack.ooo_count + 200, rcvd_bytes=sack.rcvd_bytes + 900),
            replace(edited(packet, cack_psn=further), psn=further),
        ):
            changed = [*capture[:at], (build(wrong), *capture[at][1:]), *capture[at + 1 :]]
            assert check(changed, from_start=True)[0].number == at + 1


def test_the_monitor_passes_our_nic_and_fails_a_test_at_a_breach(tmp_path):
    def bench(testcase):
        env = {"PYTHONPATH": str(Path(__file__).parents[3])}
        module, built = "tests.testbench.check.monitor_bench", simulator(PROFILES["fpga"].config)
        run_cocotb(built, module, directory=tmp_path, testcase=testcase, env=env)

    bench("our_nic_passes")
    with pytest.raises(LabError, match=r"packet 1: checksum \(MRC 1.0, 7.5.5.2\)"):
        bench("a_breach_fails_the_test")
