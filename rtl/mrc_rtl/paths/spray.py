"""Chooses the path of every data packet (9.3.2, 11.2.2). Replace this block to try another way."""

from amaranth import Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ..counters import EVENTS
from ..lib.block import Block
from ..lib.random import random_bits
from ..lib.streams import broadcast, chain, sink, source
from ..lib.table import Table
from ..tables import HostTables, opening_layout
from .evs import EvTables
from .messages import choice_layout, pick_layout, report_layout
from .path_chooser import PathChooser
from .port_chooser import PortChooser


class Spray(Block):
    """Answers each `pick` with a `choice`, in order, and learns from each `report`.

    It chooses a port for one packet while it chooses a path for the one before.
    Latency: 8 or 9 cycles. Throughput: a pick every 4 or 5 cycles; a report takes 2 more.
    """

    port_up: Signal
    port_room: Signal
    opening: stream.Interface
    pick: stream.Interface
    choice: stream.Interface
    report: stream.Interface
    events: Signal

    def __init__(self, host: HostTables, evs: EvTables) -> None:
        self._host, self._evs, config = host, evs, host.config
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
        host, config = self._host, self._host.config
        proven = Table("proven_ports", config.ports, config.peer_contexts)
        ports = self.add(m, "ports", PortChooser(host, self._evs, proven))
        paths = self.add(m, "paths", PathChooser(host, self._evs, proven))
        broadcast(m, self.opening, [ports.opening, paths.opening])
        chain(
            m,
            (self.pick, ports.pick),
            (ports.o, paths.i),
            (paths.choice, self.choice),
            (self.report, paths.report),
        )
        random = random_bits(m, host.endpoint.seed, paths.draws)
        m.d.comb += [
            ports.port_up.eq(self.port_up),
            ports.port_room.eq(self.port_room),
            self.events.eq(paths.events),
        ]
        m.d.comb += [ports.random.eq(random[8:]), paths.random.eq(random)]
