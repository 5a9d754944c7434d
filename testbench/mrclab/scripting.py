"""What `mrclab.run` does: from Python's values to a scenario, and from its results to plain data."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mrclab import api, runner
from mrclab.errors import InputError, shortages_named
from mrclab.memory import check_memory
from mrclab.options import MAX_THREADS, RunOptions, StartUnit
from mrclab.progress import Silent
from mrclab.scenario import Scenario
from mrclab.scenario.document import Document
from mrclab.scenario.loader import Source

File = str | os.PathLike[str]


class _Warning(Silent):
    def say(self, line: str) -> None:
        warnings.warn(line, stacklevel=1)


def source_of(
    scenario: File | Mapping[str, Any],
    overrides: Mapping[str, Any] | Sequence[str],
    seed: int | None,
    topo: File | None,
    start_unit: str | None,
) -> Source:
    if isinstance(overrides, Mapping):
        overrides = [f"{key}={_json(value)}" for key, value in overrides.items()]
    elif isinstance(overrides, str):
        overrides = [overrides]
    if start_unit not in (None, *StartUnit):
        raise InputError(f"start_unit is one of {', '.join(StartUnit)}, not {start_unit!r}")
    options: dict[str, Any] = {"topo": topo and Path(topo), "start_unit": start_unit, "note": warnings.warn}
    if not isinstance(scenario, Mapping):
        return Source.read(scenario, overrides, seed, **options)
    document = Document(_json(scenario), "the scenario", numbered=False)
    return Source(document, Path(), overrides, seed, **options)


def results_of(scenario: Scenario, out: File | None, threads: int | None) -> dict[str, Any]:
    if threads is not None and threads not in range(1, MAX_THREADS + 1):
        raise InputError(f"threads is from 1 to {MAX_THREADS}, not {threads!r}")
    with shortages_named():
        if out is None:
            check_memory(scenario)
            results = runner.run(scenario, RunOptions(out=Path(), threads=threads), Silent())
        else:
            results, _ = api.run_and_publish(scenario, RunOptions(out=Path(out), threads=threads), _Warning())
    if not results.complete:
        raise KeyboardInterrupt  # the files are written, and the caller's loop must still end
    # Through JSON, so that it equals the file: lists for tuples, and words for enumerations.
    return dict(json.loads(json.dumps(results.to_data())))


def _json(value: object) -> str:
    try:
        return json.dumps(value, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"a scenario holds only mappings, lists, words and numbers: {error}") from None


def _plain(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays, which sweeps are made of
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes | set | frozenset):
        return list(value)
    raise TypeError(f"found {type(value).__name__}")
