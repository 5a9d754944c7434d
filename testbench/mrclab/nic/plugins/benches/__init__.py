"""Holds a selector or a congestion controller, alone, to what the rest of the NIC expects of it.

A bench takes a factory for `Algorithms`, so our own blocks and a plug-in behind its adapter get the same.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from mrclab.nic.plugins.benches import congestion, selector
from mrclab.nic.plugins.benches.rig import CONFIG, Breach
from mrclab.nic.plugins.plugin import Plugin

__all__ = ["BENCHES", "CONFIG", "Verdict", "run"]

BENCHES = {"selector": selector, "congestion": congestion}


class Verdict(NamedTuple):
    check: str
    passed: bool
    detail: str
    """What was measured, or what went wrong."""


def run(kind: str, block: Plugin | Callable[..., Any], seed: int = 1) -> Iterator[Verdict]:
    """A plug-in must have been loaded for `CONFIG`."""
    bench = BENCHES[kind].Bench(block, seed)
    for check in BENCHES[kind].CHECKS:
        name = re.sub(r"\b(qp|ev)\b", lambda word: word[0].upper(), check.__name__.replace("_", " "))
        try:
            yield Verdict(name, True, check(bench))
        except (Breach, AssertionError) as error:  # the latter is the block's own
            yield Verdict(name, False, str(error))
