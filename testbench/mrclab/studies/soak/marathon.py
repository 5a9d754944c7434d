"""Draws a QP whose counts wrap: of requests, messages and receives at 2^16, or of bytes at 4 GiB.

Nothing can start those counts near their wrap, so it sends that many.
"""

from mrc_host.congestion import WINDOW_OVERHEAD
from mrc_rtl.layouts.queues import INDEX_BITS
from mrc_rtl.layouts.wire import PSN_BITS
from mrclab.studies.soak.dice import Dice
from mrclab.studies.soak.healthy import Data

BYTE_WRAP = 1 << 32
"""Of a responder's `rcvd_bytes` (8.3.1), which SACKs carry in 24 bits of 256 bytes."""
_WRAP = 1 << INDEX_BITS
_NEAR = 100
_FABRICS = {"fpga": {"planes": 2, "link_rate": "1Gbps"}, "100g": {"planes": 2, "link_rate": "50Gbps"}}
"""A narrow datapath and a wide one."""


def marathon(dice: Dice) -> Data:
    profile = dice.pick(list(_FABRICS))
    psn = dice.between(0, (1 << PSN_BITS) - 2 * _WRAP)
    # Each request is one packet, so PSNs tell when the wrap is near.
    flows = {"from": "h0", "to": "h1", "size": 1, "count": _WRAP + _NEAR, "regions": "shared"}
    return {
        "seed": dice.between(0, (1 << 32) - 1),
        "fabric": {"leaves": 1, "hosts_per_leaf": 2, "link_delay": "100ns", **_FABRICS[profile]},
        "nic": {"profile": profile},
        "host": {"memory_latency": "50ns"},
        "traffic": [flows | {"depth": dice.pick([24, 64]), "immediates": "100%"}],
        "transport": {"mtu": 256, "initial_psn": psn},
        "faults": _faults_near(psn + _WRAP),
        "telemetry": {"enabled": False},
        "stop": "1s",
    }


def haul(dice: Dice) -> Data:
    """Headers count too, so the wrap comes some 80 MB before the end of the payload."""
    mtu, psn = 4096, dice.between(0, 1 << (PSN_BITS - 1))
    return {
        "seed": dice.between(0, (1 << 32) - 1),
        "fabric": {"planes": 2, "leaves": 1, "hosts_per_leaf": 2, "link_rate": "400Gbps"},
        "nic": {"profile": "800g"},
        "traffic": [{"from": "h0", "to": "h1", "size": BYTE_WRAP // 4, "count": 4}],
        "transport": {"mtu": mtu, "initial_psn": psn},
        "faults": _faults_near(psn + BYTE_WRAP // (mtu + WINDOW_OVERHEAD)),
        "telemetry": {"enabled": False},
        "stop": "1s",
    }


def _faults_near(psn: int) -> list[Data]:
    near = {"opcode": "any", "psn": f"{psn - _NEAR}..{psn + _NEAR}", "probability": "10%"}
    return [
        {"kind": "drop", **near},
        {"kind": "duplicate", **near},
        {"kind": "delay", "delay": "5us", **near},
    ]
