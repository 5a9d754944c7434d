"""Writes entries to the completion queues in host memory."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import Out

from .config import NicConfig
from .dma.bursts import outstanding_bursts
from .dma.writer import write_port
from .layouts.queues import CQE, CQE_BYTES, Status
from .layouts.registers import CQ_CONTEXT
from .lib.bits import assign, copy, index_bits, latched, ones_below
from .lib.block import Block
from .lib.buffers import Fifo, Registers
from .lib.streams import merge, moves, sink
from .lib.table import Table

_LINGER = 8
"""Cycles for which a burst waits for another entry. Those of one ACK come 4 cycles apart."""

_PRODUCED_BITS = 25
_FIELDS = ("qp_number", "status", "index", "length", "immediate", "receive", "solicited")


def cq_opening_layout(config: NicConfig) -> data.StructLayout:
    return data.StructLayout({"cq": index_bits(config.cqs), "context": CQ_CONTEXT})


def completion_layout(config: NicConfig) -> data.StructLayout:
    fields = {name: CQE[name].shape for name in _FIELDS}
    return data.StructLayout({**fields, "status": Status, "cq": index_bits(config.cqs)})


class Completions(Block):
    """Raises `irq` for a cycle for each entry that has landed, and takes a `fence` when all before it have.

    Entries that follow each other closely into one queue are written in one burst, up to an aligned 128
    bytes; on a narrow datapath each is written alone. The driver keeps a queue from overflowing.
    Cycles: 3 for an entry; for a burst, its beats and 2 more.
    """

    opening: stream.Interface
    i: list[stream.Interface]
    fence: stream.Interface
    memory: Any
    irq: Signal

    def __init__(self, config: NicConfig, sources: int) -> None:
        self._config = config
        super().__init__(
            {
                "opening": sink(cq_opening_layout(config)),
                "i": sink(completion_layout(config)).array(sources),
                "fence": sink(1),
                "memory": Out(write_port(config)),
                "irq": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        config, memory = self._config, self.memory
        fields = {"address": config.address_bits, "log_entries": 5, "produced": _PRODUCED_BITS}
        rings = Table("rings", data.StructLayout(fields), config.cqs, collisions=False)
        reader, queue = self.read(m, rings), self.add(m, "queue", Registers(completion_layout(config)))
        ring, completion = reader.row, queue.o.payload
        with m.If(~self.fence.valid):
            merge(m, self.i, queue.i)

        # An entry's place in `burst` is its place in those 128 bytes of the ring.
        burst: Any = Array(Signal(CQE, name=f"cqe{each}") for each in range(self._burst))
        place, count = Signal(range(self._burst)), Signal(range(self._burst + 1))
        cq, lingered = Signal.like(completion.cq), Signal(range(_LINGER))
        first = Signal(_PRODUCED_BITS)
        entry = ring.produced & ones_below(ring.log_entries, _PRODUCED_BITS)
        m.d.comb += [rings.row.eq(ring), rings.row.produced.eq(ring.produced + 1)]

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    m.d.comb += [self.opening.ready.eq(1), rings.store(self.opening.payload.cq)]
                    m.d.comb += copy(rings.row, self.opening.payload.context, "address", "log_entries")
                    m.d.comb += rings.row.produced.eq(0)
                with m.Elif(queue.o.valid):
                    m.d.comb += reader.fetch(completion.cq)
                    m.d.sync += [cq.eq(completion.cq), count.eq(0)]
                    m.next = "GATHER"

            with m.State("GATHER"):
                m.d.comb += [queue.o.ready.eq(1), rings.store(cq)]
                cqe: Any = Signal(CQE)
                m.d.comb += copy(cqe, completion, *_FIELDS)
                m.d.comb += cqe.phase.eq(~ring.produced.bit_select(ring.log_entries, 1))
                m.d.sync += [burst[entry[: len(place)]].eq(cqe), count.eq(count + 1), lingered.eq(0)]
                with m.If(count == 0):
                    m.d.sync += [first.eq(entry), place.eq(entry)]
                wraps = ones_below(ring.log_entries, max(1, len(place)))[: len(place)]
                with m.If((entry[: len(place)] == wraps) if len(place) else 1):
                    m.next = "ADDRESS"
                with m.Else():
                    m.next = "LINGER"

            with m.State("LINGER"):
                m.d.sync += lingered.eq(lingered + 1)
                with m.If(queue.o.valid & (completion.cq == cq)):
                    m.d.comb += reader.fetch(cq)
                    m.next = "GATHER"
                with m.Elif(queue.o.valid | lingered.all()):
                    m.next = "ADDRESS"

            self._write(m, ring.address + first * CQE_BYTES, burst, place, count)

        unlanded, landed = Signal(range(4 * outstanding_bursts(config))), Signal.like(count)
        m.d.sync += unlanded.eq(unlanded + moves(memory.job) - moves(memory.done))
        m.d.comb += self.fence.ready.eq(fsm.ongoing("IDLE") & ~queue.o.valid & (unlanded == 0))
        if self._burst == 1:
            m.d.comb += [memory.done.ready.eq(1), self.irq.eq(memory.done.valid)]
        else:
            sizes = self.add(m, "sizes", Fifo(len(count), 4 * outstanding_bursts(config)))
            m.d.comb += [
                sizes.i.valid.eq(moves(memory.job)),
                sizes.i.payload.eq(count),
                self.irq.eq(landed.any()),
            ]
            m.d.comb += [memory.done.ready.eq(~landed[1:].any()), sizes.o.ready.eq(moves(memory.done))]
            m.d.sync += landed.eq(Mux(moves(memory.done), sizes.o.payload, landed - self.irq))
        self.busy_while(~fsm.ongoing("IDLE"), self.irq)

    @property
    def _burst(self) -> int:
        return 1 if self._config.narrow else 4

    def _write(self, m: Module, address: Value, burst: Any, place: Value, count: Value) -> None:
        memory, lanes = self.memory, self._config.beat_bytes
        whole, lane_bits = Cat(Value.cast(each) for each in burst), index_bits(lanes)
        beat, last = (Signal(range(-(-len(whole) // (8 * lanes))), name=name) for name in ("beat", "last"))
        start = Cat(Const(0, index_bits(CQE_BYTES)), place)

        with m.State("ADDRESS"):
            address = latched(m, "address", address[: self._config.address_bits])
            m.d.sync += [beat.eq(start[lane_bits:]), last.eq((start + count * CQE_BYTES - 1)[lane_bits:])]
            m.next = "JOB"

        with m.State("JOB"):
            m.d.comb += memory.job.valid.eq(1)
            with m.If(memory.job.ready):
                m.next = "BEATS"

        with m.State("BEATS"):
            m.d.comb += memory.beats.valid.eq(1)
            with m.If(memory.beats.ready):
                m.d.sync += beat.eq(beat + 1)
                with m.If(beat == last):
                    m.next = "IDLE"

        m.d.comb += [
            assign(memory.job.payload.span, address=address, length=count * CQE_BYTES),
            memory.job.payload.lane.eq(start),
            memory.beats.payload.eq(whole.word_select(beat, min(8 * lanes, len(whole)))),
        ]
