"""The register map as a page of Markdown."""

from collections.abc import Iterable, Sequence

from mrc_rtl.layouts.registers import Command, Register
from mrclab.nic.export.register_map import Enumeration, Field, RegisterMap, Structure


def page(described: RegisterMap, banner: str) -> str:
    enumerations = dict(described.enumerations)
    registers, commands = enumerations.pop(Register.__name__), enumerations.pop(Command.__name__)
    offsets = ((f"`{each.value:#05x}`", f"`{each.name}`", each.remark) for each in registers.members)
    codes = (
        (each.value, f"`{each.name}`", _link(described.arguments.get(each.name)), each.remark)
        for each in commands.members
    )
    constants = (
        (f"`{each.name}`", f"`{each.value:#x}`" if each.value >= 1 << 12 else each.value, each.remark)
        for each in described.constants
    )
    parts = [
        *("# The registers of mrc_nic", banner, *described.remarks),
        *("## Registers", registers.remark, _table(("Offset", "Register", "Notes"), offsets)),
        *("## Commands", commands.remark, _table(("Code", "Command", "Arguments", "Notes"), codes)),
        *("## Structures", "Bit 0 is the lowest of the first word, and a field may span words."),
        *(part for each in described.structures for part in _structure(each)),
        "## Enumerations",
        *(part for each in enumerations.values() for part in _enumeration(each)),
        *("## Constants", _table(("Name", "Value", "Notes"), constants)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _structure(structure: Structure) -> list[str]:
    size = f"{structure.words} {'word' if structure.words == 1 else 'words'}. {structure.remark}"
    rows = (
        (_bits(each), f"`{each.name}`", f"{_link(each.enumeration)} {each.remark}".strip())
        for each in structure.fields
    )
    return [f"### {structure.name}", size.strip(), _table(("Bits", "Field", "Notes"), rows)]


def _enumeration(kind: Enumeration) -> list[str]:
    rows = ((each.value, f"`{each.name}`", each.remark) for each in kind.members)
    return [f"### {kind.name}", kind.remark, _table(("Value", "Name", "Notes"), rows)]


def _bits(field: Field) -> str:
    return f"{field.offset + field.width - 1}:{field.offset}" if field.width > 1 else str(field.offset)


def _link(name: str | None) -> str:
    return f"[{name}](#{name.lower()})" if name else ""


def _table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(titles), "|---" * len(titles) + "|", *map(line, rows)])
