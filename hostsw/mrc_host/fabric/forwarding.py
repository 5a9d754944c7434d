"""The entries that decide by which port a packet leaves: uSIDs, routes, groups of uplinks and neighbours."""

from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Network, ip_network

from mrc_host.addressing import EvFormat
from mrc_host.fabric.p4info import Entry, Lpm, Match, Member, Ternary
from mrc_host.fabric.plan import HOP_MASK, HOP_SHIFT, Plan
from mrc_host.fabric.topology import Switch, Tier

_ROUTES = {6: "ingress.routing.routes", 4: "ingress.routing.ipv4_routes"}
_BY_PORT = "ingress.routing.multipath.forward"


def forwarding_entries(plan: Plan, switch: Switch) -> Iterator[Entry]:
    """Every fabric routes its hosts' own addresses, because answers to endpoint requests carry no path."""
    yield Entry("ingress.filter.router_macs", {"mac": plan.mac(switch)}, "NoAction")
    for port in range(switch.ports):
        neighbour = plan.topology.neighbour(switch, port)
        macs = {"source": plan.mac(switch), "destination": plan.mac(neighbour)}
        yield Entry("ingress.next_hop.neighbours", {"port": port}, "ingress.next_hop.set_macs", macs)
        if isinstance(neighbour, int):
            yield _route(ip_network(plan.endpoint(neighbour).address), "forward", port=port)
        elif neighbour.tier is Tier.LEAF:
            yield _route(plan.subnet(neighbour.index), "forward", port=port)
    if switch.tier is Tier.LEAF and plan.topology.leaves > 1:
        yield from _uplinks(plan, switch)
    if plan.routing is EvFormat.SRV6:
        yield from _usids(plan, switch)


def _usids(plan: Plan, switch: Switch) -> Iterator[Entry]:
    def adjacency(sid: IPv6Network, behaviour: str, port: int) -> Entry:
        return Entry(
            "ingress.usid.adjacencies", _destination(sid), f"ingress.usid.{behaviour}", {"port": port}
        )

    yield Entry("ingress.usid.nodes", _destination(plan.node_sid(switch)), "ingress.usid.un")
    for port in range(switch.ports):
        yield adjacency(plan.adjacency_sid(port), "ua", port)
        neighbour = plan.topology.neighbour(switch, port)
        if isinstance(neighbour, Switch):
            yield _route(plan.node_sid(neighbour), "forward", port=port)
        elif plan.decapsulate:
            yield adjacency(plan.nic_sid(port), "udx6", port)
        else:
            yield _route(plan.nic_sid(port), "forward", port=port)


def _uplinks(plan: Plan, leaf: Switch) -> Iterator[Entry]:
    """One group serves all other leaves, but for those to which the spines have other shares."""
    first_uplink = len(plan.topology.host_ports(leaf))
    seed = plan.hash_seed(leaf)
    usual = plan.shares(leaf, leaf.index)
    groups = {usual: 0}
    yield _route(plan.hosts, "spread", group=0, seed=seed)
    # Or what is sent to an unused address here would go up and come back until its hop limit ran out.
    yield _route(plan.subnet(leaf.index), "no_route")
    for far in plan.weighted_leaves(leaf.plane):
        if (shares := plan.shares(leaf, far)) != usual:
            yield _route(plan.subnet(far), "spread", group=groups.setdefault(shares, len(groups)), seed=seed)

    for shares, group in groups.items():
        members = (Member(_BY_PORT, {"port": port}, n) for port, n in enumerate(shares, first_uplink) if n)
        yield Entry("ingress.routing.multipath.groups", {"group": group}, members=tuple(members))

    # With SRv6 too: the answer to an EV probe repeats its entropy, and so returns through the same spine.
    if plan.routing is not EvFormat.ECMP:
        for spine in range(plan.topology.spines):
            match: dict[str, Match] = {"group": 0, "ev": Ternary(spine << HOP_SHIFT, HOP_MASK)}
            yield Entry("ingress.routing.multipath.hops", match, _BY_PORT, {"port": first_uplink + spine}, 1)


def _route(prefix: IPv6Network | IPv4Network, action: str, **params: int) -> Entry:
    return Entry(_ROUTES[prefix.version], _destination(prefix), f"ingress.routing.{action}", params)


def _destination(prefix: IPv6Network | IPv4Network) -> dict[str, Lpm]:
    return {"destination": Lpm(int(prefix.network_address), prefix.prefixlen)}
