"""Draws a fabric, its hosts and their traffic. None of it needs a NIC other than a profile's own."""

from typing import Any

from mrc_host.congestion import WINDOW_OVERHEAD
from mrc_host.fabric import Routing
from mrc_host.verbs import Selection
from mrc_rtl.config import MTUS, PROFILES, NicConfig
from mrc_rtl.layouts.wire import PSN_BITS
from mrclab.scenario.schema.traffic import Teardown
from mrclab.scenario.units import S, format_rate, format_time
from mrclab.studies.soak.dice import Dice

Data = dict[str, Any]

_PROFILES = {"fpga": 7, "100g": 9, "400g": 4, "800g": 3}
"""A wider NIC costs more for each cycle, and only `100g` gets RoCE and tenants."""
_HEADERS = 200
"""More than any frame has."""
_LONG_PACKETS = 10
"""On average, so many of a scenario's packets are in a flow that is longer than the PSN window."""


def healthy(dice: Dice) -> Data:
    name = dice.weighted(_PROFILES)
    profile = PROFILES[name]
    nic, cycle_ps = profile.config, S // profile.clock_hz
    is_long = dice.chance(_LONG_PACKETS / nic.window)
    mtu = MTUS[0] if is_long else dice.pick([each for each in MTUS if each <= nic.mtu])
    fabric = _fabric(dice, nic, profile.rate_bps, mtu)
    hosts = fabric["leaves"] * fabric["hosts_per_leaf"]
    traffic = [_long_entry(dice, nic, hosts)] if is_long else _traffic(dice, nic, hosts, mtu)
    for entry in traffic:
        entry["transport"] = _transport(dice, nic, fabric["planes"], mtu) | entry.get("transport", {})
    return {
        "seed": dice.between(0, (1 << 32) - 1),
        "fabric": fabric,
        "nic": {"profile": name},
        "host": _host(dice, cycle_ps),
        "transport": {"mtu": mtu},
        "traffic": traffic,
        "telemetry": {"enabled": dice.chance(0.1)},
    }


def hosts_of(data: Data) -> int:
    return int(data["fabric"]["leaves"] * data["fabric"]["hosts_per_leaf"])


