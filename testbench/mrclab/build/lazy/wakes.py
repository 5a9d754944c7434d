"""The C++ that wakes blocks when signals change. It raises their flags in the words `woken`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import or_

from .activity import Activity, Blocks
from .dialects import Cpp
from .graph import Node
from .odds import WORD, Odds
from .placement import is_trivial
from .procedure import Procedure

_MOST_GUARDS = 2


class Wakes:
    def __init__(
        self, activity: Activity, procedures: Mapping[int, Procedure], odds: Odds, places: Mapping[str, str]
    ) -> None:
        """`procedures` evaluate the blocks, and `places` hold the registers' present values."""
        self._watchers, self._procedures, self._odds = activity.watchers, procedures, odds
        self._now = Cpp(places, {})

    def watch(
        self, signals: Iterable[str], others: Mapping[str, str], awake: Blocks = 0, differs: bool = False
    ) -> Iterator[str]:
        """Wake the watchers of each view that differs with the signals' other values.

        A wide view is taken to differ, as is a whole signal if the caller knows that it `differs`.
        """
        other = Cpp(others, {})
        tests: defaultdict[str, list[str]] = defaultdict(list)
        for signal in signals:
            views = self._watchers[signal].items()
            sure = reduce(
                or_, (own for view, own in views if view.width > WORD or (differs and view.op == "name")), 0
            )
            yield self._wake(sure, signal)
            for view, own in views:
                if blocks := own & ~awake & ~sure:
                    difference = f"{_spelled(view, self._now)} != {_spelled(view, other)}"
                    tests[self._wake(blocks, signal)].append(difference)
        for wake, differences in tests.items():
            yield f"if ({' || '.join(differences)}) {{{wake} }}"

    def _wake(self, blocks: Blocks, signal: str) -> str:
        """A block sleeps on while a guard keeps it from reading the signal.

        It makes no difference whether the guard has taken its next value yet. Of all that a block read and
        that has changed, the first was behind guards that have not, and wakes it.
        """
        guarded: defaultdict[str, Blocks] = defaultdict(int)
        for block in (block for block in self._procedures if blocks >> block & 1):
            tests = [
                f"{'!' * (not holds)}{_spelled(bit, self._now)}"
                for bit, holds in self._procedures[block].guards.get(signal, [])
                if is_trivial(bit) and self._odds.chance(bit, holds) < 0.5
            ]
            guarded[" && ".join(tests[:_MOST_GUARDS])] |= 1 << block
        return "".join(
            f" if ({test}) {{{raised('woken', own)} }}" if test else raised("woken", own)
            for test, own in guarded.items()
        )


def raised(flags: str, blocks: Blocks) -> str:
    masks = ((low // WORD, blocks >> low & (1 << WORD) - 1) for low in range(0, blocks.bit_length(), WORD))
    return "".join(f" {flags}{word} |= {mask:#x}ul;" for word, mask in masks if mask)


def _spelled(node: Node, dialect: Cpp) -> str:
    return dialect.expression(node, [_spelled(each, dialect) for each in node.args])
