"""What can go wrong on a link. A fault acts on each frame that starts while it lasts."""

from dataclasses import dataclass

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


Fault = Down | Loss | Corrupt | Duplicate | Slow | Delay

MIN_RATE_BPS, MAX_RATE_BPS = 1000, 10**14
_KINDS = (Down, Loss, Corrupt, Duplicate, Slow, Delay)  # in the order of Fault::Kind


def encode(fault: Fault, start_ps: int, until_ps: int | None) -> native.Fault:
    probability = 1.0 if isinstance(fault, Down | Slow) else fault.probability
    rate_bps = fault.rate_bps if isinstance(fault, Slow) else MAX_RATE_BPS
    extra_ps = fault.extra_ps if isinstance(fault, Delay) else 0
    native.check_range("probability", probability, 0, 1)
    native.check_range("rate_bps", rate_bps, MIN_RATE_BPS, MAX_RATE_BPS)
    native.check_range("extra_ps", extra_ps, 0, native.MAX_TIME_PS)
    native.check_range("start_ps", start_ps, 0, native.MAX_TIME_PS)
    if until_ps is not None:
        native.check_range("until_ps", until_ps, start_ps + 1, native.MAX_TIME_PS)
    end = native.NEVER if until_ps is None else until_ps
    return native.Fault(_KINDS.index(type(fault)), start_ps, end, probability, rate_bps, extra_ps)
