"""Draws more traffic than one of a NIC's pools holds.

The first packet of each QP is lost for a while. Meanwhile no request completes, no page of the packet log is
freed, and every immediate is out of order.
"""

from mrc_host.congestion import WINDOW_OVERHEAD
from mrc_rtl.config import MTUS, PROFILES
from mrc_rtl.layouts.wire import PSN_BITS
from mrclab.studies.soak.dice import Dice
from mrclab.studies.soak.healthy import Data
from mrclab.studies.soak.trouble import whole

CROWD, CENSUS = "crowd", "census"
_QPS = {"fpga": 12, "100g": 16}
"""Wider NICs have larger pools, which only take longer to fill."""


def crowd(dice: Dice) -> Data:
    name, mtu = dice.weighted({"fpga": 7, "100g": 1}), MTUS[0]
    nic, qps, planes = PROFILES[name].config, _QPS[name], dice.between(1, 2)
    # A flow is cut into a request for each QP.
    requests, immediates = nic.request_pool * nic.requests, nic.immediate_pool * nic.immediates
    amounts: list[Data] = [
        {"size": 2 * nic.packet_pool * nic.window * mtu},
        {"size": qps * mtu, "count": 3 * requests // (2 * qps) + 3},
        {"size": qps * mtu, "count": 3 * immediates // (2 * qps) + 3, "immediates": "100%"},
    ]
    transport = {
        "congestion": "none",
        "window": nic.window * (mtu + WINDOW_OVERHEAD),
        "initial_psn": dice.between(0, (1 << PSN_BITS) - 1),
    }
    entry = {"id": CROWD, "from": "h0", "to": "h1", "qps": qps, "regions": "shared", "transport": transport}
    link_rate = f"{PROFILES[name].rate_bps // 10**6 // 2}Mbps"
    return {
        "seed": dice.between(0, (1 << 32) - 1),
        "fabric": {"planes": planes, "leaves": 1, "hosts_per_leaf": 2, "link_rate": link_rate},
        "nic": {"profile": name},
        "host": {},
        "transport": {"mtu": mtu},
        "traffic": [entry | dice.pick(amounts)],
        "telemetry": {"enabled": False},
    }


def holes(data: Data, until_ps: int) -> Data:
    """The fault that loses those first packets."""
    psn = data["traffic"][0]["transport"]["initial_psn"]
    return {"kind": "drop", "psn": psn, "until": whole(until_ps)}


def census(until_ps: int) -> Data:
    """A fault that is there to count the packets which were sent meanwhile. A fixed window ignores marks."""
    return {"id": CENSUS, "kind": "mark", "probability": "1%", "resend": False, "until": whole(until_ps)}
