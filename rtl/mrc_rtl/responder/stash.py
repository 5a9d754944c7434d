"""Keeps each immediate until all that was sent before it is in memory (6.3.3)."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, enum, stream
from amaranth.lib.wiring import Out

from ..config import NicConfig
from ..lib.bits import index_bits
from ..lib.block import Block
from ..lib.free_list import FreeList
from ..lib.streams import sink
from ..lib.table import Table
from .state import IMMEDIATE


class Op(enum.Enum, shape=2):
    GET = 0  # what stands in the place of that RQMSN
    REMOVE = 1
    CLEAR = 2  # all of the QP's
    RESET = 3  # the same, for a QP that may never have been open


def put_layout(config: NicConfig) -> data.StructLayout:
    return data.StructLayout({"qp": index_bits(config.qps), "immediate": IMMEDIATE})


def access_layout(config: NicConfig) -> data.StructLayout:
    return data.StructLayout({"op": Op, "qp": index_bits(config.qps), "rqmsn": IMMEDIATE["rqmsn"].width})


class ImmediateStash(Block):
    """A QP has a place for each RQMSN that may be under way, which points to a row of a pool.

    A `put` waits for a row. It `has_room` while a quarter of the rows are free. `found` is valid from the
    cycle in which a GET is taken until the next one.
    Cycles: 2 for a put or a removal, 3 for a GET, and 2 for each place that is cleared.
    """

    put: stream.Interface
    access: stream.Interface
    found: Any
    has_room: Signal

    def __init__(self, config: NicConfig) -> None:
        self._config = config
        ports = {"put": sink(put_layout(config)), "access": sink(access_layout(config))}
        super().__init__({**ports, "found": Out(IMMEDIATE), "has_room": Out(1)})

    def build(self, m: Module) -> None:
        config, put, access = self._config, self.put.payload, self.access.payload
        size = config.immediate_pool * config.immediates
        pointer = data.StructLayout({"valid": 1, "row": index_bits(size)})
        places = Table("places", pointer, config.qps * config.immediates, collisions=False, block=True)
        counts = Table("counts", range(config.immediates + 1), config.qps, collisions=False)
        entries = Table("immediates", IMMEDIATE, size, collisions=False, block=True)
        place, count, entry = (self.read(m, table) for table in (places, counts, entries))
        rows, used = self.add(m, "free_rows", FreeList(size)), Signal(range(size + 1))
        swept, is_there = Signal(index_bits(config.immediates)), Signal()
        sweeps = (access.op == Op.CLEAR) | (access.op == Op.RESET)

        m.d.sync += used.eq(used + rows.take - rows.give)
        m.d.comb += [
            self.has_room.eq(used < size - size // 4),
            self.found.eq(entry.row),
            self.found.valid.eq(is_there),
        ]
        m.d.comb += [rows.given.eq(place.row.row), entries.row.eq(put.immediate)]
        m.d.comb += [
            counts.row.eq(count.row + rows.take - rows.give),
            counts.storing.eq(rows.take | rows.give),
        ]
        # Two packets may have the same RQMSN, which is an error that the ACK generator finds.
        m.d.comb += [
            entries.index.eq(Mux(place.row.valid, place.row.row, rows.row)),
            places.row.row.eq(entries.index),
        ]
        qp, index = Signal.like(put.qp), Signal.like(swept)
        m.d.comb += [counts.index.eq(qp), places.index.eq(Cat(index, qp))]

        def look(some_qp: Any, rqmsn: Any, then: str) -> None:
            m.d.comb += [count.fetch(some_qp), place.fetch(Cat(rqmsn[: len(index)], some_qp))]
            m.d.sync += [qp.eq(some_qp), index.eq(rqmsn)]
            m.next = then

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.put.valid & rows.available):
                    look(put.qp, put.immediate.rqmsn, "PUT")
                with m.Elif(self.access.valid):
                    look(access.qp, Mux(sweeps, swept, access.rqmsn), "RELEASE")
                    with m.If(access.op == Op.GET):
                        m.next = "GET"

            with m.State("PUT"):
                m.d.comb += [self.put.ready.eq(1), rows.take.eq(~place.row.valid)]
                m.d.comb += [entries.storing.eq(1), places.storing.eq(1), places.row.valid.eq(1)]
                m.next = "IDLE"

            with m.State("GET"):
                m.d.comb += entry.fetch(place.row.row)
                m.d.sync += is_there.eq(place.row.valid)
                m.next = "GOT"

            with m.State("GOT"):
                m.d.comb += self.access.ready.eq(1)
                m.next = "IDLE"

            with m.State("RELEASE"):
                m.d.comb += [places.storing.eq(1), rows.give.eq(count.row.any() & place.row.valid)]
                m.d.comb += self.access.ready.eq(
                    ~sweeps | swept.all() | ((access.op == Op.CLEAR) & (count.row == 0))
                )
                m.d.sync += swept.eq(Mux(self.access.ready, 0, swept + 1))
                m.next = "IDLE"
        self.wipe(m, counts)
        self.busy_while(~fsm.ongoing("IDLE"))
