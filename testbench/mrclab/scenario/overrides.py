"""`--set key.path=value`, applied to a scenario's plain data before it is checked."""

import re
from typing import Any, NamedTuple

from mrclab.errors import InputError
from mrclab.scenario.document import Document
from mrclab.scenario.invalid import Invalid, KeyPath, described, quoted
from mrclab.scenario.keys import folded, folded_key

_LISTS = ("traffic", "faults", "actions")
_FORM = "write key.path=value, such as fabric.planes=2 or traffic.0.size=1MB"


class Override(NamedTuple):
    keys: str
    value: Any
    option: str
    """Where it came from, for messages."""

    @classmethod
    def parse(cls, setting: str, option: str = "") -> "Override":
        option = option or f"--set {setting}"
        keys, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"{option}: {_FORM}")
        return cls(keys, Document(text, option, numbered=False).data, option)


def apply_override(data: dict[str, Any], setting: str, *, under: str = "") -> KeyPath:
    """Change `data` in place, and return the first key on the way that was set or made.

    `under` is the key of `data` in a scenario, if it is only a part of one.
    """
    return set_key(data, *Override.parse(setting), under)


def set_key(data: dict[str, Any], keys: str, value: Any, option: str, under: str = "") -> KeyPath:
    """The same for a value that has been read."""
    steps = re.sub(r"\[([^\]]*)\]", r".\1", keys.strip()).split(".")
    if not all(steps):
        raise InputError(f"{option}: {_FORM}")

    path: list[str | int] = []
    made: KeyPath = ()
    parent: Any = data
    for position, step in enumerate(steps, start=1):
        here = ".".join(map(str, path))
        key: str | int = folded_key(step, path[-1] if path else under)
        if isinstance(parent, list):
            # One past the end adds an entry.
            if step not in map(str, range(len(parent) + 1)):
                raise InputError(
                    f"{option}: {here} is a list of {len(parent)}, numbered from 0; "
                    f"there is no entry {quoted(step)}"
                )
            key = int(step)
            if key == len(parent):
                parent.append(None)
        elif isinstance(parent, dict):
            parent.setdefault(key, None)
        else:
            raise InputError(f"{option}: {here} is a single value and has no {quoted(step)}")
        path.append(key)
        if position == len(steps):
            if value is None and path[:-1] == ["hosts"] and parent[key] is not None:
                value = {}  # an entry without any value is refused
            try:
                parent[key] = folded(value, tuple(path))
            except Invalid as error:
                raise InputError(f"{option}: {described(error)}") from None
        elif parent[key] is None:
            parent[key] = [] if position == 1 and key in _LISTS else {}
            made = made or tuple(path)
        parent = parent[key]
    return made or tuple(path)
