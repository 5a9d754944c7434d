"""Redraws the block diagrams in the docs from the elaborated NIC.

A page asks for one with a line such as `<!-- diagram: requester -->`. The whole core is `mrc_nic`. The NIC is
the 100g profile's, with any keys that follow the block, as in `<!-- diagram: requester roce=true -->`.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from amaranth.lib import wiring

from mrc_rtl.export import TOP
from mrc_rtl.export.writer import deep_recursion
from mrc_rtl.export.writer.combinational import dependencies
from mrc_rtl.export.writer.model import Design, Unit, Variable
from mrc_rtl.export.writer.reader import read
from mrc_rtl.nic import Nic
from mrclab.errors import InputError
from mrclab.scenario.invalid import nearest
from mrclab.scenario.nic import lone_nic, nic_config

ROOT = Path(__file__).resolve().parent.parent
_PLACE = re.compile(r"^(<!-- diagram: (.+?) -->)$(?:\s*^```mermaid\n(?s:.*?)^```$)?", re.MULTILINE)


class End(NamedTuple):
    """Of a stream, as the block sees it."""

    child: str | None
    """None for a port of the block itself."""
    port: str


def flowchart(design: Design, block: str) -> str:
    """The block's children, and an arrow wherever one stream's `valid` is made from another's."""
    units = {".".join(path) or TOP: unit for path, unit in design.units.items()}
    if block not in units:
        raise InputError(f"there is no block '{block}'; {nearest(block, list(units))}")
    unit = units[block]
    labels: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    # Mermaid has keywords too, so no bare name is a node's ID.
    nodes = {
        f"b_{c.path[-1]}": f'["{c.path[-1]}"]'
        for c in unit.children
        if isinstance(c.origin, wiring.Component)
    }
    for source, sink in _streams(design, unit):
        ends = [
            f"b_{end.child}" if end.child else "p_" + re.sub(r"\W", "_", end.port) for end in (source, sink)
        ]
        nodes |= {
            node: f'(["{end.port}"])' for node, end in zip(ends, (source, sink), strict=True) if not end.child
        }
        # The block's own port is named by its node, and a plain `i` or `o` tells nothing.
        names = [end.port for end in (source, sink) if end.child]
        labels[ends[0], ends[1]][next((name for name in names if name not in ("i", "o")), "")] = None
    lines = [node + shape for node, shape in nodes.items()]
    for (tail, head), ports in labels.items():
        label = ", ".join(filter(None, ports))
        lines.append(f'{tail} -->|"{label}"| {head}' if label else f"{tail} --> {head}")
    return "flowchart LR\n" + "".join(f"    {line}\n" for line in lines)


def _streams(design: Design, unit: Unit) -> list[tuple[End, End]]:
    sources: dict[Variable, End] = {}
    sinks: dict[Variable, End] = {}
    for owner in unit, *unit.children:
        for port, is_output, valid in _handshakes(design, owner):
            is_own = owner is unit
            (sinks if is_output == is_own else sources)[valid] = End(None if is_own else owner.path[-1], port)

    needs = dependencies(design.words, [*unit.comb, *(each for p in unit.processes for each in p.body)])
    streams = []
    for valid, sink in sinks.items():
        reached, waiting = set[Variable](), [valid]
        while waiting:
            new = needs.get(waiting.pop(), set()) - reached
            reached |= new
            waiting += new
        streams += [(source, sink) for each, source in sources.items() if each in reached]
    rank = {end: place for place, end in enumerate(sources.values())}
    return sorted(streams, key=lambda stream: rank[stream[0]])


def _handshakes(design: Design, unit: Unit) -> Iterator[tuple[str, bool, Variable]]:
    """Each stream's name, whether it leaves the unit, and its `valid`. AXI's channels count too."""
    if not isinstance(unit.origin, wiring.Component):
        return
    ports = {path: (member, value) for path, member, value in unit.origin.signature.flatten(unit.origin)}
    for (*path, last), (member, value) in ports.items():
        channel = str(last).removesuffix("valid")
        if channel != last and (*path, f"{channel}ready") in ports:
            name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
            for valid in design.words.variables(design.value_of(value)):
                yield name or channel.rstrip("_"), member.flow is wiring.Out, valid


@cache
def _nic(*settings: str) -> Design:
    return read(Nic(nic_config(lone_nic("100g", settings))))


def redrawn(page: str) -> str:
    def drawn(place: re.Match[str]) -> str:
        block, *settings = place[2].split()
        with deep_recursion():
            return f"{place[1]}\n```mermaid\n{flowchart(_nic(*settings), block)}```"

    return _PLACE.sub(drawn, page)


def pages() -> list[Path]:
    return sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def main() -> int:
    for path in pages():
        page = path.read_text()
        try:
            if (new := redrawn(page)) != page:
                path.write_text(new)
                print(f"Redrew {path.relative_to(ROOT)}")
        except InputError as error:
            print(f"error: {path.relative_to(ROOT)}: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
