"""How fast a large flow leaves what has died, and returns to it. In simulated time."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.arrivals import Arrivals
from benchmarks.figure import SEEDS, Figure, at_most, run
from benchmarks.transport import LINK_GBPS, PAYLOAD_SHARE, one_flow
from mrclab.results import Results

DIES_US, RETURNS_US, WATCHED_US = 100, 400, 300
FULL = 0.99
"""A window of one round trip cannot tell rates apart that are closer."""
RTTS = "{:.1f} base RTTs"


def _watch(planes: int, until_us: int, fault: dict[str, Any]) -> list[tuple[Results, Arrivals]]:
    size = planes * LINK_GBPS * until_us * 1000 // 8  # which takes longer than that
    watched = []
    for seed in SEEDS:
        with TemporaryDirectory() as directory:
            scenario = one_flow(planes, size, fault | {"kind": "down", "at": f"{DIES_US}us"})
            results = run(scenario | {"seed": seed}, threads=1, captures=Path(directory))
            watched.append(
                (results, Arrivals.read(Path(directory, "h1.pcapng"), results.run.time_zero_us or 0))
            )
    return watched


def _rtts_to_reach(watched: list[tuple[Results, Arrivals]], ports: float, start_us: int) -> float:
    gbps, end_us = ports * LINK_GBPS * PAYLOAD_SHARE, start_us + WATCHED_US
    return median(
        arrivals.time_to_reach(gbps, start_us, end_us, results.base_rtt_us) / results.base_rtt_us
        for results, arrivals in watched
    )


def bypass() -> Iterator[Figure]:
    faults: dict[str, dict[str, Any]] = {
        "the sender's leaf-spine link": {"link": ["p0.leaf0", "p0.spine1"]},
        "the receiver's leaf-spine link": {"link": ["p0.leaf1", "p0.spine1"]},
        "a spine": {"switch": "p0.spine1"},
    }
    for planes in (1, 4):
        for name, fault in faults.items():
            watched = _watch(planes, DIES_US + WATCHED_US, fault)
            what = f"{name} dies at {planes} x {LINK_GBPS}G"
            left = median((each.faults[0].bypass_us or 0) / each.base_rtt_us for each, _ in watched)
            yield at_most(f"{what}, bypassed after", left, 4, RTTS)
            yield at_most(
                f"{what}, 90% of the rate after", _rtts_to_reach(watched, 0.9 * planes, DIES_US), 10, RTTS
            )
            timeouts = sum(each.flows[0].timeouts or 0 for each, _ in watched)
            yield at_most(f"{what}, timeouts in all seeds", timeouts, 0, "{}")


def port() -> Iterator[Figure]:
    for whose, link in (("sender", ["h0", "p3.leaf0"]), ("receiver", ["h1", "p3.leaf1"])):
        watched = _watch(8, RETURNS_US + WATCHED_US, {"link": link, "until": f"{RETURNS_US}us"})
        what = f"one of the {whose}'s 8 ports"
        yield at_most(
            f"{what} dies, 95% of the rest after", _rtts_to_reach(watched, 0.95 * 7, DIES_US), 10, RTTS
        )
        yield at_most(
            f"{what} returns, full rate after", _rtts_to_reach(watched, FULL * 8, RETURNS_US), 20, RTTS
        )
