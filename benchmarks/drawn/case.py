"""A named scenario, and the parts that it is written with."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from benchmarks import figure
from mrclab.scenario import Scenario, parse
from mrclab.scenario.overrides import apply_override

Data = dict[str, Any]
MB = 10**6


@dataclass(frozen=True)
class Case:
    name: str
    scenario: Data
    """For `figure.run`."""

    def resolved(self) -> Scenario:
        """With `--set`, so that the bound and htsim get the fabric and the flows that the lab runs."""
        data = deepcopy(self.scenario)
        for setting in figure.overrides:
            apply_override(data, setting)
        return parse(data)


def flow(source: int, destination: int, size: float) -> Data:
    return {"from": f"h{source}", "to": f"h{destination}", "size": round(size)}


def port(fabric: Data, host: int, plane: int) -> list[str]:
    return [f"h{host}", f"p{plane}.leaf{host // fabric['hosts_per_leaf']}"]


def uplink(plane: int, leaf: int, spine: int) -> list[str]:
    return [f"p{plane}.leaf{leaf}", f"p{plane}.spine{spine}"]
