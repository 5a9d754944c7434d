"""Chooses the path of a data packet among those of its port."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..ethernet.packets import PATH_BITS
from ..layouts.registers import Counter, Selection
from ..lib.bits import assign, derived, index_bits, latched, minus, next_one, smaller
from ..lib.block import Block
from ..lib.random import pick_below
from ..lib.streams import Outbox, sink, source
from ..lib.table import Table
from ..tables import HostTables, opening_layout
from .evs import EvTables, usable_paths
from .messages import Fate, choice_layout, report_layout
from .port_chooser import ported_layout

_LANE = data.StructLayout(  # of one port of one peer context
    {
        "word": PATH_BITS,  # a path in the word where the walk stands
        "proven_path": PATH_BITS,
        "has_proof": 1,
        "head": PATH_BITS,  # of the ring
        "upcoming": PATH_BITS,  # the path that stands there
        "ring_filled": 1,
    }
)
_REST_BITS = 7
"""A path rests for 2 to the this packets of its word, on average."""


class PathChooser(Block):
    """A port *walks* its active paths in laps, shuffled anew for each. A path that has met congestion is in
    SKIP, and misses one turn.

    With REPS a port sends from a ring of paths, which the walk fills. Marks are always SACKed while good
    news is coalesced, so a ring recycles every good EV, where a queue fed by SACKs would see only a few.
    A path that is slower than the others is *evicted* from one place, and the walk gives another. A trim
    shows that, and so does a mark on a packet that later ones have overtaken by far. Under load every
    path is marked, so any other mark evicts only one time in eight; each eviction may let a slow path in.
    A path with a standing queue *rests*: it loses all its places, and gets none for a while.

    A resend takes the path of its port's latest delivery, unless that path has lost a packet of late. The
    port is `proven` while it has had no bad news since such a delivery.
    Cycles: 4 for a pick from the ring, 5 for a step of the walk, and as many again for a skip; 3 for a
    report.
    """

    random: Signal
    draws: Signal
    opening: stream.Interface
    i: stream.Interface
    choice: stream.Interface
    report: stream.Interface
    events: Signal

    def __init__(self, host: HostTables, evs: EvTables, proven: Table) -> None:
        self._host, self._evs, self._proven, config = host, evs, proven, host.config
        contexts = config.peer_contexts
        self._lanes = Table(
            "lanes", _LANE, contexts << index_bits(config.ports), collisions=False, block=True
        )
        turns = data.StructLayout(dict.fromkeys(("taken", "skip", "evict", "rests", "lossy"), evs.width))
        self._turns = Table("turns", turns, contexts * evs.rows, collisions=False, block=True)
        self._rings = Table("rings", PATH_BITS, contexts * config.evs, collisions=False, block=True)
        super().__init__(
            {
                "random": In(16),
                "draws": Out(1),
                "opening": sink(opening_layout(config)),
                "i": sink(ported_layout(config)),
                "choice": source(choice_layout(config)),
                "report": sink(report_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        host, evs, report, pick = self._host, self._evs, self.report.payload, self.i.payload
        self._route = self.read(m, host.routes, "paths")
        self._settings = self.read(m, host.settings, "selection", "recycled")
        self._lane, self._turn, self._proof = (
            self.read(m, each) for each in (self._lanes, self._turns, self._proven)
        )
        choice = Outbox(m, self.choice, full_rate=True)
        m.d.comb += [self._lanes.row.eq(self._lane.row), self._turns.row.eq(self._turn.row)]

        def take(about: Any, port: Any, state: str) -> None:
            m.d.comb += [reader.fetch(about.qp) for reader in (self._route, self._settings)]
            m.d.comb += self._lane.fetch(Cat(port, about.context))
            m.next = state

        with m.FSM() as fsm:
            with m.State("IDLE"):
                with m.If(self.opening.valid):
                    take(self.opening.payload, pick.port, "DRAW")
                with m.Elif(self.report.valid):
                    m.d.comb += self._turn.fetch(evs.row(report.context, report.ev.port, report.ev.path))
                    m.d.comb += self._proof.fetch(report.context)
                    take(report, report.ev.port, "RECALL")
                with m.Elif(self.i.valid & choice.free):
                    take(pick, pick.port, "LANE")
            start = self._choose(m, choice)
            self._open(m, start)
            self._learn(m)
        m.d.comb += self.draws.eq(fsm.ongoing("OPEN") | self.i.ready)
        self.busy_while(~fsm.ongoing("IDLE"))

    def _open(self, m: Module, start: Value) -> None:
        """Start anywhere, so that short flows spread."""
        context, port_bits = self.opening.payload.context, index_bits(self._host.config.ports)
        row = Signal(max(self._evs.row_bits, port_bits))
        with m.State("DRAW"):
            m.d.sync += self._span.eq(self._route.row.paths)
            m.next = "SCALE"
        with m.State("SCALE"):
            m.d.sync += start.eq(self._drawn)
            m.next = "OPEN"
        with m.State("OPEN"):
            m.d.comb += [self._lanes.row.eq(0), self._turns.row.eq(0), self._lanes.row.word.eq(start)]
            m.d.comb += [self._proven.store(context), self._lanes.store(Cat(row[:port_bits], context))]
            m.d.comb += self._turns.store(Cat(row[: self._evs.row_bits], context))
            m.d.sync += [row.eq(row + 1), start.eq(self._drawn)]
            with m.If(row.all()):
                m.d.comb += self.opening.ready.eq(1)
                m.next = "IDLE"

    def _learn(self, m: Module) -> None:
        report, turn, lane, new = self.report.payload, self._turn.row, self._lane.row, self._turns.row
        ev, bit, selection = report.ev, self._evs.bit(report.ev.path), self._settings.row.selection
        with m.State("RECALL"):
            is_lossy = latched(m, "is_lossy", (turn.lossy & bit).any())
            was_proven = latched(m, "was_proven", ev.path == lane.proven_path)
            place = Mux(lane.head == 0, self._settings.row.recycled, lane.head) - 1
            place = latched(m, "place", place[:PATH_BITS])
            m.next = "REPORT"

        with m.State("REPORT"):
            delivered, trimmed = report.fate == Fate.DELIVERED, report.fate == Fate.TRIMMED
            proves = delivered & ~is_lossy
            m.d.comb += [
                self._proven.row.eq(self._proof.row),
                self._proven.row.bit_select(ev.port, 1).eq(proves),
                self._proven.store(report.context),
                self._lanes.store(Cat(ev.port, report.context)),
                self._turns.store(self._evs.row(report.context, ev.port, ev.path)),
                self.report.ready.eq(1),
            ]
            with m.If(proves):
                m.d.comb += assign(self._lanes.row, proven_path=ev.path, has_proof=1)
            with m.Elif(was_proven):
                m.d.comb += self._lanes.row.has_proof.eq(0)
            with m.If((report.fate == Fate.LOST) & ~report.probe):
                m.d.comb += new.lossy.eq(turn.lossy | bit)
            with m.Elif(delivered & self.random[8:11].all()):
                m.d.comb += new.lossy.eq(turn.lossy & ~bit)

            with m.If((trimmed | (report.fate == Fate.MARKED)) & (selection != Selection.OBLIVIOUS)):
                m.d.comb += new.skip.eq(turn.skip | bit)
                with m.If((selection == Selection.REPS) & (report.slow | self.random[-3:].all())):
                    m.d.comb += new.evict.eq(turn.evict | bit)
            with m.If(report.queued & (selection == Selection.REPS)):
                m.d.comb += new.rests.eq(turn.rests | bit)
            with m.If(report.restores):
                # One place in the ring, for it may have seemed dead only because it is slow.
                m.d.comb += [
                    self._rings.row.eq(ev.path),
                    self._rings.store(self._evs.slot(report.context, ev.port, place)),
                ]
            m.next = "IDLE"

    def _choose(self, m: Module, choice: Outbox) -> Signal:
        """Returns the register of the random start, which is drawn below `_span`."""
        evs, pick, lane, turn, new = (
            self._evs,
            self.i.payload,
            self._lane.row,
            self._turn.row,
            self._turns.row,
        )
        word, ring = self.read(m, evs.words), self.read(m, self._rings)
        recycles, path, start = (
            self._settings.row.selection == Selection.REPS,
            Signal(PATH_BITS),
            Signal(PATH_BITS),
        )
        self._span = Signal.like(self._route.row.paths, name="span")
        self._drawn = derived(m, "drawn", pick_below(self.random[:8], self._span))
        # These last for one pick, however often it starts over. If its port has lost its last active EV since
        # it was chosen, one search of all its words makes it desperate, and the next finds them denied.
        must_walk, has_skipped, empty_words = Signal(), Signal(), Signal(evs.row_bits + 3)
        usable = derived(m, "usable", usable_paths(word.row, pick.desperate | empty_words[-2]))
        active = derived(m, "active", Mux((usable & ~turn.rests).any(), usable & ~turn.rests, usable))
        bit = Signal(evs.width)

        def finish(chosen: Any, pathless: Any = 0) -> None:
            choice.post(qp=pick.qp, context=pick.context, ev=Cat(pick.port, chosen), pathless=pathless)
            m.d.comb += self.i.ready.eq(1)
            m.d.sync += [must_walk.eq(0), has_skipped.eq(0), empty_words.eq(0)]
            m.next = "IDLE"

        def turn_ring(chosen: Value) -> None:
            m.d.comb += [
                self._rings.row.eq(chosen),
                self._rings.store(evs.slot(pick.context, pick.port, lane.head)),
            ]
            upcoming = Mux(has_one_place, chosen, ring.row)
            m.d.comb += assign(self._lanes.row, head=following, upcoming=upcoming)
            m.d.comb += self._lanes.row.ring_filled.eq(lane.ring_filled | (following == 0))

        def store() -> None:
            m.d.comb += [
                self._turns.store(evs.row(pick.context, pick.port, path)),
                self._lanes.store(Cat(pick.port, pick.context)),
            ]
            with m.If(self.random[2 : 2 + _REST_BITS].all()):
                m.d.comb += new.rests.eq(0)
            m.next = "IDLE"

        def miss_turn() -> None:
            m.d.comb += [
                assign(new, skip=turn.skip & ~bit, evict=turn.evict & ~bit),
                self.events[Counter.EVS_SKIPPED].eq(1),
            ]

        with m.State("LANE"):
            proven, from_ring = (
                pick.rtx & lane.has_proof & ~must_walk,
                recycles & lane.ring_filled & ~must_walk,
            )
            some_path = Mux(proven, lane.proven_path, Mux(from_ring, lane.upcoming, lane.word))
            m.d.comb += [
                reader.fetch(evs.row(pick.context, pick.port, some_path)) for reader in (word, self._turn)
            ]
            span = minus(self._route.row.paths, evs.path_in(lane.word, path[:0]))
            m.d.sync += [
                path.eq(some_path),
                bit.eq(evs.bit(some_path)),
                self._span.eq(smaller(span, evs.width)),
            ]
            following = Mux(lane.head + 1 >= self._settings.row.recycled, 0, lane.head + 1)[:PATH_BITS]
            following, follows_proof = latched(m, "following", following), latched(m, "follows_proof", proven)
            has_one_place = latched(m, "has_one_place", self._settings.row.recycled <= 1)
            with m.If(pick.pathless | empty_words[-1]):
                finish(path, pathless=1)
            with m.Elif(proven | from_ring):
                m.next = "TEST"
            with m.Else():
                m.next = "MASK"

        with m.State("TEST"):
            m.d.comb += ring.fetch(evs.slot(pick.context, pick.port, following))
            stays = latched(m, "stays", (active & ~turn.evict & bit).any())
            in_skip = latched(m, "in_skip", (turn.skip & bit).any())
            m.next = "REUSE"

        with m.State("REUSE"):
            store()
            skips = in_skip & ~(stays & has_skipped)
            with m.If(skips):
                miss_turn()
            with m.If(stays & ~follows_proof):
                turn_ring(path)
            with m.If(stays & ~skips):
                finish(path)
            with m.Elif(stays & ~follows_proof):
                m.d.sync += has_skipped.eq(1)
            with m.Else():
                m.d.comb += new.taken.eq(turn.taken | bit)
                m.d.sync += must_walk.eq(1)
                m.next = "LANE"

        with m.State("MASK"):
            m.d.comb += ring.fetch(evs.slot(pick.context, pick.port, following))
            m.d.sync += start.eq(self._drawn)
            waiting, marked = latched(m, "waiting", active & ~turn.taken), latched(m, "marked", turn.skip)
            m.next = "FIND"

        with m.State("FIND"):
            unmarked = waiting & ~marked
            step = next_one(
                Mux(has_skipped & unmarked.any(), unmarked, waiting), start[: max(1, evs.bit_bits)]
            )
            step = derived(m, "step", evs.path_in(path, step))
            m.d.sync += [path.eq(step), bit.eq(evs.bit(step))]
            m.next = "WALK"

        with m.State("WALK"):
            store()
            with m.If((waiting & ~bit).any()):
                m.d.comb += new.taken.eq(turn.taken | bit)
            with m.Else():
                m.d.comb += [new.taken.eq(0), self._lanes.row.word.eq(evs.next_word(path, self._route.row))]
            with m.If(~waiting.any()):
                m.d.sync += empty_words.eq(empty_words + 1)
            with m.Elif((marked & bit).any() & ~has_skipped):  # a packet resets only one (11.2.2)
                miss_turn()
                m.d.sync += has_skipped.eq(1)
            with m.Else():
                with m.If(recycles):
                    turn_ring(path)
                finish(path)
        return start
