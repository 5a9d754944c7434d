"""Changes a healthy scenario so that its entries share a NIC: as tenants, with RoCE, or in a peer context."""

from copy import deepcopy

from mrclab.scenario.units import format_rate, parse_rate
from mrclab.studies.soak.dice import Dice
from mrclab.studies.soak.healthy import Data

WITH_OPTIONS = "100g"
"""The only profile that is also built with RoCE and tenants, since each build takes minutes."""
TWIN = "twin"


def add_roce(dice: Dice, data: Data) -> None:
    fabric, mtu = data["fabric"], data["transport"]["mtu"]
    chosen = dice.pick(data["traffic"])
    for entry in data["traffic"]:
        if entry is chosen or dice.chance(0.5):
            kept = {key: value for key, value in entry.get("transport", {}).items() if key == "initial_psn"}
            entry["transport"] = {"kind": "roce", **kept, **dice.some(0.2, congestion=["none"])}
    # These transfers are too short to reach the usual thresholds.
    fabric |= dice.some(0.5, lossless_ecn_max=[1, 2 * mtu], lossless_ecn_probability=["100%"])
    fabric |= dice.pick([{}, {"pfc": False}, {"pfc_xoff": mtu}, {"pfc_xoff": 3 * mtu}])


def add_tenants(dice: Dice, data: Data) -> None:
    link_mbps = parse_rate(data["fabric"]["link_rate"]) // 10**6
    limits = [format_rate(link_mbps // share * 10**6) for share in (4, 20, 100)]
    data["tenants"] = {name: dice.some(0.7, rate_limit=limits) for name in ("red", "blue")}
    for entry in data["traffic"]:
        entry |= dice.some(0.8, tenant=list(data["tenants"])) | dice.some(0.3, priority=["urgent"])


def add_twin(dice: Dice, data: Data) -> None:
    """An entry like the first, so that both have one context: after it, beside it, or against it."""
    first = data["traffic"][0]
    if "from" not in first:
        return
    for key in ("congestion", "context", "window"):
        first["transport"].pop(key, None)
    after, against = {"after": first["id"]}, {"from": first["to"], "to": first["from"]}
    twin = deepcopy(first) | {"id": TWIN} | dice.pick([after, after, after, {}, against])
    if dice.chance(0.5):  # so that the context outlives a QP
        twin.pop("reconnect_by", None)
    data["traffic"][2:] = [twin]
    data["telemetry"] = {"enabled": True, "period": "2us"}
