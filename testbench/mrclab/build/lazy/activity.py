"""Which blocks a cycle must evaluate: those that read something which has changed since they last ran.

Any other would repeat its last writes. That changes nothing, since all writes to a register or a memory are
in one block.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from .circuit import Circuit
from .graph import Node

_FEWEST_TARGETS = 4
"""A module with fewer joins its parent, which has most of the logic that drives them."""
_MOST_VIEWS = 3
"""A block that reads a signal in more ways watches all the bits between them."""

Blocks = int
"""A bit for each."""


class Activity:
    def __init__(self, circuit: Circuit) -> None:
        self.block_of = _blocks(circuit.paths)
        """Of each register and memory."""
        self.watchers: defaultdict[str, defaultdict[Node, Blocks]] = defaultdict(lambda: defaultdict(int))
        """For each signal, by the view of it that they read: all of it, some bits, or a comparison."""
        self.readers: defaultdict[str, Blocks] = defaultdict(int)
        """Of each memory."""
        roots: defaultdict[int, list[Node]] = defaultdict(list)
        for write in circuit.writes:
            roots[self.block_of[write.target]] += filter(None, (write.condition, write.value, write.address))
        for block, nodes in roots.items():
            for signal, views in self._views(block, nodes).items():
                if signal in views or len(views) > _MOST_VIEWS:
                    spans = [*map(_span, views)]
                    low, end = min(each.start for each in spans), max(each.stop for each in spans)
                    views = [circuit.graph.slice(signal, low, end - low)]
                for view in views:
                    self.watchers[signal.detail][view] |= 1 << block

    def _views(self, block: int, roots: Iterable[Node]) -> dict[Node, list[Node]]:
        views: defaultdict[Node, list[Node]] = defaultdict(list)
        waiting = [*dict.fromkeys(roots)]
        seen = set(waiting)
        while waiting:
            if signal := _viewed(node := waiting.pop()):
                views[signal].append(node)
                continue
            if node.op == "read":
                self.readers[node.detail] |= 1 << block
            waiting += (new := [each for each in dict.fromkeys(node.args) if each not in seen])
            seen.update(new)
        return views


def _viewed(node: Node) -> Node | None:
    """A counter changes in every cycle, and whether it has run out hardly ever."""
    if node.op == "name":
        return node
    varying = [each for each in node.args if each.op != "const"]
    return _viewed(varying[0]) if node.op in ("slice", "==", "<") and len(varying) == 1 else None


def _span(view: Node) -> range:
    """The bits of its signal that it reads."""
    if view.op == "name":
        return range(view.width)
    [inner] = (each for each in view.args if each.op != "const")
    return (
        range(view.detail, view.detail + view.width)
        if (view.op, inner.op) == ("slice", "name")
        else _span(inner)
    )


def _blocks(paths: Mapping[str, tuple[str, ...]]) -> dict[str, int]:
    homes = dict(paths)
    for depth in range(max(map(len, paths.values()), default=0), 0, -1):
        sizes = Counter(homes.values())
        for target, path in homes.items():
            if len(path) == depth and sizes[path] < _FEWEST_TARGETS:
                homes[target] = path[:-1]
    numbers = {path: number for number, path in enumerate(sorted({*homes.values()}))}
    return {target: numbers[path] for target, path in homes.items()}
