"""From the entries under `faults` to the directed links that each one covers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mrc_host.fabric.topology import LeafSpine, Switch
from mrclab.scenario.fields import Given
from mrclab.scenario.invalid import Invalid, nearest, quoted, within
from mrclab.scenario.names import Node, find_host, find_node, find_switch, name_of
from mrclab.scenario.schema.faults import FaultEntry, FaultKind
from mrclab.scenario.selection import SELECTORS, Selection, selection_of
from mrclab.scenario.traffic import QueuePair
from mrclab.scenario.units import format_probability, format_rate, format_time

DirectedLink = tuple[str, str]
"""The names of the node that sends and of the node that receives. It stands for all their cables."""

# A kind needs the first of its parameters and may have the others. A directed fault needs no probability.
_PARAMETERS = {
    FaultKind.DOWN: (),
    FaultKind.LOSS: ("probability",),
    FaultKind.CORRUPT: ("probability",),
    FaultKind.DUPLICATE: ("probability",),
    FaultKind.SLOW: ("rate",),
    FaultKind.DELAY: ("delay", "probability"),
    FaultKind.DROP: ("probability",),
    FaultKind.TRIM: ("probability",),
    FaultKind.MARK: ("probability",),
}
_ALWAYS_DIRECTED = (FaultKind.DROP, FaultKind.TRIM, FaultKind.MARK)
_TARGETS = ("link", "host", "switch", "plane")


@dataclass(frozen=True, kw_only=True)
class LinkFault:
    id: str
    kind: FaultKind
    target: str
    """The link, host, switch or plane, in words. Empty if a directed fault has none."""
    links: tuple[DirectedLink, ...]
    at_ps: int
    until_ps: int | None
    """None is for ever."""
    every_ps: int | None = None
    """The span from `at_ps` to `until_ps` comes again at this interval, for as long as the run lasts."""
    probability: float
    """The chance that a frame is hit: 1 for `down` and `slow`."""
    rate_bps: int | None
    """For `slow`."""
    delay_ps: int | None
    """For `delay`: added to the link's own."""
    selection: Selection | None = None
    """For a directed fault."""
    cable: int | None = None
    """The only one of the parallel links that it hits."""

    def periods(self, end_ps: int) -> Iterator[tuple[int, int | None]]:
        """The start and the end of each that begins before that time. There may be millions."""
        for number in range(self.periods_before(end_ps)):
            shift = number * (self.every_ps or 0)
            yield self.at_ps + shift, None if self.until_ps is None else self.until_ps + shift

    def periods_before(self, end_ps: int) -> int:
        if end_ps <= self.at_ps:
            return 0
        return -((self.at_ps - end_ps) // self.every_ps) if self.every_ps else 1

    def held_ps(self, start_ps: int, end_ps: int) -> int:
        """For how much of that span it holds."""

        def held_by(time_ps: int) -> int:
            since = max(0, time_ps - self.at_ps)
            if self.until_ps is None:
                return since
            whole, rest = divmod(since, self.every_ps) if self.every_ps else (0, since)
            return whole * (length := self.until_ps - self.at_ps) + min(rest, length)

        return max(0, held_by(end_ps) - held_by(start_ps))

    def next_change_ps(self, time_ps: int) -> int | None:
        """When it next begins or ends, after that time."""
        if time_ps < self.at_ps:
            return self.at_ps
        if self.until_ps is None:
            return None
        shift = (self.periods_before(time_ps + 1) - 1) * (self.every_ps or 0)
        if time_ps < self.until_ps + shift:
            return self.until_ps + shift
        return self.at_ps + shift + self.every_ps if self.every_ps else None

    def __str__(self) -> str:
        words = [self.target, str(self.kind)]
        if self.selection:
            words.append(self.selection.words)
        if self.rate_bps is not None:
            words.append(format_rate(self.rate_bps))
        if self.delay_ps is not None:
            words.append(format_time(self.delay_ps))
        certain = self.selection and self.probability == 1
        if "probability" in _PARAMETERS[self.kind] and not certain:
            words.append(format_probability(self.probability))
        if self.at_ps:
            words.append(f"at {format_time(self.at_ps)}")
        if self.until_ps is not None:
            words.append(f"until {format_time(self.until_ps)}")
        if self.every_ps:
            words.append(f"every {format_time(self.every_ps)}")
        return " ".join(words).lstrip()


def completed_fault(entry: FaultEntry[Given], name: str, fastest_bps: int) -> FaultEntry:
    """The entry, checked, with its id and the defaults of its kind."""
    given = entry.given_keys()
    parameters = _PARAMETERS[entry.kind]
    for key in ("probability", "rate", "delay"):
        if key in given and key not in parameters:
            kinds = ", ".join(kind for kind, keys in _PARAMETERS.items() if key in keys)
            raise Invalid(f"a fault of kind {entry.kind} takes no '{key}', which is for {kinds}", key)
    selectors = [key for key in SELECTORS if key in given]
    if selectors and "probability" not in parameters:
        raise Invalid(
            f"a fault of kind {entry.kind} hits a whole link, and cannot pick packets", selectors[0]
        )
    directed = bool(selectors) or entry.kind in _ALWAYS_DIRECTED
    if parameters and parameters[0] not in given and not (directed and parameters[0] == "probability"):
        raise Invalid(f"a fault of kind {entry.kind} needs '{parameters[0]}'")
    targets = sum(key in given for key in _TARGETS)
    if targets > 1 or not (targets or directed):
        raise Invalid("a fault needs exactly one of 'link', 'host', 'switch' and 'plane'")
    if entry.one_way and entry.link is None:
        raise Invalid("only a link has a direction", "one_way")
    if entry.until_ps is not None and entry.until_ps <= entry.at_ps:
        raise Invalid(f"must be later than 'at', which is {format_time(entry.at_ps)}", "until")
    if entry.every_ps:
        if entry.until_ps is None:
            raise Invalid("a fault that repeats needs 'until', the end of its first period", "every")
        if entry.every_ps <= (length := entry.until_ps - entry.at_ps):
            raise Invalid(f"must be longer than the {format_time(length)} from 'at' to 'until'", "every")
    if entry.rate_bps is not None and entry.rate_bps > fastest_bps:
        raise Invalid(f"a slow link cannot be faster than {format_rate(fastest_bps)}", "rate")

    defaults: dict[str, object] = {"id": name, "one_way": bool(entry.one_way) if entry.link else None}
    if "probability" in parameters and entry.probability is None:
        defaults["probability"] = 1.0
    if directed and entry.opcode is None:
        defaults["opcode"] = ("data",)
    return FaultEntry.completed(entry, defaults)


def link_fault(entry: FaultEntry, topology: LeafSpine, pairs: Sequence[QueuePair] = ()) -> LinkFault:
    target, links = _target(entry, topology)
    with within("link"):
        cable = find_link(entry.link, topology)[1] if entry.link else None
    if target and not entry.one_way:
        links = [link for a, b in links for link in ((a, b), (b, a))]
    return LinkFault(
        id=entry.id,
        kind=entry.kind,
        target=target if cable is None else f"{target} cable {cable}",
        links=tuple(links),
        at_ps=entry.at_ps,
        until_ps=entry.until_ps,
        every_ps=entry.every_ps,
        probability=1.0 if entry.probability is None else entry.probability,
        rate_bps=entry.rate_bps,
        delay_ps=entry.delay_ps,
        selection=selection_of(entry, pairs) if entry.opcode else None,
        cable=cable,
    )


def find_link(link: tuple[str, ...], topology: LeafSpine) -> tuple[DirectedLink, int | None]:
    """Its ends, and the number of a cable if it names one."""
    return _link(link, topology), _cable(link, topology) if link[2:] else None


def _target(entry: FaultEntry, topology: LeafSpine) -> tuple[str, list[DirectedLink]]:
    """The target in words, and each of its links in one direction."""
    if entry.link is not None:
        with within("link"):
            a, b = _link(entry.link, topology)
        return f"{a} {'->' if entry.one_way else '<->'} {b}", [(a, b)]
    if entry.host is not None:
        with within("host"):
            host = find_host(topology, entry.host)
        return name_of(host), _links_from(host, topology)
    if entry.switch is not None:
        with within("switch"):
            switch = find_switch(topology, entry.switch)
        return switch.name, _links_from(switch, topology)
    if entry.plane is None:  # every packet, as it leaves its NIC
        return "", [link for host in range(topology.hosts) for link in _links_from(host, topology)]
    if entry.plane not in range(topology.planes):
        raise Invalid(f"there is no plane {entry.plane} among 0 to {topology.planes - 1}", "plane")
    links = (link for link in topology.links if link.plane == entry.plane and not link.cable)
    return f"plane {entry.plane}", [(link.a.node, link.b.node) for link in links]


def _link(ends: tuple[str, ...], topology: LeafSpine) -> DirectedLink:
    if len(ends) != 2 and not (len(ends) == 3 and ends[2].isascii() and ends[2].isdigit()):
        raise Invalid("a link is a list of its two ends, such as [h0, p0.leaf0]")
    first, second = (find_node(topology, end) for end in ends[:2])
    a, b = name_of(first), name_of(second)
    if b not in (neighbours := _neighbours(first, topology)):
        raise Invalid(f"there is no link from {a} to {b}; {nearest(b, neighbours, always=True)}")
    return a, b


def _cable(link: tuple[str, ...], topology: LeafSpine) -> int:
    ends = [find_node(topology, end) for end in link[:2]]
    switches = [end for end in ends if isinstance(end, Switch)]
    upper = max((switch.tier for switch in switches), key=topology.tiers.index)
    cables = topology.downlinks(upper).cables
    if int(link[2]) >= cables:
        raise Invalid(f"the cables between these two are numbered 0 to {cables - 1}, not {quoted(link[2])}")
    return int(link[2])


def _links_from(node: Node, topology: LeafSpine) -> list[DirectedLink]:
    return [(name_of(node), other) for other in _neighbours(node, topology)]


def _neighbours(node: Node, topology: LeafSpine) -> list[str]:
    if isinstance(node, int):
        leaf, _ = topology.locate(node)
        return [f"p{plane}.leaf{leaf}" for plane in range(topology.planes)]
    return list(dict.fromkeys(name_of(topology.neighbour(node, port)) for port in range(node.ports)))
