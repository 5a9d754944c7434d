"""What `mrclab.load`, `mrclab.compare` and `mrclab.sweep` do: from Python's values to a `Study`."""

import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mrclab.api.scripting import File, changes_of, check_count, plain_data, source_of
from mrclab.errors import InputError, LabError, MissingToolError, shortages_named
from mrclab.progress import Silent
from mrclab.studies import variants
from mrclab.studies.stored.directory import open_study
from mrclab.studies.stored.study import Kind, Study
from mrclab.studies.sweep.grid import MAX_POINTS, Grid
from mrclab.studies.sweep.outcome import Broken
from mrclab.studies.sweep.sweep import Sources, Sweep

Seeds = Iterable[int] | str | None
_ERRORS = {each.exit_status: each for each in (InputError, MissingToolError)}


def load(directory: File, kind: str | None) -> Study:
    if kind not in (None, *Kind):
        raise InputError(f"kind is one of {', '.join(Kind)}, not {kind!r}")
    return open_study(Path(directory).absolute(), Kind(kind) if kind else None, warnings.warn)


def sources_of(
    scenario: File | Mapping[str, Any],
    overrides: Mapping[str, Any] | Sequence[str],
    topo: File | None,
    start_unit: str | None,
) -> Sources:
    # Once, since they may hold iterators.
    given = plain_data(scenario) if isinstance(scenario, Mapping) else scenario
    changes = changes_of(overrides)
    return lambda varied, seed: source_of(given, [*changes, *varied], seed, topo, start_unit)


def compare(
    sources: Sources,
    only: Iterable[str],
    seed: int | None,
    seeds: Seeds,
    out: File | None,
    threads: int | None,
) -> Study:
    check_count("threads", threads)
    source = sources((), seed)
    names = variants.chosen(source, [only] if isinstance(only, str) else list(only))
    if (listed := _listed(seeds)) is not None:
        return _swept(Sweep(variants.over_seeds(names, seed, listed), sources, workers=threads), out)
    scenarios = variants.checked(source, names)
    directory, scratch = _directory(out)
    with shortages_named():
        results, _ = variants.run_each(scenarios, directory, Silent(), threads)
    if not all(each.complete for each in results.values()):
        raise KeyboardInterrupt
    return replace(load(directory, Kind.COMPARISON), scratch=scratch)


def sweep(
    sources: Sources,
    vary: Mapping[str, Iterable[Any]] | Sequence[str],
    seeds: Seeds,
    variant: str | None,
    out: File | None,
    workers: int | None,
    scheduler: str | None,
) -> Study:
    check_count("workers", workers)
    if isinstance(vary, Mapping):
        grid = Grid.of(
            [(key, _typed(key, values)) for key, values in plain_data(vary).items()], _listed(seeds)
        )
    else:
        grid = Grid.parse([vary] if isinstance(vary, str) else vary, _listed(seeds))
    return _swept(Sweep(grid, sources, variant, workers, scheduler), out)


def _swept(planned: Sweep, out: File | None) -> Study:
    directory, scratch = _directory(out)
    with shortages_named():
        swept = planned.run(directory, Silent())
    if swept.ending:
        raise swept.ending
    broken = [(each.point, each.result) for each in swept.table.lines if isinstance(each.result, Broken)]
    if broken:
        point, first = broken[0]
        if len(broken) == len(swept.table.lines):
            raise _ERRORS.get(first.exit_status, LabError)(first.message)
        warnings.warn(f"{swept.table.verdict[1]} At {point}: {first.message}", stacklevel=4)
    return replace(load(directory, Kind.SWEEP), scratch=scratch)


def _directory(out: File | None) -> tuple[Path, TemporaryDirectory[str] | None]:
    if out is not None:
        return Path(out), None
    scratch = TemporaryDirectory(prefix="mrclab-")
    return Path(scratch.name), scratch


def _typed(key: str, values: Any) -> list[str]:
    """As they would stand on the command line."""
    if not isinstance(values, list):
        raise InputError(f"vary[{key!r}] is a list of values, not {values!r}")
    return [each if isinstance(each, str) else json.dumps(each) for each in values]


def _listed(seeds: Seeds) -> str | None:
    if seeds is None or isinstance(seeds, str):
        return seeds
    if not isinstance(seeds, Iterable):
        raise InputError(f"seeds is a list, a range or text such as '1-5', not {seeds!r}")
    listed = [str(each) for _, each in zip(range(MAX_POINTS + 1), seeds, strict=False)]
    if len(listed) > MAX_POINTS:
        raise InputError(f"seeds: a sweep can have {MAX_POINTS:,} points")
    return ",".join(listed)
