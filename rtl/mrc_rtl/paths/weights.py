"""Gives some EVs fewer packets than their selector would, as the operator has asked."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream

from ..layouts.registers import DISCOUNT_BITS
from ..lib.bits import latched
from ..lib.block import Block
from ..lib.random import random_bits
from ..lib.streams import chain, moves, sink, source
from ..lib.table import Table
from ..tables import HostTables, opening_layout
from .evs import EvTables
from .messages import choice_layout, pick_layout, steering_layout


class WeightFilter(Block):
    """Stands between the requester and the selector, whichever that is. It turns a `proposal` down with the
    probability of the EV's discount, and asks again. A resend keeps the path that was chosen for its safety.

    Only ports with room are proposed, so a weight never leaves a port idle while the others are full.

    Cycles: none until the first discount is set. From then on one pick is under way at a time.
    """

    opening: stream.Interface
    steering: stream.Interface
    pick: stream.Interface
    choice: stream.Interface
    ask: stream.Interface
    proposal: stream.Interface

    def __init__(self, host: HostTables, evs: EvTables) -> None:
        self._evs, self._seed, config = evs, host.endpoint.seed, host.config
        self._discounts = Table(
            "discounts", data.ArrayLayout(DISCOUNT_BITS, evs.width), config.peer_contexts * evs.rows
        )
        super().__init__(
            {
                "opening": sink(opening_layout(config)),
                "steering": sink(steering_layout(config)),
                "pick": sink(pick_layout(config)),
                "choice": source(choice_layout(config)),
                "ask": source(pick_layout(config)),
                "proposal": sink(choice_layout(config)),
            }
        )

    def build(self, m: Module) -> None:
        self._to_judge = self.read(m, self._discounts)
        self._to_change = self.read(m, self._discounts, name="changed")
        under_way = Signal(3)
        m.d.sync += under_way.eq(under_way + moves(self.ask) - moves(self.proposal))
        in_use = Signal()
        self._keep_discounts(m, in_use)

        evs, ev = self._evs, self.proposal.payload.ev
        pick: Any = Signal.like(self.pick.payload)
        drawn = Signal()
        # The selector's generator has the same seed, and would be in step with this one.
        random = random_bits(m, self._seed[::-1], drawn)[3 : 3 + DISCOUNT_BITS]
        m.d.comb += [self.choice.payload.eq(self.proposal.payload), self.ask.payload.eq(self.pick.payload)]

        with m.FSM() as fsm:
            with m.State("THROUGH"):
                chain(m, (self.proposal, self.choice))
                with m.If(~in_use | (under_way == 0)):
                    chain(m, (self.pick, self.ask))
                with m.If(moves(self.pick) & in_use & (under_way == 0) & ~self.pick.payload.rtx):
                    m.d.sync += pick.eq(self.pick.payload)
                    m.next = "LOOK"

            with m.State("LOOK"), m.If(self.proposal.valid):
                m.d.comb += self._to_judge.fetch(evs.row(pick.context, ev.port, ev.path))
                m.next = "WEIGH"

            with m.State("WEIGH"):
                discount = latched(m, "discount", self._to_judge.row[ev.path[: evs.bit_bits]])
                m.next = "JUDGE"

            with m.State("JUDGE"):
                m.d.comb += drawn.eq(1)
                m.next = "THROUGH"
                with m.If(random < discount):
                    m.d.comb += self.proposal.ready.eq(1)
                    m.next = "ASK"

            with m.State("ASK"):
                m.d.comb += [self.ask.valid.eq(1), self.ask.payload.eq(pick)]
                with m.If(self.ask.ready):
                    m.next = "LOOK"

        self.busy_while(~fsm.ongoing("THROUGH"))

    def _keep_discounts(self, m: Module, in_use: Signal) -> None:
        """The host gives one command at a time, so an opening never meets a change."""
        evs, table, change = self._evs, self._discounts, self.steering.payload
        word, fetched, is_wanted = Signal(evs.row_bits), Signal(), Signal()
        with m.If(~self.ask.valid | self.ask.ready):  # an offer that stands must not be withdrawn
            m.d.sync += in_use.eq(is_wanted)
        self.busy_while(in_use != is_wanted)
        row = evs.row(change.context, change.ev.port, change.ev.path)
        m.d.sync += fetched.eq(self.steering.valid & ~fetched)
        with m.If(self.opening.valid):
            m.d.comb += [
                table.store(Cat(word, self.opening.payload.context)),
                self.opening.ready.eq(word.all()),
            ]
            m.d.sync += word.eq(word + 1)
        with m.Elif(fetched):
            m.d.comb += [table.row.eq(self._to_change.row), table.store(row), self.steering.ready.eq(1)]
            m.d.comb += table.row[change.ev.path[: evs.bit_bits]].eq(change.discount)
            m.d.sync += is_wanted.eq(is_wanted | change.discount.any())
        with m.Elif(self.steering.valid):
            m.d.comb += self._to_change.fetch(row)
