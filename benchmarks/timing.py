"""The core's longest path, as `mrclab synth` estimates it for the 7 series: cells, and no wires."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchmarks.figure import Figure, at_most
from mrc_rtl.config import PROFILES, NicConfig
from mrclab.build.design import NicDesign
from mrclab.nic.synth.estimate import Part, estimate

LIMIT_NS = 5.4
"""What a block of Corundum, its queue manager, takes by the same measure."""

_PLAIN = PROFILES["100g"].config
_FULL = replace(_PLAIN, roce=True, tenants=16)
_BUSIEST = ("requester.scoreboard", "requester.scheduler", "responder.tracker")


def measure() -> Iterator[Figure]:
    cores = [("100g", _PLAIN, LIMIT_NS), ("100g with RoCE and tenants", _FULL, LIMIT_NS)]
    for name, config, limit_ns in (
        *cores,
        *((name, PROFILES[name].config, None) for name in ("400g", "800g")),
    ):
        [part] = estimate(NicDesign(config)).parts
        yield from _figures(name, part, limit_ns)


def blocks(
    paths: Sequence[str] = _BUSIEST, limit_ns: float = LIMIT_NS, config: NicConfig = _FULL
) -> Iterator[Figure]:
    """The quick form. Each block is synthesized alone, so no path from one to another is seen whole."""
    for part in estimate(NicDesign(config), paths).parts:
        yield from _figures(part.block, part, limit_ns)


def _figures(name: str, part: Part, limit_ns: float | None) -> Iterator[Figure]:
    what, ns = f"{name}, estimated longest path", part.longest_ns
    yield Figure(what, f"{ns:.2f} ns") if limit_ns is None else at_most(what, ns, limit_ns, "{:.2f} ns")
    for path in part.paths:
        if path.ns == ns or (limit_ns is not None and path.ns > limit_ns):
            yield Figure(f"  {path.ns:.2f} ns", f"{path.start} -> {path.end}")
    yield Figure("  size", str(part.size))
