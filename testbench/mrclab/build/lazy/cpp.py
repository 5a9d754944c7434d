"""A circuit as a C++ class, `Core`. Its `tick` is a clock edge, and its `settle` works out the outputs.

Each block's narrow registers are packed into words, in a present and a next copy. A write goes to the
next and raises the block's flag. When all have been evaluated, each block whose flag is up wakes the watchers
of what has changed, and takes its next values.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_

from .activity import Activity, Blocks
from .circuit import Circuit, Write
from .dialects import Cpp, constant, stored, stored_bits
from .graph import Node
from .linear import table, table_name
from .odds import WORD, Odds
from .procedure import Assignment, Procedure

HEADER = "core.h"


def sources(circuit: Circuit, parts: int) -> dict[str, str]:
    """The header, and so many files that can be compiled side by side."""
    core = _Core(circuit)
    files = {f"core{part}.cpp": [f'#include "{HEADER}"'] for part in range(parts)}
    for function in core.functions:
        min(files.values(), key=lambda lines: sum(map(len, lines))).append(function)
    return {name: "\n".join(lines) + "\n" for name, lines in {HEADER: core.header(), **files}.items()}


class _Core:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self._odds, self._activity = circuit, Odds(circuit.registers), Activity(circuit)
        self._words = range(max(self._activity.block_of.values(), default=0) // WORD + 1)
        self._depths = {name: depth for name, (_, depth) in circuit.memories.items()}
        self._now, self._next = (self._places(which) for which in ("now", "next"))
        self._members: list[str] = []
        self._tables: dict[str, Node] = {}
        self._commits: defaultdict[int, list[str]] = defaultdict(list)
        self.functions: list[str] = []

        writes: defaultdict[int, list[Assignment]] = defaultdict(list)
        for each in circuit.writes:
            if not each.condition.equals(0):
                writes[self._activity.block_of[each.target]].append(self._assignment(each))
        # Each block has functions of its own, so that a cycle's tests of all the flags lie close together.
        for block, names in self._registers().items():
            self._define(f"evaluate{block}", self._procedure(writes[block]))
            self._define(f"commit{block}", self._commit(block, names))
        calls = [
            f"if ({flags}{block // WORD} >> {block % WORD} & 1) {step}{block}();"
            for flags, step in (("awake", "evaluate"), ("written", "commit"))
            for block in self._registers()
        ]
        self._define("tick", [*self._opening(), *calls])
        outputs = [
            Assignment(None, port, f"{port} = {{}};", (value,)) for port, value in circuit.outputs.items()
        ]
        cuts = [f"{port} &= {constant(-1, width)};" for port, width in circuit.inputs.items() if width < WORD]
        self._define("settle", [*cuts, *self._procedure(outputs)])
        self._define("start", self._start())

    def header(self) -> Iterator[str]:
        circuit = self._circuit
        yield '#include "words.h"'
        for name, lookup in self._tables.items():
            entries = ", ".join(map(hex, table(lookup)))
            yield f"inline constexpr {stored(lookup.width)} {name}[] = {{{entries}}};"
        yield "struct Core {  // all of it must be 0 before `start`"
        for port, width in circuit.inputs.items():
            yield f"{stored(width)} {port}, {port}_last;"
        yield from (f"{stored(value.width)} {port};" for port, value in circuit.outputs.items())
        yield from (f"u64 woken{word}, written{word};" for word in self._words)
        yield from self._members
        for block, names in self._registers().items():
            widths = {name: circuit.registers[name].width for name in names}
            words = self._packed(names)
            fields = "".join(f" {stored(widths[name])} {name};" for word in words for name in word)
            yield f"union {{ u64 words[{len(words)}]; struct {{{fields} }}; }} now{block}, next{block};"
            for name in (each for each in names if widths[each] > WORD):
                yield f"bool {name}_written; {stored(widths[name])} {name}_now, {name}_next;"
        for name, (width, depth) in sorted(
            circuit.memories.items(), key=lambda each: each[1][0] * each[1][1]
        ):
            yield f"{stored(width)} {name}[{depth}];"
        yield "};"

    def _registers(self) -> dict[int, list[str]]:
        registers: dict[int, list[str]] = {block: [] for block in sorted(self._activity.block_of.values())}
        for name in self._circuit.registers:
            registers[self._activity.block_of[name]].append(name)
        return registers

    def _places(self, which: str) -> dict[str, str]:
        return {
            name: f"{name}_{which}" if each.width > WORD else f"{which}{self._activity.block_of[name]}.{name}"
            for name, each in self._circuit.registers.items()
        }

    def _assignment(self, write: Write) -> Assignment:
        target, value = write.target, write.value
        block = self._activity.block_of[target]
        flag = _raised("written", 1 << block)
        if not write.address:
            width = self._circuit.registers[target].width
            flag += f" {target}_written = true;" * (width > WORD)
            template = _store(self._next[target], width, write, "{}") + flag
            return Assignment(write.condition, target, template, (value,))

        # The row keeps its value until all have read it.
        port, (width, depth) = f"port{len(self._members)}", self._circuit.memories[target]
        self._members.append(f"struct {{ bool used; u32 row; {stored(value.width)} value; }} {port};")
        store = _store(
            f"{target}[{port}.row]",
            width,
            write,
            f"{port}.value" if value.width > WORD else f"u64({port}.value)",
        )
        woken = _raised("woken", self._activity.readers[target])
        self._commits[block].append(
            f"if ({port}.used) {{ {port}.used = false; if ({port}.row < {depth}) {store}{woken} }}"
        )
        template = f"{port}.used = true; {port}.row = {{}}; {port}.value = {{}};{flag}"
        return Assignment(write.condition, target, template, (write.address, value))

    def _opening(self) -> Iterator[str]:
        """An input wakes its watchers in the same cycle."""
        inputs = [each for each in self._circuit.inputs if each in self._activity.watchers]
        for each in inputs:
            watch = " ".join(self._watch([each], {each: f"{each}_last"}, differs=True))
            yield f"if ({each} != {each}_last) {{ {watch} {each}_last = {each}; }}"
        yield from (f"const u64 awake{n} = woken{n}; woken{n} = written{n} = 0;" for n in self._words)

    def _commit(self, block: int, names: Sequence[str]) -> Iterator[str]:
        yield from self._commits[block]
        for name in (name for name in names if self._circuit.registers[name].width > WORD):
            yield f"if ({name}_written) {{ {name}_written = false;"
            yield from self._watch([name], self._next)
            yield f"{name}_now = {name}_next; }}"
        for word, own in enumerate(self._packed(names)):
            now, after = f"now{block}.words[{word}]", f"next{block}.words[{word}]"
            watch = " ".join(self._watch(own, self._next, awake=1 << block, differs=len(own) == 1))
            yield f"if ({now} != {after}) {{{_raised('woken', 1 << block)} {watch} {now} = {after}; }}"

    def _packed(self, names: Iterable[str]) -> list[list[str]]:
        """The narrow ones among those registers, by the word of their struct that each is in."""
        sizes = {name: stored_bits(self._circuit.registers[name].width) for name in names}
        words: defaultdict[int, list[str]] = defaultdict(list)
        offset = 0
        for name in sorted((each for each in sizes if sizes[each] <= WORD), key=lambda each: -sizes[each]):
            words[offset // WORD].append(name)
            offset += sizes[name]
        return [*words.values()]

    def _watch(
        self, signals: Iterable[str], others: Mapping[str, str], awake: Blocks = 0, differs: bool = False
    ) -> Iterator[str]:
        """Wake the watchers of each view that differs with the signals' other values.

        A wide view is taken to differ, as is a whole signal if the caller knows that it `differs`.
        """
        one, other = Cpp(self._now, {}), Cpp(others, {})
        views = [each for signal in signals for each in self._activity.watchers[signal].items()]
        sure = reduce(
            or_, (own for view, own in views if view.width > WORD or (differs and view.op == "name")), 0
        )
        yield _raised("woken", sure)
        tests: defaultdict[Blocks, list[str]] = defaultdict(list)
        for view, own in views:
            if blocks := own & ~awake & ~sure:
                tests[blocks].append(f"{_spelled(view, one)} != {_spelled(view, other)}")
        for blocks, differences in tests.items():
            yield f"if ({' || '.join(differences)}) {{{_raised('woken', blocks)} }}"

    def _start(self) -> Iterator[str]:
        yield from (f"woken{word} = ~0ul;" for word in self._words)
        for name, register in self._circuit.registers.items():
            if register.init:
                yield f"{self._now[name]} = {self._next[name]} = {constant(register.init, register.width)};"

    def _procedure(self, assignments: Sequence[Assignment]) -> list[str]:
        procedure = Procedure(assignments, self._odds, Cpp(self._now, self._depths))
        self._tables.update((table_name(lookup), lookup) for lookup in procedure.lookups)
        return [*procedure.declarations.values(), *procedure.statements()]

    def _define(self, name: str, lines: Iterable[str]) -> None:
        self._members.append(f"[[gnu::noinline]] void {name}();")
        self.functions.append("\n".join([f"void Core::{name}() {{", *lines, "}"]))


def _raised(flags: str, blocks: Blocks) -> str:
    masks = ((low // WORD, blocks >> low & (1 << WORD) - 1) for low in range(0, blocks.bit_length(), WORD))
    return "".join(f" {flags}{word} |= {mask:#x}ul;" for word, mask in masks if mask)


def _store(place: str, width: int, write: Write, value: str) -> str:
    own = write.value.width
    if own == width:
        return f"{place} = {value};"
    if width > WORD:
        return f"put<{write.low}, {own}>({place}, {value if own > WORD else f'u64({value})'});"
    others = constant(~((1 << own) - 1 << write.low), width)
    return f"{place} = {place} & {others} | u64({value}) << {write.low};"


def _spelled(node: Node, dialect: Cpp) -> str:
    return dialect.expression(node, [_spelled(each, dialect) for each in node.args])
