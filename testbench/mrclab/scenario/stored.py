"""The scenario in a results.json has every default filled in. This tells those apart from what was given."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any

from mrc_rtl.config import PROFILES
from mrclab.errors import InputError
from mrclab.scenario.document import Document
from mrclab.scenario.fields import validated
from mrclab.scenario.invalid import Invalid, KeyPath, described
from mrclab.scenario.resolution import resolve
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.scenario.sizing import LARGEST

Data = dict[str, Any]

_LISTS = ("traffic", "faults", "actions")
_FORMER_REQUESTS = 32
"""The most that a profile had in the results that lack `derived`."""


def derived_part(stored: Data, given: Data) -> Data:
    """What `stored` holds and `given` does not, in the same shape."""
    part = {}
    for key, value in stored.items():
        if key not in given:
            part[key] = value
        elif isinstance(value, dict):
            part[key] = derived_part(value, given[key])
        elif key in _LISTS:
            part[key] = list(map(derived_part, value, given[key]))
    return {key: value for key, value in part.items() if value not in (None, {}, [])}


def given_in(document: Document) -> Data:
    """The scenario of a file, as its author gave it. A value that has been edited since counts as given.

    Results of format 1 may lack `derived`. A value then counts as derived if leaving it out changes nothing.
    """
    root, data = document.scenario()
    if not root:
        return data
    if derived := document.data.get("derived"):
        return dict(_less(data, derived))
    try:
        return _worked_out(data)
    except Invalid as error:
        raise InputError(f"{document.where((*root, *error.path))}: {described(error)}") from None


def _less(stored: Any, derived: Any) -> Any:
    if isinstance(stored, dict) and isinstance(derived, dict):
        return {
            key: _less(value, derived.get(key)) for key, value in stored.items() if value != derived.get(key)
        }
    if isinstance(stored, list) and isinstance(derived, list) and len(stored) == len(derived):
        return [
            _less(*each) if isinstance(each[0], dict) else each[0]
            for each in zip(stored, derived, strict=True)
        ]
    return stored


def _worked_out(stored: Data) -> Data:
    whole = resolve(validated(ScenarioFile, stored))
    data = whole.to_data()

    def is_derived(paths: Sequence[KeyPath]) -> bool:
        try:
            return resolve(validated(ScenarioFile, _without(data, paths))) == whole
        except Invalid:
            return False

    def derived_among(paths: Sequence[KeyPath], known: list[KeyPath]) -> list[KeyPath]:
        """By halves, because most are, and each try resolves the whole scenario."""
        if is_derived([*known, *paths]):
            return [*known, *paths]
        if not (half := len(paths) // 2):
            return known
        return derived_among(paths[half:], derived_among(paths[:half], known))

    # Those results were stored when these sizes were always the profile's, and arrivals always shared a QP.
    profile = PROFILES[whole.nic.profile].config
    profile = replace(profile, requests=min(profile.requests, _FORMER_REQUESTS))
    fixed: list[KeyPath] = [("nic", key) for key in LARGEST]
    then: list[KeyPath] = [
        ("nic", key)
        for key in LARGEST
        if key not in stored.get("nic", {}) or getattr(whole.nic, key) == getattr(profile, key)
    ]
    then += [
        ("traffic", index, "qps")
        for index, entry in enumerate(data["traffic"])
        if entry.get("pattern") == "poisson" and entry.get("qps") == 1
    ]
    return _without(data, derived_among([path for path in _candidates(data) if path not in fixed], []) + then)


def _candidates(data: Data) -> Iterator[KeyPath]:
    """The keys whose defaults may follow from others."""
    for section in ("fabric", "nic", "transport"):
        yield from _leaves(data[section], (section,))
    for index, entry in enumerate(data["traffic"]):
        yield from _leaves(entry.get("transport", {}), ("traffic", index, "transport"))
        if "chunk" in entry:
            yield ("traffic", index, "chunk")


def _leaves(section: Data, path: KeyPath) -> Iterator[KeyPath]:
    for key, value in section.items():
        if key == "dcqcn":
            yield from _leaves(value, (*path, key))
        elif value is not None:
            yield (*path, key)


def _without(data: Data, paths: Sequence[KeyPath]) -> Data:
    rest = deepcopy(data)
    for *parents, key in paths:
        del reduce(getitem, parents, rest)[key]  # type: ignore[arg-type]
    return rest
