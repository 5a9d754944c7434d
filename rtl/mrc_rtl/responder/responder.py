"""Wires the responder's blocks together."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import Out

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
from .checker import Checker
from .placer import Placer
from .receiver import Receiver
from .state import ResponderTables
from .tracker import Tracker


class Responder(Block):
    """`failed` tells which QPs are in ERROR. Either `wake` has one's receives flushed, if it is.

    A fence comes out on `transport`, after every reply to the packets before it.
    """

    opening: stream.Interface
    wake: list[stream.Interface]
    store: stream.Interface
    i: stream.Interface
    memory: Any
    reliability: stream.Interface
    transport: stream.Interface
    completion: stream.Interface
    abort: stream.Interface
    notice: stream.Interface
    events: Signal

    def __init__(self, host: HostTables, failed: Table) -> None:
        self._config = config = host.config
        self.tables = ResponderTables(config)
        self._checker = Checker(host, self.tables)
        self._tracker = Tracker(host, self.tables, failed)
        self._receiver = Receiver(host, self.tables, failed)
        super().__init__(
            {
                "opening": sink(opening_layout(config)),
                "wake": sink(index_bits(config.qps)).array(2),
                "store": sink(config.width),
                "i": sink(arrival_layout(config)),
                "memory": Out(write_port(config)),
                "reliability": source(dispatch_layout(config)),
                "transport": source(dispatch_layout(config)),
                "completion": source(completion_layout(config)),
                "abort": source(index_bits(config.qps)),
                "notice": source(notice_layout(config)),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        self.add(m, "tables", self.tables)
        checker = self.add(m, "checker", self._checker)
        tracker = self.add(m, "tracker", self._tracker)
        placer = self.add(m, "placer", Placer(self._config))
        receiver = self.add(m, "receiver", self._receiver)
        to_flush = self.add(m, "to_flush", Worklist(self._config.qps, len(self.wake)))

        broadcast(m, self.opening, [tracker.opening, receiver.opening])
        chain(
            m,
            (self.i, checker.i),
            (checker.o, tracker.i),
            (tracker.reply, self.reliability),
            (tracker.placement, placer.i),
            (self.store, placer.store),
            (placer.o, receiver.i),
            *zip(self.wake, to_flush.wake, strict=True),
            (to_flush.o, receiver.turn),
            (receiver.reply, self.transport),
            (receiver.completion, self.completion),
            (receiver.abort, self.abort),
            (receiver.notice, self.notice),
        )
        wiring.connect(m, placer.memory, wiring.flipped(self.memory))
        m.d.comb += self.events.eq(tracker.events)
