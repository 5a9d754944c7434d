"""Holds each peer context to what congestion control allows."""

from typing import Any

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ...lib.bits import index_bits
from ...lib.block import Block
from ...lib.streams import Outbox, sink, source
from ...serial import TICK_BITS
from ...tables import HostTables, opening_layout
from ...timers import TIMER, Timers
from ..state import RequesterTables
from .messages import allowance_layout


class Pacer(Block):
    """Stores each allowance where the scheduler looks, and wakes the head of its context's line. It wakes the
    head again when a pause is over.

    An allowance without a pause does not end one. Throughput: an allowance every 3 cycles.
    """

    now: Signal
    opening: stream.Interface
    allowance: stream.Interface
    wake: stream.Interface
    alarm: Any

    def __init__(self, host: HostTables, tables: RequesterTables) -> None:
        config = host.config
        self._tables = tables
        super().__init__(
            {
                "now": In(TICK_BITS),
                "opening": sink(opening_layout(config)),
                "allowance": sink(allowance_layout(config)),
                "wake": source(index_bits(config.qps)),
                "alarm": Out(TIMER),
            }
        )

    def build(self, m: Module) -> None:
        tables = self._tables
        timers = self.add(m, "timers", Timers(tables.config.peer_contexts))
        line = self.read(m, tables.lines, "filled", "head")
        allowance, wake, setting = self.allowance.payload, Outbox(m, self.wake), Outbox(m, timers.setting)
        context = Signal.like(allowance.context)
        m.d.comb += [
            timers.now.eq(self.now),
            self.alarm.eq(timers.alarm),
            tables.windows.row.eq(allowance.window),
        ]

        def set_paused(index: Any, value: int) -> None:
            m.d.comb += [tables.paused.row.eq(value), tables.paused.store(index)]
            setting.post(index=index, timer=Cat(Const(value, 1), self.now + allowance.pause))

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(setting.free):
                with m.If(self.opening.valid):
                    m.d.comb += self.opening.ready.eq(1)
                    set_paused(self.opening.payload.context, 0)
                with m.Elif(timers.expired.valid):
                    m.d.comb += timers.expired.ready.eq(1)
                    m.d.sync += context.eq(timers.expired.payload)
                    set_paused(timers.expired.payload, 0)
                    m.next = "FETCH"
                with m.Elif(self.allowance.valid):
                    m.d.comb += [self.allowance.ready.eq(1), tables.windows.store(allowance.context)]
                    m.d.sync += context.eq(allowance.context)
                    with m.If(allowance.pause != 0):
                        set_paused(allowance.context, 1)
                    m.next = "FETCH"
            with m.State("FETCH"), m.If(wake.free):
                m.d.comb += line.fetch(context)
                m.next = "WAKE"
            with m.State("WAKE"):
                with m.If(line.row.filled):
                    wake.post(line.row.head)
                m.next = "IDLE"
        self.busy_while(~fsm.ongoing("IDLE"), timers.setting.valid)
