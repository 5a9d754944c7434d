"""The lab: runs NICs, switches and host software together as a fabric.

`run` and the three errors keep their form from release to release; docs/scenarios.md describes them.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from mrclab.errors import InputError, LabError, MissingToolError

__all__ = ["InputError", "LabError", "MissingToolError", "run"]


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
    # Here, so that importing any part of mrclab does not import all of it.
    from mrclab.api import scripting

    source = scripting.source_of(scenario, overrides, seed, topo, start_unit, run_programs=run_programs)
    return scripting.results_of(source.scenario(variant), out, threads)
