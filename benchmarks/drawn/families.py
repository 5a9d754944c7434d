"""The families of cases. Each is a function of its dice and of which of its two cases is wanted."""

from collections.abc import Callable, Iterable
from itertools import permutations, product
from random import Random

from benchmarks.drawn.case import MB, Case, Data, flow, port, uplink

_QPS = 64
"""Of the usual NIC. A host that needs more would have a larger one built."""
_BYTES_PER_US = 12_500
"""Of a 100G link, to place starts and faults within a run."""


def _total(dice: Random) -> int:
    return dice.randint(10 * MB, 35 * MB)


def _clos(dice: Random, least: int, most: int, oversubscription: int = 1) -> Data:
    """Two tiers, with a number of hosts in that range."""
    shapes = [
        {"leaves": leaves, "hosts_per_leaf": each, "spines": each // oversubscription}
        for leaves, each in product((2, 3, 4, 6, 8, 12), (2, 3, 4, 6, 8))
        if least <= leaves * each <= most and each % oversubscription == 0
    ]
    return dice.choice(shapes)


def _hosts(fabric: Data) -> range:
    return range(fabric["leaves"] * fabric["hosts_per_leaf"])


def _far_host(dice: Random, fabric: Data) -> int:
    """One that is not on the first leaf."""
    return dice.choice(_hosts(fabric)[fabric["hosts_per_leaf"] :])


def _sharing(dice: Random, fabric: Data, pairs: list[tuple[int, int]], weights: Iterable[float] = ()) -> Data:
    """A flow for each pair. They share the case's bytes by their weights, or else equally."""
    shares = list(weights) or [1] * len(pairs)
    unit = _total(dice) / sum(shares)
    traffic = [flow(*pair, unit * share) for pair, share in zip(pairs, shares, strict=True)]
    return {"fabric": fabric, "traffic": traffic}


def _shift(dice: Random, fabric: Data) -> Data:
    """Every host sends to one on another leaf."""
    hosts, each = _hosts(fabric), fabric["hosts_per_leaf"]
    by = dice.randint(each, len(hosts) - each)
    return _sharing(dice, fabric, [(host, (host + by) % len(hosts)) for host in hosts])


def _incast(dice: Random, fabric: Data, flows_per_sender: int = 1) -> Data:
    receiver, *others = dice.sample(_hosts(fabric), len(_hosts(fabric)))
    most = min(len(others), _QPS // flows_per_sender)
    senders = others[: dice.randint(most // 3 + 1, most)]
    return _sharing(dice, fabric, [(each, receiver) for each in senders for _ in range(flows_per_sender)])


def _random_pairs(dice: Random, fabric: Data) -> Data:
    pairs = dice.choices(list(permutations(_hosts(fabric), 2)), k=2 * len(_hosts(fabric)))
    return _sharing(dice, fabric, pairs, [dice.uniform(1, 10) for _ in pairs])


def _any_pattern(dice: Random, fabric: Data) -> Data:
    patterns: list[Callable[[Random, Data], Data]] = [_shift, _incast, _random_pairs]
    return dice.choice(patterns)(dice, fabric)


def _leaf_to_leaf(dice: Random, planes: int) -> Data:
    """The hosts of one leaf fill its uplinks."""
    each = dice.choice((3, 4, 6))
    fabric = {"planes": planes, "leaves": 2, "hosts_per_leaf": each, "spines": each}
    return _sharing(dice, fabric, [(host, each + host) for host in range(each)])


def all_to_all(dice: Random, nth: int) -> Data:
    """In their natural order all hosts start with the same receivers."""
    fabric = _clos(dice, 12, _QPS // 2)
    pairs = list(permutations(_hosts(fabric), 2))
    if nth == 0:
        dice.shuffle(pairs)
    return _sharing(dice, fabric, pairs)


def experts(dice: Random, nth: int) -> Data:
    """An all-to-all in which the receivers' popularity follows Zipf's law."""
    fabric = _clos(dice, 12, 24)
    hosts, skew = _hosts(fabric), dice.uniform(0.7, 1.2)
    ranks, pairs = dice.sample(hosts, len(hosts)), list(permutations(hosts, 2))
    return _sharing(dice, fabric, pairs, [(1 + ranks[receiver]) ** -skew for _, receiver in pairs])


def incast(dice: Random, nth: int) -> Data:
    return _incast(dice, _clos(dice, 12, 48), dice.randint(2, 4) if nth == 0 else 1)


def narrow_core(dice: Random, nth: int) -> Data:
    return _shift(dice, _clos(dice, 16, 32, oversubscription=dice.choice((2, 2, 3, 4))))


def random_pairs(dice: Random, nth: int) -> Data:
    return _random_pairs(dice, _clos(dice, 16, 32, oversubscription=1 + nth))


def slow_port(dice: Random, nth: int) -> Data:
    """One of the receiver's ports."""
    fabric = _clos(dice, 8, 8) | {"planes": (2, 4)[nth]}
    receiver = _far_host(dice, fabric)
    link = port(fabric, receiver, dice.randrange(fabric["planes"]))
    fault = {"link": link, "kind": "slow", "rate": f"{dice.choice((10, 25, 50))}Gbps"}
    pairs = [(sender, receiver) for sender in range(dice.randint(1, 2))]
    return _sharing(dice, fabric, pairs) | {"faults": [fault]}


def weak_plane(dice: Random, nth: int) -> Data:
    """In one plane, half or more of a leaf's uplinks are slow or down, but not all."""
    planes = dice.choice((2, 4))
    scenario = _leaf_to_leaf(dice, planes)
    plane, leaf, spines = dice.randrange(planes), dice.randrange(2), scenario["fabric"]["spines"]
    weak = dice.sample(range(spines), dice.randint(-(-spines // 2), spines - 1))
    effect = {"kind": "down"} if nth else {"kind": "slow", "rate": f"{dice.choice((10, 25, 50))}Gbps"}
    return scenario | {"faults": [{"link": uplink(plane, leaf, spine), **effect} for spine in weak]}


def long_links(dice: Random, nth: int) -> Data:
    """Only two delays, because the NIC is built for the bandwidth-delay product."""
    fabric = _clos(dice, 8, 12) | {"link_delay": ("40us", "10us")[nth]}
    return _sharing(dice, fabric, [(0, _far_host(dice, fabric))])


def three_tiers(dice: Random, nth: int) -> Data:
    """The second case has half the cores that its spines could fill."""
    pods, leaves_per_pod, each = dice.choice((2, 3, 4)), dice.choice((2, 4)), dice.choice((2, 3))
    fabric = {
        "pods": pods,
        "leaves": pods * leaves_per_pod,
        "hosts_per_leaf": each,
        "spines": pods * each,
        "cores": each * leaves_per_pod // (1 + nth),
    }
    return dice.choice((_shift, _random_pairs))(dice, fabric)


def late_arrivals(dice: Random, nth: int) -> Data:
    """Flows join an incast, or random pairs, while the earlier ones are still under way."""
    fabric = _clos(dice, 12, 24)
    scenario = _random_pairs(dice, fabric) if nth else _incast(dice, fabric)
    sizes = [each["size"] for each in scenario["traffic"]]
    span_us = (2 * max(sizes) if nth else sum(sizes) * 3 // 4) // _BYTES_PER_US
    for each in scenario["traffic"][1:]:
        each["at"] = f"{dice.randint(0, span_us)}us"
    return scenario


def flaps(dice: Random, nth: int) -> Data:
    """One uplink goes down once in each of several equal parts of the time that a healthy run needs."""
    planes, times = 1 + nth, dice.randint(3, 5)
    scenario = _leaf_to_leaf(dice, planes)
    link = uplink(dice.randrange(planes), dice.randrange(2), dice.randrange(scenario["fabric"]["spines"]))
    period_us = scenario["traffic"][0]["size"] / (planes * _BYTES_PER_US * times)
    faults = []
    for part in range(times):
        down = part + dice.uniform(0.1, 0.4)
        at, until = (f"{period_us * each:.1f}us" for each in (down, down + dice.uniform(0.2, 0.6)))
        faults.append({"link": link, "kind": "down", "at": at, "until": until})
    return scenario | {"faults": faults}


def small_mtu(dice: Random, nth: int) -> Data:
    return _any_pattern(dice, _clos(dice, 8, 16)) | {"transport": {"mtu": (1024, 2048)[nth]}}


def at_400g(dice: Random, nth: int) -> Data:
    return _any_pattern(dice, _clos(dice, 8, 16) | ({"link_rate": "400Gbps"} if nth else {"planes": 4}))


def at_800g(dice: Random, nth: int) -> Data:
    return _any_pattern(dice, _clos(dice, 6, 12) | {"planes": 8})


FAMILIES: dict[str, Callable[[Random, int], Data]] = {
    "all-to-all": all_to_all,
    "experts": experts,
    "incast": incast,
    "narrow-core": narrow_core,
    "random-pairs": random_pairs,
    "slow-port": slow_port,
    "weak-plane": weak_plane,
    "long-links": long_links,
    "three-tiers": three_tiers,
    "late-arrivals": late_arrivals,
    "flaps": flaps,
    "small-mtu": small_mtu,
    "400g": at_400g,
    "800g": at_800g,
}


def draw(seed: int, families: Iterable[str] = FAMILIES) -> list[Case]:
    """Two cases of each family. Each family has its own dice, so that adding one changes no other."""
    cases = []
    for name in families:
        dice = Random(f"{seed}/{name}")
        cases += [Case(f"{name}-{nth}", FAMILIES[name](dice, nth)) for nth in range(2)]
    return cases
