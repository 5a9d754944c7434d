"""Checks a request packet's lengths, key and bounds."""

from amaranth import Module, Signal
from amaranth.lib import stream

from ..config import MAX_MESSAGE_BYTES
from ..ethernet.packets import arrival_layout
from ..layouts import wire
from ..layouts.wire import Opcode, Syndrome
from ..lib.bits import copy
from ..lib.block import Block
from ..lib.streams import Outbox, moves, sink, source
from ..regions import RegionCheck
from ..tables import HostTables, mtu_bytes
from .messages import checked_layout


class Checker(Block):
    """Only advises: a duplicate must be acknowledged even if its region is gone, and the tracker knows which
    packets are duplicates. Latency: 2 cycles. Throughput: a packet every 2 cycles.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, host: HostTables) -> None:
        self._address_bits = host.config.address_bits
        self._settings = host.settings.reader()
        self._region = host.regions.reader()
        super().__init__({"i": sink(arrival_layout(host.config)), "o": source(checked_layout(host.config))})

    def build(self, m: Module) -> None:
        packet, settings = self.i.payload, self._settings.row
        write = wire.decode(wire.WRITE, packet.extension)
        out = Outbox(m, self.o)

        m.submodules.check = check = RegionCheck(self._address_bits, remote=True)
        m.d.comb += [
            check.region.eq(self._region.row),
            check.key.eq(write.rkey),
            check.pd.eq(settings.pd),
            check.address.eq(write.address),
            check.length.eq(packet.length),
        ]

        mtu, total = mtu_bytes(settings), write.message_length
        lengths_agree = Signal()
        with m.Switch(packet.opcode):  # Table 6-14
            with m.Case(Opcode.WRITE_ONLY):
                m.d.comb += lengths_agree.eq((packet.length == total) & (total <= mtu))
            with m.Case(Opcode.WRITE_FIRST):
                m.d.comb += lengths_agree.eq((packet.length == mtu) & (total > mtu))
            with m.Case(Opcode.WRITE_MIDDLE):
                m.d.comb += lengths_agree.eq((packet.length == mtu) & (total > 2 * mtu))
            with m.Case(Opcode.WRITE_LAST):
                m.d.comb += lengths_agree.eq((packet.length - 1 == (total - 1) & (mtu - 1)) & (total > mtu))

        fetched = Signal()
        with m.If(self.i.valid & ~fetched):
            m.d.comb += [self._settings.fetch(packet.qp), self._region.fetch(write.rkey)]
            m.d.sync += fetched.eq(1)

        m.d.comb += self.i.ready.eq(fetched & out.free)
        with m.If(moves(self.i)):
            checked = self.o.payload
            m.d.sync += fetched.eq(0)
            m.d.sync += copy(
                checked, packet, *(name for name, _ in packet.shape() if name in checked.shape().members)
            )
            out.post(
                ends_message=packet.opcode.matches(Opcode.WRITE_LAST, Opcode.WRITE_ONLY),
                bus_address=write.address,
                syndrome=Syndrome.ACK,
            )
            with m.If(~lengths_agree | (total > MAX_MESSAGE_BYTES)):
                m.d.sync += checked.syndrome.eq(Syndrome.INVALID_REQUEST)
            with m.Elif(~check.allowed):
                m.d.sync += checked.syndrome.eq(Syndrome.REMOTE_ACCESS)
