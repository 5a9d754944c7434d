"""How many messages and packets a NIC moves, from the first doorbell to the last completion."""

from collections.abc import Iterator
from typing import Any

from benchmarks.figure import Figure, at_least, at_most, run
from benchmarks.transport import LINK_GBPS, OVERHEAD, one_flow
from mrc_rtl.config import MTUS
from mrclab.results import Results

WRITES = 20_000


def _writes(size: int, qps: int) -> Results:
    scenario: dict[str, Any] = one_flow(1, size)
    scenario["traffic"][0] |= {"count": WRITES, "qps": qps, "regions": "shared"}
    return run(scenario)


def _span_us(results: Results) -> float:
    flows = results.flows
    return max(each.finish_us or 0 for each in flows) - min(each.start_us or 0 for each in flows)


def messages() -> Iterator[Figure]:
    for qps, least in ((1, 15), (16, 30), (64, 30), (256, 30), (1000, 30)):
        results = _writes(64, qps)
        yield at_least(
            f"{WRITES:,} writes of 64 bytes, {qps} QPs", WRITES / _span_us(results), least, "{:.1f} M/s"
        )
        counters = (each for nic in results.nics.values() for each in nic.items())
        dropped = sum(count for name, count in counters if name.startswith(("drop_", "shell_drop_")))
        yield at_most("  frames dropped or resent", dropped + (results.totals.retransmits or 0), 0, "{}")
    results = _writes(4096, 1)
    yield at_least(
        f"{WRITES:,} writes of 4 KiB, 1 QP", WRITES * 4096 * 8 / _span_us(results) / 1000, 93, "{:.1f} Gb/s"
    )


def packets() -> Iterator[Figure]:
    for planes, mtu in (*((1, mtu) for mtu in MTUS if mtu <= 4096), (8, 1024)):
        [flow] = run(one_flow(planes, f"{16 * planes}MB") | {"transport": {"mtu": mtu}}).flows
        limit = planes * LINK_GBPS * mtu / (mtu + OVERHEAD)
        what = f"{planes} x {LINK_GBPS}G at MTU {mtu}, of the format's {limit:.1f} Gb/s"
        yield at_least(what, (flow.goodput_gbps or 0) / limit, 0.9, "{:.1%}")
