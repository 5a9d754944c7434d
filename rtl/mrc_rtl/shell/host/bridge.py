"""Carries out the host's requests, a byte at a time."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import assign
from ...lib.streams import Outbox, moves, sink, source
from .framing import MESSAGE_BYTE
from .protocol import NOTICE, REQUEST, Operation, ShellRegister, Space, Status, size

BYTE_BUS = wiring.Signature(
    {
        "valid": Out(1),
        "write": Out(1),
        "address": Out(REQUEST["address"].width),
        "wdata": Out(8),
        "ready": In(1),
        "rdata": In(8),
        "error": In(1),
    }
)
"""An access stands until `ready`, and `rdata` and `error` count in that cycle."""


class Bridge(wiring.Component):
    """Answers each request on the bus of its `Space`. A pulse on `garbled` or `news` is owed a message too.

    Notices and requests take turns, so neither a storm of interrupts nor a long copy shuts the other out.
    """

    requests: stream.Interface
    replies: stream.Interface
    garbled: Signal
    news: Signal
    spaces: Any

    def __init__(self) -> None:
        super().__init__(
            {
                "requests": sink(MESSAGE_BYTE),
                "replies": source(MESSAGE_BYTE),
                "garbled": In(1),
                "news": In(1),
                "spaces": Out(BYTE_BUS).array(len(Space)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        request: Any = Signal(REQUEST)
        incoming, outbox = self.requests.payload, Outbox(m, self.replies)
        status, expected = Signal(range(len(Status))), Signal.like(request.sequence)
        garbled, news = Signal(), Signal()
        more = Signal()  # of the request's frame
        count = Signal(range(size(REQUEST)))
        bus = self._select(m, request)
        m.d.comb += bus.wdata.eq(Mux(request.operation == Operation.WRITE, incoming.data, 0))

        with m.If(moves(self.requests)):
            m.d.sync += more.eq(~incoming.last)

        def fail(why: Status) -> None:
            m.d.sync += status.eq(why)
            m.next = "SKIP"

        with m.FSM():
            with m.State("IDLE"):
                with m.If(news & ~(self.requests.valid & (status == Status.NOTICE))):
                    m.d.sync += [news.eq(0), status.eq(Status.NOTICE)]
                    m.d.sync += assign(request, operation=Operation.READ, length=size(NOTICE))
                    m.d.sync += assign(request, space=Space.SHELL, address=ShellRegister.NOTICE)
                    m.next = "ACCESS"
                with m.Elif(garbled):
                    m.d.sync += garbled.eq(0)
                    fail(Status.GARBLED)
                with m.Elif(self.requests.valid):
                    m.d.sync += [count.eq(0), status.eq(Status.DONE)]
                    m.next = "HEADER"

            with m.State("HEADER"), m.If(self.requests.valid):
                m.d.comb += self.requests.ready.eq(1)
                m.d.sync += [request.eq(Cat(request.as_value()[8:], incoming.data)), count.eq(count + 1)]
                with m.If(count == size(REQUEST) - 1):
                    m.next = "CHECK"
                with m.Elif(incoming.last):
                    fail(Status.MALFORMED)

            with m.State("CHECK"):
                with m.If(request.operation >= len(Operation)):
                    fail(Status.MALFORMED)
                with m.Elif((request.operation != Operation.HELLO) & (request.sequence != expected)):
                    fail(Status.OUT_OF_ORDER)
                with m.Else():
                    m.next = "ACCESS"

            with m.State("ACCESS"):
                copies = request.operation == Operation.WRITE
                with m.If(Mux(copies, ~more, request.length == 0)):
                    m.next = "SKIP"
                with m.Else():
                    m.d.comb += bus.valid.eq(Mux(copies, self.requests.valid, outbox.free))
                with m.If(bus.valid & bus.ready & bus.error):
                    fail(Status.BUS_ERROR)
                with m.Elif(bus.valid & bus.ready):
                    m.d.comb += self.requests.ready.eq(copies)
                    m.d.sync += assign(request, address=request.address + 1, length=request.length - 1)
                    with m.If(~bus.write):
                        outbox.post(data=bus.rdata, last=0)

            with m.State("SKIP"):
                m.d.comb += self.requests.ready.eq(more)
                with m.If(~more & outbox.free):
                    outbox.post(data=request.sequence, last=0)
                    m.next = "STATUS"

            with m.State("STATUS"), m.If(outbox.free):
                outbox.post(data=status, last=1)
                with m.If(status == Status.DONE):
                    m.d.sync += expected.eq(request.sequence + 1)
                m.next = "IDLE"

        with m.If(self.garbled):
            m.d.sync += garbled.eq(1)
        with m.If(self.news):
            m.d.sync += news.eq(1)
        return m

    def _select(self, m: Module, request: Any) -> Any:
        """One bus that stands for that of the request's space."""
        bus: Any = BYTE_BUS.create()
        m.d.comb += bus.write.eq(request.operation.matches(Operation.WRITE, Operation.CLEAR))
        m.d.comb += [bus.ready.eq(1), bus.error.eq(1)]
        for space, port in enumerate(self.spaces):
            m.d.comb += [port.write.eq(bus.write), port.address.eq(request.address), port.wdata.eq(bus.wdata)]
            with m.If(request.space == space):
                m.d.comb += port.valid.eq(bus.valid)
                m.d.comb += [bus.ready.eq(port.ready), bus.rdata.eq(port.rdata), bus.error.eq(port.error)]
        return bus
