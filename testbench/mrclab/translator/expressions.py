"""Expressions as C++.

BMv2 computes with unbounded integers, and p4c adds the masks that make them wrap. Here each value carries
a bound on its width, and is computed in 64 bits where that is enough and in 128 otherwise. A value that
may be negative or wider than that is right only modulo 2^128. That serves every operator whose low bits
depend only on low bits, until a mask bounds it again; any other use of it is refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mrclab.translator.program import MAX_BITS, Header, Node, Program, UnsupportedError

_COMPARISONS = {"==", "!=", "<", "<=", ">", ">="}
_LOGIC = {"and": "&&", "or": "||"}
_NAMES = {
    "two_comp_mod": "signed arithmetic",
    "sat_cast": "signed saturating arithmetic",
    "usat_cast": "saturating arithmetic",
}


@dataclass(frozen=True)
class Value:
    code: str
    bits: int | None
    """The value is below 2^bits. None: `code` gives only its low 128 bits."""

    def masked(self, bits: int) -> str:
        """The code for what a field of that width keeps of it."""
        if self.bits is not None and self.bits <= bits:
            return self.code
        return f"({self.code} & {constant((1 << bits) - 1).code})"

    def exact(self) -> str:
        if self.bits is None:
            raise UnsupportedError(f"a value that may be negative or wider than {MAX_BITS} bits")
        return self.code


def constant(number: int) -> Value:
    low = number % (1 << MAX_BITS)
    code = f"u64({low:#x})" if low < 1 << 64 else f"wide({low >> 64:#x}, {low % (1 << 64):#x})"
    return Value(code, number.bit_length() if low == number else None)


class Expressions:
    """Translates the expressions of one scope: an action with its parameters, or a parser or control."""

    def __init__(self, program: Program, parameters: Sequence[Value] = ()) -> None:
        self.program = program
        self._parameters = parameters

    def header(self, node: Node) -> Header:
        node = _unwrapped(node)
        if node.get("op") == "dereference_header_stack":
            stack = self.program.stacks[node["left"]["value"]]
            return stack.element(f"at({self.value(node['right']).exact()})")
        if node.get("type") != "header":
            raise UnsupportedError(f"a header given as '{node.get('type') or node['op']}'")
        return self.program.headers[node["value"]]

    def field(self, node: Node) -> tuple[str, int] | None:
        """The C++ lvalue and its width, if the operand is a field."""
        node = _unwrapped(node)
        match node.get("op") or node["type"]:
            case "field" if not isinstance(node["value"][0], str):
                # What p4c writes for it is not BMv2's format.
                raise UnsupportedError("isValid() of a header that a variable index chooses")
            case "field":
                return self.program.field(node["value"])
            case "stack_field":
                stack, name = node["value"]
                return self.program.stacks[stack].element("last()").field(name)
            case "access_field":
                header = self.header(node["left"])
                return header.field(list(header.fields)[node["right"]])
        return None

    def value(self, node: Node) -> Value:
        node = _unwrapped(node)
        if field := self.field(node):
            return Value(*field)
        if "op" in node:
            return self._operation(node)
        match node["type"]:
            case "lookahead":
                return _lookahead(*node["value"])
            case "hexstr":
                return constant(int(node["value"], 16))
            case "bool":
                return constant(int(node["value"]))
            case "runtime_data" | "local":
                return self._parameters[node["value"]]
        raise UnsupportedError(f"an operand of type '{node['type']}'")

    def _operation(self, node: Node) -> Value:
        op = node["op"]
        if op in ("d2b", "b2d"):
            return Value(f"bool({self.value(node['right']).exact()})", 1)
        if op == "last_stack_index":
            return Value(f"u32(s.{self.program.stacks[node['right']['value']].member}.next - 1)", 32)
        if op == "not":
            return Value(f"(!{self.value(node['right']).exact()})", 1)
        if op == "~":
            return Value(f"(~u128({self.value(node['right']).code}))", None)
        if op not in {*_COMPARISONS, *_LOGIC, "?", "+", "-", "*", "&", "|", "^", "<<", ">>"}:
            raise UnsupportedError(_NAMES.get(op, f"the operator '{op}'"))

        left = self.value(node["left"]) if node["left"] else constant(0)
        right = self.value(node["right"])
        if op in _COMPARISONS or op in _LOGIC:
            return Value(f"({left.exact()} {_LOGIC.get(op, op)} {right.exact()})", 1)
        if op == ">>":
            return _bounded(f"shift_right({left.exact()}, {right.exact()})", left.bits)
        if op == "<<":
            furthest = _largest(node["right"], right)
            bits = None if left.bits is None else left.bits + furthest
            return _bounded(f"shift_left({left.code}, {right.exact()})", bits)

        bits = _width(op, left.bits, right.bits)
        word = _word(bits)
        if op == "?":
            condition = self.value(node["cond"]).exact()
            return _bounded(f"{condition} ? {word}({left.code}) : {word}({right.code})", bits)
        return _bounded(f"{word}({left.code}) {op} {word}({right.code})", bits)


def _lookahead(offset: int, bits: int) -> Value:
    """For the parser: bits of the frame, at an offset in bits from what it has taken so far."""
    first, skipped = divmod(offset, 8)
    size = -(-(skipped + bits) // 8)
    if 8 * size > MAX_BITS:
        raise UnsupportedError(f"a lookahead of more than {MAX_BITS} bits")
    loaded = Value(
        f"(load<{size}>(frame + s.parsed + {first}) >> {8 * size - skipped - bits})", skipped + bits
    )
    return Value(loaded.masked(bits), bits)


def _unwrapped(node: Node) -> Node:
    while node.get("type") == "expression":
        node = node["value"]
    return node


def _width(op: str, left: int | None, right: int | None) -> int | None:
    if op == "&":
        return min((bits for bits in (left, right) if bits is not None), default=None)
    if op == "-" or left is None or right is None:
        return None
    return {"+": max(left, right) + 1, "*": left + right}.get(op, max(left, right))


def _largest(node: Node, value: Value) -> int:
    return int(node["value"], 16) if node.get("type") == "hexstr" else (1 << (value.bits or 0)) - 1


def _word(bits: int | None) -> str:
    return "u64" if bits is not None and bits <= 64 else "u128"


def _bounded(code: str, bits: int | None) -> Value:
    return Value(f"{_word(bits)}({code})", bits if bits is not None and bits <= MAX_BITS else None)
