"""What the NIC tells the host besides completions."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from .config import NicConfig
from .layouts.registers import EVENT, EventKind
from .lib.bits import copy, index_bits
from .lib.block import Block
from .lib.buffers import Fifo
from .lib.streams import merge, moves, sink


def notice_layout(config: NicConfig) -> data.StructLayout:
    """An EVENT as a block gives it."""
    return data.StructLayout(
        {"kind": range(len(EventKind)), "port": index_bits(config.ports), "index": 16, "value": 16}
    )


class EventQueue(Block):
    """Holds events until the host reads them. It never holds up the transport: when it is full, it counts
    the event as dropped. `raised` is high for a cycle when one is queued. It is idle while events wait.
    """

    notices: list[stream.Interface]
    oldest: Any
    remove: Signal
    raised: Signal

    def __init__(self, config: NicConfig, sources: int) -> None:
        self._notice = notice_layout(config)
        self._depth = config.evs
        super().__init__(
            {
                "notices": sink(self._notice).array(sources),
                "oldest": Out(EVENT),
                "remove": In(1),
                "raised": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        entry = data.StructLayout({**self._notice.members, "dropped": EVENT["dropped"].width})
        m.submodules.queue = queue = Fifo(entry, max(16, self._depth))
        notice = stream.Signature(self._notice).create()
        dropped = Signal(entry["dropped"].width)
        merge(m, self.notices, notice)
        m.d.comb += [
            notice.ready.eq(1),
            queue.i.valid.eq(notice.valid),
            queue.i.payload.eq(notice.payload),
            queue.i.payload.dropped.eq(dropped),
            copy(self.oldest, queue.o.payload, *entry.members),
            self.oldest.kind.eq(Mux(queue.o.valid, queue.o.payload.kind, EventKind.NONE)),
            queue.o.ready.eq(self.remove),
        ]
        with m.If(notice.valid & ~queue.i.ready):
            m.d.sync += dropped.eq(dropped + 1)
        # By then the event has come through the queue.
        queued = Signal()
        m.d.sync += [queued.eq(moves(queue.i)), self.raised.eq(queued)]
        self.busy_while(queued, self.raised, queue.busy & ~queue.o.valid)
