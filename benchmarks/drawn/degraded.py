"""Cases in which one part is slow or lossy. A transport can always shun it, so it should beat a dead one."""

from dataclasses import dataclass
from itertools import product
from random import Random

from benchmarks.drawn.case import MB, Case, Data, flow, port, uplink

_PARTS = ("sender-port", "receiver-port", "uplink", "uplink-one-plane", "plane")


@dataclass(frozen=True)
class Degraded(Case):
    dead: Case
    """The same with that part down."""


def draw_degraded(seed: int) -> list[Degraded]:
    return [_case(seed, part, state) for part, state in product(_PARTS, ("slow", "lossy"))]


def _case(seed: int, part: str, state: str) -> Degraded:
    name = f"{state}-{part}"
    dice = Random(f"{seed}/{name}")
    planes, each = 1 if part == "uplink-one-plane" else dice.choice((2, 4)), dice.choice((3, 4))
    fabric = {"planes": planes, "leaves": 2, "hosts_per_leaf": each, "spines": each}

    # All flows go from the first leaf to the second. They share the host whose port is at fault.
    traffic = [
        flow(
            0 if part == "sender-port" else nth,
            each if part == "receiver-port" else each + nth,
            dice.randint(4 * MB, 16 * MB),
        )
        for nth in range(dice.choice((1, dice.randint(2, each))))
    ]
    plane = dice.randrange(planes)
    target: Data
    match part:
        case "sender-port":
            target = {"link": port(fabric, 0, plane)}
        case "receiver-port":
            target = {"link": port(fabric, each, plane)}
        case "plane":
            target = {"plane": plane}
        case _:
            target = {"link": uplink(plane, dice.randrange(2), dice.randrange(each))}
    if state == "slow":
        effect = {"kind": "slow", "rate": f"{dice.choice((1, 10, 25, 50))}Gbps"}
    else:
        effect = {"kind": "loss", "probability": f"{dice.choice((1, 5, 20, 50))}%"}

    healthy = {"fabric": fabric, "traffic": traffic}
    dead = Case(f"{name}-dead", healthy | {"faults": [target | {"kind": "down"}]})
    return Degraded(name, healthy | {"faults": [target | effect]}, dead)
