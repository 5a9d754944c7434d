"""Keys ignore case, and take `-` or a space for `_`. The names that users choose stay as they are."""

import re
from functools import lru_cache
from typing import Any

from mrclab.scenario.invalid import Invalid, KeyPath, quoted

MAX_DEPTH = 20

_OF_NAMES = ("groups", "tenants", "variants", "selector_parameters", "congestion_parameters")
"""The mappings whose keys the user chooses."""


@lru_cache(maxsize=1024)
def folded_key(key: str, parent: str | int) -> str:
    """`key` may be several with dots between them, as in a variant."""
    if _holds_names(parent):
        return key
    steps: list[str] = []
    for step in key.split("."):
        named = bool(steps) and _holds_names(steps[-1])
        steps.append(step if named else re.sub(r"(?<=[a-z])[- ](?=[a-z])", "_", step.strip().lower()))
    return ".".join(steps)


def folded(value: Any, path: KeyPath = ()) -> Any:
    """A deep copy of what stands at `path`, with its keys as the schema spells them."""
    if not isinstance(value, dict | list):
        return value
    if len(path) > MAX_DEPTH:
        raise Invalid(f"nested more than {MAX_DEPTH} levels deep", *path[:2])
    if isinstance(value, list):
        return [folded(item, (*path, index)) for index, item in enumerate(value)]
    copy = {}
    for written, item in value.items():
        key = folded_key(written, path[-1] if path else "")
        if key in copy:
            raise Invalid(f"{quoted(written)} is here twice, in different spellings", *path, key)
        copy[key] = folded(item, (*path, key))
    return copy


def _holds_names(key: str | int) -> bool:
    return str(key).rpartition(".")[2] in _OF_NAMES
