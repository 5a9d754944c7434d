"""What `mrclab.run` does: from Python's values to a scenario, and from its results to plain data."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic_core import to_jsonable_python

from mrclab import backends
from mrclab.api import runs as api
from mrclab.api.memory import check_memory
from mrclab.errors import InputError, shortages_named
from mrclab.experiment.options import MAX_THREADS, RunOptions, StartUnit
from mrclab.progress import Silent
from mrclab.scenario import Scenario
from mrclab.scenario.document import Document
from mrclab.scenario.keys import MAX_DEPTH
from mrclab.scenario.loader import Source
from mrclab.scenario.overrides import Override

File = str | os.PathLike[str]


class _Warning(Silent):
    def say(self, line: str) -> None:
        warnings.warn(line, stacklevel=1)


def changes_of(overrides: Mapping[str, Any] | Sequence[str | Override]) -> Sequence[str | Override]:
    if isinstance(overrides, Mapping):
        return [Override(key, value, f"overrides[{key!r}]") for key, value in plain_data(overrides).items()]
    return [overrides] if isinstance(overrides, str) else overrides


def check_count(name: str, count: int | None) -> None:
    """Of threads or of workers."""
    if count is not None and count not in range(1, MAX_THREADS + 1):
        raise InputError(f"{name} is from 1 to {MAX_THREADS}, not {count!r}")


def source_of(
    scenario: File | Mapping[str, Any],
    overrides: Mapping[str, Any] | Sequence[str | Override],
    seed: int | None,
    topo: File | None,
    start_unit: str | None,
    *,
    run_programs: bool = False,
) -> Source:
    changes = changes_of(overrides)
    if start_unit not in (None, *StartUnit):
        raise InputError(f"start_unit is one of {', '.join(StartUnit)}, not {start_unit!r}")
    options: dict[str, Any] = {"topo": topo and Path(topo), "start_unit": start_unit, "note": warnings.warn}
    options["run_programs"] = run_programs
    if not isinstance(scenario, Mapping):
        return Source.read(scenario, changes, seed, **options)
    return Source(Document(plain_data(scenario), "the scenario"), Path(), changes, seed, **options)


def results_of(scenario: Scenario, out: File | None, threads: int | None) -> dict[str, Any]:
    check_count("threads", threads)
    with shortages_named():
        if out is None:
            check_memory(scenario)
            with TemporaryDirectory() as scratch:  # for the output of programs
                results = backends.run(scenario, RunOptions(out=Path(scratch), threads=threads), Silent())
        else:
            results, _ = api.run_and_publish(scenario, RunOptions(out=Path(out), threads=threads), _Warning())
    if not results.complete:
        raise KeyboardInterrupt  # the files are written, and the caller's loop must still end
    # As in the file: lists for tuples, and words for enumerations.
    return dict(to_jsonable_python(results.to_data()))


def plain_data(value: Any, depth: int = 0) -> Any:
    """A copy in the types that a file gives. A set is refused, because its order would change the run."""
    if depth > MAX_DEPTH:
        raise InputError(f"the scenario is nested more than {MAX_DEPTH} levels deep, or holds itself")
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays, which sweeps are made of
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str | int | float | None):
        return to_jsonable_python(value)  # of an enumeration, its value
    if isinstance(value, Mapping):
        return {str(plain_data(key)): plain_data(item, depth + 1) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, bytes | set | frozenset):
        return [plain_data(item, depth + 1) for item in value]
    raise InputError(f"a scenario holds only mappings, lists, words and numbers, not {type(value).__name__}")
