"""A program in a host's place under Mininet."""

import json
import shlex
import subprocess
import sys

from benchmarks.figure import ROOT
from tests.testbench.backends.mininet.needs import needs_mininet

pytestmark = needs_mininet

EXAMPLES = ROOT / "examples/foreign"
ONE_SWITCH = ("--set", "fabric={leaves: 1, hosts_per_leaf: 2, link_rate: 1Gbps}", "--set", "faults=[]")
TALKER = """
import json, os, socket
lab = socket.socket(socket.AF_UNIX)
lab.connect(os.environ["MRCLAB_SOCKET"])
lines = lab.makefile("rw", 1)
offer = json.loads(lines.readline())
def say(**message): print(json.dumps(message), file=lines, flush=True)
"""


def run(out, program, *options):
    command = [sys.executable, "-m", "mrclab", "run", EXAMPLES / "receive.yaml", "--out", out, "--dut", "h1"]
    command += ["--backend", "mininet", "--switch", "embedded", "--slowdown", "2000", *options]
    endpoint = shlex.join([sys.executable, *map(str, program)])
    return subprocess.run([*command, "--endpoint", endpoint], capture_output=True, text=True, timeout=600)


def test_the_scapy_responder_receives_every_byte_over_a_lossy_link(tmp_path):
    done = run(
        tmp_path,
        [EXAMPLES / "responder.py"],
        "--set",
        "traffic.0.size=9001",
        "--set",
        "faults.0.probability=40%",
    )
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    assert [flow["verified"] for flow in results["flows"]] == [True, True]
    assert results["totals"]["lost"] > 0 and results["run"]["foreign_hosts"] == ["h1"]
    assert not [name for name in results["nics"]["h0"] if name.startswith("drop_")]


def test_a_sender_gets_its_payload_and_is_not_taken_at_its_word(tmp_path):
    liar = """
[flow] = offer["connections"][0]["flows"]
print(os.path.getsize(flow["file"]), sorted(name for _, name in socket.if_nameindex()))
say(event="ready", connections=[{"qp_number": 77}])
assert json.loads(lines.readline()) == {"event": "start"}
say(event="posted", flow=flow["id"])
say(event="completed", flow=flow["id"], ok=True)
"""
    done = run(
        tmp_path, ["-c", TALKER + liar], *ONE_SWITCH, "--set", "traffic=[{from: h1, to: h0, size: 999}]"
    )
    assert done.returncode == 1, done.stdout + done.stderr
    [flow] = json.loads((tmp_path / "results.json").read_text())["flows"]
    assert flow["status"] == "corrupt" and "only 0 of 999 bytes" in flow["message"]
    assert (tmp_path / "h1.log").read_text().startswith("999 ['eth0',")


def test_a_program_that_fails_is_named(tmp_path):
    done = run(tmp_path, ["-c", "raise SystemExit('no luck')"], *ONE_SWITCH)
    assert done.returncode == 2 and "ended with status 1 before it was ready\nno luck" in done.stderr
