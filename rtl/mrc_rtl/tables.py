"""The tables that the host fills and the transport only reads."""

from typing import Any

from amaranth import Array, Const, Module, Signal, Value
from amaranth.lib import data

from .config import NicConfig
from .layouts import registers
from .layouts.queues import INDEX_BITS
from .layouts.wire import DEFAULT_PARTITION, PSN_BITS
from .lib.bits import index_bits
from .lib.block import Block
from .lib.table import Table
from .regions import region_layout


def subject_fields(config: NicConfig) -> dict[str, int]:
    """Whom a message is about. Settings are read by `qp`, and the state that QPs share by `context`."""
    return dict.fromkeys(("qp", "context"), index_bits(config.qps))


def opening_layout(config: NicConfig) -> data.StructLayout:
    """Tells a block to give a QP its initial state, with that first PSN. The QP opens when all blocks have.

    The requester's blocks are told a second time, no longer `fresh`, when their first PSN is known.
    With `new_paths` and `new_window`, that half of its peer context starts afresh too.
    """
    flags = dict.fromkeys(("fresh", "new_paths", "new_window"), 1)
    return data.StructLayout({**subject_fields(config), "psn": PSN_BITS, **flags})


def context_of(config: NicConfig, route: Any) -> Value:
    return route.context[: index_bits(config.qps)]


def is_roce(config: NicConfig, row: Any) -> Value:
    """The `roce` flag of a route or a packet. In a NIC without RoCE, a constant that prunes the logic."""
    return row.roce if config.roce else Const(0)


def mtu_shift(settings: Any) -> Value:
    return settings.mtu + 8


def mtu_bytes(settings: Any) -> Value:
    return 256 << settings.mtu


class HostTables(Block):
    """A block that needs one of these is given the whole set, and makes its own readers."""

    def __init__(self, config: NicConfig) -> None:
        super().__init__({})
        self.config = config
        self.endpoint: Any = Signal(registers.ENDPOINT)
        self.macs = [Signal(registers.PORT_MACS.size, name=f"macs{port}") for port in range(config.ports)]
        self.p_key = Signal(16, init=DEFAULT_PARTITION)
        self.last_qp = Signal(index_bits(config.qps))
        """The highest QP or peer context that has ever been open. Searches end there."""
        self.numbers = Table(data.StructLayout({"open": 1, "qp_number": 24}), config.qps, wipe=True)
        self.peers = Table(registers.QP_PEER, config.qps)
        self.routes = Table(registers.QP_ROUTE, config.qps)
        self.settings = Table(registers.QP_SETTINGS, config.qps)
        self.congestion = Table(registers.QP_CONGESTION, config.qps)
        self.posted = Table(INDEX_BITS, config.qps)
        self.receives = Table(INDEX_BITS, config.qps)
        self.entries = Table(registers.EV_ENTRY, config.explicit_evs) if config.explicit_evs else None
        self.regions = Table(region_layout(config.address_bits), config.regions, wipe="valid")
        self._optional = [] if self.entries is None else ["entries"]
        if config.roce:
            self.pfc: Any = Signal(registers.PFC)
            self.dcqcn = Table(registers.QP_DCQCN, config.qps)
            self._optional.append("dcqcn")
        if config.tenants:
            self.limits = Table(registers.LIMIT, config.tenants, wipe=True)
            self._optional.append("limits")

    def macs_of(self, port: Value) -> Any:
        return data.View(registers.PORT_MACS, Value.cast(Array(self.macs)[port]))

    def build(self, m: Module) -> None:
        always = ("numbers", "peers", "routes", "settings", "congestion", "posted", "receives", "regions")
        for name in (*always, *self._optional):
            self.add(m, name, getattr(self, name))
