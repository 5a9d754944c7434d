"""All that mrclab takes from Amaranth's private API. A new release of Amaranth may change any of it."""

from importlib import import_module
from typing import Any

from amaranth import Fragment

# The stubs lack these.
_ir: Any = import_module("amaranth.hdl._ir")
_ast: Any = import_module("amaranth.hdl._ast")
_rtlil: Any = import_module("amaranth.back.rtlil")
_verilog: Any = import_module("amaranth.back.verilog")

nir: Any = import_module("amaranth.hdl._nir")
"""The classes of a netlist's cells."""


def netlist_of(design: Any, ports: Any) -> Any:
    """Without the ports of submodules, on which `build_netlist` spends most of its time."""
    netlist = nir.Netlist()
    _ir._emit_netlist(netlist, Fragment.get(design, None).prepare(ports=ports, hierarchy=("top",)))
    netlist.resolve_all_nets()
    return netlist


class _EmptyRams(_rtlil.ModuleEmitter):
    def emit_memory(self, *_: object) -> None:
        """Amaranth gives every RAM initial contents, and has no way to say that there are none."""


def rtlil_with_empty_rams(design: Any, name: str, ports: Any) -> str:
    netlist = _ir.build_netlist(Fragment.get(design, None), ports=ports, name=name)
    text, names, modules = (
        _rtlil.Design(emit_src=False),
        _ast.SignalDict(),
        _rtlil.EmptyModuleChecker(netlist),
    )
    for index, module in enumerate(netlist.modules):
        if not modules.is_empty(index):
            written = text.module(".".join(module.name))
            if index == 0:
                written.attribute("top", 1)
            _EmptyRams(written, netlist, module, names, modules).emit()
    return str(text)


def verilog_of_rtlil(text: str) -> str:
    return _verilog._convert_rtlil_text(text, strip_internal_attrs=True, write_verilog_opts=["-sv"])
