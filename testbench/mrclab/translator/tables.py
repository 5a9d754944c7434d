"""How a table's keys and action data lie in 64-bit words, for the generated code and for entries alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from mrc_host.fabric import Entry, Lpm, Member, Range, Ternary
from mrc_host.fabric.p4info import Match
from mrclab.translator.expressions import constant
from mrclab.translator.program import Node, Program, refuse

_TOP_PRIORITY = 2**31 - 1


def word_count(bits: int) -> int:
    return -(-bits // 64)


def to_words(value: int, bits: int) -> list[int]:
    """Low word first."""
    return [value >> 64 * word & (1 << 64) - 1 for word in range(word_count(bits))]


@dataclass(frozen=True)
class Key:
    name: str
    code: str
    bits: int
    mask: int
    """The bits that count, in packets and in entries."""


class Table:
    """A table with a key. Those without one are p4c's way to call an action, and need no storage."""

    def __init__(self, program: Program, node: Node, index: int, profile: Node | None) -> None:
        self.node = node
        self.index = index
        """In the C++ `Pipeline::tables`."""
        self.profile = profile
        """Its action profile or selector."""
        self.actions = [program.actions[action_id] for action_id in node["action_ids"]]
        self.keys = [_key(program, key, node) for key in node["key"]]
        self.key_words = sum(word_count(key.bits) for key in self.keys)
        self.call_words = 1 + max(
            sum(word_count(parameter["bitwidth"]) for parameter in action["runtime_data"])
            for action in self.actions
        )
        self.by_priority = node["match_type"] in ("ternary", "range")

    def encode(self, entry: Entry) -> list[int]:
        """The record that `Table::insert` in cpp/tables.h takes, for an entry that P4Info has passed."""
        match = self._match([entry.match.get(key.name) for key in self.keys], entry.priority)
        if self.profile is None:
            return match + self._named_call(entry)
        calls = [word for member in entry.members for word in self._named_call(member) * member.weight]
        return [*match, len(calls) // self.call_words, *calls]

    def initial_records(self) -> Iterator[list[int]]:
        """Those of the entries that the program itself lists."""
        for entry in self.node.get("entries", []):
            # In BMv2's own numbering the lowest priority wins.
            priority = _TOP_PRIORITY - entry["priority"] if self.by_priority else 0
            call = entry["action_entry"]
            action = next(action for action in self.actions if action["id"] == call["action_id"])
            match = self._match([_listed_match(node) for node in entry["match_key"]], priority)
            yield match + self._call(action, (int(value, 16) for value in call["action_data"]))

    def _match(self, matches: Sequence[Match | None], rank: int) -> list[int]:
        tests: list[int] = []
        for key, given in zip(self.keys, matches, strict=True):
            ones = (1 << key.bits) - 1
            match given:
                case Lpm(value, length):
                    mask = key.mask & ~(ones >> length)
                    low = high = value & mask
                    rank = rank if self.by_priority else length
                case Ternary(value, mask):
                    mask &= key.mask
                    low = high = value & mask
                case Range(low, high):
                    mask = ones
                case int(value):
                    mask = key.mask
                    low = high = value & mask
                case _:
                    mask = low = high = 0
            for test in zip(*(to_words(number, key.bits) for number in (mask, low, high)), strict=True):
                tests += test
        return [rank, *tests]

    def _named_call(self, call: Entry | Member) -> list[int]:
        action = next(action for action in self.actions if action["name"] == call.action)
        return self._call(action, (call.params[parameter["name"]] for parameter in action["runtime_data"]))

    def _call(self, action: Node, arguments: Iterable[int]) -> list[int]:
        words = [action["id"], *action_data(action, arguments)]
        return words + [0] * (self.call_words - len(words))


def action_data(action: Node, arguments: Iterable[int]) -> list[int]:
    pairs = zip(action["runtime_data"], arguments, strict=True)
    return [word for parameter, value in pairs for word in to_words(value, parameter["bitwidth"])]


def keyed_tables(program: Program) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    for pipeline in program.document["pipelines"]:
        profiles = {profile["name"]: profile for profile in pipeline["action_profiles"]}
        for node in pipeline["tables"]:
            for attribute, what in (
                ("with_counters", "direct counter"),
                ("direct_meters", "direct meter"),
                ("support_timeout", "idle timeout"),
            ):
                if node.get(attribute):
                    refuse(f"the {what} of table {node['name']}", node)
            profile = profiles.get(node.get("action_profile"))
            if profile and (node.get("entries") or not node["key"]):
                refuse(
                    f"table {node['name']}, which has an action profile and listed entries or no key", node
                )
            if node["key"]:
                tables[node["name"]] = Table(program, node, len(tables), profile)
    return tables


def _listed_match(node: Node) -> Match:
    match node["match_type"]:
        case "lpm":
            return Lpm(int(node["key"], 16), node["prefix_length"])
        case "ternary":
            return Ternary(int(node["key"], 16), int(node["mask"], 16))
        case "range":
            return Range(int(node["start"], 16), int(node["end"], 16))
    return int(node["key"], 16)


def _key(program: Program, key: Node, table: Node) -> Key:
    name = key.get("name") or ".".join(key["target"])
    if key["match_type"] not in ("exact", "lpm", "ternary", "range"):
        refuse(f"the match kind '{key['match_type']}' of key {name}", table)
    code, bits = program.field(key["target"])
    if key["match_type"] == "range" and bits > 64:
        refuse(f"{name}, a range key of more than 64 bits", table)
    if key.get("mask") is None:
        return Key(name, code, bits, (1 << bits) - 1)
    mask = int(key["mask"], 16)
    return Key(name, f"({code} & {constant(mask).code})", bits, mask)
