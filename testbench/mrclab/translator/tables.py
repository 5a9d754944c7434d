"""How a table's keys and action data lie in 64-bit words, for the generated code and for entries alike."""

from collections.abc import Iterable
from dataclasses import dataclass

from mrc_host.fabric import Entry, Lpm, Range, Ternary
from mrclab.translator.program import Node, Program, refuse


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


class Table:
    """A table with a key. Those without one are p4c's way to call an action, and need no storage."""

    def __init__(self, program: Program, node: Node, index: int) -> None:
        self.node = node
        self.index = index
        """In the C++ `Pipeline::tables`."""
        self.actions = [program.actions[action_id] for action_id in node["action_ids"]]
        self.keys = [_key(program, key, node) for key in node["key"]]
        self.key_words = sum(word_count(key.bits) for key in self.keys)
        self.row_words = 1 + max(
            sum(word_count(parameter["bitwidth"]) for parameter in action["runtime_data"])
            for action in self.actions
        )
        self.by_priority = node["match_type"] in ("ternary", "range")

    def row(self, action: Node, arguments: Iterable[int]) -> list[int]:
        """What a lookup returns: the action's id, then its data."""
        words = [action["id"], *action_data(action, arguments)]
        return words + [0] * (self.row_words - len(words))

    def encode(self, entry: Entry) -> list[int]:
        """The record that `Table::insert` in cpp/tables.h takes, for an entry that P4Info has passed."""
        rank = entry.priority
        tests: list[int] = []
        for key in self.keys:
            ones = (1 << key.bits) - 1
            match entry.match.get(key.name):
                case Lpm(value, length):
                    mask, low, high = ones & ~(ones >> length), value, value
                    rank = rank if self.by_priority else length
                case Ternary(value, mask):
                    low = high = value
                case Range(low, high):
                    mask = ones
                case int(value):
                    mask, low, high = ones, value, value
                case _:
                    mask = low = high = 0
            for test in zip(*(to_words(number, key.bits) for number in (mask, low, high)), strict=True):
                tests += test
        action = next(action for action in self.actions if action["name"] == entry.action)
        return [rank, *tests, *self.row(action, (entry.params[p["name"]] for p in action["runtime_data"]))]


def action_data(action: Node, arguments: Iterable[int]) -> list[int]:
    pairs = zip(action["runtime_data"], arguments, strict=True)
    return [word for parameter, value in pairs for word in to_words(value, parameter["bitwidth"])]


def keyed_tables(program: Program) -> dict[str, Table]:
    nodes = [node for pipeline in program.document["pipelines"] for node in pipeline["tables"]]
    for node in nodes:
        if node["type"] != "simple":
            refuse(f"the action profile or selector of table {node['name']}", node)
        for attribute, what in (
            ("entries", "constant entries"),
            ("with_counters", "direct counter"),
            ("direct_meters", "direct meter"),
            ("support_timeout", "idle timeout"),
        ):
            if node.get(attribute):
                refuse(f"the {what} of table {node['name']}", node)
    keyed = [node for node in nodes if node["key"]]
    return {node["name"]: Table(program, node, index) for index, node in enumerate(keyed)}


def _key(program: Program, key: Node, table: Node) -> Key:
    name = key.get("name") or ".".join(key["target"])
    if key["match_type"] not in ("exact", "lpm", "ternary", "range"):
        refuse(f"the match kind '{key['match_type']}' of key {name}", table)
    if key.get("mask") is not None:
        refuse(f"the mask or slice in key {name}", table)
    code, bits = program.field(key["target"])
    if key["match_type"] == "range" and bits > 64:
        refuse(f"{name}, a range key of more than 64 bits", table)
    return Key(name, code, bits)
