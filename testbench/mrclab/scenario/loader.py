"""From a file or plain data to a `Scenario`, or to a message that says where the mistake is."""

import os
import shlex
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from mrclab.errors import InputError
from mrclab.scenario.document import MAX_FILE_BYTES, Document
from mrclab.scenario.fields import validated
from mrclab.scenario.importers.lines import Note
from mrclab.scenario.includes import Includes, anchor_paths, key_for
from mrclab.scenario.invalid import Invalid, KeyPath, described, nearest, quoted
from mrclab.scenario.jobs import Replay
from mrclab.scenario.keys import folded
from mrclab.scenario.overrides import Override, set_key
from mrclab.scenario.resolution import Scenario, check_runnable, resolve
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.scenario.stored import given_in
from mrclab.scenario.text import read_text
from mrclab.scenario.variants import Change, variants_of

_T = TypeVar("_T")


def load(
    path: str | os.PathLike[str],
    *,
    overrides: Sequence[str] = (),
    seed: int | None = None,
    variant: str | None = None,
) -> Scenario:
    """Read a scenario file, the scenario in a results.json, or another tool's list of flows.

    Each override is `key.path=value`, and comes after the changes of the `variant`.
    """
    return Source.read(path, overrides, seed).scenario(variant)


class Source:
    """A scenario as it was written, with what the command line says of it."""

    def __init__(
        self,
        document: Document,
        home: Path,
        overrides: Sequence[str | Override],
        seed: int | None,
        *,
        topo: Path | None = None,
        start_unit: str | None = None,
        note: Note | None = None,
        run_programs: bool = False,
    ) -> None:
        """Paths in the document start from `home`. `topo` replaces its fabric. `note` gets each line once.

        Results are passed around as data, so the programs that they name are refused without `run_programs`.
        """
        self._run_programs = run_programs
        self._document, self._home = document, home
        self._root, self._data = document.scenario()
        self._topo, self._start_unit = topo, start_unit
        self._tell, self._told = note, set[str]()
        self._notes: list[str] = []
        """On the scenario that is being read."""
        self._options = [Override.parse(each) if isinstance(each, str) else each for each in overrides]
        if seed is not None:
            self._options.append(Override.parse(f"seed={seed}", f"--seed {seed}"))

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        overrides: Sequence[str | Override],
        seed: int | None,
        **options: Any,
    ) -> "Source":
        """Another tool's file is read as a scenario that does nothing but name it."""
        path = Path(path)
        text = read_text(path, "scenario", MAX_FILE_BYTES)
        content = {key: path.name} if (key := key_for(path, text)) else text
        return cls(Document(content, str(path)), path.parent, overrides, seed, **options)

    def variants(self) -> dict[str, list[Change]]:
        data = {"variants": deepcopy(self._data.get("variants"))}
        for override in self._options:
            if override.keys.lstrip().lower().startswith("variants"):
                set_key(data, *override)
        try:
            return variants_of(data)
        except Invalid as error:
            raise InputError(f"{self._where(error.path)}: {described(error)}") from None

    def scenario(self, variant: str | None = None) -> Scenario:
        self._notes.clear()
        scenario = self.checked(_runnable if self._is_changed(variant) else self._repeated, variant)
        if self._root and not self._run_programs and (programs := scenario.programs()):
            raise InputError(
                f"{self._document.name} names programs, such as {quoted(shlex.join(programs[0].command))} in "
                f"{programs[0].directory}. If you trust them, use 'mrclab run --run-programs'. Other "
                "commands need the scenario's own file."
            )
        for job in scenario.jobs() if self._root else ():
            if isinstance(job.work, Replay) and job.work.outline.digest not in str(self._data["traffic"]):
                self._note(
                    f"{job.group.id}: {job.work.trace.path} is not the trace that those results came from"
                )
        for line in scenario.notes:
            self._note(line)
        return scenario.noting(self._notes)

    def checked(self, check: Callable[[dict[str, Any]], _T], variant: str | None = None) -> _T:
        """What `check` makes of the data. An `Invalid` from it is traced to its file and line."""
        data = folded(self._given if self._is_changed(variant) else self._data)
        includes = Includes(data, self._start_unit, self._note)
        changed: list[tuple[KeyPath, str]] = []
        try:
            anchor_paths(data, self._home)
            if self._topo:
                includes.read_fabric(self._topo)
            includes.read(self._home)
            # A path in the file starts from the file, and one on the command line from the working directory.
            for change in [] if variant is None else self._changes(variant):
                where = f"{self._where(change.where)}: variant {variant}"
                changed.append((set_key(data, change.keys, change.value, where), where))
                anchor_paths(data, self._home)
                includes.read(self._home)
            for override in self._options:
                changed.append((set_key(data, *override), override.option))
                includes.read(Path())
            includes.finish()
            return check(data)
        except Invalid as error:
            raise InputError(
                f"{self._blame(error.path, changed, includes, variant)}: {described(error)}"
            ) from None

    def _is_changed(self, variant: str | None) -> bool:
        return bool(self._options or self._topo) or variant is not None

    @cached_property
    def _given(self) -> dict[str, Any]:
        """A results.json has its defaults filled in, and they must follow a change as its file's would."""
        return given_in(self._document)

    def _repeated(self, data: dict[str, Any]) -> Scenario:
        """An unchanged results.json runs with the very values that it had."""
        scenario = _runnable(data)
        return scenario.given_as(self._given) if self._root else scenario

    def _blame(
        self, path: KeyPath, changed: list[tuple[KeyPath, str]], includes: Includes, variant: str | None
    ) -> str:
        # A change that only names a file is not to blame for what that holds.
        blamed = [
            where for keys, where in changed if path[: len(keys)] == keys and not includes.brought(keys)
        ]
        place = includes.where(path) or self._where(path)
        return blamed[-1] if blamed else place + ("" if variant is None else f": with variant {variant}")

    def _note(self, line: str) -> None:
        self._notes.append(line)
        if self._tell and line not in self._told:
            self._told.add(line)
            self._tell(line)

    def _changes(self, variant: str) -> list[Change]:
        variants = self.variants()
        if variant not in variants:
            hint = nearest(variant, variants) if variants else "it has no 'variants'"
            raise InputError(f"{self._document.name}: there is no variant {quoted(variant)}; {hint}")
        return variants[variant]

    def _where(self, path: KeyPath) -> str:
        return self._document.where((*self._root, *path))


def parse(data: dict[str, Any]) -> Scenario:
    """Check a scenario that has the form of a file."""
    try:
        return resolve(validated(ScenarioFile, data))
    except Invalid as error:
        raise InputError(described(error)) from None


def _runnable(data: dict[str, Any]) -> Scenario:
    """Stricter than `parse`, which must also read the scenarios of stored runs."""
    file = validated(ScenarioFile, data)
    scenario = resolve(file)
    check_runnable(file, scenario.topology)
    return scenario
