"""What both adapters do for a plug-in."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

from amaranth import Module, Signal, Value

from ..lib.block import Block
from ..lib.random import random_bits
from ..lib.table import Reader, Table
from ..tables import HostTables
from .interfaces import Interface, Ports, state_bits


class Design(Protocol):
    """A plug-in whose ports have been checked."""

    @property
    def ports(self) -> Ports: ...

    def place(self, m: Module, wires: Mapping[str, Signal]) -> None:
        """Add it to `m`, in the domain `sync`, with each port but `clk` and `rst` on the wire of its name."""


class Socket(Block):
    """Holds a plug-in, and its state for each peer context. `socket[name]` is the wire of a port, even
    of one that the plug-in has left out.

    The plug-in sees one request at a time, and its owner is busy for as long. So a plug-in that works only
    on requests cannot upset idle skipping, and none has a hazard on its state.
    """

    def __init__(self, host: HostTables, interface: Interface, design: Design) -> None:
        super().__init__({})
        bits = state_bits(design.ports)
        self._design = design
        self._seed = host.endpoint.seed
        self._wires = {name: Signal(port.shape, name=name) for name, port in interface.ports(bits).items()}
        self._states = Table("plugin_state", max(1, bits), host.config.peer_contexts, collisions=False)
        self._state = Reader(self._states)
        self._taken = Signal(name="taken")

    def __getitem__(self, name: str) -> Signal:
        return self._wires[name]

    def tell(self, **values: Any) -> list[Any]:
        return [self[name].eq(value) for name, value in values.items()]

    def fetch(self, m: Module, context: Value) -> None:
        """The next request is about that context. It may be offered from the next cycle on."""
        m.d.comb += self._state.fetch(context)
        m.d.sync += self["qp"].eq(context)

    @contextmanager
    def offer(self, m: Module, request: str) -> Iterator[None]:
        """Offer a request. What is inside happens when the plug-in takes it."""
        m.d.comb += self[f"{request}_valid"].eq(1)
        with m.If(self[f"{request}_ready"]):
            m.d.comb += self._taken.eq(1)
            yield

    def build(self, m: Module) -> None:
        states, m.submodules.plugin_state_ram = self._states, self._state
        self._design.place(m, self._wires)
        m.d.comb += [
            states.row.eq(self["next_state"]),
            self["random"].eq(random_bits(m, self._seed, self._taken)),
        ]
        with m.If(~self["opening_valid"]):
            m.d.comb += self["state"].eq(self._state.row)
        with m.If(self._taken):
            m.d.comb += states.store(self["qp"])
        self.busy_while(self["busy"])
