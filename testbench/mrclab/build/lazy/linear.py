"""Many parities of the same bits, as in a CRC, become a table look-up for each byte."""

import hashlib
from collections import defaultdict
from functools import reduce

from .graph import Graph, Node
from .odds import WORD

_FEWEST_PARITIES = 8
_INDEX_BITS = 8


def tabulated(graph: Graph, value: Node) -> Node:
    """The same value, with look-ups if it is all parities."""
    is_linear = value.op == "cat" and all(bit.op in ("parity", "const") for bit in value.args)
    if not is_linear or len(value.args) < _FEWEST_PARITIES or value.width > WORD:
        return value
    columns: dict[Node, list[int]] = {}
    terms, row = [], 0
    for part in value.args:
        if part.op == "const":
            terms.append(graph.const(part.detail << row, value.width))
        else:
            taps: dict[Node, int] = defaultdict(int)
            _collect(part.args[0], -1, taps)
            for source, mask in taps.items():
                own = columns.setdefault(source, [0] * source.width)
                for bit in range(source.width):
                    own[bit] |= (mask >> bit & 1) << row
        row += part.width
    for source, own in columns.items():
        for low in range(0, source.width, _INDEX_BITS):
            some = tuple(own[low : low + _INDEX_BITS])
            if any(some):
                terms.append(
                    graph.node("lookup", value.width, graph.slice(source, low, len(some)), detail=some)
                )
    return reduce(lambda a, b: graph.binary("^", a, b), terms, graph.const(0, value.width))


def table(lookup: Node) -> list[int]:
    """Its value at each index: the XOR of a column for each bit that is set."""
    entries = [0]
    for column in lookup.detail:
        entries += [entry ^ column for entry in entries]
    return entries


def table_name(lookup: Node) -> str:
    """The same for look-ups with the same table."""
    return f"table{lookup.width}_{hashlib.sha256(repr(lookup.detail).encode()).hexdigest()[:16]}"


def _collect(node: Node, mask: int, taps: dict[Node, int]) -> None:
    """Add the bits of which the parity of `node & mask` is the XOR."""
    mask &= (1 << node.width) - 1
    match node.op, node.args:
        case "^", [a, b]:
            _collect(a, mask, taps)
            _collect(b, mask, taps)
        case "&", [a, b] if b.op == "const":
            _collect(a, mask & b.detail, taps)
        case "slice", [a]:
            _collect(a, mask << node.detail, taps)
        case "cat", parts:
            for part in parts:
                _collect(part, mask, taps)
                mask >>= part.width
        case _ if not node.equals(0):
            taps[node] ^= mask
