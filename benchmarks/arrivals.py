"""The rate at which new data reaches a host, from its capture."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from scapy.utils import RawPcapNgReader

from mrc_rtl.layouts import wire

_INBOUND = 1
_BTH_AT = wire.EXTENSION_AT[wire.Framing.SRV6] - wire.size(wire.BTH)
_OVERHEAD = wire.EXTENSION_AT[wire.Framing.SRV6] + wire.write_header_bytes(0, 0) + wire.ICRC_BYTES


@dataclass(frozen=True)
class Arrivals:
    """Of plain writes over SRv6. Trimmed packets and duplicates do not count. Times are in us."""

    times: list[float]
    totals: list[int]
    """Bytes of payload before each arrival, and after the last."""

    @classmethod
    def read(cls, capture: Path, time_zero_us: float) -> "Arrivals":
        first: dict[bytes, tuple[float, int]] = {}
        about: Any
        with RawPcapNgReader(str(capture)) as frames:
            for frame, about in frames:
                bth = frame[_BTH_AT : _BTH_AT + wire.size(wire.BTH)]
                if about.direction == _INBOUND and bth[0] in wire.WRITES and len(frame) > _OVERHEAD:
                    time = (about.tshigh << 32 | about.tslow) / 1000 - time_zero_us
                    first.setdefault(bth[5:8] + bth[9:], (time, len(frame) - _OVERHEAD))  # by QP and PSN
        times, sizes = zip(*sorted(first.values()), strict=True)
        return cls(list(times), [0, *accumulate(sizes)])

    def gbps(self, start: float, end: float) -> float:
        before, after = (self.totals[bisect_left(self.times, time)] for time in (start, end))
        return 8 * (after - before) / (end - start) / 1000

    def time_to_reach(self, gbps: float, start: float, end: float, window: float) -> float:
        """How long after `start` a window begins from which on, up to `end`, no window is slower."""
        step = window / 10
        offsets = [number * step for number in range(int((end - start - window) / step))]
        slow = [offset for offset in offsets if self.gbps(start + offset, start + offset + window) < gbps]
        return slow[-1] + step if slow else 0.0
