"""What the shell has to know of a board."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..shell.ecp5.rgmii import Rgmii


@dataclass(frozen=True)
class Floorplan:
    """Where the block RAMs go, in nextpnr's coordinates."""

    columns: Sequence[int]
    """Of the sites in a row."""
    rows: Mapping[int, Mapping[str, int]]
    """From left to right: the path of a module in the shell, and the number of its first site."""


@dataclass(frozen=True)
class Board:
    platform: Any
    """A class like those of amaranth-boards: an ECP5, a default clock, a `uart`, an `eth_rgmii` or more."""
    rgmii: Rgmii
    floorplan: Floorplan | None = None

    @property
    def phys(self) -> int:
        return sum(resource.name == "eth_rgmii" for resource in self.platform.resources)
