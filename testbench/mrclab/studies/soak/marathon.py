"""Draws a QP that counts its requests, messages and receives past 2^16.

Nothing can start those counts near their wrap, so it sends that many.
"""

from mrc_rtl.layouts.queues import INDEX_BITS
from mrc_rtl.layouts.wire import PSN_BITS
from mrclab.studies.soak.dice import Dice
from mrclab.studies.soak.healthy import Data

_WRAP = 1 << INDEX_BITS
_NEAR = 100
_FABRICS = {"fpga": {"planes": 2, "link_rate": "1Gbps"}, "100g": {"planes": 2, "link_rate": "50Gbps"}}
"""A narrow datapath and a wide one."""


def marathon(dice: Dice) -> Data:
    profile = dice.pick(list(_FABRICS))
    psn = dice.between(0, (1 << PSN_BITS) - 2 * _WRAP)
    # Each request is one packet, so PSNs tell when the wrap is near.
    near = {"opcode": "any", "psn": f"{psn + _WRAP - _NEAR}..{psn + _WRAP + _NEAR}", "probability": "10%"}
    flows = {"from": "h0", "to": "h1", "size": 1, "count": _WRAP + _NEAR, "regions": "shared"}
    return {
        "seed": dice.between(0, (1 << 32) - 1),
        "fabric": {"leaves": 1, "hosts_per_leaf": 2, "link_delay": "100ns", **_FABRICS[profile]},
        "nic": {"profile": profile},
        "host": {"memory_latency": "50ns"},
        "traffic": [flows | {"depth": dice.pick([24, 64]), "immediates": "100%"}],
        "transport": {"mtu": 256, "initial_psn": psn},
        "faults": [
            {"kind": "drop", **near},
            {"kind": "duplicate", **near},
            {"kind": "delay", "delay": "5us", **near},
        ],
        "telemetry": {"enabled": False},
        "stop": "1s",
    }
