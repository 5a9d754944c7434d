"""How an expression and a branch are spelled, in Verilog and in C++."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from .graph import Node
from .linear import table_name
from .odds import WORD


class Dialect(Protocol):
    begin: str
    end: str

    def declaration(self, name: str, width: int) -> str: ...

    def expression(self, node: Node, args: Sequence[str]) -> str: ...


class Verilog:
    begin, end = "begin", "end"

    def declaration(self, name: str, width: int) -> str:
        return f"logic [{width - 1}:0] {name};"

    def expression(self, node: Node, args: Sequence[str]) -> str:
        """Operands are as wide as their operator, so Verilog's rules of context change no width."""
        match node.op:
            case "const":
                return f"{node.width}'h{node.detail:x}"
            case "name":
                return str(node.detail)
            case "read":
                return f"{node.detail}[{args[0]}]"
            case "lookup":
                return f"{table_name(node)}[{args[0]}]"
            case "slice":
                return f"{args[0]}[{node.detail + node.width - 1}:{node.detail}]"
            case "cat":
                return "{" + ", ".join(reversed(args)) + "}"
            case "repeat":
                return f"{{{node.width}{{{args[0]}}}}}"
            case "mux":
                return "({} ? {} : {})".format(*args)
            case "all":
                return f"({' & '.join(args)})"
            case "~":
                return f"(~{args[0]})"
            case "parity":
                return f"(^{args[0]})"
            case "signed<":
                return "($signed({}) < $signed({}))".format(*args)
            case ">>>":
                return "{{$signed({}) >>> {}}}".format(*args)
        return f"({args[0]} {node.op} {args[1]})"


class Cpp:
    """A value is a `u64` or a `Wide` of words.h."""

    begin, end = "{", "}"

    def __init__(self, places: Mapping[str, str], depths: Mapping[str, int]) -> None:
        """`places` are those of the signals that are not known by their own names."""
        self._places, self._depths = places, depths

    def declaration(self, name: str, width: int) -> str:
        return f"{stored(width)} {name};"

    def expression(self, node: Node, args: Sequence[str]) -> str:
        width, is_wide = node.width, node.width > WORD
        args = [
            f"u64({text})" if each.width <= WORD and text[0] == "_" else text
            for each, text in zip(node.args, args, strict=True)
        ]
        cut = "" if width >= WORD else f" & {constant(-1, width)}"
        match node.op:
            case "const":
                return constant(node.detail, width)
            case "name":
                return _loaded(self._places.get(node.detail, node.detail), width)
            case "read":
                row = _loaded(f"row_at({node.detail} + {args[0]})", width)
                if (depth := self._depths[node.detail]) >= 1 << node.args[0].width:
                    return row
                return f"({args[0]} < {depth} ? {row} : {constant(0, width)})"
            case "lookup":
                return f"u64({table_name(node)}[{args[0]}])"
            case "carryless":
                return f"carryless({args[0]}, {constant(node.detail, WORD)})"
            case "slice" if node.args[0].width > WORD:
                return f"slice<{node.detail}, {width}>({args[0]})"
            case "slice":
                return f"({args[0]} >> {node.detail}{cut})"
            case "cat":
                return _joined(node, args)
            case "repeat":
                return f"repeat<{width}>({args[0]})" if is_wide else f"(-{args[0]}{cut})"
            case "mux":
                return "({} ? {} : {})".format(*args)
            case "all":
                return f"({' & '.join(args)})"
            case "~":
                return f"(~{args[0]})" if is_wide else f"({args[0]} ^ {constant(-1, width)})"
            case "parity":
                return f"parity({args[0]})"
            case "==" | "<":
                return f"u64({args[0]} {node.op} {args[1]})"
            case "signed<":
                sign = constant(1 << node.args[0].width - 1, node.args[0].width)
                return f"u64(({args[0]} ^ {sign}) < ({args[1]} ^ {sign}))"
            case "<<" | ">>" | ">>>":
                return _shifted(node, args[0], args[1], cut)
        return f"(({args[0]} {node.op} {args[1]}){cut * (node.op in '+-*')})"


def stored(width: int) -> str:
    return f"Wide<{width}>" if width > WORD else f"u{stored_bits(width)}"


def stored_bits(width: int) -> int:
    return max(8, 1 << (width - 1).bit_length())


def constant(value: int, width: int) -> str:
    value &= (1 << width) - 1
    if width <= WORD:
        return f"{value:#x}ul"
    words = (f"{value >> low & (1 << WORD) - 1:#x}" for low in range(0, value.bit_length(), WORD))
    return f"(Wide<{width}>{{{{{', '.join(words)}}}}})"


def _loaded(place: str, width: int) -> str:
    return place if width > WORD else f"u64({place})"


def _shifted(node: Node, value: str, amount: str, cut: str) -> str:
    amount, width = f"saturated({amount})" if node.args[1].width > WORD else amount, node.width
    if node.op == "<<":
        return f"(left({value}, {amount}){cut})"
    if node.op == ">>":
        return f"right({value}, {amount})"
    sign, all_set = constant(1 << width - 1, width), constant(-1, width)
    return f"({value} < {sign} ? right({value}, {amount}) : right({value} ^ {all_set}, {amount}) ^ {all_set})"


def _joined(node: Node, args: Sequence[str]) -> str:
    parts = list(_parts(node, args))
    if node.width <= WORD:
        return f"({' | '.join(f'{text} << {low}' for low, _, text in parts) or '0ul'})"
    own = f"cat{node.number}"
    puts = "".join(f" put<{low}, {width}>({own}, {text});" for low, width, text in parts)
    return f"({{ Wide<{node.width}> {own}{{}};{puts} {own}; }})"


def _parts(node: Node, args: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """The position, width and text of each that is not 0."""
    low = 0
    for part, text in zip(node.args, args, strict=True):
        if not part.equals(0):
            yield low, part.width, text
        low += part.width
