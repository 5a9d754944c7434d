"""The tables that the host fills and the transport only reads."""

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import data

from .config import NicConfig
from .layouts import registers
from .layouts.queues import INDEX_BITS
from .lib.bits import index_bits
from .lib.block import Block
from .lib.table import Table
from .regions import region_layout


def opening_layout(config: NicConfig) -> data.StructLayout:
    """Tells a block to give a QP its initial state. The QP opens when all blocks have."""
    return data.StructLayout({"qp": index_bits(config.qps), "context": registers.QP_CONTEXT})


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
        self.numbers = Table(data.StructLayout({"open": 1, "qp_number": 24}), config.qps, wipe=True)
        self.peers = Table(registers.QP_PEER, config.qps)
        self.routes = Table(registers.QP_ROUTE, config.qps)
        self.settings = Table(registers.QP_SETTINGS, config.qps)
        self.posted = Table(INDEX_BITS, config.qps)
        self.regions = Table(region_layout(config.address_bits), config.regions, wipe=True)

    def build(self, m: Module) -> None:
        for name in ("numbers", "peers", "routes", "settings", "posted", "regions"):
            self.add(m, name, getattr(self, name))
