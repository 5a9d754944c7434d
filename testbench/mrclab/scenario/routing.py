"""From the keys of `fabric` that concern routing to the fabric manager's plan."""

from mrc_host.fabric import LeafSpine, Plan, Routing, Tier
from mrc_host.fabric.usids import UsidFormat
from mrclab.scenario.fields import Given
from mrclab.scenario.invalid import Invalid, within
from mrclab.scenario.names import find_switch
from mrclab.scenario.schema.fabric import Fabric


def plan_of(fabric: Fabric[Given], topology: LeafSpine, seed: int) -> Plan:
    routing = fabric.routing
    for key, used, routings in (
        ("ip", fabric.ip == 4, (Routing.ECMP, Routing.STRUCTURED, Routing.ADAPTIVE)),
        ("decapsulate", fabric.decapsulate, (Routing.SRV6,)),
        ("srh", fabric.srh, (Routing.SRV6,)),
        ("weights", fabric.weights, (Routing.ECMP,)),
    ):
        if used and routing not in routings:
            raise Invalid(f"needs the routing {' or '.join(routings)}, not {routing}", key)
    if routing is Routing.SRV6:
        try:
            UsidFormat.of(topology)
        except ValueError as error:
            raise Invalid(f"{error}; another routing needs no uSIDs", "routing") from None

    weights: dict[tuple[str, str], int] = {}
    for index, entry in enumerate(fabric.weights):
        with within("weights", index, "link"):
            link = _uplink(entry.link, topology)
            if link in weights:
                raise Invalid("an earlier entry already gives this link a weight")
        weights[link] = entry.percent
    try:
        return Plan(
            topology,
            routing=routing,
            ip_version=fabric.ip,
            decapsulate=fabric.decapsulate,
            srh=fabric.srh,
            weights=weights,
            seed=seed,
            udp_port=fabric.udp_port,
            p_key=fabric.p_key,
        )
    except ValueError as error:
        raise Invalid(str(error), "weights") from None


def _uplink(ends: tuple[str, ...], topology: LeafSpine) -> tuple[str, str]:
    """The leaf and then the spine."""
    switches = {switch.tier: switch for switch in (find_switch(topology, end) for end in ends)}
    leaf, spine = switches.get(Tier.LEAF), switches.get(Tier.SPINE)
    if len(ends) != 2 or not leaf or not spine or not topology.is_uplink(leaf, spine):
        raise Invalid("expected a leaf and a spine that are linked, such as [p0.leaf0, p0.spine1]")
    return leaf.name, spine.name
