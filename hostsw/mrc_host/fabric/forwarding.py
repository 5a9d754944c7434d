"""The entries that decide by which port a packet leaves: uSIDs, routes, groups of ports and neighbours."""

from collections.abc import Iterator, Mapping, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_network

from mrc_host.fabric.p4info import Entry, Lpm, Match, Member, Ternary
from mrc_host.fabric.plan import HOP_SHIFT, Plan, Routing
from mrc_host.fabric.topology import Switch, Tier

ROUTES = {6: "ingress.routing.routes", 4: "ingress.routing.ipv4_routes"}
_MULTIPATH = "ingress.routing.multipath"
_UP, _DOWN = 0, 1
"""The groups of a switch's uplinks, and of the parallel links to its first neighbour below. A leaf
has no such links, and numbers its further groups of uplinks from 1.
"""


def forwarding_entries(plan: Plan, switch: Switch) -> Iterator[Entry]:
    """Every fabric routes its hosts' own addresses, because RoCE and endpoint responses carry no path."""
    topology = plan.topology
    own = plan.mac(switch)
    for mac in sorted({own, plan.shared_gateway(switch.index)} if switch.tier is Tier.LEAF else {own}):
        yield Entry("ingress.filter.router_macs", {"mac": mac}, "NoAction")
    for port in range(switch.ports):
        macs = {"source": own, "destination": plan.mac(topology.neighbour(switch, port), switch.plane)}
        yield Entry("ingress.next_hop.neighbours", {"port": port}, "ingress.next_hop.set_macs", macs)
    if plan.routing is Routing.SRV6:
        for sid in plan.node_sids(switch):
            yield Entry("ingress.usid.nodes", _destination(sid), "ingress.usid.un")
        yield from (_adjacency(plan.adjacency_sid(port), "ua", port) for port in range(switch.ports))
    yield from _to_hosts(plan, switch) if switch.tier is Tier.LEAF else _to_leaves(plan, switch)
    if topology.uplinks(switch.tier).ports:
        yield from _upwards(plan, switch)


def _to_hosts(plan: Plan, leaf: Switch) -> Iterator[Entry]:
    for port in plan.topology.downlinks(Tier.LEAF).ports:
        address = plan.address(plan.topology.host_at(leaf.index, port))
        yield _route(ip_network(address), "forward", port=port)
        if plan.decapsulate:
            yield _adjacency(plan.nic_sid(port), "udx6", port)
        elif plan.routing is Routing.SRV6:
            yield _route(plan.nic_sid(port), "forward", port=port)


def _to_leaves(plan: Plan, switch: Switch) -> Iterator[Entry]:
    topology, down = plan.topology, plan.topology.downlinks(switch.tier)
    per_pod, pod = topology.leaves_per_pod, switch.index // topology.spines_per_pod
    if switch.tier is Tier.SPINE:
        ways = {pod * per_pod + nth: nth for nth in range(per_pod)}
    else:
        ways = {leaf: leaf // per_pod for leaf in range(topology.leaves)}

    seed = plan.hash_seed(switch)
    for leaf, nth in ways.items():
        prefixes = [plan.subnet(leaf)]
        if plan.routing is Routing.SRV6:
            prefixes += plan.node_sids(topology.numbered(switch.plane, Tier.LEAF, leaf))
        for prefix in prefixes:
            if down.cables == 1:
                yield _route(prefix, "forward", port=down.port(nth))
            else:
                yield _route(prefix, "bundle", group=_DOWN, seed=seed, offset=nth)

    if down.cables > 1:
        cables = down.ports[:: down.neighbours]
        yield _hashed(_DOWN, cables, [1] * len(cables))
        paths = topology.paths_through(switch, topology.tiers[-1])
        yield from _steered(
            plan, _DOWN, cables, {n: cables[topology.cable_down(switch.tier, n)] for n in paths}
        )


def _upwards(plan: Plan, switch: Switch) -> Iterator[Entry]:
    topology, tier, seed = plan.topology, switch.tier, plan.hash_seed(switch)
    uplinks = topology.uplinks(tier).ports
    yield _route(plan.hosts, "spread", group=_UP, seed=seed)
    if tier is Tier.SPINE:
        yield _hashed(_UP, uplinks, [1] * len(uplinks))
    else:
        # Or what is sent to an unused address here would go up and come back until its hop limit ran out.
        yield _route(plan.subnet(switch.index), "no_route")
        # One group serves all other leaves, but for those to which the uplinks have other shares.
        usual = plan.shares(switch, switch.index)
        groups = {usual: _UP}
        for far in plan.weighted_leaves(switch.plane):
            if (shares := plan.shares(switch, far)) != usual:
                yield _route(
                    plan.subnet(far), "spread", group=groups.setdefault(shares, len(groups)), seed=seed
                )
        yield from (_hashed(group, uplinks, shares) for shares, group in groups.items())

    paths = topology.paths_through(switch, topology.tiers[-1])
    yield from _steered(plan, _UP, uplinks, {path: topology.port_up(tier, path) for path in paths})
    if plan.routing is Routing.SRV6:
        for summit in topology.tiers[topology.tiers.index(tier) + 1 :]:
            # Only a spine's uSID depends on the pod, and only a leaf has a route to one.
            pod = switch.index // topology.leaves_per_pod
            for path in topology.paths_through(switch, summit):
                sid = plan.summit_sid(switch.plane, summit, pod, path)
                yield _route(sid, "forward", port=topology.port_up(tier, path))


def _hashed(group: int, ports: range, shares: Sequence[int]) -> Entry:
    members = (
        Member(f"{_MULTIPATH}.forward", {"port": port}, share)
        for port, share in zip(ports, shares, strict=True)
        if share
    )
    return Entry(f"{_MULTIPATH}.groups", {"group": group}, members=tuple(members))


def _steered(plan: Plan, group: int, ports: range, port_of_path: Mapping[int, int]) -> Iterator[Entry]:
    """What takes MRC's packets off the group's hash."""
    if plan.routing is Routing.ADAPTIVE:
        params = {"first": ports.start, "count": len(ports), "stride": ports.step}
        yield Entry(f"{_MULTIPATH}.adaptive.groups", {"group": group}, f"{_MULTIPATH}.adaptive.among", params)
    elif plan.routing is not Routing.ECMP:
        # With SRv6 too, for the cables between two switches that its list names. And the answer to an EV
        # probe has no list: it repeats the entropy, and so returns by the same path.
        mask = plan.hop_mask
        for path, port in port_of_path.items():
            match: dict[str, Match] = {"group": group, "ev": Ternary(path << HOP_SHIFT, mask)}
            yield Entry(f"{_MULTIPATH}.hops", match, f"{_MULTIPATH}.forward", {"port": port}, 1)


def _adjacency(sid: IPv6Network, behaviour: str, port: int) -> Entry:
    return Entry("ingress.usid.adjacencies", _destination(sid), f"ingress.usid.{behaviour}", {"port": port})


def _route(prefix: IPv6Network | IPv4Network, action: str, **params: int) -> Entry:
    return Entry(ROUTES[prefix.version], _destination(prefix), f"ingress.routing.{action}", params)


def _destination(prefix: IPv6Network | IPv4Network) -> dict[str, Lpm]:
    return {"destination": Lpm(int(prefix.network_address), prefix.prefixlen)}
