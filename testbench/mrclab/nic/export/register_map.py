"""All that `mrc_rtl.layouts` defines for the host, as plain data. Nothing here names a register or field."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from amaranth.lib import data

from mrc_rtl.layouts import queues, registers, wire
from mrclab.nic.export.remarks import Remarks

_MODULES = (registers, queues)


class Constant(NamedTuple):
    name: str
    value: int
    remark: str


class Field(NamedTuple):
    name: str
    """As `Codec` has it: a nested field's path, joined with underscores."""
    offset: int
    width: int
    remark: str
    enumeration: str | None


class Enumeration(NamedTuple):
    name: str
    remark: str
    members: list[Constant]


class Structure(NamedTuple):
    name: str
    remark: str
    words: int
    fields: list[Field]


@dataclass
class RegisterMap:
    remarks: list[str] = field(default_factory=list)
    constants: list[Constant] = field(default_factory=list)
    enumerations: dict[str, Enumeration] = field(default_factory=dict)
    structures: list[Structure] = field(default_factory=list)
    arguments: dict[str, str] = field(default_factory=dict)
    """The structure of each command that has arguments."""


def register_map() -> RegisterMap:
    return _Reader().map


class _Reader:
    def __init__(self) -> None:
        self.map = RegisterMap([inspect.getdoc(module) or "" for module in _MODULES])
        self._remarks = {module.__name__: Remarks(module) for module in (*_MODULES, wire)}
        self._named: list[tuple[str, data.StructLayout, Remarks]] = []
        for module in _MODULES:
            remarks = self._remarks[module.__name__]
            for name, remark in remarks.names.items():
                value = getattr(module, name)
                if name.startswith("_"):
                    continue
                if isinstance(value, int):
                    self.map.constants.append(Constant(name, int(value), remark))
                elif isinstance(value, data.StructLayout):
                    self._named.append((name, value, remarks))
                elif _is_enumeration(value):
                    self._add_enumeration(value)
        for name, layout, remarks in self._named:
            self._add_structure(name, layout, remarks.names[name])
        for command, layout in registers.ARGUMENTS.items():
            own = next((name for name, each, _ in self._named if each is layout), None)
            self.map.arguments[command.name] = own or command.name
            if own is None:
                self._add_structure(command.name, layout, "")

    def _add_enumeration(self, kind: type[Enum]) -> None:
        name, remarks = kind.__name__, self._remarks[kind.__module__]
        members = [Constant(each.name, each.value, remarks.members[name, each.name]) for each in kind]
        self.map.enumerations[name] = Enumeration(name, remarks.names[name], members)

    def _add_structure(self, name: str, layout: data.StructLayout, remark: str) -> None:
        self.map.structures.append(Structure(name, remark, registers.words(layout), [*self._fields(layout)]))

    def _fields(self, layout: Any, prefix: str = "", base: int = 0) -> Iterator[Field]:
        for name, member in layout:
            shape, offset = member.shape, base + member.offset
            if isinstance(shape, data.Layout):
                yield from self._fields(shape, f"{prefix}{name}_", offset)
                continue
            kind = shape if _is_enumeration(shape) else None
            if kind:
                self._add_enumeration(kind)  # it may be one of the wire's
            remark = self._field_remark(layout, name)
            yield Field(f"{prefix}{name}", offset, member.width, remark, kind.__name__ if kind else None)

    def _field_remark(self, layout: Any, member: str) -> str:
        """From the structure itself, or from one whose members it has all taken over."""
        for name, each, remarks in sorted(self._named, key=lambda named: named[1] is not layout):
            taken_over = (
                isinstance(layout, data.StructLayout) and each.members.keys() <= layout.members.keys()
            )
            if taken_over and (name, member) in remarks.members:
                return remarks.members[name, member]
        return ""


def _is_enumeration(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Enum)
