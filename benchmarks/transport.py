"""One flow between two leaves, in simulated time."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from benchmarks.figure import Figure, at_least, at_most, run, run_seeds
from mrc_rtl.config import PROFILES
from mrclab.results import Results

LINK_GBPS = 100
OVERHEAD = 162
"""Bytes on the wire besides a write's payload, over SRv6."""
PAYLOAD_SHARE = 4096 / (4096 + OVERHEAD)


def one_flow(planes: int, size: str | int, *faults: dict[str, Any]) -> dict[str, Any]:
    return {
        "fabric": {"planes": planes, "leaves": 2, "spines": 4, "hosts_per_leaf": 1},
        "traffic": [{"from": "h0", "to": "h1", "size": size}],
        "faults": list(faults),
    }


def _goodput(runs: list[Results]) -> float:
    return median(each.flows[0].goodput_gbps or 0 for each in runs)


def goodput() -> Iterator[Figure]:
    for planes, size, least in ((1, "64MB", 95), (4, "64MB", 380), (8, "256MB", 760)):
        runs = run_seeds(one_flow(planes, size))
        resent = sum(each.totals.retransmits or 0 for each in runs)
        yield at_least(
            f"{size} at {planes} x {LINK_GBPS}G, {resent} resent", _goodput(runs), least, "{:.1f} Gb/s"
        )


def loss() -> Iterator[Figure]:
    loss_free = _goodput(run_seeds(one_flow(4, "256MB")))
    for chance, least in (("0.1%", 0.98), ("1%", 0.90)):
        faults = (
            {"link": ["h1", f"p{plane}.leaf1"], "kind": "loss", "probability": chance} for plane in range(4)
        )
        runs = run_seeds(one_flow(4, "256MB", *faults))
        what = f"256MB at 4 x {LINK_GBPS}G, {chance} loss both ways on each of the receiver's links"
        yield at_least(f"{what}, of {loss_free:.1f} Gb/s", _goodput(runs) / loss_free, least, "{:.1%}")
        ratio = max((each.totals.retransmits or 0) / (each.totals.lost or 1) for each in runs)
        yield at_most("the same, resent for each lost, worst seed", ratio, 1.1, "{:.2f}")


def latency() -> Iterator[Figure]:
    size, padded, links = 2, 4, 4
    wire_us = links * (1 + 8 * (padded + OVERHEAD) / LINK_GBPS / 1000)
    for profile in ("100g", "400g", "800g"):
        results = run(one_flow(1, size) | {"nic": {"profile": profile}, "host": {"memory_latency": 0}})
        [flow] = results.flows
        cycles = (
            ((flow.delivered_us or 0) - (flow.start_us or 0) - wire_us) * PROFILES[profile].clock_hz / 1e6
        )
        yield at_most(
            f"2 bytes from doorbell to placement, in two {profile} NICs", cycles, 120, "{:.0f} cycles"
        )
