"""Table entries as plain data in the shape of P4Runtime's, and their check against a program's P4Info."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, NamedTuple


class Lpm(NamedTuple):
    value: int
    prefix_length: int


class Ternary(NamedTuple):
    value: int
    mask: int


class Range(NamedTuple):
    low: int
    high: int
    """Inclusive."""


Match = int | Lpm | Ternary | Range
"""A plain integer is an exact match."""

_MATCH_TYPES: dict[str, type] = {
    "EXACT": int,
    "OPTIONAL": int,
    "LPM": Lpm,
    "TERNARY": Ternary,
    "RANGE": Range,
}
_MAX_PRIORITY = 2**31 - 1


@dataclass(frozen=True)
class Member:
    """One of the actions among which an action selector chooses."""

    action: str
    params: Mapping[str, int] = field(default_factory=dict)
    weight: int = 1


@dataclass(frozen=True)
class Entry:
    """One table entry, with P4Info's full names. A key that is left out matches anything, unless exact."""

    table: str
    match: Mapping[str, Match]
    action: str = ""
    params: Mapping[str, int] = field(default_factory=dict)
    priority: int = 0
    """The highest wins. At least 1 in a table with a ternary or range key, and 0 in any other."""
    members: tuple[Member, ...] = ()
    """In place of `action` and `params`, for a table with an action selector or profile.

    They are P4Runtime's one-shot action set. Their order decides which hash gets which.
    """


class P4Info:
    """The control-plane view of a program, from P4Info in its JSON form."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        self._tables = {table["preamble"]["name"]: table for table in document.get("tables", [])}
        self._actions = {action["preamble"]["id"]: action for action in document.get("actions", [])}
        self._profiles = {each["preamble"]["id"]: each for each in document.get("actionProfiles", [])}

    def check(self, entries: Iterable[Entry]) -> None:
        """Raise ValueError for the first entry that a P4Runtime server would refuse."""
        seen = set()
        used: Counter[str] = Counter()
        for entry in entries:
            _require_known("table", entry.table, self._tables)
            table = self._tables[entry.table]
            identity = entry.table, frozenset(entry.match.items()), entry.priority
            used[entry.table] += 1
            try:
                if table.get("isConstTable"):
                    raise ValueError("the table's entries are constant")
                _check_match(table, entry)
                if profile := self._profiles.get(table.get("implementationId")):
                    self._check_members(table, profile, entry)
                elif entry.members:
                    raise ValueError("the table has no action selector, so it takes an action and no members")
                else:
                    self._check_action(table, entry)
                if identity in seen:
                    raise ValueError("an earlier entry has the same match")
                if used[entry.table] > int(table["size"]):
                    raise ValueError(f"the table holds only {table['size']} entries")
            except ValueError as error:
                raise ValueError(f"{entry.table}, entry {dict(entry.match)}: {error}") from None
            seen.add(identity)

    def _check_members(self, table: Mapping[str, Any], profile: Mapping[str, Any], entry: Entry) -> None:
        name = profile["preamble"]["name"]
        if entry.action or entry.params or not entry.members:
            raise ValueError(f"the table's actions come from {name}, so it takes members and no action")
        for member in entry.members:
            self._check_action(table, member)
            if not isinstance(member.weight, int) or member.weight < 1:
                raise ValueError(f"a weight must be a whole number of at least 1, not {member.weight!r}")
        total = sum(member.weight for member in entry.members)
        most = int(profile.get("maxGroupSize") or profile["size"]) if profile.get("withSelector") else 1
        if total > most:
            raise ValueError(f"the weights add up to {total}, and {name} allows {most}")

    def _check_action(self, table: Mapping[str, Any], entry: Entry | Member) -> None:
        allowed = [
            self._actions[ref["id"]] for ref in table["actionRefs"] if ref.get("scope") != "DEFAULT_ONLY"
        ]
        actions = {action["preamble"]["name"]: action for action in allowed}
        _require_known("action", entry.action, actions)
        widths = {param["name"]: param["bitwidth"] for param in actions[entry.action].get("params", [])}
        for name, value in entry.params.items():
            _require_known("parameter", name, widths)
            _require_fit(name, value, widths[name])
        if missing := [name for name in widths if name not in entry.params]:
            raise ValueError(f"{entry.action} needs the parameter {missing[0]!r}")


def _check_match(table: Mapping[str, Any], entry: Entry) -> None:
    keys = {key["name"]: key for key in table.get("matchFields", [])}
    for name, match in entry.match.items():
        _require_known("key", name, keys)
        _check_key(keys[name], match)
    for name, key in keys.items():
        if key["matchType"] == "EXACT" and name not in entry.match:
            raise ValueError(f"the exact key {name!r} is missing")
    if any(key["matchType"] not in ("EXACT", "LPM") for key in keys.values()):
        if not 1 <= entry.priority <= _MAX_PRIORITY:
            raise ValueError(f"priority must be from 1 to {_MAX_PRIORITY}, not {entry.priority}")
    elif entry.priority != 0:
        raise ValueError(f"priority must be 0 without a ternary or range key, not {entry.priority}")


def _check_key(key: Mapping[str, Any], match: Match) -> None:
    name, width, kind = key["name"], key["bitwidth"], key["matchType"]
    if not isinstance(match, _MATCH_TYPES.get(kind, ())):
        raise ValueError(f"{name} is matched as {kind.lower()}, not as {match!r}")
    match match:
        case Lpm(value, length):
            _require_fit(name, value, width)
            if not 0 <= length <= width:
                raise ValueError(f"the prefix length of {name} must be from 0 to {width}, not {length}")
            if value & ((1 << width - length) - 1):
                raise ValueError(f"{name} {value:#x} has bits beyond its prefix length {length}")
        case Ternary(value, mask):
            _require_fit(f"the mask of {name}", mask, width)
            if value & ~mask:
                raise ValueError(f"{name} {value:#x} has bits outside its mask {mask:#x}")
        case Range(low, high):
            _require_fit(name, low, width)
            _require_fit(name, high, width)
            if low > high:
                raise ValueError(f"the range of {name} is empty: {low} to {high}")
        case int(value):
            _require_fit(name, value, width)


def _require_fit(name: str, value: int, width: int) -> None:
    if not isinstance(value, int) or not 0 <= value < 1 << width:
        raise ValueError(f"{name} must be an integer that fits {width} bits, not {value!r}")


def _require_known(what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        nearest = get_close_matches(name, known, n=1, cutoff=0)
        raise ValueError(
            f"there is no {what} {name!r}" + (f"; the nearest is {nearest[0]!r}" if nearest else "")
        )
