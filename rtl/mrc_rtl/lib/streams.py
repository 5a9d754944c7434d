"""Ways to buffer, split and drive streams."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from amaranth import Cat, Module, Shape, Signal, Value
from amaranth.lib import stream
from amaranth.lib.fifo import SyncFIFO, SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from .bits import assign
from .block import Block


def sink(shape: Any) -> Any:
    """An input stream, as a member of a signature."""
    return In(stream.Signature(shape))


def source(shape: Any) -> Any:
    """An output stream, as a member of a signature."""
    return Out(stream.Signature(shape))


def moves(port: Any) -> Value:
    """A transfer happens in this cycle."""
    return port.valid & port.ready


def chain(m: Module, *pairs: tuple[Any, Any]) -> None:
    """Join each (upstream, downstream) pair. A block's own ports need no `wiring.flipped` here."""
    for upstream, downstream in pairs:
        if upstream.payload.shape() != downstream.payload.shape():
            raise TypeError(
                f"cannot join {upstream.payload!r} to {downstream.payload!r}: their shapes differ"
            )
        m.d.comb += [
            downstream.payload.eq(upstream.payload),
            downstream.valid.eq(upstream.valid),
            upstream.ready.eq(downstream.ready),
        ]


class Outbox:
    """Drives an output stream from a register. Make it before any `post`; post only while it is `free`.

    If it is `rare`, it is free only when empty, which keeps the port's `ready` out of its owner's logic.
    """

    def __init__(self, m: Module, port: Any, *, rare: bool = False) -> None:
        self._m = m
        self._port = port
        self.free = ~port.valid if rare else ~port.valid | port.ready
        with m.If(port.ready):
            m.d.sync += port.valid.eq(0)

    def post(self, payload: Any = None, /, **fields: Any) -> None:
        self._m.d.sync += self._port.valid.eq(1)
        if payload is not None:
            self._m.d.sync += self._port.payload.eq(payload)
        self._m.d.sync += assign(self._port.payload, **fields)


def fork(m: Module, valid: Value, sinks: Sequence[Any], wanted: Sequence[Any] | None = None) -> Signal:
    """Offer one transfer to each wanted sink, in whatever order they take it. High when the last one does."""
    needed = Cat(wanted) if wanted else (1 << len(sinks)) - 1
    served = Signal(len(sinks))
    owed = Signal(len(sinks))
    forked = Signal()
    ready = Cat(port.ready for port in sinks)
    m.d.comb += owed.eq(needed & ~served)
    m.d.comb += [port.valid.eq(valid & owed[index]) for index, port in enumerate(sinks)]
    m.d.comb += forked.eq(valid & ((owed & ~ready) == 0))
    with m.If(forked):
        m.d.sync += served.eq(0)
    with m.Elif(valid):
        m.d.sync += served.eq(served | ready)
    return forked


def broadcast(m: Module, port: Any, sinks: Sequence[Any]) -> None:
    """Give every sink each transfer of `port`."""
    m.d.comb += [each.payload.eq(port.payload) for each in sinks]
    forked = fork(m, port.valid, sinks)
    m.d.comb += port.ready.eq(forked)


class Fifo(Block):
    """Up to 2 entries are a row of registers, each a cycle of latency, and `ready` passes straight through.
    Up to 16 are LUT RAM, with 1 cycle of latency; more are block RAM, with 2.

    If it is `rare` it is always registers, which need no logic. It then takes an entry every other cycle at
    most, and `ready` does not pass through.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, shape: Any, depth: int, *, rare: bool = False) -> None:
        super().__init__({"i": sink(shape), "o": source(shape)})
        self._width = Shape.cast(shape).width
        self._depth = depth
        self._rare = rare

    def build(self, m: Module) -> None:
        if self._depth <= 2 or self._rare:
            self._build_registers(m)
        else:
            self._build_ram(m)

    def _build_registers(self, m: Module) -> None:
        inner = [stream.Signature(self.i.payload.shape()).create() for _ in range(self._depth - 1)]
        for upstream, downstream in pairwise([self.i, *inner, self.o]):
            stage = Outbox(m, downstream, rare=self._rare)
            m.d.comb += upstream.ready.eq(stage.free)
            with m.If(moves(upstream)):
                stage.post(upstream.payload)
            self.busy_while(downstream.valid)

    def _build_ram(self, m: Module) -> None:
        fifo: Any
        if self._depth <= 16:
            fifo = SyncFIFO(width=self._width, depth=self._depth)
        else:
            fifo = SyncFIFOBuffered(width=self._width, depth=self._depth + 1)  # one is its output register
        m.submodules.fifo = fifo
        m.d.comb += [
            fifo.w_data.eq(self.i.payload),
            fifo.w_en.eq(self.i.valid),
            self.i.ready.eq(fifo.w_rdy),
            self.o.payload.eq(fifo.r_data),
            self.o.valid.eq(fifo.r_rdy),
            fifo.r_en.eq(self.o.ready),
        ]
        self.busy_while(fifo.level != 0)


def merge(m: Module, ports: Sequence[Any], into: Any) -> None:
    """Pass on the first of `ports` that is valid. That choice may change, so `into` must be a register or a
    FIFO, which looks at a payload only in the cycle in which it takes it.
    """
    m.d.comb += into.payload.eq(ports[-1].payload)  # a default of zero would cost a gate for each bit
    for index, port in enumerate(ports):
        with (m.Elif if index else m.If)(port.valid):
            chain(m, (port, into))


def arbitrate(m: Module, ports: Sequence[Any], into: Any) -> None:
    """The same, but the choice stands until `into` has taken it."""
    owner, holding = Signal(range(len(ports))), Signal()
    chosen = Signal.like(owner)
    for index, port in reversed(list(enumerate(ports))):
        with m.If(port.valid):
            m.d.comb += chosen.eq(index)
    with m.If(holding):
        m.d.comb += chosen.eq(owner)
    for index, port in enumerate(ports):
        with m.If(chosen == index):
            chain(m, (port, into))
    m.d.sync += [owner.eq(chosen), holding.eq(into.valid & ~into.ready)]
