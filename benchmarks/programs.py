"""Real programs on the NICs. They need perftest, the extra `torch`, and for one example MRCLAB_OCP."""

import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import mrclab
from benchmarks.figure import ROOT, Figure, at_most, run
from mrclab import scenario
from mrclab.studies.bench.perftest import WriteBandwidth

EXAMPLES = ROOT / "examples/programs"
FABRIC = {"planes": 1, "leaves": 2, "spines": 4, "hosts_per_leaf": 1}
RUNS, RANKS, PAIRS = 10, 8, 3

_UNDER_GLOO = """
import functools, runpy, sys, torch.distributed as dist
_, store, rank, ranks, *sys.argv = sys.argv
dist.init_process_group = functools.partial(
    dist.init_process_group, init_method=store, rank=int(rank), world_size=int(ranks)
)
runpy.run_path(sys.argv[0], run_name="__main__")
"""
"""A store in a file, because torchrun's listens on every interface."""


def perftest() -> Iterator[Figure]:
    for planes, size, count in (1, 4096, 5000), (1, 65536, 1000), (4, 1 << 20, 200):
        fabric = FABRIC | {"planes": planes}
        theirs, ours = _ib_write_bw(fabric, size, count)[0], _bench(fabric, size, count)[0]
        what = f"{count:,} writes of {size:,} bytes at {planes} x 100G: {theirs} against {ours} Gb/s"
        yield at_most(what, abs(theirs / ours - 1), 0.01, "{:.2%}")
    pairs = [(_ib_write_bw(FABRIC, 65536, 4000)[1], _bench(FABRIC, 65536, 4000)[1]) for _ in range(PAIRS)]
    theirs, ours = map(median, zip(*pairs, strict=True))
    what = f"wall time of 262 MB, {theirs:.1f} s against {ours:.1f} s as flows, medians of {PAIRS}"
    yield at_most(what, theirs / ours, 1.5, "{:.2f} times")


def _ib_write_bw(fabric: dict[str, int], size: int, count: int) -> tuple[float, float]:
    """Its average in Gb/s, and the wall time. `mrclab bench` signals every write, so it does too."""
    command = f"ib_write_bw -F -Q 1 --report_gbits -s {size} -n {count}"
    entry = {"id": "bw", "programs": {"h1": command, "h0": f"{command} {{h1}}"}}
    with TemporaryDirectory() as out:
        results = _succeed({"fabric": fabric, "traffic": [entry]}, out)
        row = Path(out, "programs/bw.h0.out").read_text().splitlines()[-2]
    return float(row.split()[3]), results["run"]["wall_s"]


def _bench(fabric: dict[str, int], size: int, count: int) -> tuple[float, float]:
    test = WriteBandwidth(source="h0", destination="h1", iterations=count, depth=128)
    results = run({"fabric": fabric, "traffic": test.traffic(scenario.parse({"fabric": fabric}), size)})
    return float(test.row(results).split()[3]), results.run.wall_s


def _succeed(data: dict[str, Any], out: str | Path) -> dict[str, Any]:
    results = mrclab.run(data, out=out)
    if not results["ok"]:
        raise RuntimeError(f"The run failed: {[each['message'] for each in results['programs']]}")
    return results


def repeats() -> Iterator[Figure]:
    """The first run is alone, and is timed. The others are one more at a time than there are cores."""
    with TemporaryDirectory() as name:
        folder = Path(shutil.copytree(EXAMPLES, Path(name, "examples")))
        examples = ["perftest.yaml", "torch.yaml --variant ddp", "torch.yaml --variant fsdp"]
        if headers := os.environ.get("MRCLAB_OCP"):
            subprocess.run([sys.executable, "-m", "mrclab", "libmrc", headers], cwd=folder, check=True)
            link = ["./lib_mrc.so", "-Wl,-rpath,$ORIGIN", "-libverbs", "-o", "deny"]
            subprocess.run(["cc", f"-I{headers}", "deny.c", *link], cwd=folder, check=True)
            examples.append("controller.yaml")
        for example in examples:
            began = time.monotonic()
            digests = {_digest(folder, example)}
            yield at_most(f"{example}: wall time", time.monotonic() - began, 60, "{:.1f} s")
            with ThreadPoolExecutor((os.cpu_count() or 1) + 1) as pool:
                digests |= set(pool.map(_digest, [folder] * (RUNS - 1), [example] * (RUNS - 1)))
            yield at_most(f"  different outputs or captures in {RUNS} runs", len(digests) - 1, 0, "{:.0f}")


def _digest(folder: Path, example: str) -> bytes:
    with TemporaryDirectory() as out:
        command = [sys.executable, "-m", "mrclab", "run", *example.split(), "--pcap", "--out", out]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        files = sorted((*Path(out).glob("*.pcapng"), *Path(out).glob("programs/*")))
        return hashlib.sha256(b"".join(hashlib.sha256(each.read_bytes()).digest() for each in files)).digest()


def pytorch() -> Iterator[Figure]:
    import torch

    fabric = FABRIC | {"hosts_per_leaf": RANKS // 2}
    ranks = [f"h{rank // 2 + rank % 2 * RANKS // 2}" for rank in range(RANKS)]
    for kind, flags in ("DDP", "--steps 3"), ("FSDP2", "--steps 3 --fsdp"):
        with TemporaryDirectory() as name:
            top, steps_us = Path(name), dict[str, list[int]]()
            _train_under_gloo(top, f"{flags} --save {top / 'gloo.pt'}")
            for case in "healthy", "cut":
                script = f"train.py {flags} --save {top / case}.pt"
                job = {"id": "job", "torch": script, "directory": EXAMPLES, "ranks": ranks, "tflops": 1}
                cut = {"link": ["p0.leaf0", "p0.spine1"], "kind": "down"}
                faults = [cut | {"at": f"{_middle_of_last(steps_us['healthy'])}us"}] if steps_us else []
                _succeed({"fabric": fabric, "traffic": [job], "faults": faults}, top / case)
                lines = (top / case / "programs/job.h0.out").read_text().splitlines()
                steps_us[case] = [int(line.split()[-2].replace(",", "")) for line in lines]
            gloo, healthy, hit = (torch.load(top / f"{case}.pt") for case in ("gloo", "healthy", "cut"))
        distance = max(float((gloo[key] - healthy[key]).abs().max()) for key in gloo)
        yield at_most(
            f"{kind} on {RANKS} ranks: largest distance from gloo's parameters", distance, 1e-5, "{:.1e}"
        )
        changed = sum(int((hit[key] != healthy[key]).sum()) for key in hit)
        times = f"the last step takes {steps_us['cut'][-1]} us for {steps_us['healthy'][-1]}"
        yield at_most(f"  with a link cut, {times}; parameters that differ", changed, 0, "{:,.0f}")


def _middle_of_last(steps_us: list[int]) -> int:
    return sum(steps_us) - steps_us[-1] // 2


def _train_under_gloo(top: Path, flags: str) -> None:
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    start = [sys.executable, "-c", _UNDER_GLOO, (top / "store").as_uri()]
    script = [str(RANKS), str(EXAMPLES / "train.py"), *flags.split()]
    ranks = [
        subprocess.Popen([*start, str(rank), *script], env=environment, stdout=subprocess.DEVNULL)
        for rank in range(RANKS)
    ]
    if {each.wait() for each in ranks} != {0}:
        raise RuntimeError("A rank failed under gloo")
