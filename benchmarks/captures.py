"""`mrclab check` on every host's capture of every example."""

from collections import Counter
from collections.abc import Iterator
from io import BufferedReader, FileIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.figure import ROOT, Figure, at_most, run
from mrclab import scenario
from mrclab.check import Settings
from mrclab.check.files import check_file
from mrclab.packets.numbers import MPR_UNIT
from mrclab.scenario.loader import Source
from mrclab.scenario.units import parse_size

EXAMPLES = ROOT / "examples"
DIVISORS = {
    "paper/all-reduce": 16,
    "paper/all-to-all": 16,
    "paper/links-fail": 4,
    "paper/one-fault": 4,
    "paper/paths": 8,
    "paper/permutation": 32,
    "paper/training": 32,
    "paper/victim": 16,
    "training": 4,
}
"""Of every `size` in the large examples. Their flows still last until their faults begin."""


def _divided(data: Any, divisor: int) -> Any:
    if isinstance(data, list):
        return [_divided(each, divisor) for each in data]
    if isinstance(data, dict):
        return {
            key: parse_size(value) // divisor if key == "size" else _divided(value, divisor)
            for key, value in data.items()
        }
    return data


def runs(path: Path, divisor: int) -> Iterator[dict[str, Any]]:
    """One for each variant. A design without traffic has none, nor has RoCE, which sends nothing to judge."""
    source = Source.read(path, (), None)
    for variant in source.variants() or [None]:
        data = source.checked(dict, variant)
        if "traffic" in data and data.get("transport", {}).get("kind") != "roce":
            yield data | {"traffic": _divided(data["traffic"], divisor), "variants": {}}


def _checked(data: dict[str, Any]) -> Counter[str]:
    settings = Settings(from_start=True, mpr=scenario.parse(data).nic_config.window // MPR_UNIT)
    counts = Counter(runs=1)
    with TemporaryDirectory() as directory:
        run(data, threads=1, captures=Path(directory))
        for capture in Path(directory).glob("*.pcapng"):
            with BufferedReader(FileIO(capture), 1 << 18) as file:
                report, error = check_file(file, capture.name, settings, print)
            if error:
                raise error
            counts.update(captures=1, mrc=report.packets, findings=report.breaches.total())
    return counts


def _described(counts: Counter[str]) -> str:
    return f"{counts['runs']} runs, {counts['captures']} captures and {counts['mrc']:,} MRC packets"


def measure() -> Iterator[Figure]:
    """On the native backend, with our own NIC in the place of a board or a stranger."""
    total: Counter[str] = Counter()
    for path in sorted(
        {*EXAMPLES.rglob("*.yaml")} - {EXAMPLES / "programs/controller.yaml"}
    ):  # it needs OCP's headers
        name = path.relative_to(EXAMPLES).with_suffix("").as_posix()
        divisor = DIVISORS.get(name, 1)
        if counts := sum(map(_checked, runs(path, divisor)), Counter()):
            scale = f" at 1/{divisor} of its sizes" if divisor > 1 else ""
            yield Figure(f"{name}{scale}", f"{counts['findings']} findings in {_described(counts)}")
            total += counts
    yield at_most(f"findings in {_described(total)}", total["findings"], 0, "{:,.0f}")
