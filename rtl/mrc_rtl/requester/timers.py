"""The local ACK timeout of every QP (7.4.1, 7.4.2)."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..config import NicConfig
from ..layouts.registers import MAX_TIMEOUT, RETRY_FOREVER, TICK_SHIFT
from ..lib.bits import index_bits
from ..lib.block import Block
from ..lib.streams import sink, source
from ..lib.table import Table
from ..serial import TICK_BITS, earlier

TIMEOUT_UNIT_SHIFT = 10 - TICK_SHIFT
"""Timeouts are multiples of 1.024 us."""
TIMER = data.StructLayout({"running": 1, "deadline": TICK_BITS})


def timer_setting_layout(config: NicConfig) -> data.StructLayout:
    return data.StructLayout({"qp": index_bits(config.qps), "timer": TIMER})


def timeout_ticks(settings: Any, retries: Value) -> Value:
    """1.024 us << timeout for the linear retries, then doubling with each retry up to a limit (Table 7-1)."""
    doublings = Mux(retries > settings.linear_retries, (retries - settings.linear_retries).as_unsigned(), 0)
    exponent = settings.timeout + doublings
    return 1 << TIMEOUT_UNIT_SHIFT << Mux(exponent > MAX_TIMEOUT, MAX_TIMEOUT, exponent)[:5]


def out_of_retries(settings: Any, retries: Value) -> Value:
    finite = settings.exponential_retries != RETRY_FOREVER
    return finite & (retries >= settings.linear_retries + settings.exponential_retries)


class Timers(Block):
    """Deadlines in RAM, and one register that is never later than the earliest of them.

    Nothing counts down: the table is searched only when that register is due, at 2 cycles for each QP.
    `expired` is a hint. The timer may have been set again since, so its owner checks, and then sets it anew.
    """

    now: Signal
    setting: stream.Interface
    expired: stream.Interface
    alarm_set: Signal
    alarm: Signal

    def __init__(self, config: NicConfig) -> None:
        self._timers = Table(TIMER, config.qps, wipe=True)
        self._reader = self._timers.reader()
        super().__init__(
            {
                "now": In(TICK_BITS),
                "setting": sink(timer_setting_layout(config)),
                "expired": source(index_bits(config.qps)),
                "alarm_set": Out(1),
                "alarm": Out(TICK_BITS),
            }
        )

    def build(self, m: Module) -> None:
        timers = self.add(m, "timers", self._timers)
        setting, found, qp = self.setting.payload, self._reader.row, self.expired.payload

        m.d.comb += [self.setting.ready.eq(1), timers.row.eq(setting.timer)]
        candidate: Any = Signal(TIMER)
        with m.If(self.setting.valid):
            m.d.comb += [timers.store(setting.qp), candidate.eq(setting.timer)]

        def next_qp() -> None:
            m.d.sync += qp.eq(qp + 1)
            with m.If(qp.all()):
                m.next = "IDLE"
            with m.Else():
                m.next = "FETCH"

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.alarm_set & ~earlier(self.now, self.alarm) & ~self.setting.valid):
                m.d.sync += self.alarm_set.eq(0)
                m.next = "FETCH"
            with m.State("FETCH"):
                m.d.comb += self._reader.fetch(qp)
                m.next = "CHECK"
            with m.State("CHECK"):
                with m.If(found.running & ~earlier(self.now, found.deadline)):
                    m.next = "EXPIRE"
                with m.Elif(~self.setting.valid):
                    m.d.comb += candidate.eq(found)
                    next_qp()
            with m.State("EXPIRE"):
                m.d.comb += self.expired.valid.eq(1)
                with m.If(self.expired.ready):
                    next_qp()

        with m.If(candidate.running & (~self.alarm_set | earlier(candidate.deadline, self.alarm))):
            m.d.sync += [self.alarm_set.eq(1), self.alarm.eq(candidate.deadline)]

        self.busy_while(~fsm.ongoing("IDLE"))
