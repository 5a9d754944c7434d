"""Priority flow control (IEEE 802.1Qbb), as far as a NIC must obey it."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from ..ethernet.packets import beat_layout
from ..layouts import wire
from ..layouts.registers import QUANTUM_FRACTION_BITS
from ..lib.bits import assign, latched
from ..lib.block import Block
from ..lib.splice import extract
from ..serial import TICK_BITS, earlier
from ..tables import HostTables
from ..timers import TIMER


class Pauses(Block):
    """Watches each `beat` that is `taken` in, and tells on which ports RoCE's priority is `paused`.

    Whoever waits for a pause to end is busy anyway. The alarm only clears the deadlines before time wraps.
    """

    now: Signal
    beat: Any
    taken: Signal
    paused: Signal
    alarm: Any

    def __init__(self, host: HostTables) -> None:
        self._config = config = host.config
        self._pfc = host.pfc
        super().__init__(
            {
                "now": In(TICK_BITS),
                "beat": In(beat_layout(config)),
                "taken": In(1),
                "paused": Out(config.ports),
                "alarm": Out(TIMER),
            }
        )

    def build(self, m: Module) -> None:
        config, beat, pfc = self._config, self.beat, self._pfc
        whole = wire.MIN_FRAME_BYTES // config.beat_bytes
        index = Signal(range(whole + 2))
        lanes = Signal(wire.PFC_FRAME.size)
        port, ended = Signal.like(beat.port), Signal()
        long_enough = index >= whole if whole else 1
        m.d.sync += ended.eq(self.taken & beat.last & long_enough)
        with m.If(self.taken):
            extract(m, lanes, beat.data, index, Const(0, 1), {0: 0})
            m.d.sync += [port.eq(beat.port), index.eq(Mux(beat.last, 0, index + (index <= whole)))]

        timers: list[Any] = [Signal(TIMER, name=f"port{each}") for each in range(config.ports)]
        # A register, which is out of date only while the NIC is idle and no packet looks at it.
        m.d.sync += self.paused.eq(Cat(each.running & earlier(self.now, each.deadline) for each in timers))
        with m.If(self.alarm.running & ~earlier(self.now, self.alarm.deadline)):
            m.d.sync += [timer.running.eq(0) for timer in (*timers, self.alarm)]

        frame = wire.decode(wire.PFC_FRAME, lanes)
        is_pfc = (frame.ethernet.ethertype == wire.ETHERTYPE_MAC_CONTROL) & (frame.opcode == wire.OPCODE_PFC)
        # A frame's pause goes through three registers: its quanta, its ticks, and its deadline.
        counted, scaled, dated = Signal(), Signal(), Signal()
        m.d.sync += [
            counted.eq(ended & is_pfc & frame.enabled.bit_select(pfc.priority, 1)),
            scaled.eq(counted),
            dated.eq(scaled),
        ]
        with m.If(ended):
            quanta = latched(
                m, "quanta", frame.quanta.word_select(~pfc.priority, 16)
            )  # priority 0 comes first
            port = latched(m, "counted_port", port)
        with m.If(counted):
            ticks = latched(m, "ticks", (quanta * pfc.quantum)[QUANTUM_FRACTION_BITS:])
            port, pauses = latched(m, "scaled_port", port), latched(m, "scaled_pauses", quanta.any())
        with m.If(scaled):
            deadline = latched(m, "deadline", (self.now + 1 + ticks)[:TICK_BITS])
            port, pauses = latched(m, "dated_port", port), latched(m, "dated_pauses", pauses)
        with m.If(dated):
            for each, timer in enumerate(timers):
                with m.If(port == each):
                    m.d.sync += assign(timer, running=pauses, deadline=deadline)
            with m.If(~self.alarm.running | earlier(self.alarm.deadline, deadline)):
                m.d.sync += assign(self.alarm, running=1, deadline=deadline)
        self.busy_while(ended, counted, scaled, dated)
