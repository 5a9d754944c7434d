"""Charges each packet to those that limit its rate."""

from amaranth import Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In

from ..config import NicConfig
from ..lib.bits import forward
from ..lib.block import Block
from ..lib.streams import fork, moves, sink, source
from .messages import charge_layout, grant_layout


class RateCharger(Block):
    """A grant goes on when DCQCN has taken its charge on `pace`, and its tenant's limiter on `spend`.

    Either `holds` as it does so if the packet must be the last for now. The packet then asks for an answer.
    """

    i: stream.Interface
    o: stream.Interface
    pace: stream.Interface
    spend: stream.Interface
    holds: Signal

    def __init__(self, config: NicConfig) -> None:
        self._config = config
        charges = {name: source(charge_layout(config)) for name in ("pace", "spend")}
        super().__init__(
            {"i": sink(grant_layout(config)), "o": source(grant_layout(config)), "holds": In(1), **charges}
        )

    def build(self, m: Module) -> None:
        grant, held = self.i.payload, Signal()
        m.d.comb += [forward(port.payload, grant) for port in (self.pace, self.spend, self.o)]
        m.d.comb += [self.o.payload.ack_request.eq(grant.ack_request | held), self.i.ready.eq(moves(self.o))]
        wanted = [grant.roce, bool(self._config.tenants)]
        with m.If(fork(m, self.i.valid & ~self.o.valid, [self.pace, self.spend], wanted)):
            m.d.sync += self.o.valid.eq(1)
        with m.If(self.holds):
            m.d.sync += held.eq(1)
        with m.If(moves(self.o)):
            m.d.sync += [self.o.valid.eq(0), held.eq(0)]
