"""Deadlines. Nothing in the NIC counts down, so that an idle one need not be clocked."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from .lib.bits import index_bits, latched
from .lib.block import Block
from .lib.streams import Outbox, moves, sink, source
from .lib.table import Table
from .serial import TICK_BITS, earlier

TIMER = data.StructLayout({"running": 1, "deadline": TICK_BITS})

_LEAST_GROUP_BITS = 4


def timer_setting_layout(timers: int) -> data.StructLayout:
    return data.StructLayout({"index": index_bits(timers), "timer": TIMER})


def comes_first(a: Any, b: Any) -> Any:
    """Of two TIMERs."""
    return a.running & (~b.running | earlier(a.deadline, b.deadline))


def is_due(timer: Any, now: Value) -> Value:
    return timer.running & ~earlier(now, timer.deadline)


def earliest(m: Module, first: Any, *others: Any) -> Any:
    for other in others:
        rival, first = first, Signal(TIMER, name="earliest")
        m.d.comb += first.eq(Mux(comes_first(rival, other), rival, other))
    return first


class _Bounds(Block):
    """For each group of timers, a time that is no later than any of them; and an `alarm` no later than those.

    A bound only falls, until it is `due`, which clears it. Throughput: a `bound` every 2 cycles.
    """

    now: Signal
    bound: stream.Interface
    due: stream.Interface
    alarm: Any

    def __init__(self, groups: int) -> None:
        self._groups = groups
        super().__init__(
            {
                "now": In(TICK_BITS),
                "bound": sink(timer_setting_layout(groups)),
                "due": source(index_bits(groups)),
                "alarm": Out(TIMER),
            }
        )

    def build(self, m: Module) -> None:
        due = Outbox(m, self.due)
        candidate: Any = Signal(TIMER)
        if self._groups == 1:
            m.d.comb += [self.bound.ready.eq(1), candidate.eq(self.bound.payload.timer)]
            m.d.comb += candidate.running.eq(self.bound.valid)
            with m.If(is_due(self.alarm, self.now) & due.free & ~self.bound.valid):
                m.d.sync += self.alarm.running.eq(0)
                due.post()
        else:
            self._keep_bounds(m, due, candidate)
        with m.If(comes_first(candidate, self.alarm)):
            m.d.sync += self.alarm.eq(candidate)

    def _keep_bounds(self, m: Module, due: Outbox, candidate: Any) -> None:
        bounds, given = Table("bounds", TIMER, self._groups), self.bound.payload
        old = self.read(m, bounds)
        searching, group = Signal(), Signal(index_bits(self._groups))
        m.d.comb += bounds.row.eq(given.timer)
        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.bound.valid):
                    m.d.comb += old.fetch(given.index)
                    m.next = "LOWER"
                with m.Elif(searching):
                    with m.If(due.free):
                        m.d.comb += old.fetch(group)
                        m.next = "CHECK"
                with m.Elif(is_due(self.alarm, self.now)):
                    m.d.sync += [self.alarm.running.eq(0), searching.eq(1)]
            with m.State("LOWER"):
                m.d.comb += [self.bound.ready.eq(1), candidate.eq(given.timer), bounds.index.eq(given.index)]
                m.d.comb += bounds.storing.eq(comes_first(given.timer, old.row))
                m.next = "IDLE"
            with m.State("CHECK"):
                m.d.comb += [bounds.row.running.eq(0), bounds.index.eq(group), candidate.eq(old.row)]
                m.d.sync += [group.eq(group + 1), searching.eq(~group.all())]
                with m.If(is_due(old.row, self.now)):
                    m.d.comb += [bounds.storing.eq(1), candidate.running.eq(0)]
                    due.post(group)
                m.next = "IDLE"
        self.wipe(m, bounds, "running")
        self.busy_while(~fsm.ongoing("IDLE"), searching)


class Timers(Block):
    """A timer for each index in RAM, and one `alarm` that is never later than the earliest of them.

    The timers are in groups of about the square root of their number, each with a bound on its deadlines.
    When the alarm is due the bounds are searched, and then only the groups that are due, at 2 cycles for each
    bound and 3 for each timer. Settings go on meanwhile, one every 2 cycles.
    `expired` is a hint. The timer may have been set again since, so its owner checks, and then sets it anew.
    """

    now: Signal
    setting: stream.Interface
    expired: stream.Interface
    alarm: Any

    def __init__(self, timers: int) -> None:
        self._timers = timers
        super().__init__(
            {
                "now": In(TICK_BITS),
                "setting": sink(timer_setting_layout(timers)),
                "expired": source(index_bits(timers)),
                "alarm": Out(TIMER),
            }
        )

    def build(self, m: Module) -> None:
        bits = index_bits(self._timers)
        member = Signal(min(bits, max(_LEAST_GROUP_BITS, (bits + 1) // 2)))
        bounds = self.add(m, "bounds", _Bounds(self._timers >> len(member)))
        timers, setting = Table("timers", TIMER, self._timers), self.setting.payload
        found, bound = self.read(m, timers), Outbox(m, bounds.bound, full_rate=True)
        m.d.comb += [bounds.now.eq(self.now), self.alarm.eq(bounds.alarm)]
        m.d.comb += self.expired.payload.eq(Cat(member, bounds.due.payload))
        self.busy_while(bounds.bound.valid)

        m.d.comb += [self.setting.ready.eq(bound.free), timers.row.eq(setting.timer)]
        m.d.comb += [timers.index.eq(setting.index), timers.storing.eq(moves(self.setting))]
        with m.If(moves(self.setting) & setting.timer.running):
            bound.post(index=setting.index[len(member) :], timer=setting.timer)

        def next_member() -> None:
            m.d.comb += bounds.due.ready.eq(member.all())
            m.d.sync += member.eq(member + 1)
            m.next = "FETCH"

        with m.FSM():
            with m.State("FETCH"), m.If(bounds.due.valid):
                m.d.comb += found.fetch(self.expired.payload)
                m.next = "CHECK"
            with m.State("CHECK"):
                expired = latched(m, "has_expired", ~earlier(self.now, found.row.deadline))
                with m.If(found.row.running):
                    m.next = "RUNNING"
                with m.Else():
                    next_member()
            with m.State("RUNNING"):
                with m.If(expired):
                    m.d.comb += self.expired.valid.eq(1)
                    with m.If(self.expired.ready):
                        next_member()
                with m.Elif(bound.free & ~self.setting.valid):
                    bound.post(index=bounds.due.payload, timer=found.row)
                    next_member()
        self.wipe(m, timers, "running")
