"""Traces and training."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figure import ROOT, Figure, at_most, run
from mrc_host.collectives import Collective
from mrclab import scenario
from mrclab.studies.bench.nccl import CollectiveTest, across_leaves

RANKS = 8
FABRIC = {"leaves": 4, "spines": 4, "hosts_per_leaf": 2}
_COMM_TYPES = {"all_reduce": 0, "all_gather": 2, "all_to_all": 6, "reduce_scatter": 7}
_READ = """
import resource, sys, time
from mrclab import scenario
began = time.process_time()
fabric = {"leaves": 4, "hosts_per_leaf": 2}
(job,) = scenario.parse({"fabric": fabric, "traffic": [{"trace": sys.argv[1]}]}).jobs()
print(job.work.outline.nodes, time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def against_bench() -> Iterator[Figure]:
    empty, size = scenario.parse({"fabric": FABRIC}), 1 << 20
    hosts = [f"h{host}" for host in across_leaves(empty)]
    for name, comm_type in _COMM_TYPES.items():
        keys = {"ranks": None, "hosts": None, "algorithm": None, "chunk_bytes": None}
        test = CollectiveTest(collective=Collective(name), qps=1, iterations=1, warmup=0, **keys)
        bench_us = run({"fabric": FABRIC, "traffic": test.traffic(empty, size)}).finish_us
        node = _field(3, 7) + _attributes(
            comm_type=comm_type, comm_size=size // (RANKS if comm_type == 2 else 1)
        )
        with TemporaryDirectory() as folder:
            for rank in range(RANKS):
                Path(folder, f"one.{rank}.et").write_bytes(_framed(b"") + _framed(node))
            trace_us = run({"fabric": FABRIC, "traffic": [{"trace": folder, "ranks": hosts}]}).finish_us
        what = f"{name} of 1 MiB on {RANKS} ranks, {trace_us:.1f} us against {bench_us:.1f}"
        yield at_most(what, abs(trace_us / bench_us - 1), 0.01, "{:.2%}")


def reading() -> Iterator[Figure]:
    """With all the checks before a run, in processor time."""
    writers: dict[str, Callable[[Path, int], Path]] = {"Chakra": _write_chakra, "GOAL": _write_goal}
    for millions in 1, 10:
        for name, write in writers.items():
            with TemporaryDirectory() as folder:
                trace = write(Path(folder), millions * 10**6 // RANKS)
                done = subprocess.run(
                    [sys.executable, "-c", _READ, trace], check=True, stdout=subprocess.PIPE
                )
            nodes, seconds, peak_kib = map(float, done.stdout.split())
            yield at_most(f"{nodes:,.0f} nodes of {name}", seconds, 20 * millions, "{:.1f} s")
            yield at_most("  peak memory", peak_kib * 1024e-9, millions, "{:.2f} GB")


def moe() -> Iterator[Figure]:
    with TemporaryDirectory() as out:
        command = [
            sys.executable,
            "-m",
            "mrclab",
            "compare",
            str(ROOT / "examples/jobs/moe.yaml"),
            "--seeds",
            "1-3",
        ]
        began = time.monotonic()
        subprocess.run([*command, "--out", out], check=True)
    yield at_most("four variants and three seeds, wall time", time.monotonic() - began, 600, "{:.0f} s")


def _write_chakra(folder: Path, nodes: int) -> Path:
    """Nodes as large as PyTorch's, with as many attributes. Every hundredth is a collective."""
    usual = _attributes(is_cpu_op=1, fw_parent=0, fw_tid=0, seq_id=12345, scope=0, tid=1)
    compute = (
        _field(3, 4) + _field(7, 28) + _field(8, _field(1, b"x" * 300)) + _field(9, _field(1, b"x" * 200))
    )
    compute += usual + _field(10, _field(1, b"op_schema") + _field(29, b"x" * 100))
    collective = _field(3, 7) + _attributes(comm_type=0, comm_size=1 << 20)
    with (folder / "model.0.et").open("wb") as file:
        file.write(_framed(b""))
        for number in range(1, nodes + 1):
            own = _field(1, number) + _field(2, b"aten::op%d" % (number % 1000)) + _attributes(rf_id=number)
            own += _field(4, _varint(number // 2))
            own += _field(5, b"".join(map(_varint, range(max(1, number - 2), number))))
            file.write(_framed(own + (compute if number % 100 else collective)))
    for rank in range(1, RANKS):
        (folder / f"model.{rank}.et").hardlink_to(folder / "model.0.et")
    return folder


def _write_goal(folder: Path, nodes: int) -> Path:
    """A ring in which each node waits for the one before, and each message has a tag of its own."""
    with (path := folder / "ring.goal").open("w") as file:
        file.write(f"num_ranks {RANKS}\n")
        for rank in range(RANKS):
            turns = (
                "calc 500",
                f"send 4096b to {(rank + 1) % RANKS}",
                "calc 70",
                f"recv 4096b from {(rank - 1) % RANKS}",
            )
            file.write(f"rank {rank} {{\n")
            for node in range(nodes):
                file.write(f"l{node}: {turns[node % 4]}{f' tag {node // 4}' * (node % 2)} cpu 0\n")
                file.write(f"l{node} requires l{node - 1}\n" * (node > 0))
            file.write("}\n")
    return path


def _attributes(**values: int) -> bytes:
    return b"".join(_field(10, _field(1, name.encode()) + _field(9, value)) for name, value in values.items())


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _framed(value)


def _framed(data: bytes) -> bytes:
    return _varint(len(data)) + data


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
