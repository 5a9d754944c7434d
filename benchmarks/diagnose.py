"""How often probes name exactly the links that are dead or lossy, in how much simulated time and load."""

from collections.abc import Iterator
from random import Random
from statistics import median
from typing import Any

from benchmarks import figure
from benchmarks.figure import SEEDS, Figure, at_least, at_most
from mrc_host.fabric import LeafSpine
from mrclab.progress import Silent
from mrclab.scenario.overrides import apply_override
from mrclab.studies.diagnosis import harness

SHAPE = {"planes": 4, "leaves": 8, "spines": 8, "hosts_per_leaf": 8}
CASES = range(1, 101)
KINDS = [{"kind": "down"}, {"kind": "loss", "probability": "5%"}]
LIMIT_PS = 2 * 10**9


def faults_of(seed: int) -> list[dict[str, Any]]:
    random = Random(f"faults {seed}")
    links = random.sample(LeafSpine(**SHAPE).links, random.choice((1, 2)))
    return [{"link": [link.a.node, link.b.node], **random.choice(KINDS)} for link in links]


def probe(seed: int, faults: list[dict[str, Any]]) -> harness.Probing:
    data = {"seed": seed, "fabric": {**SHAPE, "link_rate": "25Gbps"}, "faults": faults}
    for setting in figure.overrides:
        apply_override(data, setting)
    return harness.diagnose(harness.probeable(data), Silent(), threads=1)


def measure() -> Iterator[Figure]:
    probings, exact = [], []
    for seed in CASES:
        faults = faults_of(seed)
        probings.append(probing := probe(seed, faults))
        named = [[each.link.a.node, each.link.b.node] for each in probing.diagnosis.named]
        if sorted(named) == sorted(fault["link"] for fault in faults):
            exact.append(probing)
    in_time = sum(each.duration_ps <= LIMIT_PS for each in exact)
    yield at_least(f"of {len(CASES)} cases, named exactly within 2 ms", in_time, 98, "{}")
    yield Figure("named exactly, in any time", str(len(exact)))
    times = [each.duration_ps / 1e9 for each in probings]
    yield Figure("time of probing", f"median {median(times):.2f} ms, longest {max(times):.2f} ms")

    healthy = [probe(seed, []) for seed in SEEDS]
    named_wrongly = sum(len(each.diagnosis.named) for each in healthy)
    yield at_most(f"links named in {len(healthy)} healthy fabrics", named_wrongly, 0, "{}")
    yield Figure("time of probing one", f"{max(each.duration_ps for each in healthy) / 1e9:.2f} ms")
    busiest = max(each.busiest_load for each in probings + healthy)
    yield at_most("load of the busiest link in any case", busiest, 0.01, "{:.2%}")
