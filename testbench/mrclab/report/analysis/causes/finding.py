"""One reason for which a transfer may have been slow."""

from collections.abc import Iterable
from dataclasses import dataclass

_TITLES = {
    "sharing": "a shared host",
    "faulty_link": "a faulty link",
    "operator": "an action",
    "limit": "a limit",
    "pauses": "PFC",
    "nic": "the NIC",
    "host_memory": "host memory",
    "congestion_control": "congestion control",
    "own_qp": "its own QP",
    "way_back": "the way back",
}


@dataclass(frozen=True)
class Finding:
    kind: str
    devices: str | None
    """What hosts, NICs and switches could tell."""
    simulator: str | None
    cost_us: float
    keys: tuple[str, ...] = ()
    """Those of the scenario that decide it, as `--set` takes them."""

    @property
    def title(self) -> str:
        return _TITLES.get(self.kind, self.kind)

    @property
    def advice(self) -> str | None:
        return f"To change it: {' or '.join(self.keys)}" if self.keys else None


def cost_of(findings: Iterable[Finding]) -> float:
    return sum(max(0, each.cost_us) for each in findings)
