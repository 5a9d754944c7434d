"""Runs the benchmarks and prints each figure beside its target. Exits with 1 if one is missed."""

import argparse
import sys
from collections.abc import Callable, Iterable
from functools import partial

from benchmarks import (
    board,
    captures,
    check,
    collectives,
    congestion,
    coverage,
    diagnose,
    failover,
    figure,
    forms,
    icrc,
    jobs,
    netlist,
    nscc,
    plugin,
    programs,
    rate,
    release,
    report,
    roce,
    scale,
    size,
    speed,
    switching,
    tenants,
    timing,
    transport,
)
from benchmarks.drawn import FAMILIES
from benchmarks.drawn.figures import SEEDS, degraded, drawn, rules

BENCHMARKS: dict[str, Callable[[], Iterable[figure.Figure]]] = {
    "goodput": transport.goodput,
    "loss": transport.loss,
    "latency": transport.latency,
    "message-rate": rate.messages,
    "packet-rate": rate.packets,
    "bypass": failover.bypass,
    "port": failover.port,
    "shift": congestion.shift,
    "incast": congestion.incast,
    "big-incast": congestion.big_incast,
    "slow-link": congestion.slow_link,
    "duplicates": congestion.duplicates,
    "nscc": nscc.measure,
    "drawn": drawn,
    "degraded": degraded,
    "rules": rules,
    "all-reduce": collectives.all_reduce,
    "victim": roce.victim,
    "roce": roce.baseline,
    "limit": tenants.limit,
    "shares": tenants.shares,
    "trace": jobs.against_bench,
    "reading": jobs.reading,
    "moe": jobs.moe,
    "perftest": programs.perftest,
    "pytorch": programs.pytorch,
    "repeats": programs.repeats,
    "telemetry": speed.telemetry,
    "diagnose": diagnose.measure,
    "report": report.measure,
    "icrc": icrc.measure,
    "cycles": speed.cycles,
    "point": speed.point,
    "forms": forms.measure,
    "shift1024": scale.shift1024,
    "threads": scale.threads,
    "growth": scale.growth,
    "largest": scale.largest,
    "example": speed.example,
    "fresh": speed.fresh,
    "release": release.measure,
    "plugin": plugin.measure,
    "check": check.measure,
    "captures": captures.measure,
    "switching": switching.measure,
    "board": board.goodput,
    "size": size.ecp5,
    "ultrascale": size.ultrascale,
    "state": size.state,
    "timing": timing.measure,
    "block-timing": timing.blocks,
    "netlist": netlist.measure,
    "coverage": coverage.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for mrclab run")
    parser.add_argument(
        "--seed",
        action="append",
        type=int,
        metavar="N",
        help="for drawn, degraded and rules, repeatable; by default 1",
    )
    parser.add_argument(
        "--family",
        action="append",
        choices=FAMILIES,
        metavar="NAME",
        help=f"for drawn and rules, repeatable: {', '.join(FAMILIES)}; by default all",
    )
    arguments = parser.parse_args()
    names = arguments.names or list(BENCHMARKS)
    figure.overrides += arguments.set
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}; there are {', '.join(BENCHMARKS)}")

    seeds, families = arguments.seed or SEEDS, arguments.family or FAMILIES
    benchmarks = BENCHMARKS | {
        "drawn": partial(drawn, seeds, families),
        "degraded": partial(degraded, seeds),
        "rules": partial(rules, seeds, families),
    }

    missed = False
    for name in names:
        for each in benchmarks[name]():
            verdict = f" ({'meets' if each.met else 'MISSES'} {each.target})" if each.target else ""
            print(f"{name}: {each.what}: {each.measured}{verdict}", flush=True)
            missed |= not each.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
