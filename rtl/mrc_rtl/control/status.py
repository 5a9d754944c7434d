"""Register reads: status, events, counters and telemetry."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS, Counters
from ..dma.axi import axi4_lite_read
from ..layouts import registers
from ..layouts.codec import Codec
from ..layouts.registers import EventKind, RecordKind, Register
from ..lib.bits import assign, copy, index_bits
from ..lib.block import Block
from ..paths.evs import EvTables, ev_state
from ..requester.state import RequesterTables
from ..responder.state import ResponderTables
from ..tables import HostTables
from .commands import query_layout


class Status(Block):
    """Drives the read channels of `bus`. Unknown registers read as zero."""

    bus: Any
    enabled: Signal
    port_up: Signal
    switches: Any
    query: Any
    event: Any
    remove_event: Signal
    events: Signal
    record_wanted: Signal
    record_found: Signal
    record: Signal

    def __init__(
        self, host: HostTables, requester: RequesterTables, responder: ResponderTables, evs: EvTables
    ) -> None:
        self._config = config = host.config
        self._evs = evs
        self._host, self._requester, self._responder = host, requester, responder
        super().__init__(
            {
                "bus": In(wiring.Signature(axi4_lite_read(registers.ADDRESS_BITS))),
                "enabled": In(1),
                "port_up": In(config.ports),
                "switches": In(registers.SWITCHES),
                "query": In(query_layout(host)),
                "event": In(registers.EVENT),
                "remove_event": Out(1),
                "events": In(EVENTS),
                "record_wanted": Out(1),
                "record_found": In(1),
                "record": In(registers.EV_RECORD.size),
            }
        )

    def build(self, m: Module) -> None:
        bus = self.bus
        counters = self.add(m, "counters", Counters())
        readable: dict[int, Value] = {
            Register.IDENTITY: Const(registers.IDENTITY, 32),
            Register.PORT_UP: self.port_up,
            Register.SWITCHES: self.switches.as_value(),
            Register.EV_STATE: self._ev_state(m),
            Register.EVENT: self.event.as_value(),
            Register.CAPABILITIES: self._capabilities(),
            Register.QP_STATUS: self._qp_status(m),
        }
        if self._config.telemetry:
            readable[Register.TELEMETRY + 4] = self.record[32:]
        address = Signal.like(bus.araddr)
        reading, has_record = Signal(), Signal()
        self.busy_while(reading, bus.rvalid)
        m.d.sync += bus.arready.eq(0)
        with m.If(bus.arvalid & self.enabled & ~reading & ~bus.rvalid):
            m.d.sync += [bus.arready.eq(1), reading.eq(1), address.eq(bus.araddr)]
        with m.If(bus.rready):
            m.d.sync += bus.rvalid.eq(0)

        def answer(value: Value | int) -> None:
            m.d.sync += [reading.eq(0), bus.rvalid.eq(1), bus.rdata.eq(value)]

        m.d.sync += counters.events.eq(self.events)
        self.busy_while(counters.events.any())
        m.d.comb += counters.query.payload.eq(address[2:])
        with m.If(reading), m.Switch(address):
            for offset, value in readable.items():
                for bit in range(0, len(value), 32):
                    with m.Case(offset + bit // 8):
                        answer(value[bit : bit + 32])
            with m.Case(*range(Register.COUNTERS, Register.COUNTERS + 4 * EVENTS, 4)):
                m.d.comb += counters.query.valid.eq(1)
                with m.If(counters.query.ready):
                    answer(counters.total)
            if self._config.telemetry:
                with m.Case(Register.TELEMETRY):
                    # The search may take thousands of cycles, and must not hold up the bus's other reads.
                    answer(Mux(has_record, self.record[:32], RecordKind.PENDING))
                    m.d.sync += [has_record.eq(0), self.record_wanted.eq(~has_record)]
            with m.Default():
                answer(0)

        if self._config.telemetry:
            self.busy_while(self.record_wanted)
            with m.If(self.record_found):
                m.d.sync += [has_record.eq(1), self.record_wanted.eq(0)]

        # An event that comes between the first word and the last has not been seen, and must stay.
        seen = Signal()
        with m.If(reading & (address == Register.EVENT)):
            m.d.sync += seen.eq(self.event.kind != EventKind.NONE)
        with m.If(reading & (address == Register.EVENT + 4 * (registers.words(registers.EVENT) - 1))):
            m.d.comb += self.remove_event.eq(seen)
            m.d.sync += seen.eq(0)

    def _capabilities(self) -> Value:
        config = self._config
        sizes = ("qps", "window", "evs", "mtu", "regions", "cqs", "immediates")
        plain = ("ports", "address_bits", "explicit_evs", "roce", "tenants", "telemetry", "steering")
        packed = Codec(registers.CAPABILITIES).pack(
            **{name: getattr(config, name) for name in plain},
            **{f"log_{name}": index_bits(getattr(config, name)) for name in sizes},
            log_contexts=index_bits(config.peer_contexts),
        )
        return Const(packed, registers.CAPABILITIES.size)

    def _ev_state(self, m: Module) -> Value:
        query, word = self.query, self.read(m, self._evs.words)
        bit = Signal(self._evs.width)
        with m.If(query.of_ev):
            m.d.comb += word.fetch(self._evs.row(query.context, query.ev.port, query.ev.path))
            m.d.sync += bit.eq(self._evs.bit(query.ev.path))
        return ev_state(word.row, bit)

    def _qp_status(self, m: Module) -> Value:
        requester = self._requester
        of_qp = (
            self.read(m, requester.scheduler, "in_line"),
            self.read(m, requester.scoreboard, "packets", "retransmits", "timeouts", "peer_mpr", "failure"),
            self.read(m, requester.completer, "completed"),
            self.read(m, self._responder.receiver, "received"),
        )
        of_context = (self.read(m, requester.windows), self.read(m, self._evs.summaries, "active", "peer_up"))
        sender, board, completer, receiver, window, evs = (reader.row for reader in (*of_qp, *of_context))
        with m.If(self.query.of_qp):
            m.d.comb += [reader.fetch(self.query.qp) for reader in of_qp]
            m.d.comb += [reader.fetch(self.query.context) for reader in of_context]
        found: Any = Signal(registers.QP_STATUS)
        m.d.comb += copy(found, board, "packets", "retransmits", "timeouts", "peer_mpr")
        m.d.comb += assign(
            found,
            window=window,
            completed=completer.completed,
            received=receiver.received,
            active_evs=evs.active,
            peer_ports=evs.peer_up,
            failed=board.failure != 0,
            in_line=sender.in_line,
        )
        return found.as_value()
