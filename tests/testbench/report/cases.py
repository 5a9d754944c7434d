"""The runs that these tests look at. Each is simulated once, by the command, and then only read."""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from typer.testing import CliRunner

from mrclab.cli import app
from tests.testbench.experiment.runs import describe, flow

HOSTILE = '=1+[red]<img src="//x">\\&'
TWO_PLANES = {"planes": 2, "link_rate": "50Gbps"}
THREE_TIERS = {"pods": 2, "leaves": 2, "spines": 2, "cores": 2, "spine_links": 2}
POISSON = {"pattern": "poisson", "load": "20%", "duration": "20us", "size": "10kB"}
ROCE = {"kind": "roce"}

SCENARIOS = {
    "cut": describe(
        "100g",
        fabric=TWO_PLANES,
        traffic=[flow("600kB", id=HOSTILE), flow("100kB", "h1", "h0", id="calm", at="150us")],
        faults=[{"id": "@cut", "kind": "down", "link": ["p1.leaf0", "p1.spine2"], "at": "30us"}],
        actions=[{"kind": "deny", "plane": 0, "path": 3, "at": "5us"}],
    ),
    "incast": describe("100g", traffic=[{"pattern": "incast", "to": "h0", "size": "300kB"}]),
    "healthy": describe("100g", traffic=[flow("1MB", id="far"), flow("200kB", "h3", "h1")]),
    "lone-packet": describe("100g", traffic=[flow("1kB")]),
    "one-path": describe("100g", traffic=[flow("600kB")], transport={"paths": 1}),
    "limits": describe(
        "100g",
        fabric=TWO_PLANES | {"routing": "ecmp", "ip": 4},
        tenants={"small": {"rate_limit": "10Gbps"}},
        traffic=[
            flow("100kB", id="tenant", tenant="small"),
            flow("200kB", "h1", "h3", id="window", transport={"window": "20kB"}),
            flow("400kB", "h2", "h0", id="plane", transport={"paths": 1}),
            flow("100kB", "h3", "h1", id="late"),
        ],
        faults=[{"kind": "delay", "link": ["h3", "p0.leaf1"], "one_way": True, "delay": "15us"}],
    ),
    "roce": describe(
        "100g",
        transport=ROCE,
        traffic=[flow("200kB", id="flow")],
        faults=[{"kind": "drop", "flow": "flow", "nth": 7}],
    ),
    "victim": describe(
        "100g",
        fabric={"lossless_ecn_max": "60kB", "hosts_per_leaf": 3, "spines": 1},
        transport=ROCE | {"congestion": "none"},
        traffic=[
            {"pattern": "incast", "to": "h0", "from": ["h1", "h2", "h3"], "size": "500kB"},
            flow("400kB", "h4", "h1", id="victim"),
        ],
    ),
    "mixed": describe(
        "100g",
        fabric=THREE_TIERS,
        traffic=[
            {"id": "sum", "collective": "all_reduce", "size": "40kB", "count": 2},
            POISSON,
            flow(0, id="empty"),
            flow("10kB", id="late", at="1s"),
        ],
    ),
    "stalled": describe(
        "100g",
        traffic=[flow("300kB", id="stalled"), flow("1kB", id="waiting", after="stalled")],
        faults=[{"kind": "down", "host": "h2", "at": "10us"}],
        stop="3ms",
    ),
    "nothing": describe("100g", traffic=[flow("1kB", id="never", at="1ms")], stop="1us"),
    "unsampled": describe(
        "100g",
        traffic=[flow("200kB", id="flow")],
        faults=[{"kind": "loss", "link": ["h0", "p0.leaf0"], "probability": "20%", "one_way": True}],
        telemetry={"enabled": False},
    ),
}
CUT = ["p0.leaf0", "p0.spine1"]
SPECIAL = {
    "window": describe("100g", fabric={"link_delay": "5us"}, transport={"mtu": 256}, traffic=[flow("500kB")]),
    "requests": describe("100g", traffic=[flow(64, count=1500, regions="shared")]),
    "latency": describe("100g", host={"memory_latency": "5us"}, traffic=[flow("400kB")]),
    "stalls": describe("100g", host={"memory_stalls": "80%"}, traffic=[flow("200kB")]),
    "datapath": describe("100g", fabric={"planes": 2}, traffic=[flow("600kB")]),
    "overrun": describe(
        "100g", fabric={"planes": 4}, traffic=[{"pattern": "incast", "to": "h0", "size": "400kB"}]
    ),
    "trimmed-once": describe("100g", traffic=[flow("1MB")], faults=[{"kind": "trim", "until": "40us"}]),
    "behind": describe("100g", traffic=[flow("100kB", count=3)]),
    "way-back": describe(
        "100g",
        traffic=[flow("20kB")],
        faults=[{"kind": "down", "link": ["p0.leaf1", f"p0.spine{n}"], "one_way": True} for n in range(3)],
    ),
    "lost-ack": describe(
        "100g",
        transport=ROCE,
        traffic=[flow("4kB")],
        faults=[
            {"kind": "loss", "link": ["h2", "p0.leaf1"], "probability": "100%", "at": "6us", "until": "50us"}
        ],
    ),
    "collision": describe(
        "100g", fabric={"spines": 1}, transport=ROCE, traffic=[flow("200kB"), flow("200kB", "h1", "h3")]
    ),
    "harmless": describe(
        "100g",
        fabric={"link_delay": "20us"},
        host={"memory_stalls": "5%", "memory_latency": "1us"},
        traffic=[flow("200kB"), flow("200kB", "h1")],
        faults=[{"kind": "down", "link": ["p0.leaf1", "p0.spine0"], "one_way": True, "until": "1us"}],
    ),
    "blame": describe(
        "100g",
        fabric={"spines": 2},
        traffic=[flow("1MB")],
        faults=[
            {"id": "late", "kind": "delay", "link": CUT, "delay": "100ns"},
            {"id": "before", "kind": "down", "link": CUT, "until": "100ns"},
            {"id": "rot", "kind": "corrupt", "link": CUT, "probability": "30%", "at": "5us", "until": "15us"},
            {"id": "cut", "kind": "down", "link": CUT, "at": "15us", "until": "20us"},
            {"id": "back", "kind": "loss", "link": CUT[::-1], "one_way": True, "probability": "1%"},
            {"id": "never", "kind": "down", "link": CUT, "at": "1s"},
        ],
    ),
    "narrow": describe(
        "100g", fabric={"spines": 1}, traffic=[{"pattern": "incast", "to": "h0", "size": "400kB"}]
    ),
    "reconnected": describe(
        "100g",
        traffic=[flow("400kB", reconnect_at="30us")],
        faults=[{"kind": "trim", "probability": "20%", "until": "15us"}],
    ),
}
"""Each is for one finding or count, and is not put through every view."""
_HOME = TemporaryDirectory(prefix="mrclab-test-")


def mrclab(*arguments):
    return CliRunner().invoke(app, [str(each) for each in arguments], env={"COLUMNS": "80"})


@cache
def ran(name):
    """Its directory, and what the run printed."""
    directory, file = Path(_HOME.name, name), Path(_HOME.name, f"{name}.json")
    file.write_text(json.dumps((SCENARIOS | SPECIAL)[name]))
    done = mrclab("run", file, "--out", directory, "--threads", 1, *["--pcap"] * (name in ("cut", "roce")))
    assert done.exit_code == (name in ("stalled", "nothing")), done.output
    assert (directory / "report.html").exists(), done.stderr
    return directory, done.stdout


def output(command, name, *arguments):
    done = mrclab(command, ran(name)[0], *arguments)
    assert done.exit_code == 0, done.output
    return done.stdout


def stats(name, *arguments):
    return json.loads(output("stats", name, *arguments, "--json"))


def results(name):
    return json.loads((ran(name)[0] / "results.json").read_text())
