"""Wires the responder's blocks together."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..dma.writer import write_port
from ..ethernet.packets import arrival_layout, outbound_layout
from ..lib.block import Block
from ..lib.streams import broadcast, chain, sink, source
from ..tables import HostTables, opening_layout
from .checker import Checker
from .placer import Placer
from .replier import Replier
from .tracker import Tracker


class Responder(Block):
    """`fenced` tells that a fence has come through, and that no reply from before it is still waiting."""

    port_up: Signal
    opening: stream.Interface
    store: stream.Interface
    i: stream.Interface
    memory: Any
    reply: stream.Interface
    fenced: Signal
    events: Signal

    def __init__(self, host: HostTables) -> None:
        self._config = config = host.config
        self._checker = Checker(host)
        self._tracker = Tracker(host)
        self._replier = Replier(host)
        super().__init__(
            {
                "port_up": In(config.ports),
                "opening": sink(opening_layout(config)),
                "store": sink(config.width),
                "i": sink(arrival_layout(config)),
                "memory": Out(write_port(config)),
                "reply": source(outbound_layout(config)),
                "fenced": Out(1),
                "events": Out(EVENTS),
            }
        )

    def build(self, m: Module) -> None:
        checker = self.add(m, "checker", self._checker)
        tracker = self.add(m, "tracker", self._tracker)
        placer = self.add(m, "placer", Placer(self._config))
        replier = self.add(m, "replier", self._replier)

        broadcast(m, self.opening, [tracker.opening, placer.opening])
        chain(
            m,
            (self.i, checker.i),
            (checker.o, tracker.i),
            (tracker.placement, placer.i),
            (self.store, placer.store),
            (tracker.reply, replier.reliability),
            (placer.reply, replier.transport),
            (replier.o, self.reply),
        )
        wiring.connect(m, placer.memory, wiring.flipped(self.memory))
        # While the fence waits it holds up the placer, so the replies run dry however heavy the traffic is.
        m.d.comb += [
            placer.fence.ready.eq(~replier.busy),
            self.fenced.eq(placer.fence.valid & ~replier.busy),
            replier.port_up.eq(self.port_up),
            self.events.eq(tracker.events),
        ]
