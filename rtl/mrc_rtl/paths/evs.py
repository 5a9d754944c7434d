"""The states of each peer context's EVs, as bitmaps. `Health` writes them, and selectors read them."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from ..config import NicConfig
from ..ethernet.packets import PATH_BITS
from ..layouts.registers import EvState
from ..lib.bits import ones_below
from ..lib.table import Table
from ..serial import WORD

PORT_FIELDS = ("allowed", "live", "peer_up")
"""Of a summary: those that `usable_ports` needs."""


def _two_ended(low: Value, high: Value, bits: int) -> Value:
    """Two numbers in one index, counted from its two ends, so that neither's width need be known."""
    return Cat(low, Const(0, bits))[:bits] | Cat(high, Const(0, bits))[:bits][::-1]


class EvTables:
    """A word holds `width` consecutive paths of one port. A route with fewer ports has more words for each.

    An EV that the route does not have is marked as denied, so no reader needs the route to avoid it.
    """

    def __init__(self, config: NicConfig) -> None:
        self.config = config
        self.width = min(WORD, config.evs >> (config.ports - 1).bit_length())
        self.rows = config.evs // self.width
        """Words of one context."""
        self.bit_bits = (self.width - 1).bit_length()
        self.row_bits = (self.rows - 1).bit_length()
        contexts = config.peer_contexts
        self.words = Table(
            "ev_states", data.StructLayout({"bad": self.width, "denied": self.width}), contexts * self.rows
        )
        summary = {
            "allowed": config.ports,  # ports with an EV that is not denied
            "live": config.ports,  # with one that is active
            "peer_up": config.ports,  # by the peer's last port status update
            "active": range(config.evs + 1),
            "any_bad": 1,
        }
        self.summaries = Table("ev_summaries", data.StructLayout(summary), contexts)
        self.planes = Table(
            "planes", data.StructLayout({"limited": config.ports, "resting": config.ports}), contexts
        )
        """`Balancer`'s: the ports that get less than an equal share, and those that have had it for now."""

    def row(self, context: Value, port: Value, path: Value) -> Value:
        """Of the word that holds an EV."""
        return Cat(_two_ended(port, path[self.bit_bits :], self.row_bits), context)

    def bit(self, path: Value) -> Value:
        """The mask of a path in its word."""
        return (1 << path[: self.bit_bits])[: self.width]

    def slot(self, context: Value, port: Value, number: Value) -> Value:
        """In a table that has a row for each EV: that of a port's path, or of its nth something else."""
        return Cat(_two_ended(port, number, self.row_bits + self.bit_bits), context)

    def locate(self, row: Value, route: Any) -> tuple[Value, Value]:
        """The port and the first path of one of a context's words."""
        port_mask = ones_below(route.log_ports, 8)[: self.row_bits]
        return row & port_mask, self.path_in(Cat(Const(0, self.bit_bits), (row & ~port_mask)[::-1]), Const(0))

    def path_in(self, word: Value, bit: Value) -> Value:
        """The path at that bit of the word that holds the path `word`."""
        low = Cat(bit, Const(0, self.bit_bits))[: self.bit_bits]
        return Cat(low, word[self.bit_bits :], Const(0, PATH_BITS))[:PATH_BITS]

    def next_word(self, path: Value, route: Any) -> Value:
        """The first path of the port's next word, going round."""
        following = Cat(Const(0, self.bit_bits), path[self.bit_bits :] + 1)
        return Mux(following < route.paths, following, 0)


def ev_state(word: Any, bit: Value) -> Value:
    health = Mux((word.bad & bit).any(), EvState.ASSUMED_BAD, EvState.GOOD)
    return Mux((word.denied & bit).any(), EvState.DENIED, health)


def usable_ports(
    m: Module, summary: Any, up: Value, gambles: Any = 0, heard: Any = 0
) -> tuple[Signal, Signal]:
    """The ports that a QP should use; and whether it is desperate, having no active EV on any of them.

    Rather than stop, it then sends on EVs that are assumed bad, and at last on ports that the peer has
    reported down. A denied EV is never used. One that `gambles` does as if it were desperate. The
    ports on which the peer has just been `heard` are up, whatever it has reported.
    """
    ports, desperate = Signal(len(up)), Signal()
    near = up & summary.allowed
    far = near & (summary.peer_up | heard)
    best = far & summary.live
    m.d.comb += desperate.eq(~best.any() | gambles)
    m.d.comb += ports.eq(Mux(desperate, Mux(far.any(), far, near), best))
    return ports, desperate


def due_ports(usable: Value, planes: Any) -> Value:
    """Those that may take the next data packet."""
    due = usable & ~planes.resting
    return Mux(due.any(), due, usable)


def usable_paths(word: Any, desperate: Value) -> Value:
    return ~word.denied & Mux(desperate, ~word.denied, ~word.bad)
