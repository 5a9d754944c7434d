"""A compiled program's headers and fields, and the C++ names that the other parts know them by."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from mrclab.errors import InputError
from mrclab.translator.formats import check_format, well_formed

Node = dict[str, Any]
"""An object of BMv2's JSON."""

MAX_BITS = 128
"""The widest C++ integer."""


class UnsupportedError(Exception):
    """Names a construct that is not covered. Whoever knows its source line passes it to `refuse`."""


def refuse(what: object, *nodes: Node) -> NoReturn:
    """Raise InputError, with the source line of the first of `nodes` that has one."""
    source = next((node["source_info"] for node in nodes if node.get("source_info")), None)
    where = f"{source['filename']}:{source['line']}: " if source else ""
    raise InputError(f"{where}the embedded switch does not cover {what}") from None


def identifier(node: Node) -> str:
    """A C++ name for a named object. P4's names repeat and hold dots, so its id is added."""
    return f"{_plain(node['name'])}_{node['id']}"


def integer_type(bits: int) -> str:
    return next(f"u{size}" for size in (8, 16, 32, 64, 128) if bits <= size)


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


@dataclass(frozen=True)
class Field:
    member: str
    """Its name in the C++ struct of the header."""
    bits: int


@dataclass(frozen=True)
class Header:
    """An instance of a header or of metadata."""

    member: str
    """How the C++ `State` reaches it."""
    fields: dict[str, Field]
    type_node: Node
    is_metadata: bool

    @property
    def present(self) -> str:
        """The C++ for whether BMv2 holds it valid."""
        return "true" if self.is_metadata else f"s.{self.member}.valid"

    @property
    def bytes(self) -> int:
        return sum(field.bits for field in self.fields.values()) // 8

    def field(self, name: str) -> tuple[str, int]:
        """A field as a C++ lvalue in `State s`, and its width."""
        if name == "$valid$":
            return f"s.{self.member}.valid", 1
        return f"s.{self.member}.{self.fields[name].member}", self.fields[name].bits


@dataclass(frozen=True)
class Stack:
    member: str
    headers: tuple[Header, ...]

    def element(self, accessor: str) -> Header:
        """The header that a method of the C++ `Stack` chooses at run time."""
        return replace(self.headers[0], member=f"{self.member}.{accessor}")


class Program:
    @well_formed()
    def __init__(self, document: Node) -> None:
        """Raises InputError for another format or architecture."""
        check_format(document)
        self.document = document
        self.actions = {action["id"]: action for action in document["actions"]}
        self.errors: dict[str, int] = dict(document["errors"])
        types = {node["name"]: node for node in document["header_types"]}
        self.headers = {
            node["name"]: _header(document, node, types[node["header_type"]]) for node in document["headers"]
        }
        self.stacks = {node["name"]: self._stack(node) for node in document["header_stacks"]}

    def _stack(self, node: Node) -> Stack:
        """The JSON lists its elements as headers of their own. They move into it."""
        names = {header["id"]: header["name"] for header in self.document["headers"]}
        elements = [names[number] for number in node["header_ids"]]
        member = f"stack_{identifier(node)}"
        for index, name in enumerate(elements):
            self.headers[name] = replace(self.headers[name], member=f"{member}.headers[{index}]")
        return Stack(member, tuple(self.headers[name] for name in elements))

    def field(self, reference: list[str]) -> tuple[str, int]:
        return self.headers[reference[0]].field(reference[1])

    def named(self, section: str, name: str) -> Node:
        return next(node for node in self.document[section] if node["name"] == name)

    def position(self, section: str, name: str) -> int:
        """The index of a counter or register array, which is also its index in the C++."""
        return [node["name"] for node in self.document[section]].index(name)


def _header(document: Node, instance: Node, type_node: Node) -> Header:
    # cpp/v1model.h uses the standard metadata by its own names.
    standard = instance["name"] == "standard_metadata"
    fields = {}
    for position, (name, bits, *signed) in enumerate(type_node["fields"]):
        label = f"{instance['name']}.{name}"
        what = None
        if bits == "*":
            what = f"the variable-length field {label}"
        elif bits > MAX_BITS:
            what = f"{label}, a field of more than {MAX_BITS} bits"
        elif any(signed):
            what = f"the signed field {label}"
        if what:
            # p4c gathers metadata and variables in a type of its own, which has no line.
            refuse(what, type_node, *_users(document, [instance["name"], name]))
        fields[name] = Field(name if standard else f"{_plain(name)}_{position}", bits)
    return Header("standard" if standard else identifier(instance), fields, type_node, instance["metadata"])


def _users(tree: object, field: list[str], within: Node | None = None) -> Iterator[Node]:
    """For each mention of the field, the innermost node around it that has a source line."""
    if tree == field and within:
        yield within
    elif isinstance(tree, dict):
        for branch in tree.values():
            yield from _users(branch, field, tree if tree.get("source_info") else within)
    elif isinstance(tree, list):
        for branch in tree:
            yield from _users(branch, field, within)


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)
