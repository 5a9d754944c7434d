"""Chooses the path of every data packet (9.3.2, 11.2.2). Replace this block to try another way."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..ethernet.packets import PATH_BITS
from ..layouts.registers import Counter, Selection
from ..lib.bits import assign, index_bits, minus, next_one, smaller
from ..lib.block import Block
from ..lib.random import pick_below, random_bits
from ..lib.streams import Outbox, sink, source
from ..lib.table import Table
from ..tables import HostTables, opening_layout
from .evs import EvTables, due_ports, usable_paths, usable_ports
from .messages import Fate, choice_layout, pick_layout, report_layout

_LANE = data.StructLayout(  # of one port of one peer context
    {"word": PATH_BITS, "proven_path": PATH_BITS, "has_proof": 1, "head": PATH_BITS, "ring_filled": 1}
)


class Spray(Block):
    """Answers each `pick` with a `choice`, and learns from each `report`.

    A peer context goes round the ports that have room and are due. On each port it *walks* its active
    paths in laps, shuffled anew for each. A path that has met congestion is in SKIP, and misses one turn.

    With REPS a port sends from a ring of paths, which the walk fills. Marks are always SACKed while good
    news is coalesced, so a ring recycles every good EV, where a queue fed by SACKs would see only a few.
    A path that is slower than the others is *evicted* from one place, and the walk gives another. A trim
    shows that, and so does a mark on a packet that later ones have overtaken by far. Under load every
    path is marked, so any other mark evicts only one time in eight; each eviction may let a slow path in.

    A resend must not be lost too, so it takes the path of its port's latest delivery; and if it can, a port
    that is *proven*: that has had no bad news since, and is not limited.

    Cycles: 4 for a pick, 5 from the ring, and 4 more for a skip; 2 for a report, even while a pick waits.
    """

    port_up: Signal
    port_room: Signal
    opening: stream.Interface
    pick: stream.Interface
    choice: stream.Interface
    report: stream.Interface
    events: Signal

    def __init__(self, host: HostTables, evs: EvTables) -> None:
        self._config = config = host.config
        self._evs = evs
        self._seed = host.endpoint.seed
        self._route, self._settings = host.routes.reader(), host.settings.reader()
        self._planes = evs.planes.reader()
        self._summary, self._word = evs.summaries.reader(), evs.words.reader()
        port_bits = index_bits(config.ports)
        self._contexts = Table(
            data.StructLayout({"next_port": port_bits, "proven": config.ports}), config.qps
        )
        self._lanes = Table(_LANE, config.qps << port_bits, collisions=False)
        turns = data.StructLayout(dict.fromkeys(("taken", "skip", "evict"), evs.width))
        self._turns = Table(turns, config.qps * evs.rows, collisions=False)
        self._rings = Table(PATH_BITS, config.qps * config.evs, collisions=False)
        self._own, self._lane = self._contexts.reader(), self._lanes.reader()
        self._turn, self._ring = self._turns.reader(), self._rings.reader()
        super().__init__(
            {
                "port_up": In(config.ports),
                "port_room": In(config.ports),
                "opening": sink(opening_layout(config)),
                "pick": sink(pick_layout(config)),
                "choice": source(choice_layout(config)),
                "report": sink(report_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        for name in ("contexts", "lanes", "turns", "rings"):
            self.add(m, name, getattr(self, f"_{name}"))
        choice, report = Outbox(m, self.choice), self.report.payload
        drawn = Signal()
        random = random_bits(m, self._seed, drawn)
        for table, reader in (
            (self._contexts, self._own),
            (self._lanes, self._lane),
            (self._turns, self._turn),
        ):
            m.d.comb += table.row.eq(reader.row)

        def take(about: Any, state: str) -> None:
            m.d.comb += [reader.fetch(about.qp) for reader in (self._route, self._settings)]
            m.d.comb += [reader.fetch(about.context) for reader in (self._own, self._summary, self._planes)]
            m.next = state

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    take(self.opening.payload, "OPEN")
                with m.Elif(self.report.valid):
                    m.d.comb += self._lane.fetch(Cat(report.ev.port, report.context))
                    m.d.comb += self._turn.fetch(
                        self._evs.row(report.context, report.ev.port, report.ev.path)
                    )
                    take(report, "REPORT")
                with m.Elif(self.pick.valid):
                    take(self.pick.payload, "PORT")
            with m.State("OPEN"):
                self._open(m, random)
            with m.State("REPORT"):
                self._learn(m, random)
            self._choose(m, choice, random)
        m.d.comb += drawn.eq(fsm.ongoing("OPEN") | self.pick.ready)
        self.busy_while(~fsm.ongoing("IDLE"))

    def _open(self, m: Module, random: Value) -> None:
        """Start anywhere, so that short flows spread."""
        context, route = self.opening.payload.context, self._route.row
        row = Signal(max(self._evs.row_bits, index_bits(self._config.ports)))
        m.d.comb += [table.row.eq(0) for table in (self._contexts, self._lanes, self._turns)]
        m.d.comb += [
            self._contexts.row.next_port.eq(pick_below(random[8:], route.ports)),
            self._lanes.row.word.eq(pick_below(random[:8], route.paths)),
            self._contexts.store(context),
            self._lanes.store(Cat(row[: index_bits(self._config.ports)], context)),
            self._turns.store(Cat(row[: self._evs.row_bits], context)),
        ]
        m.d.sync += row.eq(row + 1)
        with m.If(row.all()):
            m.d.comb += self.opening.ready.eq(1)
            m.next = "IDLE"

    def _learn(self, m: Module, random: Value) -> None:
        report, turn = self.report.payload, self._turn.row
        ev, bit = report.ev, self._evs.bit(report.ev.path)
        m.d.comb += [
            self._contexts.row.proven.bit_select(ev.port, 1).eq(report.fate == Fate.DELIVERED),
            self._contexts.store(report.context),
            self._lanes.store(Cat(ev.port, report.context)),
            self._turns.store(self._evs.row(report.context, ev.port, ev.path)),
            self.report.ready.eq(1),
        ]
        with m.If(report.fate == Fate.DELIVERED):
            m.d.comb += assign(self._lanes.row, proven_path=ev.path, has_proof=1)
        with m.Elif(ev.path == self._lane.row.proven_path):
            m.d.comb += self._lanes.row.has_proof.eq(0)
        selection, trimmed = self._settings.row.selection, report.fate == Fate.TRIMMED
        with m.If((trimmed | (report.fate == Fate.MARKED)) & (selection != Selection.OBLIVIOUS)):
            m.d.comb += self._turns.row.skip.eq(turn.skip | bit)
            with m.If((selection == Selection.REPS) & (report.slow | random[-3:].all())):
                m.d.comb += self._turns.row.evict.eq(turn.evict | bit)
        with m.If(report.restores):
            # One place in the ring, for it may have seemed dead only because it is slow.
            place = Mux(self._lane.row.head == 0, self._settings.row.recycled, self._lane.row.head) - 1
            m.d.comb += [
                self._rings.row.eq(ev.path),
                self._rings.store(self._evs.slot(report.context, ev.port, place)),
            ]
        m.next = "IDLE"

    def _choose(self, m: Module, choice: Outbox, random: Value) -> None:
        evs, ports, pick = self._evs, self._config.ports, self.pick.payload
        state, lane, turn, route = self._own.row, self._lane.row, self._turn.row, self._route.row
        recycles = self._settings.row.selection == Selection.REPS
        usable, desperate = usable_ports(m, self._summary.row, self.port_up)
        port, path = Signal(index_bits(ports)), Signal(PATH_BITS)
        active, start = Signal(evs.width), Signal(max(1, evs.bit_bits))
        m.d.comb += active.eq(usable_paths(self._word.row, desperate))

        # These last for one pick, however often it starts over.
        must_walk, has_skipped = Signal(), Signal()
        # A resend waits for room on a proven port, but not for longer than a port at its full rate can take.
        patience = 2 * ports * self._config.mtu // self._config.beat_bytes
        waited = Signal(range(patience + 1))
        follows_proof = pick.rtx & lane.has_proof & ~must_walk

        def look_at(some_path: Value, then: str) -> None:
            m.d.comb += [
                reader.fetch(evs.row(pick.context, port, some_path)) for reader in (self._word, self._turn)
            ]
            m.d.sync += path.eq(some_path)
            m.next = then

        def leave_port() -> None:
            m.d.comb += self._contexts.row.next_port.eq(Mux(port == ports - 1, 0, port + 1))
            m.d.comb += self._contexts.store(pick.context)

        def finish(chosen: Any, *, pathless: bool = False) -> None:
            choice.post(ev=Cat(port, chosen), pathless=pathless)
            m.d.comb += self.pick.ready.eq(1)
            m.d.sync += [must_walk.eq(0), has_skipped.eq(0), waited.eq(0)]
            m.next = "IDLE"

        def turn_ring() -> None:
            wraps = lane.head + 1 >= self._settings.row.recycled
            head = Mux(wraps, 0, lane.head + 1)
            m.d.comb += assign(self._lanes.row, head=head, ring_filled=lane.ring_filled | wraps)

        def send_on(chosen: Value) -> None:
            finish(chosen)
            leave_port()
            with m.If(recycles & ~follows_proof):
                m.d.comb += [
                    self._rings.row.eq(chosen),
                    self._rings.store(evs.slot(pick.context, port, lane.head)),
                ]
                turn_ring()

        with m.State("PORT"):
            due, proven = (
                due_ports(usable, self._planes.row),
                usable & state.proven & ~self._planes.row.limited,
            )
            insists = pick.rtx & proven.any() & (waited != patience)
            eligible = Signal(ports)
            m.d.comb += eligible.eq(Mux(insists, proven, due) & self.port_room)
            next_port = next_one(eligible, state.next_port)
            m.d.comb += self._lane.fetch(Cat(next_port, pick.context))
            m.d.sync += [port.eq(next_port), waited.eq(waited + insists)]
            with m.If(~usable.any()):
                finish(path, pathless=True)  # so that the QP times out in the end
            with m.Elif(eligible.any()):
                m.next = "LANE"
            with m.Else():
                m.next = "IDLE"

        with m.State("LANE"):
            with m.If(follows_proof):
                look_at(lane.proven_path, "REUSE")
            with m.Elif(recycles & lane.ring_filled & ~must_walk):
                m.d.comb += self._ring.fetch(evs.slot(pick.context, port, lane.head))
                m.next = "RING"
            with m.Else():
                look_at(lane.word, "WALK")
            span = minus(route.paths, evs.path_in(lane.word, path[:0]))
            m.d.sync += start.eq(pick_below(random[:8], smaller(span, evs.width)[: evs.bit_bits + 1]))

        with m.State("RING"):
            look_at(self._ring.row, "REUSE")

        with m.State("REUSE"):
            m.d.comb += [
                self._turns.store(evs.row(pick.context, port, path)),
                self._lanes.store(Cat(port, pick.context)),
            ]
            bit = evs.bit(path)
            stays = (active & ~turn.evict & bit).any()
            skips = (turn.skip & bit).any() & ~(stays & has_skipped)
            m.d.comb += self.events[Counter.EVS_SKIPPED].eq(skips)
            with m.If(skips):  # this was the turn that it misses
                m.d.comb += assign(self._turns.row, skip=turn.skip & ~bit, evict=turn.evict & ~bit)
            with m.If(stays & ~skips):
                send_on(path)
            with m.Elif(stays & ~follows_proof):
                turn_ring()
                m.d.sync += has_skipped.eq(1)
                m.next = "IDLE"
            with m.Else():
                m.d.comb += self._turns.row.taken.eq(turn.taken | bit)
                m.d.sync += must_walk.eq(1)
                m.next = "LANE"

        with m.State("WALK"):
            waiting, candidates, bit = (
                Signal(evs.width, name=name) for name in ("waiting", "candidates", "bit")
            )
            step = Signal(PATH_BITS)
            unmarked = waiting & ~turn.skip
            m.d.comb += [
                waiting.eq(active & ~turn.taken),
                candidates.eq(Mux(has_skipped & unmarked.any(), unmarked, waiting)),
                step.eq(evs.path_in(path, next_one(candidates, start))),
                bit.eq(evs.bit(step)),
                self._turns.store(evs.row(pick.context, port, path)),
                self._lanes.store(Cat(port, pick.context)),
            ]
            with m.If((waiting & ~bit).any()):
                m.d.comb += self._turns.row.taken.eq(turn.taken | bit)
            with m.Else():
                m.d.comb += [self._turns.row.taken.eq(0), self._lanes.row.word.eq(evs.next_word(path, route))]

            m.next = "IDLE"
            with m.If(~waiting.any()):
                pass
            with m.Elif((turn.skip & bit).any() & ~has_skipped):  # a packet resets only one (11.2.2)
                m.d.comb += assign(self._turns.row, skip=turn.skip & ~bit, evict=turn.evict & ~bit)
                m.d.comb += self.events[Counter.EVS_SKIPPED].eq(1)
                m.d.sync += has_skipped.eq(1)
                with m.If(~recycles):
                    leave_port()
            with m.Else():
                send_on(step)
