"""Many parities of the same bits, as in a CRC, become a table look-up for each byte.

Whole words of a CRC's message are first folded into one, by carry-less multiplication.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import pairwise

from .graph import Graph, Node
from .odds import WORD

_FEWEST_PARITIES = 8
_INDEX_BITS = 8


def tabulated(graph: Graph, value: Node, *, folds: bool) -> Node:
    """The same value, with look-ups if it is all parities. Only C++ can multiply as `folds` need."""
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
    if folds:
        terms += _folded(graph, columns, value.width)
    for source, own in columns.items():
        for low in range(0, source.width, _INDEX_BITS):
            some = tuple(own[low : low + _INDEX_BITS])
            if any(some):
                terms.append(
                    graph.node("lookup", value.width, graph.slice(source, low, len(some)), detail=some)
                )
    return _sum(graph, [graph.const(0, value.width), *terms])


def _sum(graph: Graph, terms: Iterable[Node]) -> Node:
    return reduce(partial(graph.binary, "^"), terms)


def _folded(graph: Graph, columns: dict[Node, list[int]], width: int) -> Iterator[Node]:
    """Replaces words in `columns` by the part of their products that is yet to be reduced. Yields the rest.

    In a reflected CRC each bit's column is the next one's times x. So a word contributes its product with
    its last column, of which the top `width` bits are already in the register's range.
    """
    words = defaultdict(list)
    for source, own in columns.items():
        if _INDEX_BITS < source.width <= WORD and (polynomial := _polynomial(own)):
            words[polynomial].append(source)
    for polynomial, sources in words.items():
        if len(sources) < 2:
            continue
        products = []
        for source in sources:
            at_top = graph.cat([graph.const(0, WORD - source.width), source])
            products.append(graph.node("carryless", 2 * WORD, at_top, detail=columns.pop(source)[-1]))
        total, beyond = _sum(graph, products), [1]
        while len(beyond) < WORD:
            beyond.append(_times_x(beyond[-1], polynomial))
        columns[graph.slice(total, 0, WORD - 1)] = beyond[:0:-1]
        yield graph.slice(total, WORD - 1, width)


def _times_x(register: int, polynomial: int) -> int:
    return register >> 1 ^ polynomial * (register & 1)


def _polynomial(columns: Sequence[int]) -> int:
    """The one by which each column is the next one's times x; or 0."""
    pairs = list(pairwise(columns))
    polynomial = next((early ^ late >> 1 for early, late in pairs if late & 1), 0)
    return polynomial * all(early == _times_x(late, polynomial) for early, late in pairs)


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
