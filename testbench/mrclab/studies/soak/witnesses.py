"""Features for which the NIC has no counter, and the marks that they leave in a run's results."""

from collections.abc import Iterator
from typing import NamedTuple

from mrclab.results import Results
from mrclab.scenario import Scenario
from mrclab.scenario.schema.operations import ActionKind
from mrclab.studies.soak.pools import CENSUS, CROWD
from mrclab.studies.soak.sharing import TWIN

_NEAR_ITS_LIMIT = 0.8
_LIGHT = 0.7
"""A weighted link has at most this share of the frames of any beside it."""


class Firing(NamedTuple):
    feature: str
    times: int


def of_pools(scenario: Scenario, results: Results) -> Iterator[Firing]:
    """Only a crowd with no other fault tells, since nothing else then holds its packets back."""
    census = next((each for each in results.faults if each.id == CENSUS), None)
    if census is None:
        return
    flows = [each for each in scenario.flows() if each.group.id == CROWD]
    held_back = sum(each.packets for each in flows) - (census.matched or 0)
    if len(flows) == 1:
        # Each QP's windows have room for all its packets.
        yield Firing("packet log exhausted", held_back)
    elif flows[0].immediate:
        # The links are too slow to fill the receive buffer.
        yield Firing("immediate pool exhausted", results.nics["h1"].get("drop_no_buffer", 0))
    else:
        # Each request is one packet, and each QP may have all of its own under way.
        yield Firing("request pool exhausted", held_back)


def of_tenants(scenario: Scenario, results: Results) -> Iterator[Firing]:
    for each in results.tenants:
        yield Firing("tenant", each.placed_bytes > 0)
        if each.rate_limit_gbps and each.senders:
            share = (each.goodput_gbps or 0) / each.senders / each.rate_limit_gbps
            yield Firing("rate limit", _NEAR_ITS_LIMIT < share < 1 / _NEAR_ITS_LIMIT)


def of_contexts(scenario: Scenario, results: Results) -> Iterator[Firing]:
    """An entry that starts after another begins with the window which that one left."""
    pairs, recording = scenario.queue_pairs(), results.recording
    twin = next((each.group for each in pairs if each.group.id == TWIN and each.group.after), None)
    if recording is None or twin is None:
        return
    entries = [pairs[each].group.id for each in recording.connections["pair"][recording.qps["connection"]]]
    before, own = (
        [window for entry, window in zip(entries, recording.qps["window"], strict=True) if entry == name]
        for name in (*twin.after, TWIN)
    )
    yield Firing("a context for two entries", bool(before and own and before[0] != before[-1] == own[0]))


def of_weights(scenario: Scenario, results: Results) -> Iterator[Firing]:
    links = scenario.topology.links

    def is_light(node: str, light: str) -> bool:
        """Of the links up from that node, by the frames that came in at their upper ends."""
        frames = {
            each.b.node: results.switches[each.b.node].get(f"port{each.b.port}_rx_packets", 0)
            for each in links
            if each.a.node == node
        }
        others = [count for name, count in frames.items() if name != light]
        return frames[light] < _LIGHT * min(others)

    for weight in scenario.fabric.weights:
        leaf, spine = weight.link
        yield Firing("weight of a link", is_light(leaf, spine))
    for action in scenario.actions:
        if action.kind is ActionKind.WEIGHT and action.host is not None:
            leaf = f"p{action.plane}.leaf{scenario.topology.locate(action.host)[0]}"
            yield Firing("weight of a plane", is_light(f"h{action.host}", leaf))


ALL = (of_pools, of_tenants, of_contexts, of_weights)
