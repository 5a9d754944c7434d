"""The lab: runs NICs, switches and host software together as a fabric.

These functions and the three errors keep their form from release to release. docs/sweep.md describes them.
Each imports what it needs when it is called, so that importing any part of mrclab does not import all of it.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mrclab.errors import InputError, LabError, MissingToolError

if TYPE_CHECKING:
    from mrclab.studies.stored.study import Study

__all__ = ["InputError", "LabError", "MissingToolError", "compare", "load", "run", "sweep"]


def run(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    *,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    seed: int | None = None,
    variant: str | None = None,
    topo: str | os.PathLike[str] | None = None,
    start_unit: str | None = None,
    out: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    run_programs: bool = False,
) -> dict[str, Any]:
    """Run a scenario on the native backend, and return what its results.json holds.

    `scenario` is a file as `mrclab run` takes it, or a mapping in the form of one. `overrides` maps keys
    such as `fabric.planes` to values, or lists `key=value` as for `--set`. The others are the options of
    the same names, but without `out` no file is kept. Traffic that fails raises nothing: see `["ok"]`.
    """
    from mrclab.api import scripting

    source = scripting.source_of(scenario, overrides, seed, topo, start_unit, run_programs=run_programs)
    return scripting.results_of(source.scenario(variant), out, threads)


def load(directory: str | os.PathLike[str], *, kind: str | None = None) -> "Study":
    """Open what a run, a comparison or a sweep has written. `kind` chooses, if the directory has several."""
    from mrclab.studies import scripting

    return scripting.load(directory, kind)


def compare(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    *,
    only: Iterable[str] = (),
    seeds: Iterable[int] | str | None = None,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    seed: int | None = None,
    topo: str | os.PathLike[str] | None = None,
    start_unit: str | None = None,
    out: str | os.PathLike[str] | None = None,
    threads: int | None = None,
) -> "Study":
    """Run each of a scenario's variants, as `mrclab compare` does. The arguments are like those of `run`.

    Without `out`, the files last as long as what is returned.
    """
    from mrclab.studies import scripting

    sources = scripting.sources_of(scenario, overrides, topo, start_unit)
    return scripting.compare(sources, only, seed, seeds, out, threads)


def sweep(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    vary: Mapping[str, Iterable[Any]] | Sequence[str] = (),
    *,
    seeds: Iterable[int] | str | None = None,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    variant: str | None = None,
    topo: str | os.PathLike[str] | None = None,
    start_unit: str | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> "Study":
    """Run a grid of settings and seeds, as `mrclab sweep` does. `vary` maps keys to their values.

    With `out`, the same call again runs only what is missing. Without, the files last as long as what is
    returned.
    """
    from mrclab.studies import scripting

    sources = scripting.sources_of(scenario, overrides, topo, start_unit)
    return scripting.sweep(sources, vary, seeds, variant, out, workers, scheduler)
