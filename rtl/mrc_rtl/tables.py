"""The tables that the host fills and the transport only reads."""

from typing import Any

from amaranth import Array, Const, Signal, Value
from amaranth.lib import data

from .config import NicConfig
from .layouts import registers
from .layouts.queues import INDEX_BITS
from .layouts.wire import DEFAULT_PARTITION, PSN_BITS
from .lib.bits import index_bits
from .lib.table import Table
from .regions import region_layout


def subject_fields(config: NicConfig) -> dict[str, int]:
    """Whom a message is about. Settings are read by `qp`, and the state that QPs share by `context`."""
    return {"qp": index_bits(config.qps), "context": index_bits(config.peer_contexts)}


def opening_layout(config: NicConfig) -> data.StructLayout:
    """Tells a block to give a QP its initial state, with that first PSN. The QP opens when all blocks have.

    The requester's blocks are told a second time, no longer `fresh`, when their first PSN is known.
    With `new_paths` and `new_window`, that half of its peer context starts afresh too.
    """
    flags = dict.fromkeys(("fresh", "new_paths", "new_window"), 1)
    return data.StructLayout({**subject_fields(config), "psn": PSN_BITS, **flags})


def context_of(config: NicConfig, route: Any) -> Value:
    return route.context[: index_bits(config.peer_contexts)]


def is_roce(config: NicConfig, row: Any) -> Value:
    """The `roce` flag of a route or a packet. In a NIC without RoCE, a constant that prunes the logic."""
    return row.roce if config.roce else Const(0)


def mtu_shift(settings: Any) -> Value:
    return settings.mtu + 8


def mtu_bytes(settings: Any) -> Value:
    return 256 << settings.mtu


class HostTables:
    """`Commands` writes them. A block that needs one is given the whole set, and keeps its own copy."""

    def __init__(self, config: NicConfig) -> None:
        self.config = config
        self.endpoint: Any = Signal(registers.ENDPOINT, name="endpoint")
        self.macs = [Signal(registers.PORT_MACS.size, name=f"macs{port}") for port in range(config.ports)]
        self.p_key = Signal(16, init=DEFAULT_PARTITION, name="p_key")
        self.pfc: Any = Signal(registers.PFC, name="pfc")
        self.last_qp = Signal(index_bits(config.qps), name="last_qp")
        self.last_context = Signal(index_bits(config.peer_contexts), name="last_context")
        """The highest that have ever been open. Searches end there."""
        self.numbers = Table("numbers", data.StructLayout({"open": 1, "qp_number": 24}), config.qps)
        self.peers = Table("peers", registers.QP_PEER, config.qps)
        self.routes = Table("routes", registers.QP_ROUTE, config.qps)
        self.settings = Table("settings", registers.QP_SETTINGS, config.qps)
        self.congestion = Table("tunables", registers.QP_CONGESTION, config.qps)
        self.dcqcn = Table("dcqcn_tunables", registers.QP_DCQCN, config.qps)
        self.posted = Table("posted", INDEX_BITS, config.qps)
        self.receives = Table("receives", INDEX_BITS, config.qps)
        self.regions = Table("regions", region_layout(config.address_bits), config.regions)
        self.entries = Table("explicit_evs", registers.EV_ENTRY, config.explicit_evs)
        self.limits = Table("limits", registers.LIMIT, config.tenants)

    def macs_of(self, port: Value) -> Any:
        return data.View(registers.PORT_MACS, Value.cast(Array(self.macs)[port]))
