"""Settings of congestion control, and their form in the NIC."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from mrc_rtl.layouts import wire
from mrc_rtl.layouts.registers import ALPHA_FRACTION_BITS, FRACTION_BITS, QP_CONGESTION, TICK_SHIFT

_TICK_NS = 1 << TICK_SHIFT
_ONE = 1 << FRACTION_BITS
# NSCC's gains are given for 100 Gb/s and 12 us, and scale with the bandwidth-delay product.
_REFERENCE_RTT_NS = 12_000
_REFERENCE_BDP = 150_000
_LEAST_PACKETS_PER_PORT = 16

WINDOW_OVERHEAD = (
    wire.size(wire.TRANSPORT) + wire.write_header_bytes(0, 0) + wire.ICRC_BYTES + wire.NOMINAL_OVERHEAD
)
"""What a packet counts against the window besides its payload (8.3.1)."""


def least_window(mtu: int, ports: int) -> int:
    """What keeps slow links full, however short their unloaded round trip is.

    On each port, packets wait in the NIC's queues and for the responder's threshold. With traffic both ways,
    their SACK also waits for a data frame at every hop. All that is so many packets, whatever the rate.
    """
    return _LEAST_PACKETS_PER_PORT * ports * (mtu + WINDOW_OVERHEAD)


class Rule(StrEnum):
    """Where mrclab's NSCC departs from UET's, as htsim has it."""

    BRISK_INCREASE = "brisk_increase"
    """Larger gains; and with no delay a window doubles in each round trip."""
    LOW_START = "low_start"
    QUICK_AVERAGE = "quick_average"
    UNMARKED_LAST_HOP = "unmarked_last_hop"
    BACKOFF = "backoff"


@dataclass(frozen=True)
class FixedWindow:
    """No congestion control. A packet counts as its UDP length and 40 bytes."""

    window_bytes: int = 256 * 1024

    def fields(self) -> dict[str, int]:
        """Those of the NIC's QP_CONGESTION."""
        return {"max_cwnd": _scaled("max_cwnd", self.window_bytes, 1, least=1, name="window_bytes")}


