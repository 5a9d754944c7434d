"""What can go wrong on a link. A fault acts on each frame that starts while it lasts."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address
from typing import Any, NamedTuple

from mrclab.errors import LabError
from mrclab.kernel import native


@dataclass(frozen=True)
class Down:
    """Frames are lost, those already on the wire too, and a NIC that sends here sees `port_up` fall."""


@dataclass(frozen=True)
class Loss:
    probability: float


@dataclass(frozen=True)
class Corrupt:
    """One random bit is flipped. No FCS is modelled, so the frame goes on."""

    probability: float


@dataclass(frozen=True)
class Duplicate:
    """A copy arrives together with the frame, and takes no time on the wire."""

    probability: float


@dataclass(frozen=True)
class Slow:
    """The link runs at no more than this rate."""

    rate_bps: int


@dataclass(frozen=True)
class Delay:
    """Frames arrive later. With a probability below 1, others overtake them."""

    extra_ps: int
    probability: float = 1.0


@dataclass(frozen=True)
class Trim:
    """The datagram is cut to `keep_bytes`, and the outermost header gets the DSCP of a trim (7.5.3)."""

    keep_bytes: int
    dscp: int
    last_hop_dscp: int
    """On a link that leads to a host."""
    probability: float = 1.0


@dataclass(frozen=True)
class Mark:
    """The outermost header of an ECN-capable packet gets CE."""

    probability: float = 1.0


class Destination(NamedTuple):
    address: IPv6Address | IPv4Address | None
    """None is any."""
    qp: int


@dataclass(frozen=True)
class Directed:
    """An effect on chosen packets only. They must pass every test, and an empty one passes all.

    Those that match are counted from 1, over all the fault's links, in the order in which they were sent.
    Each period of a fault that repeats counts anew.
    """

    effect: Loss | Corrupt | Duplicate | Delay | Trim | Mark
    opcodes: Sequence[range] = ()
    destinations: Sequence[Destination] = ()
    psns: Sequence[range] = ()
    resend: bool | None = None
    """What the BTH's `rtx` must be."""
    nths: Sequence[range] = ()


Effect = Down | Loss | Corrupt | Duplicate | Slow | Delay | Trim | Mark
Fault = Down | Loss | Corrupt | Duplicate | Slow | Delay | Directed

MIN_RATE_BPS, MAX_RATE_BPS = 1000, 10**14
_KINDS = (Down, Loss, Corrupt, Duplicate, Slow, Delay, Trim, Mark)  # in the order of Fault::Kind
_UDP_AND_BTH_BYTES = 20


# These mirror cpp/link.h and cpp/director.h.
class _Range(ctypes.Structure):
    _fields_ = (("first", ctypes.c_int64), ("last", ctypes.c_int64))


class _Destination(ctypes.Structure):
    _fields_ = (("address", ctypes.c_uint8 * 16), ("qp", ctypes.c_int64))


class _Borrowed(ctypes.Structure):
    _fields_ = (("items", ctypes.c_void_p), ("count", ctypes.c_int64))


class _Selection(ctypes.Structure):
    _fields_ = (
        *((name, _Borrowed) for name in ("opcodes", "psns", "nths", "destinations")),
        ("resend", ctypes.c_int64),
    )


class _Fault(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("kind", "start", "end", "every")),
        ("probability", ctypes.c_double),
        *((name, ctypes.c_int64) for name in ("rate", "delay", "keep_bytes", "dscp", "last_hop_dscp")),
        ("selection", ctypes.POINTER(_Selection)),
    )


def encode(fault: Fault, start_ps: int, until_ps: int | None, every_ps: int | None) -> ctypes.Structure:
    effect = fault.effect if isinstance(fault, Directed) else fault
    if isinstance(effect, Down | Slow if isinstance(fault, Directed) else Trim | Mark):
        raise LabError("Trim and Mark must be directed, and Down and Slow cannot be")
    probability = 1.0 if isinstance(effect, Down | Slow) else effect.probability
    rate_bps = effect.rate_bps if isinstance(effect, Slow) else MAX_RATE_BPS
    extra_ps = effect.extra_ps if isinstance(effect, Delay) else 0
    native.check_range("probability", probability, 0, 1)
    native.check_range("rate_bps", rate_bps, MIN_RATE_BPS, MAX_RATE_BPS)
    native.check_range("extra_ps", extra_ps, 0, native.MAX_TIME_PS)
    native.check_range("start_ps", start_ps, 0, native.MAX_TIME_PS)
    if until_ps is not None:
        native.check_range("until_ps", until_ps, start_ps + 1, native.MAX_TIME_PS)
    end = native.NEVER if until_ps is None else until_ps
    if every_ps is not None:
        native.check_range("every_ps", every_ps, end - start_ps + 1, native.MAX_TIME_PS)
    encoded = _Fault(
        _KINDS.index(type(effect)), start_ps, end, every_ps or 0, probability, rate_bps, extra_ps
    )
    if isinstance(effect, Trim):
        native.check_range("keep_bytes", effect.keep_bytes, _UDP_AND_BTH_BYTES, 0xFFFF)
        for name in "dscp", "last_hop_dscp":
            native.check_range(name, getattr(effect, name), 0, 63)
        encoded.keep_bytes, encoded.dscp = effect.keep_bytes, effect.dscp
        encoded.last_hop_dscp = effect.last_hop_dscp
    if isinstance(fault, Directed):
        encoded.selection = ctypes.pointer(_selection(fault))
    return encoded


def _selection(fault: Directed) -> _Selection:
    for each in (*fault.opcodes, *fault.psns, *fault.nths):
        if each.step != 1 or not 0 <= each.start < each.stop <= native.NEVER:
            raise LabError(f"A directed fault takes ranges that hold a number and skip none, not {each}")
    ranges = (
        _borrowed(_Range, [(each.start, each.stop - 1) for each in field])
        for field in (fault.opcodes, fault.psns, fault.nths)
    )
    places = [(tuple(address.packed) if address else (), qp) for address, qp in fault.destinations]
    return _Selection(*ranges, _borrowed(_Destination, places), -1 if fault.resend is None else fault.resend)


def _borrowed(kind: Any, items: Sequence[tuple[Any, ...]]) -> _Borrowed:
    # `cast` keeps the array alive for as long as the structure lives.
    return _Borrowed(ctypes.cast((kind * len(items))(*items), ctypes.c_void_p), len(items))
