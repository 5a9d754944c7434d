"""One 64 MB flow between two leaves, in simulated time."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from benchmarks.figure import Figure, run

SEEDS = range(1, 6)
LINK_GBPS = 100


def _scenario(planes: int, seed: int, faults: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "seed": seed,
        "fabric": {
            "planes": planes,
            "leaves": 2,
            "spines": 4,
            "hosts_per_leaf": 1,
            "link_rate": f"{LINK_GBPS}Gbps",
        },
        "traffic": [{"from": "h0", "to": "h1", "size": "64MB"}],
        "faults": faults,
    }


def goodput() -> Iterator[Figure]:
    for planes in (1, 4):
        flows = [run(_scenario(planes, seed, [])).flows[0] for seed in SEEDS]
        worst = min(flow.goodput_gbps or 0 for flow in flows)
        share = worst / (planes * LINK_GBPS)
        resent = sum(flow.retransmits or 0 for flow in flows)
        yield Figure(
            f"64 MB at {planes} x {LINK_GBPS}G, worst of {len(SEEDS)} seeds",
            f"{worst:.1f} Gb/s, {share:.1%} of the link rate; {resent} resent",
            "95%; none",
            share >= 0.95 and not resent,
        )


def loss() -> Iterator[Figure]:
    fault = {"link": ["h1", "p0.leaf1"], "kind": "loss", "probability": "1%"}
    for planes in (1, 4):
        runs = [run(_scenario(planes, seed, [fault])) for seed in SEEDS]
        counts = [(each.totals.retransmits or 0, each.totals.lost or 0) for each in runs]
        worst = max(resent / lost for resent, lost in counts)
        rate = median(each.flows[0].goodput_gbps or 0 for each in runs)
        yield Figure(
            f"64 MB at {planes} x {LINK_GBPS}G, 1% loss both ways on a host link, {len(SEEDS)} seeds",
            f"verified; {sum(each for each, _ in counts)} resent for {sum(each for _, each in counts)} lost, "
            f"worst ratio {worst:.2f}; median {rate:.1f} Gb/s",
            "ratio 1.1",
            worst <= 1.1,
        )