@dataclass(frozen=True, kw_only=True)
class Nscc:
    """The tunables of `mrc_ctl_cc_nscc_cfg`, by their names there, and some more. Times are in ns and sizes
    in bytes. Start from `for_path`, and use `dataclasses.replace`.
    """

    base_rtt: int
    max_cwnd: int
    target_delay: int
    fi: float
    fi_scale: float
    eta: float
    gamma: float = 0.8
    max_md_jump: float = 0.5
    disable_qa: bool = False
    qa_gate: int = 3
    qa_threshold: int | None
    """None: delay alone never sets off quick adapt."""
    adjust_bytes_threshold: int
    adjust_period_threshold: int

    alpha: float
    """Bytes of increase for each ns by which the delay is below the target."""
    min_cwnd: int
    no_delay: int = 2000
    """Below this, fast increase may start."""
    cwnd_per_ns: float
    """What `max_cwnd` loses for each ns by which a measured round trip beats `base_rtt`."""
    low_start: bool = True
    """The first window is three quarters of `max_cwnd`."""
    quick_average: bool = True
    """A delay weighs 1/4 in the average, and not 1/80."""
    unmarked_last_hop: bool = True
    """After a trim at the last hop, delay counts as a mark."""
    backoff: int
    """A trim at `min_cwnd` causes a pause of a random length, up to 1, 3, 7 and then 15 times this."""

    @classmethod
    def for_path(
        cls,
        *,
        rate_bps: int,
        base_rtt: int,
        mtu: int,
        trimming: bool = True,
        longest_rtt: int | None = None,
        rules: Collection[Rule] = tuple(Rule),
    ) -> Self:
        """UET's defaults with those `rules`, as far as the NIC's fields reach.

        `rate_bps` is that of all planes. All QPs that meet in a queue must aim at one delay, so that follows
        from the network's `longest_rtt`.
        """
        bytes_per_ns = rate_bps / 8e9
        base_rtt = min(base_rtt, _most("base_rtt") * _TICK_NS)
        longest = min(max(longest_rtt or 0, base_rtt), _most("base_rtt") * _TICK_NS)
        target = longest * 3 // 4 if trimming else longest
        scale = bytes_per_ns * longest / _REFERENCE_BDP
        brisk = Rule.BRISK_INCREASE in rules
        gain = mtu * scale * (3 if brisk else 1)
        most_alpha = (_most("alpha") >> ALPHA_FRACTION_BITS) / _TICK_NS
        return cls(
            base_rtt=base_rtt,
            max_cwnd=min(max(int(1.5 * bytes_per_ns * base_rtt), 2 * mtu), _most("max_cwnd")),
            target_delay=target,
            fi=min((10 if brisk else 5) * gain, _most("fi")),
            fi_scale=1.0 if brisk else min(0.25 * scale, _most("fi_scale") / _ONE),
            eta=min(0.15 * gain, _most("eta")),
            qa_threshold=min(4 * target, _most("qa_threshold") * _TICK_NS),
            adjust_bytes_threshold=8 * mtu,
            adjust_period_threshold=longest,
            alpha=min(4 * gain / _REFERENCE_RTT_NS, most_alpha),
            min_cwnd=mtu,
            no_delay=2000 if brisk else 1000,
            cwnd_per_ns=min(1.5 * bytes_per_ns, _most("cwnd_per_tick") / _TICK_NS),
            low_start=Rule.LOW_START in rules,
            quick_average=Rule.QUICK_AVERAGE in rules,
            unmarked_last_hop=Rule.UNMARKED_LAST_HOP in rules,
            backoff=min(longest * 3 // 4, _most("backoff") * _TICK_NS) if Rule.BACKOFF in rules else 0,
        )

    def fields(self) -> dict[str, int]:
        """Those of the NIC's QP_CONGESTION. A tunable that does not fit is a ValueError."""
        for name in ("gamma", "max_md_jump"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} must be from 0 to 1, not {getattr(self, name)}")
        if not 1 <= self.min_cwnd <= self.max_cwnd:
            raise ValueError(f"min_cwnd must be from 1 to max_cwnd ({self.max_cwnd}), not {self.min_cwnd}")
        times = ("base_rtt", "target_delay", "no_delay", "adjust_period_threshold", "backoff")
        units: dict[str, float] = {
            **dict.fromkeys(("max_cwnd", "min_cwnd", "fi", "eta", "disable_qa", "qa_gate"), 1),
            **dict.fromkeys(("low_start", "quick_average", "unmarked_last_hop"), 1),
            **dict.fromkeys(times if self.qa_threshold is None else (*times, "qa_threshold"), _TICK_NS),
            **dict.fromkeys(("fi_scale", "gamma", "max_md_jump"), 1 / _ONE),
            "alpha": 1 / (_TICK_NS << ALPHA_FRACTION_BITS),
            "adjust_bytes_threshold": 1 << wire.RCVD_BYTES_SHIFT,
        }
        return {
            "enabled": 1,
            "qa_threshold": _most("qa_threshold"),
            "cwnd_per_tick": _scaled("cwnd_per_tick", self.cwnd_per_ns, 1 / _TICK_NS, name="cwnd_per_ns"),
            **{field: _scaled(field, getattr(self, field), unit) for field, unit in units.items()},
        }


def _most(field: str) -> int:
    return (1 << QP_CONGESTION[field].width) - 1


def _scaled(field: str, value: float, unit: float, *, least: int = 0, name: str | None = None) -> int:
    if not least <= value <= _most(field) * unit:
        raise ValueError(f"{name or field} must be from {least} to {_most(field) * unit:.10g}, not {value}")
    return round(value / unit)
