"""htsim's `.topo`, as the `fabric` of a scenario."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from mrclab.errors import InputError
from mrclab.scenario import units
from mrclab.scenario.importers.lines import Imported, Note, is_bare, on_line, statements, time_in, whole
from mrclab.scenario.invalid import Invalid, nearest, quoted, within

_count = partial(whole, least=1)


def _speed(text: str) -> int:
    return units.parse_rate(f"{text}Gbps" if is_bare(text) else text)


def _latency(text: str) -> int:
    if (latency := units.parse_time(time_in(text, "ns"))) < 0:
        raise Invalid(f"must not be negative, as {quoted(text)} is")
    return latency


_HEADER: dict[str, Callable[[str], int]] = {"Nodes": _count, "Tiers": _count, "Podsize": _count}
_OF_TIER: dict[str, Callable[[str], int]] = {
    "Downlink_speed_Gbps": _speed,
    "Downlink_Latency_ns": _latency,
    "Switch_Latency_ns": _latency,
    "Radix_Down": _count,
    "Radix_Up": whole,
    "Oversubscribed": _count,
    "Bundle": _count,
    "Queue_Up": units.parse_size,
    "Queue_Down": units.parse_size,
}
_KEYS = {key.lower(): key for key in (*_HEADER, "Tier", *_OF_TIER)}
_HTSIM_HOST_RATE_BPS = 100 * 10**9
_DEFAULTS = {"Bundle": 1, "Switch_Latency_ns": 0}


class _Block:
    """The header, or one tier."""

    def __init__(self, path: Path, name: str, line: int | None) -> None:
        self._path, self._name, self.line = path, name, line
        self.values: dict[str, int] = {}
        self.lines: dict[str, int] = {}

    def __getitem__(self, key: str) -> int:
        if (value := self.values.get(key, _DEFAULTS.get(key))) is None:
            with on_line(self._path, self.line):
                raise Invalid(f"{self._name} needs '{key}'")
        return value

    def require(self, key: str, holds: bool, otherwise: str) -> None:
        with on_line(self._path, self.lines.get(key, self.line)):
            if not holds:
                raise Invalid(f"{otherwise}, not {self[key]}", key)

    def divided(self, key: str, by: int, what: str) -> int:
        self.require(key, self[key] > 0 and self[key] % by == 0, f"must be a multiple of {what}, {by}")
        return self[key] // by


def read_topology(path: Path, note: Note) -> Imported:
    header, tiers = _blocks(path)
    leaf, spine, *core = tiers
    pods = header.divided("Nodes", header["Podsize"], "Podsize")
    header.require("Podsize", pods == 1 or bool(core), "with two tiers it must equal Nodes")
    leaf.require("Bundle", leaf["Bundle"] == 1, "a host has one link, so it must be 1")
    leaves = header.divided("Podsize", leaf["Radix_Down"], "tier 0's Radix_Down")
    spines = _above(leaf, spine, leaves, "a pod's leaves")

    fabric: dict[str, tuple[Any, _Block, str]] = {
        "leaves": (pods * leaves, header, "Nodes"),
        "hosts_per_leaf": (leaf["Radix_Down"], leaf, "Radix_Down"),
        "spines": (pods * spines, leaf, "Radix_Up"),
        "spine_links": (spine["Bundle"], spine, "Bundle"),
    }
    if core:
        fabric["pods"] = (pods, header, "Podsize")
        fabric["cores"] = (spines * _above(spine, core[0], pods, "the pods"), spine, "Radix_Up")
        fabric["core_links"] = (core[0]["Bundle"], core[0], "Bundle")
    for key, tier in zip(("link_rate", "spine_rate", "core_rate"), tiers, strict=False):
        # Rates that are left out follow the tier below, also when --set changes that.
        if tier is leaf or tier["Downlink_speed_Gbps"] != tiers[tiers.index(tier) - 1]["Downlink_speed_Gbps"]:
            fabric[key] = (units.format_rate(tier["Downlink_speed_Gbps"]), tier, "Downlink_speed_Gbps")
    # The longest path has two links of each tier, and two switches of each but the top one.
    for key, name, path_of in (
        ("link_delay", "Downlink_Latency_ns", tiers),
        ("switch_latency", "Switch_Latency_ns", tiers + tiers[:-1]),
    ):
        latencies = [tier[name] for tier in path_of]
        fabric[key] = (units.format_time(round(Fraction(sum(latencies), len(latencies)))), leaf, name)
        if len(set(latencies)) > 1:
            note(f"{path}: {name} differs by tier. All get {fabric[key][0]}, which keeps the base RTT")
    if (rate := leaf["Downlink_speed_Gbps"]) != _HTSIM_HOST_RATE_BPS:
        note(
            f"{path}: the hosts send at {units.format_rate(rate)}. "
            f"htsim's stay at 100Gbps unless it is given -linkspeed {rate // 10**6}"
        )
    _note_ignored(path, tiers, note)
    return Imported(
        path,
        {key: value for key, (value, _, _) in fabric.items()},
        {(key,): block.lines[name] for key, (_, block, name) in fabric.items() if name in block.lines},
    )


def fat_tree(hosts: int) -> dict[str, int] | None:
    """The shape that htsim builds of switches with k ports: three tiers, or else that of `-tiers 2`."""
    for half in range(2, 257):
        if hosts == 2 * half**3:
            return {"pods": 2 * half, "leaves": 2 * half**2, "hosts_per_leaf": half}
    for half in range(1, 257):
        if hosts == 2 * half**2:
            return {"leaves": 2 * half, "hosts_per_leaf": half}
    return None


def _above(lower: _Block, upper: _Block, below: int, what: str) -> int:
    """To how many switches each of the lower tier is linked. Each of those has `below` under it."""
    bundle = upper["Bundle"]
    wanted = f"must be {below * bundle}, for a Bundle of {bundle} to each of {what}"
    upper.require("Radix_Down", upper["Radix_Down"] == below * bundle, wanted)
    return lower.divided("Radix_Up", bundle, "the next tier's Bundle")


def _note_ignored(path: Path, tiers: list[_Block], note: Note) -> None:
    if any(key.startswith("Queue") for tier in tiers for key in tier.values):
        note(f"{path}: Queue_Up and Queue_Down are ignored. Use --set fabric.queue=SIZE")
    if tiers[-1].values.get("Radix_Up"):
        note(f"{path}:{tiers[-1].lines['Radix_Up']}: Radix_Up of the top tier is ignored")
    for lower, upper in pairwise(tiers):
        down = lower["Radix_Down"] * lower["Downlink_speed_Gbps"]
        up = lower["Radix_Up"] * upper["Downlink_speed_Gbps"]
        if "Oversubscribed" in lower.values and up and lower["Oversubscribed"] * up != down:
            place = f"{path}:{lower.lines['Oversubscribed']}"
            note(f"{place}: Oversubscribed is ignored: the radices and speeds make it {down / up:g}")


def _blocks(path: Path) -> tuple[_Block, list[_Block]]:
    block = header = _Block(path, "a topology", None)
    tiers: dict[int, _Block] = {}
    for number, text in statements(path, "topology"):
        word, *rest = text.split()
        with on_line(path, number):
            if (key := _KEYS.get(word.lower())) is None:
                raise Invalid(f"{quoted(word)} is not a key of htsim's topologies; {nearest(word, _KEYS)}")
            with within(key):
                if key == "Tier":
                    tier = whole(" ".join(rest))
                    if tier in tiers:
                        raise Invalid(f"tier {tier} is already on line {tiers[tier].line}")
                    block = tiers[tier] = _Block(path, f"tier {tier}", number)
                    continue
                own, parsers = (header, _HEADER) if key in _HEADER else (block, _OF_TIER)
                if own is header and key not in _HEADER:
                    raise Invalid("belongs under a line such as 'Tier 0'")
                if key in own.values:
                    raise Invalid(f"it is already on line {own.lines[key]}")
                own.values[key], own.lines[key] = parsers[key](" ".join(rest)), number
    header.require("Tiers", header["Tiers"] in (2, 3), "must be 2 or 3")
    if sorted(tiers) != list(range(header["Tiers"])):
        found = ", ".join(map(str, sorted(tiers)[:5])) or "none"
        raise InputError(f"{path}: expected Tier 0 to Tier {header['Tiers'] - 1}, but found {found}")
    return header, [tiers[number] for number in sorted(tiers)]
