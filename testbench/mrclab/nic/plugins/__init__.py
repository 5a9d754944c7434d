"""Loads someone's path selector or congestion controller, for a build or for a bench (docs/plugins.md)."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from mrc_rtl.config import NicConfig
from mrclab.build.cache import OnBuild
from mrclab.build.design import NicDesign
from mrclab.errors import InputError
from mrclab.scenario.nic import nic_config
from mrclab.scenario.schema.nic import Nic
from mrclab.scenario.schema.plugins import Location, Value

if TYPE_CHECKING:
    from mrclab.nic.plugins.plugin import Plugin

KINDS = ("selector", "congestion")
"""Their keys under `nic`."""


def design_of(nic: Nic, on_build: OnBuild | None = None, where: Callable[[str], str] = str) -> NicDesign:
    """The NIC of a completed `nic` section. This runs the code of its plug-ins. `where` locates a key."""
    config, plugins = nic_config(nic), {}
    for kind in KINDS:
        if location := getattr(nic, kind):
            try:
                plugins[kind] = load(
                    kind, location, dict(getattr(nic, f"{kind}_parameters")), config, on_build
                )
            except InputError as error:
                raise InputError(f"{where(f'nic.{kind}')}: {error}") from None
    _check_module_names(each for each in plugins.values() if each.location.file.suffix != ".py")
    return NicDesign(config, plugins)


def _check_module_names(in_verilog: Iterable["Plugin"]) -> None:
    """Of two modules with one name, Verilator would silently take the first for both."""
    known: dict[str, tuple[str, Location]] = {}
    for plugin in in_verilog:
        for module in re.finditer(r"\bmodule\s+(\w+).*?\bendmodule\b", plugin.verilog(), re.DOTALL):
            text, owner = known.setdefault(module[1], (module[0], plugin.location))
            if text != module[0]:
                raise InputError(
                    f"{owner} and {plugin.location} have different modules named '{module[1]}': rename one"
                )


def load(
    kind: str,
    location: Location,
    parameters: Mapping[str, Value],
    config: NicConfig,
    on_build: OnBuild | None = None,
) -> "Plugin":
    # A run without plug-ins does not pay for these imports.
    from mrclab.nic.plugins.in_amaranth import AmaranthPlugin
    from mrclab.nic.plugins.in_verilog import VerilogPlugin

    try:
        location.file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {location.file}: {error.strerror}") from None
    if location.file.suffix == ".py":
        return AmaranthPlugin(kind, location, parameters, config)
    return VerilogPlugin(kind, location, parameters, config, on_build)
