"""Amaranth's values and statements as those of model.py."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...amaranth_private import chunks_of, syntax
from ..words import Node
from .expressions import COMPARISONS, SIGNED, Expressions
from .model import Assign, Body, Task, Unit, Variable, choice, selection
from .names import quoted
from .signals import Signals
from .source_names import Binding, bindings

_LAST = 1 << 32

Arms = Sequence[tuple[Sequence[str] | None, Body]]
"""Each with its patterns, of 0, 1 and - from the top bit down. The default has None."""


class Lowering:
    """For one module."""

    def __init__(self, words: Expressions, signals: Signals, unit: Unit, domains: dict[str, Any]) -> None:
        self.words, self.unit, self.domains = words, unit, domains
        self._signals = signals
        self._known: dict[int, tuple[Any, Node]] = {}
        self._inside: set[Binding] = set()

    def variable(self, name: str, width: int, **details: Any) -> Variable:
        """One that the source does not have."""
        path, variables = self.unit.path, self.unit.variables
        variables.append(Variable(name, width, path, path, (_LAST, len(variables)), **details))
        return variables[-1]

    def note_drivers(self, statements: Sequence[Any], domain: str) -> None:
        for statement in statements:
            if isinstance(statement, syntax.Assign):
                self.note_driver(statement.lhs, domain)
            elif isinstance(statement, syntax.Switch):
                for _, arm, _ in statement.cases:
                    self.note_drivers(arm, domain)

    def note_driver(self, target: Any, domain: str) -> None:
        for signal, low, width in self._reach(target, 0, len(target)):
            self._signals.drive(signal, low, width, (self.unit.path, domain))

    def body(self, statements: Sequence[Any]) -> Body:
        body: Body = []
        for each in statements:
            match each:
                case syntax.Assign() if id(each.lhs) not in self._signals.aliases:
                    body += self.assign(each.lhs, 0, self._sized(each.rhs, len(each.lhs)))
                case syntax.Switch():
                    arms = [(patterns, self.body(arm)) for patterns, arm, _ in each.cases]
                    body += self._switch(self.value(each.test), arms)
                case syntax.Print():
                    body.append(self._task("$write(", [], each.message))
                case syntax.Property():
                    kind, test = each.kind.value, self.words.reduced("|", self.value(each.test))
                    told = each.message is not None and kind != "cover"
                    start = f"{kind} ({{}})"
                    body.append(
                        self._task(f"{start} else $error(", [test], each.message)
                        if told
                        else Task(f"{start};", [test])
                    )
        return body

    def assign(self, target: Any, low: int, value: Node) -> Body:
        """To the bits of `target` from `low` up, as far as it has them."""
        words, width = self.words, min(value.width, len(target) - low)
        if width <= 0:
            return []

        def share(start: int, size: int) -> tuple[int, Node]:
            first, last = max(low, start), min(low + width, start + size)
            return first - start, words.field(value, first - low, max(0, last - first))

        match target := self._resolved(target):
            case syntax.Signal():
                shares = [(node, *share(start, node.width)) for start, node in self._signals.pieces(target)]
                return [Assign(node.detail, at, part) for node, at, part in shares if part.width]
            case syntax.Slice():
                return self.assign(target.value, target.start + low, words.field(value, 0, width))
            case syntax.Concat():
                return [
                    each
                    for start, part in _placed(target)
                    for each in self.assign(part, *share(start, len(part)))
                ]
            case syntax.Part():
                offset, value = self.value(target.offset), words.field(value, 0, width)
                starts = range(0, len(target.value), target.stride)[: 1 << offset.width]
                arms = [
                    (
                        [f"{index:0{offset.width}b}"[: offset.width]],
                        self.assign(target.value, start + low, value),
                    )
                    for index, start in enumerate(starts)
                ]
                return self._switch(offset, arms)
            case syntax.SwitchValue():
                cases = [(patterns, self.assign(each, low, value)) for patterns, each in target.cases]
                return self._switch(self.value(target.test), cases)
        return self.assign(target.operands[0], low, value)

    def value(self, value: Any) -> Node:
        if id(value) not in self._known:
            self._known[id(value)] = value, self._value(value) if len(value) else self.words.const(0, 0)
        return self._known[id(value)][1]

    def _sized(self, value: Any, width: int) -> Node:
        return self.words.extended(self.value(value), width, value.shape().signed)

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, syntax.ClockSignal):
            return self.domains[value.domain].clk
        if isinstance(value, syntax.ResetSignal):
            reset = self.domains[value.domain].rst
            if reset is None and not value.allow_reset_less:
                raise ValueError(f"the domain '{value.domain}' has no reset")
            return syntax.Const(0) if reset is None else reset
        return self._signals.aliases.get(id(value), value)

    def _reach(self, target: Any, low: int, width: int) -> Iterator[tuple[Any, int, int]]:
        """The bits of signals that `assign` may write."""
        low, high = max(0, low), min(low + width, len(target))
        if high <= low or id(target) in self._signals.aliases:
            return
        match target := self._resolved(target):
            case syntax.Signal():
                yield target, low, high - low
            case syntax.Slice():
                yield from self._reach(target.value, target.start + low, high - low)
            case syntax.Concat():
                for start, part in _placed(target):
                    yield from self._reach(part, low - start, high - low)
            case syntax.Part():
                last = target.stride * ((1 << len(target.offset)) - 1)
                yield from self._reach(target.value, low, last + high - low)
            case syntax.SwitchValue():
                for _, each in target.cases:
                    yield from self._reach(each, low, high - low)
            case _:
                yield from self._reach(target.operands[0], low, high - low)

    def _value(self, value: Any) -> Node:
        words, width = self.words, len(value)
        match value := self._resolved(value):
            case syntax.Const():
                return words.const(value.value, width)
            case syntax.Signal():
                return self._signals.value(value)
            case syntax.Slice():
                return words.field(self.value(value.value), value.start, width)
            case syntax.Concat():
                return words.cat(map(self.value, value.parts))
            case syntax.Part():
                whole = self._sized(value.value, max(width, len(value.value)))
                op = ">>>" if value.value.shape().signed else ">>"
                return words.slice(words.shift(op, whole, self._offset(value)), 0, width)
            case syntax.SwitchValue():
                return self._named(value, "mux", self._chosen)
            case syntax.Operator():
                return self._named(value, value.operator, self._operator)
        raise NotImplementedError(f"{value!r} has no form in SystemVerilog")

    def _named(self, value: Any, op: str, lower: Callable[[Any], Node]) -> Node:
        file, line = value.src_loc
        binding = bindings(file).get(line)
        if binding is None or binding in self._inside or op not in binding.names:
            return lower(value)
        self._inside.add(binding)
        node = lower(value)
        self._inside.remove(binding)
        self.words.names.setdefault(node, binding.names[op])
        return node

    def _offset(self, part: Any) -> Node:
        words, index, zeros = self.words, self.value(part.offset), (part.stride - 1).bit_length()
        if part.stride == 1 << zeros:
            return words.cat([words.const(0, zeros), index])
        width = index.width + zeros
        return words.binary("*", words.extended(index, width, False), words.const(part.stride, width))

    def _chosen(self, value: Any) -> Node:
        words, test, width = self.words, self.value(value.test), len(value)
        arms = [(patterns, self._sized(each, width)) for patterns, each in value.cases]
        if [patterns for patterns, _ in arms] == [("0" * test.width,), None]:
            return words.mux(words.reduced("|", test), arms[1][1], arms[0][1])
        index = min((each.name for each in words.variables(test)), default="element")
        chosen = self.variable(f"by_{index}", width, domain="comb")
        self.unit.comb += self._switch(test, [(patterns, [Assign(chosen, 0, arm)]) for patterns, arm in arms])
        return words.name(chosen)

    def _operator(self, value: Any) -> Node:
        words, op, width = self.words, value.operator, len(value)
        a, b = value.operands[0], value.operands[-1]
        match op, len(value.operands):
            case "u" | "s" | "+", 1:
                return self.value(a)
            case "~", 1:
                return words.invert(self.value(a))
            case "-", 1:
                return words.binary("-", words.const(0, width), self._sized(a, width))
            case _, 1:
                return words.reduced("|" if op == "b" else op[1], self.value(a))
            case "<<" | ">>", 2:
                op = ">>>" if op == ">>" and a.shape().signed else op
                return words.shift(op, self._sized(a, width), self.value(b))
        shapes = a.shape(), b.shape()
        signed = any(shape.signed for shape in shapes)
        common = max(1, *(shape.width + (signed and not shape.signed) for shape in shapes))
        if op in COMPARISONS:
            return words.compare(op, self._sized(a, common), self._sized(b, common), signed)
        if op in ("//", "%"):
            common += signed  # for the most negative number over -1
            result = words.divide(op[0], self._sized(a, common), self._sized(b, common), signed)
            return words.slice(result, 0, width)
        # The bits are the same without the sign, but synthesis would not see how narrow a multiplier will do.
        detail = SIGNED if signed and op == "*" else None
        return words.binary(op, self._sized(a, width), self._sized(b, width), detail)

    def _switch(self, test: Node, arms: Arms) -> Body:
        """Amaranth has made an `m.If` a switch on all its conditions, with patterns that look at one each."""
        exact = not any("-" in pattern for patterns, _ in arms for pattern in patterns or ())
        labelled = test.op == "name" and test.detail.labels
        if not exact or test.op == "const" or (test.width == 1 and not labelled):
            return choice(self.words, ((self._matches(test, patterns), arm) for patterns, arm in arms))
        cases: list[tuple[list[int], Body]] = []
        seen: set[int] = set()
        for patterns, arm in arms:
            if patterns is None:
                return selection(test, cases, arm)
            values = sorted({int(pattern, 2) for pattern in patterns} - seen)
            seen.update(values)
            cases.append((values, arm))
        return selection(test, cases, [])

    def _matches(self, test: Node, patterns: Sequence[str] | None) -> Node:
        words = self.words

        def equal(run: re.Match[str]) -> Node:
            bits = words.slice(test, test.width - run.end(), len(run[0]))
            return words.compare("==", bits, words.const(int(run[0], 2), bits.width))

        anything = [""] if patterns is None else patterns
        return words.any(words.all(map(equal, re.finditer("[01]+", each))) for each in anything)

    def _task(self, start: str, arguments: list[Node], message: Any) -> Task:
        """Numbers keep their base, and lose their padding."""
        text, values = "", []
        for chunk in chunks_of(message):
            if isinstance(chunk, str):
                text += chunk.replace("%", "%%")
                continue
            value, base = chunk[0], chunk[1][-1:].lower()
            text += f"%0{base if base in tuple('boxcs') else 'd'}"
            values.append(", signed'({})" if value.shape().signed else ", {}")
            arguments.append(self._sized(value, max(1, len(value))))
        return Task(
            start + quoted(text).replace("{", "{{").replace("}", "}}") + "".join(values) + ");", arguments
        )


def _placed(concatenation: Any) -> Iterator[tuple[int, Any]]:
    start = 0
    for part in concatenation.parts:
        yield start, part
        start += len(part)
