"""The check that stands between a request and host memory."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .layouts.registers import REGION


class RegionCheck(wiring.Component):
    """Whether `key` opens `length` bytes at `address` to a QP of domain `pd`, and where they are on the bus.

    Combinational. `region` is the row that the key's low bits select. No sum here is truncated, so a range
    that wraps around the address space is refused. An empty range needs no key, as in InfiniBand.
    """

    region: Any
    key: Signal
    pd: Signal
    address: Signal
    length: Signal
    allowed: Signal
    bus_address: Signal

    def __init__(self, *, remote: bool) -> None:
        self._remote = remote
        super().__init__(
            {
                "region": In(REGION),
                "key": In(32),
                "pd": In(REGION["pd"].width),
                "address": In(64),
                "length": In(32),
                "allowed": Out(1),
                "bus_address": Out(64),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        region = self.region
        offset = Signal(65)  # an address below the region borrows into the top bit
        near = offset[: len(region.length)]
        m.d.comb += offset.eq(self.address - region.start)

        opens = region.valid & (region.key == self.key) & (region.pd == self.pd)
        if self._remote:
            opens &= region.remote_write
        inside = (offset[len(near) :] == 0) & (near + self.length <= region.length)
        m.d.comb += [
            self.allowed.eq((self.length == 0) | (opens & inside)),
            self.bus_address.eq(region.bus_address + near),
        ]
        return m
