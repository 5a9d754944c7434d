"""Holds each peer context to what congestion control allows."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ...lib.bits import assign, index_bits
from ...lib.block import Block
from ...lib.streams import Outbox, sink, source
from ...serial import TICK_BITS
from ...tables import HostTables, opening_layout
from ...timers import TIMER, Timers
from ..state import RequesterTables
from .messages import allowance_layout


class Gate(Block):
    """Stores each allowance where the sender looks, and wakes its QP and the head of its context's line. It
    wakes the head again when a pause is over.

    An allowance without a pause does not end one. Throughput: an allowance every 2 cycles.
    """

    now: Signal
    opening: stream.Interface
    allowance: stream.Interface
    wake: stream.Interface
    alarm: Any

    def __init__(self, host: HostTables, tables: RequesterTables) -> None:
        config = host.config
        self._tables = tables
        self._timers = Timers(host)
        self._line = tables.lines.reader()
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
        timers = self.add(m, "timers", self._timers)
        windows, paused = self._tables.windows, self._tables.paused
        allowance, wake = self.allowance.payload, Outbox(m, self.wake)
        m.d.comb += [timers.now.eq(self.now), self.alarm.eq(timers.alarm)]
        m.d.comb += windows.row.eq(allowance.window)

        line, looking = self._line.row, Signal()
        self.busy_while(looking)

        def set_paused(context: Any, value: int) -> None:
            m.d.comb += [paused.row.eq(value), paused.store(context), timers.setting.valid.eq(1)]
            m.d.comb += timers.setting.payload.qp.eq(context)
            m.d.comb += assign(
                timers.setting.payload.timer, running=value, deadline=self.now + allowance.pause
            )

        def look_for_head(context: Any) -> None:
            m.d.comb += self._line.fetch(context)
            m.d.sync += looking.eq(1)

        with m.If(looking):
            with m.If(wake.free):
                m.d.sync += looking.eq(0)
                with m.If(line.filled):
                    wake.post(line.head)
        with m.Elif(self.opening.valid):
            m.d.comb += self.opening.ready.eq(1)
            set_paused(self.opening.payload.context, 0)
        with m.Elif(timers.expired.valid):
            m.d.comb += timers.expired.ready.eq(1)
            set_paused(timers.expired.payload, 0)
            look_for_head(timers.expired.payload)
        with m.Elif(self.allowance.valid & wake.free):
            m.d.comb += [self.allowance.ready.eq(1), windows.store(allowance.context)]
            wake.post(allowance.qp)
            look_for_head(allowance.context)
            with m.If(allowance.pause != 0):
                set_paused(allowance.context, 1)
