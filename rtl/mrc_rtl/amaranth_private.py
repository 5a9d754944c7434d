"""All that mrclab takes from Amaranth's private API. A new release of Amaranth may change any of it."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple

from amaranth import ClockDomain, Fragment

# The stubs lack these.
_ir: Any = import_module("amaranth.hdl._ir")
_mem: Any = import_module("amaranth.hdl._mem")
_verilog: Any = import_module("amaranth.back.verilog")

nir: Any = import_module("amaranth.hdl._nir")
"""The classes of a netlist's cells."""
syntax: Any = import_module("amaranth.hdl._ast")
"""The classes of values and statements."""


def netlist_of(design: Any, ports: Any) -> Any:
    """Without the ports of submodules, on which `build_netlist` spends most of its time."""
    netlist = nir.Netlist()
    _ir._emit_netlist(netlist, Fragment.get(design, None).prepare(ports=ports, hierarchy=("top",)))
    netlist.resolve_all_nets()
    return netlist


def elaborated(design: Any) -> tuple[Any, list[Any]]:
    """Its fragment, in which every part knows its clock domains; and the domains that come from outside."""
    fragment: Any = Fragment.get(design, None)
    return fragment, sorted(fragment._propagate_domains(ClockDomain), key=lambda domain: domain.name)


def refuse_loops(fragment: Any) -> None:
    """Raises if a bit of a fragment from `elaborated` depends on itself with no register between."""
    netlist = nir.Netlist()
    _ir._emit_netlist(netlist, fragment.prepare(propagate_domains=False))
    netlist.check_comb_cycles()


def is_only_a_check(fragment: Any) -> bool:
    return isinstance(fragment, _ir.RequirePosedge)


class RamPort(NamedTuple):
    domain: str
    addr: Any
    data: Any
    en: Any
    transparent_for: tuple[int, ...] = ()


class Ram(NamedTuple):
    width: int
    depth: int
    attributes: dict[str, Any]
    writes: list[RamPort]
    reads: list[RamPort]


def ram_of(fragment: Any) -> Ram | None:
    if not isinstance(fragment, _mem.MemoryInstance):
        return None
    return Ram(
        syntax.Shape.cast(fragment._data.shape).width,
        fragment._data.depth,
        dict(fragment._attrs),
        [RamPort(p._domain, p._addr, p._data, p._en) for p in fragment._write_ports],
        [RamPort(p._domain, p._addr, p._data, p._en, p._transparent_for) for p in fragment._read_ports],
    )


class Field(NamedTuple):
    path: tuple[str, ...]
    low: int
    width: int
    labels: dict[int, str]
    """The names of an enumeration's values."""


def fields_of(signal: Any) -> list[Field]:
    """Those of a structure, with nested ones flattened. Any other signal, and a union, is one field."""
    return list(_fields(signal._format, (), 0, len(signal)))


def _fields(form: Any, path: tuple[str, ...], low: int, width: int) -> Iterator[Field]:
    if isinstance(form, syntax.Format.Struct):
        values = {name: _formatted(each) for name, each in form._fields.items()}
        if sum(map(len, values.values())) == width:
            for name, value in values.items():
                yield from _fields(form._fields[name], (*path, name), low, len(value))
                low += len(value)
            return
    labels = {}
    if isinstance(form, syntax.Format.Enum):
        labels = {value: f"{form._name or ''}_{name}" for value, name in form._variants.items()}
    yield Field(path, low, width, labels)


def _formatted(form: Any) -> Any:
    if isinstance(form, syntax.Format):
        return syntax.Cat(chunk[0] for chunk in form._chunks if not isinstance(chunk, str))
    return form._value


def chunks_of(message: Any) -> list[str | tuple[Any, str]]:
    """A `Format` as its pieces of text, and its values with their specifiers."""
    return list(message._chunks)


def verilog_of_rtlil(text: str) -> str:
    return _verilog._convert_rtlil_text(text, strip_internal_attrs=True, write_verilog_opts=["-sv"])
