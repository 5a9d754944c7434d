"""The flow files and topologies of ns-3's RDMA simulators: HPCC's, and those that descend from it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from mrclab.scenario import units
from mrclab.scenario.importers.clos import Cable, Clos, clos_of
from mrclab.scenario.importers.lines import (
    Imported,
    Note,
    check_flow_count,
    is_bare,
    on_line,
    statements,
    time_in,
    whole,
)
from mrclab.scenario.invalid import Invalid, quoted, within

_Lines = Iterator[tuple[int, str]]
_ABOVE = r"(?:[ \t]*(?:#.*)?\n)*[ \t]*"
_FLOW = "'SRC DST PRIORITY PORT BYTES START', with or without PORT"


def is_flow_file(text: str) -> bool:
    """It starts with a count."""
    return re.match(rf"{_ABOVE}\d+[ \t]*(?:#.*)?\n", text) is not None


def is_topology(text: str) -> bool:
    """It starts with three counts, and has a rate further on."""
    counts = re.match(rf"{_ABOVE}\d+[ \t]+\d+[ \t]+\d+\s", text)
    return bool(counts and re.search(r"(?i)bps|b/s", text))


@dataclass
class Flows(Imported):
    nodes: list[tuple[int, int]] = field(default_factory=list)
    """The two ends of each flow. ns-3 numbers hosts and switches together."""

    def place(self, hosts: Mapping[int, int]) -> None:
        """`hosts` has the number of each node that is one."""
        for index, (entry, ends) in enumerate(zip(self.data, self.nodes, strict=False)):
            for key, node in zip(("from", "to"), ends, strict=True):
                with on_line(self.path, self.lines[index,]):
                    if node not in hosts:
                        raise Invalid(f"node {node} is a switch of the topology, or is not in it")
                entry[key] = f"h{hosts[node]}"


def read_flows(path: Path, start_unit: str | None, note: Note) -> Flows:
    lines = statements(path, "flow file")
    first, text = next(lines)
    with on_line(path, first):
        check_flow_count(count := whole(text, least=1))
    flows, widths = Flows(path, []), set()
    for number, words in _counted(path, lines, first, count, "flows", note):
        with on_line(path, number):
            widths.add(len(words))
            if len(words) not in (5, 6) or len(widths) > 1 or not all(map(is_bare, words)):
                raise Invalid(f"expected {_FLOW} on all lines alike, not {quoted(' '.join(words))}")
            source, destination, _, *port, size, start = words
            if port and (
                float(port[0]) >= 1 << 16 or re.fullmatch(r"\d*\.\d*", size) or float(size) < float(start)
            ):
                raise Invalid(
                    "this looks like ns3-rdma's 'SRC DST PRIORITY PACKETS START STOP', which does not say "
                    f"how large a packet is. Write {_FLOW}"
                )
            flows.lines[len(flows.data),] = number
            flows.nodes.append(ends := (whole(source), whole(destination)))
            flows.data.append(
                {"from": f"h{ends[0]}", "to": f"h{ends[1]}", "size": whole(size)}
                | {"at": time_in(start, start_unit or "s")}
            )
    note(f"{path}: the priority groups {'and ports ' * (6 in widths)}are ignored")
    return flows


def read_topology(path: Path, note: Note) -> Clos:
    lines = statements(path, "topology")
    first, text = next(lines)
    with on_line(path, first):
        # PowerTCP's has the number of leaves in the third place, which the links tell as well.
        if len(counts := text.split()) not in (3, 4):
            raise Invalid(f"expected the numbers of nodes, switches and links, not {quoted(text)}")
        nodes, switch_count, link_count = (whole(counts[place], least=1) for place in (0, 1, -1))
    switches: set[int] = set()
    for number, text in lines:
        with on_line(path, number):
            if not all(map(str.isdecimal, text.split())) or len(switches) + len(text.split()) > switch_count:
                raise Invalid(
                    f"line {first} promises {switch_count:,} switches, and another number is listed"
                )
            switches |= {_node(word, nodes) for word in text.split()}
        if len(switches) == switch_count:
            break
    cables = []
    for number, words in _counted(path, lines, first, link_count, "links", note):
        with on_line(path, number):
            cables.append(_cable(number, words, nodes))
    return clos_of(path, nodes, switches, cables, note)


def _cable(line: int, words: list[str], nodes: int) -> Cable:
    # A unit may stand apart from its number.
    words = re.sub(r" (?=[^\W\d])", "", " ".join(words)).split()
    if len(words) != 5:
        raise Invalid(f"expected a link such as '0 2 100Gbps 1us 0', not {quoted(' '.join(words))}")
    ends = _node(words[0], nodes), _node(words[1], nodes)
    with within("error rate"):
        loss = units.parse_probability(words[4])
    return Cable(line, ends, units.parse_rate(words[2]), units.parse_time(words[3]), loss)


def _node(word: str, nodes: int) -> int:
    if (node := whole(word)) >= nodes:
        raise Invalid(f"there is no node {node} among the {nodes}, which count from 0")
    return node


def _counted(
    path: Path, lines: _Lines, first: int, count: int, what: str, note: Note
) -> Iterator[tuple[int, list[str]]]:
    """ns-3 reads as many as line `first` says, and files keep spare lines and remarks below those."""
    found = 0
    for number, text in islice(lines, min(count, 1 << 32)):
        if not text[0].isdigit():
            break
        found += 1
        yield number, text.split()
    with on_line(path, first):
        if found < count:
            raise Invalid(f"this promises {count:,} {what}, but the file has {found:,}")
    if rest := next(lines, None):
        note(
            f"{path}:{rest[0]}: all from here on is ignored, as in ns-3: line {first} counts {count:,} {what}"
        )
