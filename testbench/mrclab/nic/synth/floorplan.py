"""Fixes block RAMs before placement.

nextpnr lets them float with the logic, and moves them to their rows only when the logic has settled. On a
full device that is far, and the wires that follow them choke the router.
"""

import re
from typing import Any

from mrc_rtl.boards.board import Floorplan

_SITES_IN_GROUP = 4


def fix(module: dict[str, Any], plan: Floorplan) -> None:
    """In a module of a Yosys JSON netlist. What the plan does not name or has no room for, stays free."""
    # By their numbers, so that neighbours in a word are neighbours on the chip.
    rams = sorted((name for name, cell in module["cells"].items() if cell["type"] == "DP16KD"), key=_numbers)
    for row, starts in plan.rows.items():
        ends = [*list(starts.values())[1:], len(plan.columns)]
        for (path, start), end in zip(starts.items(), ends, strict=True):
            # The export adds an underscore to a name that is a keyword.
            own = [name for name in rams if name.replace("_.", ".").startswith(f"shell.{path}.")]
            for name, site in zip(own, range(start, end), strict=False):
                place = f"X{plan.columns[site]}/Y{row}/EBR{site % _SITES_IN_GROUP}"
                module["cells"][name]["attributes"]["BEL"] = place


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]
