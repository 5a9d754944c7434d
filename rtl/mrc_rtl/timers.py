"""Deadlines. Nothing in the NIC counts down, so that an idle one need not be clocked."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from .lib.bits import index_bits
from .lib.block import Block
from .lib.streams import sink, source
from .lib.table import Table
from .serial import TICK_BITS, earlier
from .tables import HostTables

TIMER = data.StructLayout({"running": 1, "deadline": TICK_BITS})


def timer_setting_layout(timers: int) -> data.StructLayout:
    return data.StructLayout({"qp": index_bits(timers), "timer": TIMER})


def comes_first(a: Any, b: Any) -> Any:
    """Of two TIMERs."""
    return a.running & (~b.running | earlier(a.deadline, b.deadline))


def earliest(m: Module, first: Any, *others: Any) -> Any:
    for other in others:
        rival, first = first, Signal(TIMER, name="earliest")
        m.d.comb += first.eq(Mux(comes_first(rival, other), rival, other))
    return first


class Timers(Block):
    """A timer for each QP in RAM, and one `alarm` that is never later than the earliest of them.

    The table is searched only when the alarm is due, at 2 cycles for each QP.
    `expired` is a hint. The timer may have been set again since, so its owner checks, and then sets it anew.
    """

    now: Signal
    setting: stream.Interface
    expired: stream.Interface
    alarm: Any

    def __init__(self, host: HostTables, timers: int | None = None) -> None:
        """With a number of `timers`, they are for something other than QPs."""
        self._last_qp = host.last_qp if timers is None else timers - 1
        timers = timers or host.config.qps
        self._timers = Table(TIMER, timers, wipe="running")
        self._reader = self._timers.reader()
        super().__init__(
            {
                "now": In(TICK_BITS),
                "setting": sink(timer_setting_layout(timers)),
                "expired": source(index_bits(timers)),
                "alarm": Out(TIMER),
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
            with m.If(qp >= self._last_qp):
                m.next = "IDLE"
            with m.Else():
                m.next = "FETCH"

        with m.FSM() as fsm:
            due = self.alarm.running & ~earlier(self.now, self.alarm.deadline)
            with m.State("IDLE"), m.If(due & ~self.setting.valid):
                m.d.sync += [self.alarm.running.eq(0), qp.eq(0)]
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

        with m.If(comes_first(candidate, self.alarm)):
            m.d.sync += self.alarm.eq(candidate)

        self.busy_while(~fsm.ongoing("IDLE"))
