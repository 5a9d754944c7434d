"""Entries as P4Runtime's messages, and back. Section numbers are those of the P4Runtime specification."""

from collections.abc import Iterable, Mapping
from typing import Any

from p4.v1 import p4runtime_pb2 as pb

from mrc_host.fabric.p4info import Entry, Lpm, Match, Member, Range, Ternary

Message = Any
"""The generated classes have no static type."""
Node = Mapping[str, Any]


class _Catalogue:
    """P4Info's objects of one kind, by name or by id."""

    def __init__(self, kind: str, nodes: Iterable[Node]) -> None:
        self._kind = kind
        self.nodes = [{**node, **node.get("preamble", {})} for node in nodes]
        self._index = {node[key]: node for node in self.nodes for key in ("id", "name")}

    def __getitem__(self, key: str | int) -> Node:
        if key not in self._index:
            raise ValueError(f"there is no {self._kind} {key!r}")
        return self._index[key]


class Codec:
    """For one program, from its P4Info in JSON form. What that does not know raises ValueError."""

    def __init__(self, p4info: Node) -> None:
        self.tables = _Catalogue("table", p4info.get("tables", []))
        self.counters = _Catalogue("counter", p4info.get("counters", []))
        self._actions = _Catalogue("action", p4info.get("actions", []))

    def encode(self, entry: Entry) -> Message:
        table = self.tables[entry.table]
        message = pb.TableEntry(table_id=table["id"], priority=entry.priority)
        keys = _keys(table)
        for name, match in entry.match.items():
            if field := _encode_match(keys[name], match):
                message.match.add(field_id=keys[name]["id"], **field)
        for member in entry.members:
            action_set = message.action.action_profile_action_set
            action_set.action_profile_actions.add(action=self._encode_action(member), weight=member.weight)
        if entry.action:
            message.action.action.CopyFrom(self._encode_action(entry))
        return message

    def decode(self, message: Message) -> Entry:
        """A message that only names an entry, as in a read or a deletion, gives one without an action."""
        table = self.tables[message.table_id]
        keys = _keys(table)
        match = {
            keys[each.field_id]["name"]: _decode_match(keys[each.field_id], each) for each in message.match
        }
        if len(match) < len(message.match):
            raise ValueError("a key is given twice")
        given = message.action.HasField("action")
        action, params = self._decode_action(message.action.action) if given else ("", {})
        members = tuple(
            Member(*self._decode_action(each.action), each.weight)
            for each in message.action.action_profile_action_set.action_profile_actions
        )
        return Entry(table["name"], match, action, params, message.priority, members)

    def _encode_action(self, call: Entry | Member) -> Message:
        action = self._actions[call.action]
        params = _params(action)
        values = [{"param_id": params[name]["id"], "value": _octets(v)} for name, v in call.params.items()]
        return pb.Action(action_id=action["id"], params=values)

    def _decode_action(self, message: Message) -> tuple[str, dict[str, int]]:
        action = self._actions[message.action_id]
        params = _params(action)
        return action["name"], {params[each.param_id]["name"]: _number(each.value) for each in message.params}


def _keys(table: Node) -> _Catalogue:
    return _Catalogue(f"key of {table['name']}", table.get("matchFields", []))


def _params(action: Node) -> _Catalogue:
    return _Catalogue(f"parameter of {action['name']}", action.get("params", []))


def _encode_match(key: Node, match: Match) -> dict[str, Any] | None:
    """None for a match that takes anything, which must be left out (9.1.1)."""
    match match:
        case Lpm(value, length):
            return {"lpm": {"value": _octets(value), "prefix_len": length}} if length else None
        case Ternary(value, mask):
            return {"ternary": {"value": _octets(value), "mask": _octets(mask)}} if mask else None
        case Range(low, high):
            whole = (low, high) == (0, (1 << key["bitwidth"]) - 1)
            return None if whole else {"range": {"low": _octets(low), "high": _octets(high)}}
        case _:
            return {key["matchType"].lower(): {"value": _octets(match)}}


def _decode_match(key: Node, field: Message) -> Match:
    kind = key["matchType"].lower()
    if field.WhichOneof("field_match_type") != kind:
        raise ValueError(f"{key['name']} is matched as {kind}")
    given = getattr(field, kind)
    decoded: Match
    match kind:
        case "lpm":
            decoded = Lpm(_number(given.value), given.prefix_len)
        case "ternary":
            decoded = Ternary(_number(given.value), _number(given.mask))
        case "range":
            decoded = Range(_number(given.low), _number(given.high))
        case _:
            decoded = _number(given.value)
    if _encode_match(key, decoded) is None:
        raise ValueError(f"a match of {key['name']} that takes anything must be left out")
    return decoded


def _octets(value: int) -> bytes:
    """The canonical form is the shortest, of at least one byte (8.3)."""
    return value.to_bytes(max(1, (value.bit_length() + 7) // 8))


def _number(octets: bytes) -> int:
    if not octets:
        raise ValueError("a value has no bytes")
    return int.from_bytes(octets)
