"""From the entries under `actions` to what an operator does, and to which paths."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from mrc_host.addressing import Ev, EvSet
from mrc_host.control.ev_profile import LEAST_WEIGHT
from mrc_host.fabric import LeafSpine, Plan, Routing
from mrclab.scenario.faults import find_link
from mrclab.scenario.hardware import Inventory
from mrclab.scenario.invalid import Invalid, within
from mrclab.scenario.names import find_host, find_switch
from mrclab.scenario.schema.operations import ActionEntry, ActionKind
from mrclab.scenario.units import format_probability, format_time

_PLACES = ("link", "switch", "plane")
_KEYS = {
    ActionKind.DENY: (*_PLACES, "path"),
    ActionKind.ALLOW: (*_PLACES, "path"),
    ActionKind.WEIGHT: (*_PLACES, "path", "weight"),
    ActionKind.REBALANCE: (),
    ActionKind.DRAIN: ("plane",),
    ActionKind.RESTORE: ("plane",),
}


@dataclass(frozen=True, kw_only=True)
class Action:
    kind: ActionKind
    at_ps: int
    host: int | None
    """The only one at which it is done."""
    nodes: frozenset[str] = frozenset()
    """Both ends of a link, or a switch."""
    cable: int | None = None
    links: frozenset[int] = frozenset()
    """The positions in the topology's `links` of those that this means."""
    plane: int | None = None
    path: int | None = None
    weight: float | None = None

    def __str__(self) -> str:
        words = {
            " <-> ".join(sorted(self.nodes)): self.nodes,
            f"cable {self.cable}": self.cable is not None,
            f"plane {self.plane}": self.plane is not None and not self.nodes,
            f"path {self.path}": self.path is not None,
            f"to {format_probability(self.weight or 0)}": self.weight,
            f"on h{self.host}": self.host is not None,
            f"at {format_time(self.at_ps)}": self.at_ps,
        }
        return " ".join([self.kind, *(text for text, holds in words.items() if holds)])

    def covers(self, plan: Plan, ends: tuple[int, int], evs: EvSet, ev: Ev) -> bool:
        """Whether it concerns an EV of the set that leads from one host to the other."""
        if ev.port != self.plane or self.path not in (None, ev.path):
            return False
        return not self.nodes or not self.links.isdisjoint(plan.links_of(*ends, evs, ev))


def action_of(entry: ActionEntry, plan: Plan, hardware: Inventory, *, has_roce: bool) -> Action:
    _check_keys(entry)
    topology = plan.topology
    if entry.kind is ActionKind.DRAIN and has_roce:
        raise Invalid("a RoCE QP cannot leave its plane, so a scenario with one cannot drain", "kind")
    if entry.plane is not None and entry.plane not in range(topology.planes):
        raise Invalid(f"there is no plane {entry.plane} among 0 to {topology.planes - 1}", "plane")
    paths = topology.paths_via(topology.tiers[-1])
    if entry.path is not None and entry.path >= paths and plan.routing is not Routing.ECMP:
        raise Invalid(f"there is no path {entry.path} among 0 to {paths - 1}", "path")
    with within("host"):
        host = None if entry.host is None else find_host(topology, entry.host)
    for each in hardware.in_use if host is None else [hardware[host]]:
        if entry.kind in (ActionKind.WEIGHT, ActionKind.REBALANCE) and not each.nic.steering:
            whose = f"the NIC of {each.name}" if each.name else "this profile of the NIC"
            raise Invalid(f"{whose} can neither weigh nor rebalance ({each.key('nic.steering')})", "kind")

    nodes: tuple[str, ...] = ()
    plane, cable, key = entry.plane, None, "link" if entry.link else "switch"
    with within(key):
        if entry.link:
            nodes, cable = find_link(entry.link, topology)
        elif entry.switch:
            nodes = (find_switch(topology, entry.switch).name,)
    switches = [topology.switch(name) for name in nodes if not name.startswith("h")]
    if switches:
        plane = switches[0].plane
    if plan.routing in (Routing.ECMP, Routing.ADAPTIVE) and any(each.tier != "leaf" for each in switches):
        raise Invalid(f"with the routing {plan.routing}, a host cannot know which paths go there", key)
    return Action(
        kind=entry.kind,
        at_ps=entry.at_ps,
        host=host,
        nodes=frozenset(nodes),
        cable=cable,
        links=_links(topology, set(nodes), cable, plane) if nodes else frozenset(),
        plane=plane,
        path=entry.path,
        weight=entry.weight,
    )


def check_drains(actions: Sequence[Action], ports: int) -> None:
    """Some QP has only the first so many `ports`, and must keep one."""
    drained: defaultdict[int | None, set[int | None]] = defaultdict(set)
    hosts = {action.host for action in actions}
    for index, action in sorted(enumerate(actions), key=lambda each: each[1].at_ps):
        for host in hosts if action.host is None else [action.host]:
            if action.kind is ActionKind.RESTORE:
                drained[host].discard(action.plane)
            elif action.kind is ActionKind.DRAIN:
                drained[host].add(action.plane)
                if drained[host] >= set(range(ports)):
                    raise Invalid("this would leave a QP no plane to send on", index, "plane")


def _links(topology: LeafSpine, nodes: set[str], cable: int | None, plane: int | None) -> frozenset[int]:
    count = len(topology.links) // topology.planes
    first = count * (plane or 0)
    return frozenset(
        position
        for position, link in enumerate(topology.links[first : first + count], first)
        if nodes <= {link.a.node, link.b.node} and cable in (None, link.cable)
    )


def _check_keys(entry: ActionEntry) -> None:
    given, allowed = entry.given_keys(), _KEYS[entry.kind]
    for key in given:
        if key not in ("kind", "at", "host", *allowed):
            raise Invalid(f"an action of kind {entry.kind} takes no '{key}'", key)
    places = [key for key in _PLACES if key in allowed]
    if places and sum(key in given for key in places) != 1:
        wanted = "exactly one of 'link', 'switch' and 'plane'" if places[1:] else "a 'plane'"
        raise Invalid(f"an action of kind {entry.kind} needs {wanted}")
    if entry.path is not None and entry.plane is None:
        raise Invalid("a path's number counts within a 'plane'", "path")
    if entry.kind is ActionKind.WEIGHT and (entry.weight or 0) < LEAST_WEIGHT:
        raise Invalid(f"must be from {LEAST_WEIGHT:.2%} to 100%; for none at all, deny the path", "weight")
