"""Runs the benchmarks and prints each figure beside its target. Exits with 1 if one is missed."""

import argparse
import sys

from benchmarks import icrc, size, speed, switching, transport

BENCHMARKS = {
    "goodput": transport.goodput,
    "loss": transport.loss,
    "icrc": icrc.measure,
    "cycles": speed.cycles,
    "example": speed.example,
    "fresh": speed.fresh,
    "switching": switching.measure,
    "size": size.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; by default all")
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}; there are {', '.join(BENCHMARKS)}")

    missed = False
    for name in names:
        for figure in BENCHMARKS[name]():
            verdict = f" ({'meets' if figure.met else 'MISSES'} {figure.target})" if figure.target else ""
            print(f"{name}: {figure.what}: {figure.measured}{verdict}", flush=True)
            missed |= not figure.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
