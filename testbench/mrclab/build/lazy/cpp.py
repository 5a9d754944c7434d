"""A circuit as a C++ class, `Core`. Its `tick` is a clock edge, and its `settle` works out the outputs.

Each block's narrow registers are packed into words, in a present and a next copy. A write goes to the
next and raises the block's flag. When all have been evaluated, each block whose flag is up wakes the watchers
of what has changed, and takes its next values.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .activity import Activity
from .circuit import Circuit, Write
from .dialects import Cpp, constant, stored, stored_bits
from .graph import Node
from .linear import table, table_name
from .odds import WORD, Odds
from .procedure import Assignment, Procedure
from .wakes import Wakes, raised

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
        procedures = {block: self._procedure(writes[block]) for block in self._registers()}
        self._watch = Wakes(self._activity, procedures, self._odds, self._now).watch
        # Each block has functions of its own, so that a cycle's tests of all the flags lie close together.
        # A table of them would be shorter, but its calls are harder to predict.
        for block, names in self._registers().items():
            self._define(f"evaluate{block}", _body(procedures[block]))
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
        self._define("settle", [*self._cuts(), *_body(self._procedure(outputs))])
        self._define("start", self._start())

    def header(self) -> Iterator[str]:
        circuit = self._circuit
        yield '#include "words.h"'
        for name, lookup in self._tables.items():
            entries = ", ".join(map(hex, table(lookup)))
            yield f"inline constexpr {stored(lookup.width)} {name}[] = {{{entries}}};"
        yield "struct Core {  // all of it must be 0 before `start`"
        for suffix in ("", "_last"):
            yield f"union {{ {_overlaid(f'inputs{suffix}', circuit.inputs, suffix)} }};"
        yield from (f"{stored(n)} {port}, {port}_last;" for port, n in circuit.inputs.items() if n > WORD)
        yield from (f"{stored(value.width)} {port};" for port, value in circuit.outputs.items())
        yield from (f"u64 woken{word}, written{word};" for word in self._words)
        yield from self._members
        for block, names in self._registers().items():
            widths = self._widths(names)
            yield f"union {{ {_overlaid('words', widths)} }} now{block}, next{block};"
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
        flag = raised("written", 1 << block)
        if not write.address:
            width = self._circuit.registers[target].width
            flag += f" {target}_written = true;" * (width > WORD)
            template = _store(self._next[target], width, write, "{}") + flag
            return Assignment(write.condition, target, template, (value,))

        # The row keeps its value until all have read it.
        port, (width, depth) = f"port{len(self._members)}", self._circuit.memories[target]
        self._members.append(f"struct {{ bool used; u32 row; {stored(value.width)} value; }} {port};")
        store = _store(
            f"row_at({target} + {port}.row)",
            width,
            write,
            f"{port}.value" if value.width > WORD else f"u64({port}.value)",
        )
        woken = raised("woken", self._activity.readers[target])
        self._commits[block].append(
            f"if ({port}.used) {{ {port}.used = false; if ({port}.row < {depth}) {store}{woken} }}"
        )
        template = f"{port}.used = true; {port}.row = {{}}; {port}.value = {{}};{flag}"
        return Assignment(write.condition, target, template, (write.address, value))

    def _opening(self) -> Iterator[str]:
        """An input wakes its watchers in the same cycle."""
        inputs = self._circuit.inputs
        places = [(f"inputs[{n}]", f"inputs_last[{n}]", own) for n, own in enumerate(_packed(inputs))]
        places += [(name, f"{name}_last", [name]) for name, width in inputs.items() if width > WORD]
        for now, last, own in places:
            watch = " ".join(self._watch(own, {name: f"{name}_last" for name in own}, differs=len(own) == 1))
            yield f"if ({now} != {last}) {{ {watch} {last} = {now}; }}"
        yield from (f"const u64 awake{n} = woken{n}; woken{n} = written{n} = 0;" for n in self._words)

    def _commit(self, block: int, names: Sequence[str]) -> Iterator[str]:
        yield from self._commits[block]
        for name in (name for name in names if self._circuit.registers[name].width > WORD):
            yield f"if ({name}_written) {{ {name}_written = false;"
            yield from self._watch([name], self._next)
            yield f"{name}_now = {name}_next; }}"
        for word, own in enumerate(_packed(self._widths(names))):
            now, after = f"now{block}.words[{word}]", f"next{block}.words[{word}]"
            watch = " ".join(self._watch(own, self._next, awake=1 << block, differs=len(own) == 1))
            yield f"if ({now} != {after}) {{{raised('woken', 1 << block)} {watch} {now} = {after}; }}"

    def _widths(self, registers: Iterable[str]) -> dict[str, int]:
        return {name: self._circuit.registers[name].width for name in registers}

    def _cuts(self) -> Iterator[str]:
        """Of each input to its width."""
        inputs = self._circuit.inputs
        for word, names in enumerate(_packed(inputs)):
            mask = 0
            for name in reversed(names):
                mask = mask << stored_bits(inputs[name]) | (1 << inputs[name]) - 1
            yield f"inputs[{word}] &= {constant(mask, WORD)};"

    def _start(self) -> Iterator[str]:
        yield raised("woken", (1 << len(self._registers())) - 1)
        for name, register in self._circuit.registers.items():
            if register.init:
                yield f"{self._now[name]} = {self._next[name]} = {constant(register.init, register.width)};"

    def _procedure(self, assignments: Sequence[Assignment]) -> Procedure:
        procedure = Procedure(assignments, self._odds, Cpp(self._now, self._depths))
        self._tables.update((table_name(lookup), lookup) for lookup in procedure.lookups)
        return procedure

    def _define(self, name: str, lines: Iterable[str]) -> None:
        self._members.append(f"[[gnu::noinline]] void {name}();")
        self.functions.append("\n".join([f"void Core::{name}() {{", *lines, "}"]))


def _body(procedure: Procedure) -> list[str]:
    return [*procedure.declarations.values(), *procedure.statements()]


def _packed(widths: Mapping[str, int]) -> list[list[str]]:
    """The narrow ones among those signals, by the word of their struct that each is in."""
    sizes = {name: stored_bits(width) for name, width in widths.items() if width <= WORD}
    words: defaultdict[int, list[str]] = defaultdict(list)
    offset = 0
    for name in sorted(sizes, key=lambda each: -sizes[each]):
        words[offset // WORD].append(name)
        offset += sizes[name]
    return [*words.values()]


def _overlaid(array: str, widths: Mapping[str, int], suffix: str = "") -> str:
    """The members of a union, through which the narrow signals can be compared and copied as words."""
    words = _packed(widths)
    fields = "".join(f" {stored(widths[name])} {name}{suffix};" for word in words for name in word)
    return f"u64 {array}[{len(words)}]; struct {{{fields} }};"


def _store(place: str, width: int, write: Write, value: str) -> str:
    own = write.value.width
    if own == width:
        return f"{place} = {value};"
    if width > WORD:
        return f"put<{write.low}, {own}>({place}, {value if own > WORD else f'u64({value})'});"
    others = constant(~((1 << own) - 1 << write.low), width)
    return f"{place} = {place} & {others} | u64({value}) << {write.low};"
