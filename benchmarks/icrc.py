"""A second opinion on the iCRC, from Scapy's RoCE layer."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from scapy.contrib.roce import BTH
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapNgReader

from benchmarks.figure import Figure, run
from mrc_host.addressing import CodePoints
from mrc_rtl.layouts.wire import Opcode

SCENARIO = {
    "fabric": {"planes": 4, "leaves": 2, "spines": 2, "hosts_per_leaf": 2, "queue": "20kB"},
    "traffic": [
        {"pattern": "incast", "to": "h0", "size": 300_001, "source_offset": 3},
        *({"from": "h0", "to": "h3", "size": size} for size in (0, 1, 2, 3, 118, 119, 120, 4096)),
    ],
    "faults": [{"plane": 1, "kind": "loss", "probability": "1%"}],
}
"""Makes all feedback, probes, resends, marks, trims, each padding, and iCRCs that straddle two beats."""


def compare(capture: Path) -> Counter[tuple[Opcode, bool]]:
    """Frames by opcode and by whether Scapy computes the iCRC that they carry. Trimmed frames carry none."""
    trimmed = (CodePoints().trimmed, CodePoints().trimmed_last_hop)
    verdicts: Counter[tuple[Opcode, bool]] = Counter()
    with RawPcapNgReader(str(capture)) as frames:
        for frame, _ in frames:
            packet: Any = Ether(frame)
            if packet[IPv6].tc >> 2 not in trimmed:
                bth = packet[BTH]
                verdicts[Opcode(bth.opcode), bth.compute_icrc(b"") == frame[-4:]] += 1
    return verdicts


def measure() -> Iterator[Figure]:
    with TemporaryDirectory() as directory:
        run(SCENARIO, captures=Path(directory))
        verdicts = sum(map(compare, Path(directory).glob("*.pcapng")), Counter())
    agreed = sum(count for (_, agrees), count in verdicts.items() if agrees)
    opcodes = {opcode for opcode, _ in verdicts}
    yield Figure(
        "iCRCs in a capture that Scapy's RoCE layer agrees with",
        f"{agreed:,} of {verdicts.total():,}, over {len(opcodes)} opcodes",
        "all",
        0 < agreed == verdicts.total(),
    )
