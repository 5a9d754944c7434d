"""Between an EV, which inside the NIC is a port and a path number, and its form on the wire (9.4)."""

from typing import Any

from amaranth import Cat, Mux, Value

from ..layouts.registers import USID_SLOTS
from .packets import PATH_BITS


def srv6_address(route: Any, ev: Any) -> Value:
    """The uSID list of a generated EV (9.4.3)."""
    plane = (ev.port << route.port_shift)[:16]
    usids = [
        (route.template.word_select(USID_SLOTS - 1 - slot, 16) | Mux(route.port_slots[slot], plane, 0))
        + Mux(route.path_slots[slot], ev.path, 0)
        for slot in reversed(range(USID_SLOTS))
    ]
    return Cat(*(usid[:16] for usid in usids), route.template[16 * USID_SLOTS :])


def entry_row(route: Any, ev: Any) -> Value:
    """Where an explicit EV is spelled out (9.4.2)."""
    return route.first_entry + (ev.path << route.log_ports | ev.port)[:PATH_BITS]


def entropy_of(route: Any, path: Value) -> Value:
    """The UDP source port above the flow label's lower half (Table 9-1)."""
    return (route.entropy + (path << route.entropy_shift))[:32]


def entropy_offset(route: Any, entropy: Value) -> Value:
    return (entropy - route.entropy)[:32]


def path_of(route: Any, offset: Value) -> Value:
    """The inverse, from that offset: which of our paths mirrors a peer's, if both number them alike."""
    return (offset >> route.entropy_shift)[:PATH_BITS]
