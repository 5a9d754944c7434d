"""Ways to join, split and drive streams."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from .bits import assign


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

    It is free only when empty, so it takes a transfer every other cycle and the port's `ready` stays out of
    its owner's logic. At `full_rate` it is also free while it is being emptied.
    """

    def __init__(self, m: Module, port: Any, *, full_rate: bool = False) -> None:
        self._m = m
        self._port = port
        self.free = ~port.valid | port.ready if full_rate else ~port.valid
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


def merge(m: Module, ports: Sequence[Any], into: Any) -> None:
    """Pass on the first of `ports` that is valid. That choice may change, so `into` must be a register or a
    FIFO, which looks at a payload only in the cycle in which it takes it.
    """
    m.d.comb += into.payload.eq(ports[-1].payload)  # a default of zero would cost a gate for each bit
    for index, port in enumerate(ports):
        with (m.Elif if index else m.If)(port.valid):
            chain(m, (port, into))
