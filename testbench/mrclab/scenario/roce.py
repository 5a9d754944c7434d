"""The defaults of `transport.kind: roce`, and its settings as the verbs take them."""

from dataclasses import replace
from random import Random
from typing import Any

from mrc_host.fabric import Plan
from mrc_host.roce import LEAST_RATE_BPS, MOST_RATE_BPS, Roce
from mrclab.scenario.fields import Given
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.schema.fabric import Fabric
from mrclab.scenario.schema.transport import Dcqcn, Transport
from mrclab.scenario.units import NS, format_rate

_SOURCE_PORTS = range(0xC000, 0x10000)
_RATES = ("min_rate_bps", "additive_bps", "hyper_bps")
_PERIODS = ("increase_period", "alpha_period", "cut_period", "cnp_period")


def completed_dcqcn(given: Dcqcn[Given], fabric: Fabric[Given], base_rtt_ps: int) -> Dcqcn:
    line = min(max(fabric.link_rate_bps, LEAST_RATE_BPS), MOST_RATE_BPS)
    usual = Roce.for_link(line, base_rtt_ps // NS)
    defaults = {
        **{name: getattr(usual, name) for name in (*_RATES, "recovery_periods", "g")},
        **{f"{name}_ps": getattr(usual, f"{name}_ns") * NS for name in _PERIODS},
    }
    dcqcn = Dcqcn.completed(given, defaults | given.given())
    try:
        _roce(dcqcn, line).dcqcn_fields()
    except ValueError as error:
        raise Invalid(str(error), "dcqcn") from None
    return dcqcn


def check_roce(fabric: Fabric[Given]) -> None:
    if not LEAST_RATE_BPS <= fabric.link_rate_bps <= MOST_RATE_BPS:
        limits = f"{format_rate(LEAST_RATE_BPS)} to {format_rate(MOST_RATE_BPS)}"
        raise Invalid(f"roce needs a link_rate from {limits}", "kind")


def roce_way(
    transport: Transport, fabric: Fabric, plan: Plan, ends: tuple[int, int], ordinal: int, seed: int
) -> dict[str, Any]:
    """`evs` and `roce` for the first of `ends`. QPs take the planes in turn, and random UDP ports."""
    host, peer = ends
    source_port = _SOURCE_PORTS[
        int(Random(f"{seed}/roce/{host}/{peer}/{ordinal}").random() * len(_SOURCE_PORTS))
    ]
    roce = replace(_roce(transport.dcqcn, fabric.link_rate_bps), port=(host + peer + ordinal) % fabric.planes)
    if transport.congestion == "none":
        roce = replace(roce, min_rate_bps=roce.line_rate_bps)
    return {"evs": plan.single_path(peer, source_port), "roce": roce}


def _roce(dcqcn: Dcqcn, line_rate_bps: int) -> Roce:
    return Roce(
        line_rate_bps=line_rate_bps,
        **{name: getattr(dcqcn, name) for name in (*_RATES, "recovery_periods", "g")},
        **{f"{name}_ns": getattr(dcqcn, f"{name}_ps") // NS for name in _PERIODS},
    )
