"""The sizes of a sweep, and the scenario of each."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from mrc_rtl.config import MAX_MESSAGE_BYTES
from mrclab.errors import InputError
from mrclab.progress import Progress, Silent
from mrclab.results import Results
from mrclab.scenario import Scenario, units
from mrclab.scenario.document import Document
from mrclab.scenario.fields import validated
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.loader import Source
from mrclab.scenario.resolution import resolve
from mrclab.scenario.schema.file import ScenarioFile

DEFAULT = {"fabric": {"planes": 4, "leaves": 2, "spines": 4, "hosts_per_leaf": 2}}
_MOST_SIZES = 256


class Test(Protocol):
    """What is swept, and how its results are printed."""

    def traffic(self, empty: Scenario, size: int) -> list[dict[str, Any]]:
        """`empty` has the fabric."""

    def header(self, scenario: Scenario) -> Iterator[str]: ...

    def row(self, results: Results) -> str: ...

    def footer(self, runs: Sequence[Results]) -> Iterator[str]: ...


class OnlyBuilds(Silent):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def building(self, name: str) -> None:
        self._progress.building(name)


def source_of(path: Path | None, overrides: Sequence[str], seed: int | None) -> Source:
    for setting in overrides:
        if re.match(r"\s*traffic\b", setting):
            raise InputError(f"--set {setting}: bench makes its own traffic; see its options")
    if path:
        return Source.read(path, overrides, seed)
    return Source(Document(DEFAULT, "the default fabric"), Path(), overrides, seed)


def scenarios_of(test: Test, source: Source, variant: str | None, sizes: Sequence[int]) -> list[Scenario]:
    """The test's traffic takes the place of the source's."""

    def with_traffic(traffic: list[dict[str, Any]], **more: Any) -> Scenario:
        def check(data: dict[str, Any]) -> Scenario:
            try:
                return resolve(validated(ScenarioFile, data | {"traffic": traffic} | more))
            except Invalid as error:
                if error.path[:1] != ("traffic",):
                    raise
                # This traffic is on no line of the file.
                raise InputError(f"{error.path[-1]}: {error}" if error.path[2:] else str(error)) from None

        return source.checked(check, variant)

    empty = with_traffic([], faults=[])
    return [with_traffic(test.traffic(empty, size)) for size in sizes]


def sizes_between(size: int, last: int, factor: int, step: int) -> list[int]:
    """As in nccl-tests, a factor of 1 means to add `step`."""
    if size > last:
        raise InputError(f"--min ({size:,} bytes) is above --max ({last:,})")
    sizes = []
    while size <= last:
        sizes.append(size)
        if len(sizes) > _MOST_SIZES:
            raise InputError(f"there can be at most {_MOST_SIZES} sizes. Raise --stepbytes or --factor")
        size = size * factor if factor > 1 else size + step
    return sizes


def size_of(text: str, option: str) -> int:
    # A bare K, M or G is a power of two in both programs that this follows.
    try:
        size = units.parse_size(re.sub(r"(?i)^([\d.\s]+[kmg])$", r"\1iB", text.strip()))
    except Invalid as error:
        raise InputError(f"{option}: {error}") from None
    if not 1 <= size <= MAX_MESSAGE_BYTES:
        raise InputError(f"{option}: must be from 1 byte to 2GiB, not {text}")
    return size


def fabric_in_words(scenario: Scenario) -> str:
    topology = scenario.topology
    return (
        f"{topology.hosts} hosts on {topology.planes} x {units.format_rate(scenario.fabric.link_rate_bps)}, "
        f"{scenario.transport.kind}, MTU {scenario.transport.mtu}, seed {scenario.seed}. Time is simulated."
    )
