"""A stand-in for the core. As a program it is `mrclab synth` with that in the core's place."""

import sys
from unittest.mock import patch

from amaranth import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from mrc_rtl.dma.axi import axi4, axi4_lite, axi4_stream
from mrc_rtl.layouts.registers import ADDRESS_BITS
from mrc_rtl.serial import NOW_BITS
from mrc_rtl.shell import shell
from mrclab.cli import app


class Loopback(wiring.Component):
    """Sends each frame back. It uses every signal of the Ethernet side, so that none is optimised away."""

    def __init__(self, config):
        super().__init__(
            {
                "s_axil": In(axi4_lite(ADDRESS_BITS)),
                "m_axi": Out(axi4(config.width, config.address_bits)),
                "m_axis": Out(axi4_stream(config.width, dest=1, user=1)),
                "s_axis": In(axi4_stream(config.width, id=1)),
                "port_up": In(config.ports),
                "port_room": In(config.ports),
                "irq": Out(1),
                "now": In(NOW_BITS),
            }
        )

    def elaborate(self, platform):
        m = Module()
        i, o = self.s_axis, self.m_axis
        m.d.comb += i.tready.eq(~o.tvalid | o.tready)
        with m.If(i.tready):
            m.d.sync += [
                getattr(o, name).eq(getattr(i, name)) for name in ("tvalid", "tdata", "tkeep", "tlast")
            ]
            m.d.sync += [o.tdest.eq(i.tid), o.tuser.eq(Cat(self.port_up, self.port_room).xor())]
        return m


if __name__ == "__main__":
    with patch.object(shell, "Nic", Loopback):
        app(["synth", *sys.argv[1:]])
