"""Wires the responder's blocks together."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..completions import completion_layout
from ..counters import EVENTS
from ..dma.writer import write_port
from ..ethernet.packets import arrival_layout
from ..events import notice_layout
from ..lib.bits import index_bits
from ..lib.block import Block
from ..lib.streams import broadcast, chain, sink, source
from ..lib.table import Table
from ..lib.worklist import Worklist
from ..paths.messages import dispatch_layout
from ..tables import HostTables, opening_layout
from .ack_generator import AckGenerator
from .checker import Checker
from .placer import Placer
from .reliability import window_penalty
from .stash import ImmediateStash
from .state import ResponderTables
from .tracker import Tracker


class Responder(Block):
    """`failed` tells which QPs are in ERROR. A `doorbell` or a `failure` has such a QP's receives flushed.

    A fence comes out on `transport`, after every reply to the packets before it. `backlogged` tells that
    the shell has a frame on offer.
    """

    opening: stream.Interface
    doorbell: stream.Interface
    failure: stream.Interface
    store: stream.Interface
    i: stream.Interface
    memory: Any
    reliability: stream.Interface
    transport: stream.Interface
    completion: stream.Interface
    abort: stream.Interface
    notice: stream.Interface
    backlogged: Signal
    events: Signal

    def __init__(self, host: HostTables, failed: Table) -> None:
        self._config = config = host.config
        self.tables = ResponderTables(config)
        self._checker = Checker(host, self.tables)
        self._tracker = Tracker(host, failed)
        self._generator = AckGenerator(host, self.tables, failed)
        super().__init__(
            {
                "opening": sink(opening_layout(config)),
                "doorbell": sink(index_bits(config.qps)),
                "failure": sink(index_bits(config.qps)),
                "store": sink(config.width),
                "i": sink(arrival_layout(config)),
                "memory": Out(write_port(config)),
                "reliability": source(dispatch_layout(config)),
                "transport": source(dispatch_layout(config)),
                "completion": source(completion_layout(config)),
                "abort": source(index_bits(config.qps)),
                "notice": source(notice_layout(config)),
                "backlogged": In(1),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        stash = self.add(m, "stash", ImmediateStash(self._config))
        checker = self.add(m, "checker", self._checker)
        tracker = self.add(m, "tracker", self._tracker)
        placer = self.add(m, "placer", Placer(self._config))
        generator = self.add(m, "ack_generator", self._generator)
        to_flush = self.add(m, "to_flush", Worklist(self._config.qps, 2))

        broadcast(m, self.opening, [tracker.opening, generator.opening])
        chain(
            m,
            (self.i, checker.i),
            (checker.o, tracker.i),
            (tracker.reply, self.reliability),
            (tracker.placement, placer.i),
            (self.store, placer.store),
            (placer.o, generator.i),
            *zip((self.doorbell, self.failure), to_flush.wake, strict=True),
            (tracker.immediate, stash.put),
            (generator.stash, stash.access),
            (to_flush.o, generator.turn),
            (generator.reply, self.transport),
            (generator.completion, self.completion),
            (generator.abort, self.abort),
            (generator.notice, self.notice),
        )
        wiring.connect(m, placer.memory, wiring.flipped(self.memory))
        m.d.comb += [
            self.events.eq(tracker.events),
            tracker.stash_has_room.eq(stash.has_room),
            tracker.penalty.eq(window_penalty(m, self.backlogged)),
            generator.stashed.eq(stash.found),
        ]