def _fabric(dice: Dice, nic: NicConfig, rate_bps: int, mtu: int) -> Data:
    planes = min(nic.ports, dice.weighted({1: 5, 2: 9, 3: 2, 4: 3, 8: 1}))
    leaves, hosts_per_leaf = dice.weighted({(1, 2): 2, (1, 3): 1, (2, 1): 6, (2, 2): 2, (3, 1): 2, (4, 1): 1})
    routing = dice.pick([Routing.SRV6, *Routing])
    # Links that are faster than the NIC fill its receive FIFOs, and slower ones its ports.
    link_mbps = rate_bps // 10**6 // planes * dice.pick([1, 4, 4, 4, 8]) // 4
    fabric: Data = {
        "planes": planes,
        "leaves": leaves,
        "hosts_per_leaf": hosts_per_leaf,
        "link_rate": format_rate(link_mbps * 10**6),
        "link_delay": dice.pick(["100ns", "300ns", "1us", "3us"]),
        "routing": str(routing),
    }
    if leaves > 1:
        fabric["spines"] = dice.pick([1, 2, 2, 3, 4])
    if leaves % 2 == 0 and planes <= 2 and dice.chance(0.1):
        fabric |= {"pods": 2, "spines": dice.pick([2, 4])}
    if routing is Routing.SRV6:
        fabric |= dice.some(0.25, srh=[True], decapsulate=[True])
    else:
        fabric |= dice.some(0.3, ip=[4])
    if routing is Routing.ECMP and fabric.get("spines", 0) > 1 and "pods" not in fabric and dice.chance(0.7):
        weight = dice.pick(["0%", "10%", "25%"])
        fabric["weights"] = [{"link": [f"p0.leaf{dice.between(0, 1)}", "p0.spine0"], "weight": weight}]
    fabric |= dice.some(0.25, trimming=[False])
    if dice.chance(0.35):
        fabric["queue"] = dice.between(1, 3) * (mtu + _HEADERS)
        fabric |= dice.some(
            0.4, control_queue=[_HEADERS, 3 * _HEADERS], trimmed_queue=[_HEADERS, 3 * _HEADERS]
        )
        fabric |= dice.some(0.4, ecn_max=[1, mtu], ecn_last_hop=[True])
        if leaves > 1 and dice.chance(0.8):  # or few of them would fill
            fabric["spine_rate"] = format_rate(link_mbps * 10**6 // (2 * fabric["spines"]))
    return fabric


def _host(dice: Dice, cycle_ps: int) -> Data:
    host = dice.some(0.5, memory_latency=["0ns", "50ns", "2us"], reaction=["50ns", "200ns", "3us"])
    if dice.chance(0.35):
        cycles = dice.weighted({1: 4, 3: 2, 20: 2, 200: 2, 2000: 1})
        # Each stalled cycle is simulated, so the longest stalls are not also the most frequent.
        host["memory_stalls"] = dice.pick(["5%", "20%"] + ["50%", "80%"] * (cycles < 2000))
        host["memory_stall_time"] = format_time(cycles * cycle_ps)
    return host


def _transport(dice: Dice, nic: NicConfig, planes: int, mtu: int) -> Data:
    packet = mtu + WINDOW_OVERHEAD
    return {
        "selection": str(dice.pick(list(Selection))),
        **dice.some(
            0.25,
            paths=[1, planes, 2 * planes, nic.evs // 2],
            congestion=["none"],
            window=[packet, 2 * packet, 5 * packet + 1],
            timestamps=[True],
            service_time=[True],
            dynamic_mpr=[True],
            tail_probes=[0, 1],
            sack_threshold=[0, mtu, 64 * mtu],
        ),
        **dice.some(0.1, reorder=["0ns", "200us"], scout_every=[0, 1], ev_min_active=[0, nic.evs]),
        **dice.some(0.15, context=["qp"], plane_load=["equal"], adaptive_timeout=[False], rules=[[]]),
    }


def _traffic(dice: Dice, nic: NicConfig, hosts: int, mtu: int) -> list[Data]:
    """The smallest NIC has 16 QPs and 16 regions, of which this leaves one of each."""
    entries = dice.between(1, 3)
    # So many packets take about as long to simulate on every NIC.
    packets = (
        dice.weighted({1: 5, 2: 5, 4: 5, 8: 4, 24: 1}) * 800 // (60 + 2 * mtu // nic.beat_bytes) // entries
    )
    traffic: list[Data] = []
    for number in range(entries):
        entry: Data = {"id": "abc"[number]}
        pairs = 1
        if not number and dice.chance(0.3):
            crowd = dice.pick([{"pattern": "all_to_all"}, {"pattern": "incast", "to": "h0"}])
            entry |= crowd | {"regions": "shared"}
            pairs = (hosts - 1) * (1 if "to" in crowd else hosts)
        else:
            entry |= _ends(dice, hosts) | dice.some(0.25, qps=[2, 3, 4])
        count = dice.weighted({1: 4, 2: 2, 3: 2, 6: 2, 12: 1, nic.requests + 3: pairs == 1})
        if count > 1:
            entry |= {"count": count} | dice.some(0.3, depth=[1, 2, 3, 4])
        if count > 3:
            entry["regions"] = "shared"
        most = max(1, packets // count // pairs)
        sizes = sorted(_size(dice, nic, mtu, most) for _ in range(min(count, dice.between(1, 4))))
        if sizes[1:]:  # a staircase, so that each of these has an equal share and no size lies between
            steps = [(size, step + rise) for step, size in enumerate(sizes) for rise in (0, 1)]
            entry["sizes"] = [[size, f"{100 * step // len(sizes)}%"] for size, step in steps]
        else:
            entry["size"] = sizes[0]
        if number and dice.chance(0.15):
            entry["after"] = traffic[-1]["id"]
        traffic.append(entry | _options(dice, nic, count * most))
    return traffic


def _long_entry(dice: Dice, nic: NicConfig, hosts: int) -> Data:
    packets = nic.window + dice.between(1, 70)
    size = packets * MTUS[0] + dice.between(-1, 1)
    entry = {"id": "long", **_ends(dice, hosts), "size": size, **_options(dice, nic, packets)}
    open_wide = {"congestion": "none", "window": 2 * packets * (MTUS[0] + WINDOW_OVERHEAD)}
    return entry | {"transport": entry.get("transport", {}) | open_wide}


def _ends(dice: Dice, hosts: int) -> Data:
    source = dice.between(0, hosts - 1)
    return {"from": f"h{source}", "to": f"h{(source + dice.between(1, hosts - 1)) % hosts}"}


def _size(dice: Dice, nic: NicConfig, mtu: int, most_packets: int) -> int:
    beside = dice.pick([0, 1, 1, 2, 3, 4, nic.beat_bytes, dice.between(0, mtu)])
    return abs(dice.between(0, most_packets) * mtu + dice.pick([-1, 1]) * beside)


def _options(dice: Dice, nic: NicConfig, packets: int) -> Data:
    def offsets() -> list[int]:
        return [
            dice.between(1, nic.beat_bytes),
            4096 - dice.between(1, nic.beat_bytes),
            dice.between(1, 4095),
        ]

    options = dice.some(0.7, source_offset=offsets(), destination_offset=offsets())
    options |= dice.some(0.4, immediates=["100%", "50%"])
    if dice.chance(0.4):
        options["transport"] = {"initial_psn": -dice.between(0, packets // 2 + 1) % (1 << PSN_BITS)}
    if dice.chance(0.2):
        options["reconnect_by"] = str(dice.pick(list(Teardown)))
    return options
