"""Checks a request packet's lengths, key and bounds, and finds the reverse path for its answer."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream

from ..config import MAX_MESSAGE_BYTES
from ..ethernet.entropy import entropy_offset, path_of
from ..ethernet.packets import Kind, arrival_layout
from ..layouts import wire
from ..layouts.wire import Opcode, Syndrome
from ..lib.bits import assign, copy, forward, latched
from ..lib.block import Block
from ..lib.streams import sink, source
from ..regions import RegionCheck
from ..tables import HostTables, is_roce, mtu_bytes
from .messages import checked_layout
from .state import ResponderTables


class Checker(Block):
    """Only advises: a duplicate must be acknowledged even if its region is gone, and the tracker knows which
    packets are duplicates. Latency: 2 cycles. Throughput: a packet every 3 cycles.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, host: HostTables, tables: ResponderTables) -> None:
        self._host, self._tables, self._config = host, tables, host.config
        super().__init__({"i": sink(arrival_layout(host.config)), "o": source(checked_layout(host.config))})

    def build(self, m: Module) -> None:
        self._settings = self.read(m, self._host.settings, "pd", "mtu", "immediates", "service_time")
        self._route = self.read(m, self._host.routes, "entropy", "entropy_shift")
        self._receiver = self.read(m, self._tables.receiver, "received")
        self._region = self.read(m, self._host.regions)
        packet, settings = self.i.payload, self._settings.row
        write = wire.decode(wire.WRITE, packet.extension)

        m.submodules.check = check = RegionCheck(self._config.address_bits, remote=True)
        m.d.comb += [
            check.region.eq(self._region.row),
            check.key.eq(write.reth.rkey),
            check.pd.eq(settings.pd),
            check.address.eq(write.reth.address),
            check.length.eq(packet.length),
        ]

        mtu, total = mtu_bytes(settings), write.reth.message_length
        lengths_agree = Signal()
        with m.Switch(packet.opcode):  # Table 6-14
            with m.Case(Opcode.WRITE_ONLY, Opcode.WRITE_ONLY_IMMEDIATE):
                m.d.comb += lengths_agree.eq((packet.length == total) & (total <= mtu))
            with m.Case(Opcode.WRITE_FIRST):
                m.d.comb += lengths_agree.eq((packet.length == mtu) & (total > mtu))
            with m.Case(Opcode.WRITE_MIDDLE):
                m.d.comb += lengths_agree.eq((packet.length == mtu) & (total > 2 * mtu))
            with m.Case(Opcode.WRITE_LAST, Opcode.WRITE_LAST_IMMEDIATE):
                m.d.comb += lengths_agree.eq((packet.length - 1 == (total - 1) & (mtu - 1)) & (total > mtu))

        # The first Write with Immediate has RQMSN 1.
        has_immediate = packet.opcode.matches(*wire.IMMEDIATES)
        waiting = (write.meth.rqmsn - 1 - self._receiver.row.received)[: len(write.meth.rqmsn)]
        serviced = settings.service_time & ~packet.private_unit  # 7.5.5.8

        with m.FSM():
            with m.State("IDLE"), m.If(self.i.valid):
                m.d.comb += [
                    reader.fetch(packet.qp) for reader in (self._settings, self._route, self._receiver)
                ]
                m.d.comb += self._region.fetch(write.reth.rkey)
                m.next = "CHECK"
            with m.State("CHECK"):
                is_valid = (packet.kind != Kind.INVALID) & lengths_agree & (total <= MAX_MESSAGE_BYTES)
                is_valid, allowed = latched(m, "is_valid", is_valid), latched(m, "allowed", check.allowed)
                bus_address = latched(m, "bus_address", check.bus_address)
                waiting = latched(m, "waiting", waiting)
                offset = latched(m, "entropy_offset", entropy_offset(self._route.row, packet.entropy))
                m.next = "OFFER"
            with m.State("OFFER"):
                m.d.comb += [self.o.valid.eq(1), self.i.ready.eq(self.o.ready)]
                with m.If(self.o.ready):
                    m.next = "IDLE"

        checked = self.o.payload
        m.d.comb += [
            forward(checked, packet),
            assign(
                checked,
                ends_message=packet.opcode.matches(*wire.MESSAGE_ENDS),
                probe_id=wire.decode(wire.PETH, packet.extension).probe_id,
                bus_address=bus_address,
                syndrome=Syndrome.ACK,
            ),
            assign(checked.reverse_path, port=packet.port, path=path_of(self._route.row, offset)),
            assign(
                checked.stamp, value=packet.timestamp - Mux(serviced, packet.arrived, 0), running=serviced
            ),
            copy(checked.immediate, write.meth, "rqmsn", "msn"),
            assign(
                checked.immediate,
                valid=has_immediate,
                psn=packet.psn,
                immediate=write.immediate,
                message_length=total,
                solicited=packet.solicited & is_roce(self._config, packet),
            ),
        ]
        with m.If(~is_valid | (has_immediate & (waiting >= settings.immediates))):  # Table 6-15
            m.d.comb += checked.syndrome.eq(Syndrome.INVALID_REQUEST)
        with m.Elif(~allowed):
            m.d.comb += checked.syndrome.eq(Syndrome.REMOTE_ACCESS)
        if self._config.roce:
            with m.If(packet.kind == Kind.REJECTED):
                m.d.comb += checked.syndrome.eq(packet.extension[:8])
