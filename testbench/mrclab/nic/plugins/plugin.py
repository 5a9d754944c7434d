"""What a plug-in is to the lab, in whichever language it was written."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any

from amaranth import ClockSignal, Instance, Module, ResetSignal, Signal
from amaranth.lib.wiring import In

from mrc_rtl.plugins.congestion import CongestionAdapter
from mrc_rtl.plugins.interfaces import CONGESTION, SELECTOR, Ports
from mrc_rtl.plugins.selector import SelectorAdapter
from mrclab.errors import InputError
from mrclab.scenario.invalid import nearest
from mrclab.scenario.schema.plugins import Location, Value

INTERFACES = {"selector": SELECTOR, "congestion": CONGESTION}
ADAPTERS: dict[str, Callable[..., Any]] = {"selector": SelectorAdapter, "congestion": CongestionAdapter}
SIZES = ("qps", "ports", "evs")
"""Those of `NicConfig` that a plug-in is given if it has a parameter of that name."""


class Plugin(ABC):
    """In a build it is a Verilog module, so that the NIC is elaborated without running its author's code."""

    ports: Ports
    source_hash: str
    """SHA-256 of its file, with those that it imports or includes."""
    digest: str
    module: str
    module_parameters: Mapping[str, int]

    def __init__(self, kind: str, location: Location) -> None:
        self.kind = kind
        self.location = location

    @abstractmethod
    def verilog(self) -> str: ...

    @abstractmethod
    def sources(self) -> dict[str, bytes]:
        """Files from which it can be loaded elsewhere, by their paths from its directory."""

    @abstractmethod
    def simulate(self, m: Module, wires: Mapping[str, Signal]) -> list[Any]:
        """Like `place`, for Amaranth's simulator, with the clock itself among the wires. Returns the
        processes that the simulator must run.
        """

    def adapter(self, *tables: Any) -> Any:
        return ADAPTERS[self.kind](*tables, self)

    def place(self, m: Module, wires: Mapping[str, Signal]) -> None:
        signals = {**wires, "clk": ClockSignal(), "rst": ResetSignal()}
        arguments: list[Any] = [("p", name, value) for name, value in self.module_parameters.items()]
        arguments += [
            ("i" if port.flow is In else "o", name, signals[name]) for name, port in self.ports.items()
        ]
        m.submodules.plugin = Instance(self.module, *arguments)

    def _check_ports(self) -> None:
        if mistakes := list(INTERFACES[self.kind].mistakes(self.ports)):
            raise InputError("\n  ".join([f"the ports of {self.location} are wrong:", *mistakes]))

    def _check_parameters(
        self, given: Mapping[str, Value], known: Collection[str] | None, sizes: Collection[str]
    ) -> None:
        """With None for `known`, it takes any."""
        for name in given:
            if name in sizes:
                raise InputError(f"the parameter '{name}' is the NIC's own size: set nic.{name.lower()}")
            if known is not None and name not in known:
                free = [each for each in known if each not in sizes]
                hint = nearest(name, free) if free else "it has none"
                raise InputError(f"{self.location} has no parameter '{name}'; {hint}")
