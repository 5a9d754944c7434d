"""A plug-in that is an Amaranth component."""

import hashlib
import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from amaranth import ClockDomain, Fragment, Module, Shape, Signal
from amaranth import Value as HdlValue
from amaranth.back import rtlil  # type: ignore[attr-defined]  # the stubs lack it
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from mrc_rtl.amaranth_private import verilog_of_rtlil
from mrc_rtl.config import NicConfig
from mrclab.errors import InputError
from mrclab.nic.plugins.importing import UserCode
from mrclab.nic.plugins.plugin import SIZES, Plugin
from mrclab.scenario.invalid import nearest
from mrclab.scenario.schema.plugins import Location, Value


class AmaranthPlugin(Plugin):
    """It is written as Verilog apart from the NIC, which unlike it keeps no RAM's initial contents."""

    def __init__(
        self, kind: str, location: Location, parameters: Mapping[str, Value], config: NicConfig
    ) -> None:
        super().__init__(kind, location)
        self.module, self.module_parameters = f"mrc_{kind}_plugin", {}
        self._parameters, self._config = parameters, config
        self._code = UserCode(location.file)
        self._netlist = self._elaborated()
        used, defined = (
            set(re.findall(rf"(?m)^ *{word} \\(\S+)", self._netlist)) for word in ("cell", "module")
        )
        if missing := sorted(used - defined):
            raise InputError(f"{location} has an Instance of '{missing[0]}', but it must be all in Amaranth")
        # The netlist also tells of what the source does not: a data file, or an installed library.
        self.digest = hashlib.sha256(self._netlist.encode()).hexdigest()
        self.source_hash = self._code.source_hash

    def verilog(self) -> str:
        # Not from the source again, which may have been edited since the digest was taken.
        return verilog_of_rtlil(self._netlist)

    def sources(self) -> dict[str, bytes]:
        return self._code.sources

    def simulate(self, m: Module, wires: Mapping[str, Signal]) -> list[Any]:
        with self._made() as (fragment, own):
            self._join(m, fragment, own, wires)
        return []

    def _elaborated(self) -> str:
        def refuse(domain: str) -> None:
            raise InputError(f"{self.location} uses the clock domain '{domain}', but the NIC has only 'sync'")

        with self._made() as (fragment, own):
            m = Module()
            domain: Any = ClockDomain("sync")
            m.domains.sync = domain
            wires = {name: Signal(len(value), name=name) for name, value in own.items()}
            self._join(m, fragment, own, wires)
            ports = [
                (name, wire, None) for name, wire in (wires | {"clk": domain.clk, "rst": domain.rst}).items()
            ]
            return rtlil.convert(m, name=self.module, ports=ports, emit_src=False, missing_domain=refuse)

    def _join(
        self, m: Module, fragment: Any, own: Mapping[str, HdlValue], wires: Mapping[str, Signal]
    ) -> None:
        m.submodules.plugin = fragment
        for name, value in own.items():
            m.d.comb += value.eq(wires[name]) if self.ports[name].flow is In else wires[name].eq(value)

    @contextmanager
    def _made(self) -> Iterator[tuple[Any, dict[str, HdlValue]]]:
        """A new one, elaborated, and its ports by their flat names."""
        with self._code.running() as module:
            block = self._construct(vars(module))
            flat = [
                ("_".join(map(str, path)), member, value)
                for path, member, value in block.signature.flatten(block)
            ]
            self.ports = {"clk": In(1), "rst": In(1)} | {
                name: (In if member.flow is In else Out)(Shape.cast(member.shape).width)
                for name, member, _ in flat
            }
            self._check_ports()
            yield Fragment.get(block, None), {name: HdlValue.cast(value) for name, _, value in flat}

    def _construct(self, names: Mapping[str, Any]) -> wiring.Component:
        file, name = self.location
        if name not in names:
            own = [
                key
                for key, each in names.items()
                if inspect.isclass(each) and each.__module__ == names["__name__"]
            ]
            raise InputError(
                f"{file} has no class '{name}'; {nearest(name, own) if own else 'it defines none'}"
            )
        made = names[name]
        if not (inspect.isclass(made) and issubclass(made, wiring.Component)):
            raise InputError(
                f"{self.location} must be a subclass of a base in mrc_rtl.plugins, or of Component"
            )
        accepted = inspect.signature(made).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in accepted.values())
        self._check_parameters(self._parameters, None if takes_any else accepted, SIZES)
        sizes = {size: getattr(self._config, size) for size in SIZES if size in accepted}
        block = names[name](**self._parameters, **sizes)
        if not hasattr(block, "signature"):
            raise InputError(f"the __init__ of {self.location} must call super().__init__()")
        return block
