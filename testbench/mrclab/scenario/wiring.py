"""From the keys of `fabric` that concern its shape to a topology."""

from dataclasses import fields
from fractions import Fraction
from math import ceil

from mrc_host.fabric import LeafSpine, Tier
from mrc_host.fabric.topology import ShapeError
from mrclab.scenario.fields import Given
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.schema.fabric import Fabric
from mrclab.scenario.units import format_rate


def wiring_of(fabric: Fabric[Given]) -> LeafSpine:
    """Any that can be planned. A run has limits of its own."""
    if fabric.leaves % fabric.pods:
        raise Invalid(f"must be a multiple of the {fabric.pods} pods, not {fabric.leaves}", "leaves")
    spines = _spines(fabric)
    counts = {"spines": spines, "cores": _cores(fabric, spines) if fabric.cores is None else fabric.cores}
    shape = {each.name: getattr(fabric, each.name) for each in fields(LeafSpine)} | counts
    try:
        topology = LeafSpine(**shape)
    except ShapeError as error:
        raise Invalid(error.complaint, error.field) from None
    for key, idle, tier in (
        ("spine_links", 1, Tier.SPINE),
        ("core_links", 1, Tier.CORE),
        ("oversubscription", None, Tier.SPINE),
    ):
        if tier not in topology.tiers and getattr(fabric, key) != idle:
            raise Invalid(f"has no effect, because this fabric has no {tier}s", key)
    if fabric.preset:
        _check_preset(fabric, topology)
    return topology


def _spines(fabric: Fabric[Given]) -> int:
    """By default as many as carry all that a leaf's hosts can send."""
    offered = fabric.hosts_per_leaf * fabric.link_rate_bps
    needed = Fraction(offered, fabric.spine_links * fabric.rate_bps(Tier.SPINE))
    if fabric.oversubscription is None:
        usual = fabric.pods * ceil(needed) if fabric.leaves > 1 else 0
        return usual if fabric.spines is None else fabric.spines
    in_pod = needed / fabric.oversubscription
    if in_pod.denominator != 1:
        nearest = " or ".join(f"{needed / n}" for n in sorted({max(1, int(in_pod)), ceil(in_pod)}))
        raise Invalid(f"would give each leaf {float(in_pod):.3g} spines; try {nearest}", "oversubscription")
    spines = fabric.pods * int(in_pod)
    if fabric.spines not in (None, spines):
        raise Invalid(
            f"means {spines} spines, not {fabric.spines}: give only one of them", "oversubscription"
        )
    return spines


def _cores(fabric: Fabric[Given], spines: int) -> int:
    """As many as carry all that a pod's leaves can send up."""
    if fabric.pods == 1:
        return 0
    offered = fabric.leaves // fabric.pods * fabric.spine_links * fabric.rate_bps(Tier.SPINE)
    per_spine = ceil(Fraction(offered, fabric.core_links * fabric.rate_bps(Tier.CORE)))
    return per_spine * (spines // fabric.pods)


def _check_preset(fabric: Fabric[Given], topology: LeafSpine) -> None:
    assert fabric.preset
    chip = fabric.preset
    for tier in topology.tiers:
        rates = [fabric.rate_bps(each) for each, ports in topology.ports_by_tier(tier).items() for _ in ports]
        for what, needs, has, shown in (
            ("ports", len(rates), chip.ports, str),
            ("on one port", max(rates), chip.port_rate_bps, format_rate),
            ("in all", sum(rates), chip.capacity_bps, format_rate),
        ):
            if needs > has:
                raise Invalid(
                    f"a {tier} needs {shown(needs)} {what}, but {chip.name} has {shown(has)}", "preset"
                )
