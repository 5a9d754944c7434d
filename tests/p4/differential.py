"""Generated frames through BMv2 and the embedded switch. Run this module to record BMv2's answers again."""

import hashlib
import json
import subprocess
import tempfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import mrc_p4
from mrc_host.fabric import LeafSpine, Plan, SharedBuffer, switch_entries
from mrc_host.fabric.liveness import liveness_entries
from tests.p4.bmv2 import simple_switch
from tests.p4.frames import LEAF, PLAN, ROOMY, counters, program
from tests.p4.generator import generated_frames

RECORDING = Path(__file__).with_name("bmv2_answers.json")
RECORDED_FRAMES = 100
"""Of each case."""
PORTS = 4
TUNNELS = ["srv6", "srh", "long_srh"]
TRIM_ALL = {"queue_bytes": 0}
"""With no room for data, what is trimmed does not depend on BMv2's timing."""


@dataclass(frozen=True)
class Case:
    name: str
    plan: Plan
    framings: list
    policy: dict = field(default_factory=dict)
    down: tuple = ()

    def entries(self):
        topology = self.plan.topology
        entries = switch_entries(self.plan, LEAF, replace(ROOMY, **self.policy))
        return entries + liveness_entries(topology, topology.switch(LEAF), self.down)

    def arrivals(self, count):
        return generated_frames(count, self.name, self.framings)

    def digest(self):
        """Of all that the recorded answers depend on, besides the program."""
        return _digest(repr((self.entries(), self.arrivals(RECORDED_FRAMES))).encode())


CASES = [
    Case("srv6", PLAN, TUNNELS),
    Case("srv6 trimming", PLAN, TUNNELS, TRIM_ALL),
    Case("decapsulating", replace(PLAN, decapsulate=True), TUNNELS),
    Case("decapsulating and trimming", replace(PLAN, decapsulate=True), TUNNELS, TRIM_ALL),
    Case("structured ipv6", replace(PLAN, routing="structured"), ["ipv6"] * 3),
    Case(
        "structured ipv4 trimming", replace(PLAN, routing="structured", ip_version=4), ["ipv4"] * 3, TRIM_ALL
    ),
    Case("ecmp ipv4", replace(PLAN, routing="ecmp", ip_version=4), ["ipv4"] * 3),
    Case(
        "weighted ecmp ipv6 trimming",
        replace(PLAN, routing="ecmp", weights={(LEAF, "p1.spine0"): 75, ("p1.leaf1", "p1.spine1"): 50}),
        ["ipv6"] * 3,
        TRIM_ALL,
    ),
    Case("adaptive", replace(PLAN, routing="adaptive"), ["ipv6"] * 3, TRIM_ALL),
    Case("adaptive, a port down", replace(PLAN, routing="adaptive"), ["ipv6"] * 3, TRIM_ALL, down=(2,)),
    Case(
        "parallel links, a full buffer",
        Plan(LeafSpine(2, 2, 1, 2, spine_links=2)),
        [*TUNNELS, "ipv6"],
        {"buffer": SharedBuffer(0, pfc=False)},
    ),
]


def on_embedded(case, arrivals):
    """Each port's frames and the counters. Sorted, as BMv2's timing decides how priorities interleave."""
    switch = program().create(seed=1)
    switch.install(case.entries())
    sent = [result for port, data in arrivals if (result := switch.forward(data, port))]
    return [sorted(data for out, data in sent if out == port) for port in range(PORTS)], counters(switch)


def on_bmv2(case, arrivals, directory):
    expected = sum(map(len, on_embedded(case, arrivals)[0]))  # only to know how long to wait
    with simple_switch(directory, mrc_p4.load().bmv2_json, PORTS, arrivals) as bmv2:
        bmv2.install(case.entries())
        return [sorted(frames) for frames in bmv2.outputs(expected)], counters(bmv2)


def in_brief(outputs, counted):
    return {
        "ports": [" ".join(f"{len(data)}:{_digest(data)}" for data in frames) for frames in outputs],
        "counters": [" ".join(map(str, asdict(port).values())) for port in counted.ports],
        "drops": {reason: count for reason, count in counted.drops.items() if count},
    }


def _digest(data):
    return hashlib.sha256(data).hexdigest()[:12]


def record():
    version = subprocess.run(["simple_switch", "--version"], capture_output=True, text=True).stdout.strip()
    cases = {}
    for case in CASES:
        with tempfile.TemporaryDirectory() as directory:
            answers = on_bmv2(case, case.arrivals(RECORDED_FRAMES), Path(directory))
        cases[case.name] = {"input": case.digest(), "answers": in_brief(*answers)}
    document = {"bmv2": version, "program": program().digest, "cases": cases}
    RECORDING.write_text(json.dumps(document, indent=1) + "\n")


if __name__ == "__main__":
    record()
