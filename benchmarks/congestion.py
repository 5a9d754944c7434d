"""Flows that compete, in simulated time."""

from collections.abc import Iterator
from statistics import median

from benchmarks.figure import Figure, at_least, at_most, run_seeds
from benchmarks.transport import LINK_GBPS, OVERHEAD
from mrclab.results import Results

CLOS16 = {"leaves": 4, "spines": 4, "hosts_per_leaf": 4}
HTSIM_SHIFT16_US = 188.6
HTSIM_INCAST15_US = 2459.2
"""uet-htsim at 40ccb05 on the same fabric and flows: `-sender_cc_only -paths 128`, median of seeds 1 to 5."""


def _finishes(results: Results) -> list[float]:
    return sorted(flow.finish_us or 0 for flow in results.flows)


def shift() -> Iterator[Figure]:
    runs = run_seeds({"fabric": CLOS16, "traffic": [{"pattern": "shift", "by": 5, "size": "2MB"}]})
    last = median(_finishes(each)[-1] for each in runs)
    yield at_most(f"shift16, last finish at {last:.1f} us", last / HTSIM_SHIFT16_US, 1.08, "{:.3f} x htsim")


def incast() -> Iterator[Figure]:
    runs = run_seeds({"fabric": CLOS16, "traffic": [{"pattern": "incast", "to": "h0", "size": "2MB"}]})
    finishes = [_finishes(each) for each in runs]
    last, resent = (
        median(each[-1] for each in finishes),
        median(each.totals.retransmits or 0 for each in runs),
    )
    what = f"incast15, {resent} resent, last finish at {last:.0f} us"
    yield at_most(what, last / HTSIM_INCAST15_US, 1.04, "{:.3f} x htsim")
    yield at_least(
        "incast15, first finish over last", median(each[0] / each[-1] for each in finishes), 0.75, "{:.2f}"
    )


def big_incast() -> Iterator[Figure]:
    size, senders = 100_000, 255
    fabric = {"leaves": 16, "spines": 16, "hosts_per_leaf": 16}
    runs = run_seeds({"fabric": fabric, "traffic": [{"pattern": "incast", "to": "h0", "size": size}]})
    busy_us = senders * 8 * (size + -(-size // 4096) * OVERHEAD) / LINK_GBPS / 1000
    last = median(max(flow.delivered_us or 0 for flow in each.flows) for each in runs)
    resent = median(each.totals.retransmits or 0 for each in runs)
    what = f"255:1 incast of 100kB, no QP failed, {resent} resent, the link busy with new data for"
    yield at_least(what, busy_us / last, 0.9, "{:.1%}")


def slow_link() -> Iterator[Figure]:
    flows, size, left_gbps = 4, 20_000_000, 3.25 * LINK_GBPS
    runs = run_seeds(
        {
            "fabric": CLOS16 | {"leaves": 2},
            "traffic": [
                {"from": f"h{host}", "to": f"h{host + flows}", "size": size} for host in range(flows)
            ],
            "faults": [{"link": ["p0.leaf0", "p0.spine0"], "kind": "slow", "rate": f"{LINK_GBPS // 4}Gbps"}],
        }
    )
    gbps = 8 * flows * size / median(_finishes(each)[-1] for each in runs) / 1000
    what = f"4 flows of 20MB over four uplinks, one at a quarter: {gbps:.1f} Gb/s, of the link rate left"
    yield at_least(what, gbps / left_gbps, 0.9, "{:.1%}")


def duplicates() -> Iterator[Figure]:
    for planes in (1, 4):
        traffic = [{"pattern": "permutation", "size": planes * 4_000_000}]
        runs = run_seeds({"fabric": CLOS16 | {"planes": planes}, "traffic": traffic})
        worst = max(
            (each.totals.duplicates or 0) / sum(flow.packets or 0 for flow in each.flows) for each in runs
        )
        yield at_most(
            f"duplicates in a permutation at {planes} x {LINK_GBPS}G, worst seed", worst, 0.001, "{:.3%}"
        )
