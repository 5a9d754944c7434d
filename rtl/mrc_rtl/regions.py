"""The check that stands between a request and host memory."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from .layouts.registers import REGION


def region_layout(address_bits: int) -> data.StructLayout:
    """A REGION as the NIC keeps it, without the address bits that its bus lacks."""
    end_bits = min(address_bits + 1, REGION["end"].width)
    return data.StructLayout(
        {**REGION.members, "start": address_bits, "end": end_bits, "offset": address_bits}
    )


class RegionCheck(wiring.Component):
    """Whether `key` opens `length` bytes at `address` to a QP of domain `pd`, and where they are on the bus.

    Combinational. `region` is the row that the key's low bits select. The sum here is not truncated, so a
    range that wraps around the address space is refused. An empty range needs no key, as in InfiniBand.
    """

    region: Any
    key: Signal
    pd: Signal
    address: Signal
    length: Signal
    allowed: Signal
    bus_address: Signal

    def __init__(self, address_bits: int, *, remote: bool) -> None:
        self._remote = remote
        super().__init__(
            {
                "region": In(region_layout(address_bits)),
                "key": In(32),
                "pd": In(REGION["pd"].width),
                "address": In(64),
                "length": In(32),
                "allowed": Out(1),
                "bus_address": Out(address_bits),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        region = self.region
        opens = region.valid & (region.key == self.key) & (region.pd == self.pd)
        if self._remote:
            opens &= region.remote_write
        low, high = self.address[: len(region.start)], self.address[len(region.start) :]
        inside = ~high.any() & (low >= region.start) & (low + self.length <= region.end)
        m.d.comb += self.allowed.eq((self.length == 0) | (opens & inside))
        m.d.comb += self.bus_address.eq(low + region.offset)
        return m
