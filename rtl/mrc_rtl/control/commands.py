"""Register writes: doorbells and commands."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..completions import cq_opening_layout
from ..dma.axi import axi4_lite_write
from ..layouts import registers, wire
from ..layouts.registers import Command, Register
from ..lib.bits import assign, copy, index_bits
from ..lib.block import Block
from ..lib.streams import Outbox, source
from ..paths.messages import Way, dispatch_layout, order_layout, steering_layout
from ..tables import HostTables, context_of, opening_layout


def query_layout(host: HostTables) -> data.StructLayout:
    """Tells the status registers, for one cycle, which QP or EV to look up."""
    return data.StructLayout({"of_qp": 1, "of_ev": 1, **order_layout(host.config).members})


class Commands(Block):
    """Drives the write channels of `bus`. Unknown writes are ignored, and so are a doorbell or a command
    whose index is beyond its table.

    A fence goes in behind the packets that have been received, and comes out twice, as a bit of `fenced`:
    behind the replies to them, and behind the feedback among them.
    It then waits, on `completion_fence`, for the completions that they made.
    """

    bus: Any
    enabled: Signal
    switches: Any
    query: Any
    doorbell: stream.Interface
    receive_doorbell: stream.Interface
    opening: stream.Interface
    cq_opening: stream.Interface
    abort: stream.Interface
    order: stream.Interface
    steering: stream.Interface
    request: stream.Interface
    fence: stream.Interface
    fenced: Signal
    completion_fence: stream.Interface

    def __init__(self, host: HostTables) -> None:
        self._config = config = host.config
        self._host = host
        self._words = [Signal(32, name=f"argument{index}") for index in range(registers.ARGUMENT_WORDS)]
        self._value = Signal(32, name="value")
        qp = index_bits(config.qps)
        super().__init__(
            {
                "bus": In(wiring.Signature(axi4_lite_write(registers.ADDRESS_BITS))),
                "enabled": In(1),
                "switches": Out(registers.SWITCHES),
                "query": Out(query_layout(host)),
                "doorbell": source(qp),
                "receive_doorbell": source(qp),
                "opening": source(opening_layout(config)),
                "cq_opening": source(cq_opening_layout(config)),
                "abort": source(qp),
                "order": source(order_layout(config)),
                "steering": source(steering_layout(config)),
                "request": source(dispatch_layout(config)),
                "fence": source(1),
                "fenced": In(2),
                "completion_fence": source(1),
            }
        )

    def build(self, m: Module) -> None:
        bus, host, value = self.bus, self._host, self._value
        self._route = self.read(m, host.routes, "context")
        self._context, fenced = context_of(self._config, self._route.row), Signal.like(self.fenced)
        m.d.sync += [fenced.eq(fenced | self.fenced), bus.awready.eq(0), bus.wready.eq(0)]
        doorbells = {
            Register.DOORBELL: (host.posted, Outbox(m, self.doorbell)),
            Register.RECEIVE_DOORBELL: (host.receives, Outbox(m, self.receive_doorbell)),
        }
        ring: Any = data.View(registers.DOORBELL, value)
        address = Signal.like(bus.awaddr)
        self._unpack(m)

        with m.If(bus.bready):
            m.d.sync += bus.bvalid.eq(0)

        with m.FSM() as fsm:
            can_ring = Cat(box.free for _, box in doorbells.values()).all()
            with m.State("IDLE"), m.If(bus.awvalid & bus.wvalid & self.enabled & ~bus.bvalid & can_ring):
                m.d.sync += [bus.awready.eq(1), bus.wready.eq(1)]  # AXI holds both until then
                m.d.sync += [address.eq(bus.awaddr), value.eq(bus.wdata)]
                m.next = "WRITE"

            with m.State("WRITE"):
                m.d.comb += self._route.fetch(data.View(registers.COMMAND, value).index)
                with m.If(address == Register.COMMAND):
                    m.next = "COMMAND"
                with m.Else():
                    self._answer(m)
                for register, (table, box) in doorbells.items():
                    with m.If((address == register) & (ring.qp < self._config.qps)):
                        m.d.comb += [table.row.eq(ring.posted), table.store(ring.qp)]
                        box.post(ring.qp)
                with m.If(address == Register.SWITCHES):
                    m.d.sync += self.switches.eq(value)
                for number, word in enumerate(self._words):
                    with m.If(address == Register.ARGUMENTS + 4 * number):
                        m.d.sync += word.eq(value)

            with m.State("COMMAND"):
                self._carry_out(m)

            with m.State("OPEN"):
                self._hand_to(m, self.opening, then="OPENED")

            with m.State("OPENED"):
                with m.If(self.opening.payload.fresh):
                    m.d.comb += [host.numbers.row.open.eq(1), host.numbers.store(self.opening.payload.qp)]
                with m.If(self._context > host.last_context):
                    m.d.sync += host.last_context.eq(self._context)
                self._answer(m)

            with m.State("REQUEST"):
                self._hand_to(m, self.request, then="FENCE")  # so that the route may be changed at once

            with m.State("FENCE"):
                self._hand_to(m, self.fence, then="FENCED")

            with m.State("FENCED"), m.If(fenced.all()):
                m.d.sync += fenced.eq(0)
                m.next = "LANDED"

            with m.State("LANDED"):
                self._hand_to(m, self.completion_fence)

        self.busy_while(~fsm.ongoing("IDLE"), bus.bvalid)
        self.wipe(m, host.numbers, "open")
        self.wipe(m, host.regions, "valid")
        if self._config.tenants:
            self.wipe(m, host.limits)

    def _answer(self, m: Module) -> None:
        m.d.sync += self.bus.bvalid.eq(1)
        m.next = "IDLE"

    def _hand_to(self, m: Module, port: Any, then: str | None = None) -> None:
        m.d.comb += port.valid.eq(1)
        with m.If(port.ready):
            if then is None:
                self._answer(m)
            else:
                m.next = then

    def _arguments(self, command: Command) -> Any:
        layout = registers.ARGUMENTS[command]
        return data.View(layout, Cat(self._words)[: layout.size])

    def _unpack(self, m: Module) -> None:
        """Every command's arguments stand where that command needs them, whichever is given."""
        host, arguments = self._host, self._arguments
        command: Any = data.View(registers.COMMAND, self._value)
        route, opening = arguments(Command.SET_ROUTE), arguments(Command.OPEN_QP)
        request = arguments(Command.SEND_ENDPOINT_REQUEST)
        erth: Any = Signal(wire.ERTH)
        m.d.comb += [
            copy(host.regions.row, arguments(Command.SET_REGION), *registers.REGION.members),
            host.peers.row.eq(route.peer),
            copy(host.routes.row, route, *registers.QP_ROUTE.members),
            host.settings.row.eq(arguments(Command.SET_SETTINGS)),
            host.congestion.row.eq(arguments(Command.SET_CONGESTION)),
            host.numbers.row.qp_number.eq(opening.qp_number),
            assign(
                self.opening.payload,
                qp=command.index,
                context=self._context,
                psn=opening.psn,
                fresh=command.command == Command.OPEN_QP,
                new_paths=~opening.keeps_paths,
                new_window=~opening.keeps_window,
            ),
            assign(self.cq_opening.payload, cq=command.index, context=arguments(Command.OPEN_CQ)),
            self.abort.payload.eq(command.index),
            self.order.payload.deny.eq(command.command == Command.DENY_EV),
            assign(
                self.steering.payload,
                discount=arguments(Command.SET_EV_DISCOUNT).discount,
                restart=command.command == Command.RESTART_SELECTOR,
            ),
            copy(erth, request, "operation", "port_status"),
            assign(
                self.request.payload,
                way=Way.EXACT,
                opcode=wire.Opcode.ENDPOINT_REQUEST,
                psn=request.identifier,
                data_class=~request.control_class,
                extension=wire.encode(erth),
            ),
        ]
        for about in (self.order.payload, self.steering.payload, self.request.payload, self.query):
            m.d.comb += [about.qp.eq(command.index), copy(about.ev, request, *registers.EV.members)]
        for about in (self.order.payload, self.steering.payload, self.query):
            m.d.comb += about.context.eq(self._context)
        if self._config.explicit_evs:
            m.d.comb += host.entries.row.eq(arguments(Command.SET_EV_ENTRY))
        if self._config.roce:
            m.d.comb += host.dcqcn.row.eq(arguments(Command.SET_DCQCN))
        if self._config.tenants:
            m.d.comb += host.limits.row.eq(arguments(Command.SET_LIMIT))

    def _carry_out(self, m: Module) -> None:
        host, config = self._host, self._config
        command: Any = data.View(registers.COMMAND, self._value)
        index = command.index

        def given(*which: Command, limit: int = config.qps) -> Value:
            return command.command.matches(*which) & (index < limit)

        fills = {
            Command.SET_REGION: [host.regions],
            Command.SET_ROUTE: [host.peers, host.routes],
            Command.SET_SETTINGS: [host.settings],
            Command.SET_CONGESTION: [host.congestion],
            **({Command.SET_EV_ENTRY: [host.entries]} if config.explicit_evs else {}),
            **({Command.SET_DCQCN: [host.dcqcn]} if config.roce else {}),
            **({Command.SET_LIMIT: [host.limits]} if config.tenants else {}),
        }
        for which, tables in fills.items():
            with m.If(given(which, limit=tables[0].depth)):
                m.d.comb += [table.store(index) for table in tables]
        with m.If(command.command == Command.SET_ENDPOINT):
            m.d.sync += host.endpoint.eq(self._arguments(Command.SET_ENDPOINT))
        port = self._arguments(Command.SET_PORT)
        for number, macs in enumerate(host.macs):
            named = (command.command == Command.SET_PORT) & (index == number)
            with m.If(named | (command.command == Command.SET_ENDPOINT)):
                m.d.sync += macs.eq(Cat(port.mac, port.gateway_mac))
        with m.If(command.command == Command.SET_PARTITION):
            m.d.sync += host.p_key.eq(self._arguments(Command.SET_PARTITION))
        if config.roce:
            with m.If(command.command == Command.SET_PFC):
                m.d.sync += host.pfc.eq(self._arguments(Command.SET_PFC))
        m.d.comb += assign(self.query, of_qp=given(Command.QUERY_QP), of_ev=given(Command.QUERY_EV))

        with m.If(given(Command.OPEN_CQ, limit=config.cqs)):
            self._hand_to(m, self.cq_opening)
        with m.Elif(given(Command.OPEN_QP)):
            m.d.comb += [host.posted.store(index), host.receives.store(index)]
            m.d.comb += host.receives.row.eq(self._arguments(Command.OPEN_QP).receives)
            with m.If(index > host.last_qp):
                m.d.sync += host.last_qp.eq(index)
            m.next = "OPEN"
        with m.Elif(given(Command.START_QP)):
            m.next = "OPEN"
        with m.Elif(given(Command.ABORT_QP)):
            self._hand_to(m, self.abort)
        with m.Elif(given(Command.CLOSE_QP)):
            m.d.comb += host.numbers.store(index)
            m.next = "FENCE"
        with m.Elif(command.command == Command.FENCE):
            m.next = "FENCE"
        with m.Elif(given(Command.DENY_EV, Command.ALLOW_EV)):
            self._hand_to(m, self.order)
        if config.steering:
            with m.Elif(given(Command.SET_EV_DISCOUNT, Command.RESTART_SELECTOR)):
                self._hand_to(m, self.steering)
        with m.Elif(given(Command.SEND_ENDPOINT_REQUEST)):
            m.next = "REQUEST"
        with m.Else():
            self._answer(m)
