"""The register interface: doorbells, commands and counters."""

from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In

from .counters import EVENTS, Counters
from .dma.axi import axi4_lite
from .layouts import registers
from .layouts.codec import Codec
from .layouts.registers import Command, Register
from .lib.bits import assign, copy, index_bits
from .lib.block import Block
from .lib.streams import Outbox, source
from .requester.completer import cq_opening_layout
from .requester.state import RequesterTables, has_failed
from .tables import HostTables, opening_layout


class Control(Block):
    """Serves one write and one read at a time. Unknown registers read as zero; unknown writes are ignored,
    and so are a doorbell or a command whose index is beyond its table. Byte strobes are not looked at.
    """

    bus: Any
    enabled: Signal
    port_up: Signal
    events: Signal
    doorbell: stream.Interface
    opening: stream.Interface
    cq_opening: stream.Interface
    abort: stream.Interface
    fence: stream.Interface
    fenced: Signal

    def __init__(self, host: HostTables, requester: RequesterTables) -> None:
        self._config = config = host.config
        self._host = host
        self._board = requester.scoreboard.reader()
        self._completer = requester.completer.reader()
        super().__init__(
            {
                "bus": In(axi4_lite(registers.ADDRESS_BITS)),
                "enabled": In(1),
                "port_up": In(config.ports),
                "events": In(EVENTS),
                "doorbell": source(index_bits(config.qps)),
                "opening": source(opening_layout(config)),
                "cq_opening": source(cq_opening_layout(config)),
                "abort": source(index_bits(config.qps)),
                "fence": source(1),
                "fenced": In(1),
            }
        )

    def build(self, m: Module) -> None:
        self._serve_writes(m)
        self._serve_reads(m)
        self.busy_while(self.bus.bvalid, self.bus.rvalid)

    def _serve_writes(self, m: Module) -> None:
        bus, host, config = self.bus, self._host, self._config
        doorbell = Outbox(m, self.doorbell)
        address = Signal.like(bus.awaddr)
        value = Signal(32)
        words = [Signal(32, name=f"argument{index}") for index in range(registers.ARGUMENT_WORDS)]
        ring: Any = data.View(registers.DOORBELL, value)
        command: Any = data.View(registers.COMMAND, value)
        index = command.index

        def arguments(layout: data.StructLayout) -> Any:
            return data.View(layout, Cat(words)[: layout.size])

        def answer() -> None:
            m.d.sync += bus.bvalid.eq(1)
            m.next = "IDLE"

        def answer_after(port: Any) -> None:
            m.d.comb += port.valid.eq(1)
            with m.If(port.ready):
                answer()

        context = arguments(registers.QP_CONTEXT)
        m.d.comb += [
            assign(self.opening.payload, qp=index, context=context),
            assign(self.cq_opening.payload, cq=index, context=arguments(registers.CQ_CONTEXT)),
            self.abort.payload.eq(index),
            copy(host.regions.row, arguments(registers.REGION), *registers.REGION.members),
            host.peers.row.eq(context.peer),
            host.routes.row.eq(context.route),
            host.settings.row.eq(context.settings),
            host.numbers.row.qp_number.eq(context.qp_number),
        ]

        with m.If(bus.bready):
            m.d.sync += bus.bvalid.eq(0)

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(bus.awvalid & bus.wvalid & self.enabled & ~bus.bvalid & doorbell.free):
                m.d.comb += [bus.awready.eq(1), bus.wready.eq(1)]
                m.d.sync += [address.eq(bus.awaddr), value.eq(bus.wdata)]
                m.next = "WRITE"

            with m.State("WRITE"):
                with m.If(address == Register.COMMAND):
                    m.next = "COMMAND"
                with m.Else():
                    answer()
                with m.If((address == Register.DOORBELL) & (ring.qp < config.qps)):
                    m.d.comb += [host.posted.row.eq(ring.posted), host.posted.store(ring.qp)]
                    doorbell.post(ring.qp)
                for number, word in enumerate(words):
                    with m.If(address == Register.ARGUMENTS + 4 * number):
                        m.d.sync += word.eq(value)

            def given(which: Command, limit: int = 1 << 16) -> Value:
                return (command.command == which) & (index < limit)

            with m.State("COMMAND"):
                with m.If(given(Command.SET_ENDPOINT)):
                    m.d.sync += host.endpoint.eq(arguments(registers.ENDPOINT))
                    answer()
                with m.Elif(given(Command.SET_REGION, config.regions)):
                    m.d.comb += host.regions.store(index)
                    answer()
                with m.Elif(given(Command.OPEN_CQ, config.cqs)):
                    answer_after(self.cq_opening)
                with m.Elif(given(Command.OPEN_QP, config.qps)):
                    m.d.comb += [
                        table.store(index) for table in (host.peers, host.routes, host.settings, host.posted)
                    ]
                    m.d.comb += self.opening.valid.eq(1)
                    with m.If(self.opening.ready):
                        m.d.comb += [host.numbers.row.open.eq(1), host.numbers.store(index)]
                        answer()
                with m.Elif(given(Command.ABORT_QP, config.qps)):
                    answer_after(self.abort)
                with m.Elif(given(Command.CLOSE_QP, config.qps)):
                    m.d.comb += host.numbers.store(index)
                    m.next = "FENCE"
                with m.Elif(given(Command.QUERY_QP, config.qps)):
                    m.d.comb += [self._board.fetch(index), self._completer.fetch(index)]
                    answer()
                with m.Elif(given(Command.FENCE)):
                    m.next = "FENCE"
                with m.Else():
                    answer()

            with m.State("FENCE"):
                m.d.comb += self.fence.valid.eq(1)
                with m.If(self.fence.ready):
                    m.next = "FENCED"

            with m.State("FENCED"), m.If(self.fenced):
                answer()

        self.busy_while(~fsm.ongoing("IDLE"))

    def _serve_reads(self, m: Module) -> None:
        bus, config = self.bus, self._config
        counters = self.add(m, "counters", Counters())
        m.d.comb += counters.events.eq(self.events)

        capabilities = Codec(registers.CAPABILITIES).pack(
            ports=config.ports,
            address_bits=config.address_bits,
            **{
                f"log_{name}": index_bits(getattr(config, name))
                for name in ("qps", "window", "evs", "mtu", "regions", "cqs")
            },
        )
        status: Any = Signal(registers.QP_STATUS)
        board, completer = self._board.row, self._completer.row
        m.d.comb += copy(status, board, "packets", "retransmits", "timeouts")
        m.d.comb += assign(
            status, completed=completer.completed, failed=has_failed(board) | completer.flushing
        )

        readable: dict[int, Value] = {
            Register.IDENTITY: Const(registers.IDENTITY, 32),
            Register.CAPABILITIES: Const(capabilities, registers.CAPABILITIES.size),
            Register.PORT_UP: self.port_up,
            Register.QP_STATUS: status.as_value(),
        }
        address = Signal.like(bus.araddr)
        reading = Signal()
        self.busy_while(reading)
        m.d.comb += bus.arready.eq(self.enabled & ~reading & ~bus.rvalid)
        with m.If(bus.arvalid & bus.arready):
            m.d.sync += [reading.eq(1), address.eq(bus.araddr)]
        with m.If(bus.rready):
            m.d.sync += bus.rvalid.eq(0)

        def answer(value: Value | int) -> None:
            m.d.sync += [reading.eq(0), bus.rvalid.eq(1), bus.rdata.eq(value)]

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
            with m.Default():
                answer(0)
