"""Adds a collective, a training job or a trace to a healthy scenario, and the servers that it runs on."""

from mrc_host.collectives import Algorithm, Collective
from mrclab.scenario.schema.training import Dimension, Pass, Schedule
from mrclab.studies.soak.dice import Dice
from mrclab.studies.soak.healthy import Data, hosts_of

_LEAST_BYTES = 16
"""An element for each of four ranks."""


def add_job(dice: Dice, data: Data) -> None:
    """It leaves one entry of flows, so that the smallest NIC has QPs for both."""
    hosts, mtu = hosts_of(data), data["transport"]["mtu"]
    entry = dice.weighted({_collective: 4, _training: 3, _trace: 2})(dice, hosts, mtu)
    entry |= dice.some(0.4, chunk=[256, mtu + 4, 2 * mtu], depth=[1, 2, 4])
    data["traffic"][1:] = [{"id": "job", **entry}]
    data["host"] |= dice.some(0.2, launch=["1us"], reduction_rate=["10Gbps"])
    if hosts > 2 and dice.chance(0.5):
        data["interconnect"] = {"gpus": 2, "rate": dice.pick(["10Gbps", "3600Gbps"])}
        if hosts == 4 and entry.get("collective") == Collective.ALL_REDUCE:
            data["traffic"][-1]["algorithm"] = str(Algorithm.HIERARCHICAL)


def _call(dice: Dice, most_bytes: int) -> Data:
    collective = dice.pick([Collective.ALL_REDUCE, *Collective])
    call: Data = {"collective": str(collective), "size": dice.between(_LEAST_BYTES, most_bytes)}
    if collective is Collective.ALL_REDUCE:
        call |= dice.some(0.5, algorithm=[str(Algorithm.HALVING_DOUBLING)])
    return call


def _collective(dice: Dice, hosts: int, mtu: int) -> Data:
    first = dice.between(0, hosts - 1)
    ranks = [f"h{(first + rank) % hosts}" for rank in range(hosts)]
    return _call(dice, 8 * mtu) | {"ranks": ranks} | dice.some(0.3, qps=[2], count=[2])


def _training(dice: Dice, hosts: int, mtu: int) -> Data:
    dimensions = [dice.pick(list(Dimension))]
    if hosts == 4:
        dimensions.append(dice.pick([each for each in Dimension if each not in dimensions]))
    parallel = dict.fromkeys(map(str, dimensions), 2 if hosts == 4 else hosts)
    over = [str(each) for each in dimensions if each is not Dimension.PIPELINE]

    def phase() -> Data:
        drawn: Data = {"compute": dice.pick(["0ns", "300ns", "5us"])}
        if over:
            drawn |= _call(dice, 3 * mtu) | {"over": dice.pick(over)} | dice.some(0.4, blocking=[True])
        if drawn.get("collective") == Collective.ALL_TO_ALL:
            drawn |= dice.some(0.5, weights=[[3], [0]], combine=[True])
        return drawn

    entry: Data = {"pattern": "training", "parallel": parallel} | dice.some(0.3, count=[2])
    if Dimension.PIPELINE not in dimensions:
        return entry | {"phases": [phase() for _ in range(dice.between(1, 2))]}
    return entry | {
        "phases": [phase() | {"pass": str(each)} for each in Pass],
        "microbatches": dice.between(1, 3),
        "activations": dice.between(1, 3 * mtu),
        "schedule": str(dice.pick(list(Schedule))),
    }


def _trace(dice: Dice, hosts: int, mtu: int) -> Data:
    """In GOAL. A node waits only for those of earlier messages, so no rank can wait in a circle."""
    nodes: list[list[str]] = [[] for _ in range(hosts)]
    edges: list[list[str]] = [[] for _ in range(hosts)]

    def add(rank: int, action: str) -> None:
        if (number := len(nodes[rank])) and dice.chance(0.6):
            how = dice.pick(["requires", "requires", "irequires"])
            edges[rank].append(f"n{number} {how} n{dice.between(0, number - 1)}")
        nodes[rank].append(f"n{number}: {action}")

    for tag in range(dice.between(hosts, 10)):
        source = tag if tag < hosts else dice.between(0, hosts - 1)
        destination = (source + dice.between(1, hosts - 1)) % hosts
        size = dice.pick([0, 1, mtu, dice.between(1, 5 * mtu)])
        if dice.chance(0.3):
            add(source, f"calc {dice.between(0, 3000)}")
        add(source, f"send {size}b to {destination} tag {tag}")
        add(destination, f"recv {size}b from {dice.pick([source, source, -1])} tag {tag}")
    ranks = ("\n".join([f"rank {rank} {{", *nodes[rank], *edges[rank], "}\n"]) for rank in range(hosts))
    return {"trace": "\n".join([f"num_ranks {hosts}\n", *ranks])}
