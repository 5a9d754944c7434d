"""Holds each tenant to its rate, however many QPs it has."""

from typing import Any

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ...layouts.registers import BYTE_TIME_BITS
from ...lib.block import Block
from ...lib.multiplier import Multiplier
from ...lib.streams import Outbox, sink
from ...lib.table import Table
from ...serial import TICK_BITS
from ...tables import HostTables
from ...timers import TIMER, Timers
from ..messages import charge_layout
from ..pacing import DUE_BITS, Payment

CREDIT = 64
"""Ticks that a tenant may make up. When its hold ends, it still has to wait for the turns of the others."""


class Limiter(Block):
    """Takes a `charge` for the payload of each packet, resends too. If the tenant must then wait, `holds`
    says so as the charge is taken, and its bit in `held` is set until its time has come.

    Cycles: 7 for a packet, or 2 for a tenant without a limit.
    """

    now: Signal
    charge: stream.Interface
    holds: Signal
    held: Signal
    alarm: Any

    def __init__(self, host: HostTables) -> None:
        self._host, config = host, host.config
        super().__init__(
            {
                "now": In(TICK_BITS),
                "charge": sink(charge_layout(config)),
                "holds": Out(1),
                "held": Out(config.tenants),
                "alarm": Out(TIMER),
            }
        )

    def build(self, m: Module) -> None:
        tenants, charge = self._host.config.tenants, self.charge.payload
        dues = Table("dues", DUE_BITS, tenants, collisions=False)
        due, limit = self.read(m, dues), self.read(m, self._host.limits)
        timers = self.add(m, "timers", Timers(tenants))
        cost = self.add(m, "cost", Multiplier(len(charge.length), BYTE_TIME_BITS))
        payment, setting = Payment(self.now, CREDIT), Outbox(m, timers.setting)
        m.d.comb += [timers.now.eq(self.now), self.alarm.eq(timers.alarm), dues.row.eq(payment.due)]
        m.d.comb += [cost.a.eq(charge.length), cost.b.eq(limit.row.byte_time)]

        def hold(tenant: Any, value: int) -> None:
            m.d.sync += self.held.bit_select(tenant, 1).eq(value)
            setting.post(index=tenant, timer=Cat(Const(value, 1), self.now + payment.pause))

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(timers.expired.valid & setting.free):
                    m.d.comb += timers.expired.ready.eq(1)
                    hold(timers.expired.payload, 0)
                with m.If(self.charge.valid):
                    m.d.comb += [due.fetch(charge.tenant), limit.fetch(charge.tenant)]
                    m.next = "PRICE"
            with m.State("PRICE"):
                payment.begin(m, due.row)
                with m.If(limit.row.byte_time.any()):
                    m.d.comb += cost.start.eq(1)
                    m.next = "PAY"
                with m.Else():
                    m.d.comb += self.charge.ready.eq(1)
                    m.next = "IDLE"
            with m.State("PAY"), m.If(~cost.busy):
                payment.add(m, cost.product)
                m.next = "PAUSE"
            with m.State("PAUSE"):
                payment.end(m)
                m.next = "STORE"
            with m.State("STORE"), m.If(setting.free):
                m.d.comb += [
                    self.charge.ready.eq(1),
                    dues.store(charge.tenant),
                    self.holds.eq(payment.pause.any()),
                ]
                with m.If(self.holds):
                    hold(charge.tenant, 1)
                m.next = "IDLE"
        self.wipe(m, dues)
        self.busy_while(~fsm.ongoing("IDLE"), timers.setting.valid)
