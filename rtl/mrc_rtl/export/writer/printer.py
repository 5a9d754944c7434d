"""The text of one module's expressions."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from ..words import Node
from .expressions import COMPARISONS, SIGNED, Expressions, below
from .model import Variable
from .names import Names, number

_REPEATABLE_OPERANDS = 3
"""An expression with no more is written out wherever it is used."""
_WIRING = ("const", "name", "slice", "repeat", "~")
_LOGICAL = {"&": "&&", "|": "||"}
_NOUNS = {
    **{"+": "sum", "-": "difference", "*": "product", "/": "quotient", "%": "remainder"},
    **{"&": "masked", "|": "merged", "^": "flipped", "~": "inverted"},
    **{"<<": "shifted", ">>": "shifted", ">>>": "shifted", "mux": "choice", "cat": "joined"},
}


def bits(name: str, whole: int, low: int, width: int) -> str:
    return name if width == whole else f"{name}[{low}]" if width == 1 else f"{name}[{low + width - 1}:{low}]"


class Printer:
    """An expression is written inline, unless the source names it, it is long and used again, or only some
    of its bits are selected. It then gets a wire, or goes by a variable that is `assigned` just that.
    """

    def __init__(
        self,
        words: Expressions,
        names: Names,
        variables: Mapping[Variable, str],
        roots: list[Node],
        assigned: Mapping[Node, Variable],
    ) -> None:
        self.wires: dict[Node, str] = {}
        self.labels: dict[tuple[str, int, int], str] = {}
        """The constants that have been used, by their names in the source, their values and their widths."""
        self._names, self._variables = names, variables
        self._known: dict[Node, str] = {}

        nodes = below(roots)
        uses = Counter([*roots, *(operand for node in nodes for operand in node.args)])
        # A cast could take the low bits, but Yosys lets its operand's width leak into what is around it.
        selected = {node.args[0] for node in nodes if node.op == "slice"}
        sizes: dict[Node, int] = {}
        for node in nodes:
            sizes[node] = sum(sizes[operand] for operand in node.args) or 1
            named = node in words.names and node.op not in _WIRING
            repeated = uses[node] > 1 and sizes[node] > _REPEATABLE_OPERANDS
            if node.args and (named or repeated or node in selected):
                sizes[node] = 1
                if node in assigned:
                    self._known[node] = variables[assigned[node]]
                else:
                    self._known[node] = self.wires[node] = names.new(
                        words.names.get(node) or self._noun(node)
                    )

    def text(self, node: Node, like: Variable | None = None) -> str:
        """A constant gets the name that it has as a value of `like`."""
        return self._known.get(node) or self.definition(node, like)

    def assigned(self, variable: Variable, node: Node) -> str:
        own = self._known.get(node) == self._variables[variable]
        return self.definition(node, variable) if own else self.text(node, variable)

    def constant(self, value: int, width: int, like: Variable | None) -> str:
        if like is None or like.width != width or value not in like.labels:
            return number(value, width)
        # A state belongs to its machine's type, so two machines in one module cannot share its name.
        machine = self._variables[like].removesuffix("_state").removeprefix("fsm") if like.is_state else ""
        key = f"{machine} {like.labels[value]}", value, width
        if key not in self.labels:
            self.labels[key] = self._names.new(key[0].upper())
        return self.labels[key]

    def definition(self, node: Node, like: Variable | None = None) -> str:
        match node.op, node.args:
            case "const", _:
                return self.constant(node.detail, node.width, like)
            case "name", _:
                return self._variables[node.detail]
            case "read", [address]:
                return f"{self._variables[node.detail]}[{self.text(address)}]"
            case "slice", [whole]:
                return bits(self.text(whole), whole.width, node.detail, node.width)
            case "cat", [value, _] if self._is_cast(node):
                return f"{node.width}'({self.text(value)})"
            case "cat", parts:
                return "{" + ", ".join(map(self.text, reversed(parts))) + "}"
            case "repeat", [bit]:
                return f"{{{node.width}{{{self.text(bit)}}}}}"
            case "~", _ if opposite := self._opposite(node):
                return self._binary(opposite)
            case "~", [value]:
                return self._unary("!" if node.width == 1 else "~", value)
            case "reduce", [value]:
                return self._unary(node.detail, value)
            case "mux", [condition, then, otherwise]:
                last = self.text(otherwise, like) if otherwise.op == "mux" else self._operand(otherwise, like)
                return f"{self._operand(condition)} ? {self._operand(then, like)} : {last}"
            case "-", [zero, value] if zero.equals(0):
                return self._unary("-", value)
        return self._binary(node)

    def _binary(self, node: Node) -> str:
        op, (a, b) = node.op, node.args
        if node.detail == SIGNED:
            right = self._operand(b) if op == ">>>" else f"signed'({self.text(b)})"
            text = f"signed'({self.text(a)}) {op} {right}"
            # One unsigned operand beside it would make it unsigned too, were it not for the braces.
            return text if op in COMPARISONS else f"{{{text}}}"
        if op in COMPARISONS:
            like = next((each.detail for each in (a, b) if each.op == "name"), None)
            return f"{self._operand(a, like)} {op} {self._operand(b, like)}"
        if node.width == 1 and op in _LOGICAL:
            texts = (self.text(n) if n.op in (op, "~", *COMPARISONS) else self._operand(n) for n in (a, b))
            return f" {_LOGICAL[op]} ".join(texts)
        chained = (a.op == op and op in "&|^") or {a.op, op} <= {"+", "-"}
        return f"{self.text(a) if chained else self._operand(a)} {op} {self._operand(b)}"

    def _opposite(self, inversion: Node) -> Node | None:
        """`a != b` in place of `!(a == b)`."""
        [test] = inversion.args
        if test.op not in ("==", "!=") or self._is_name(test):
            return None
        return replace(test, op="!=" if test.op == "==" else "==")

    def _is_name(self, node: Node) -> bool:
        return node.op == "name" or node in self._known

    def _is_cast(self, node: Node) -> bool:
        """Only a name is widened so. A cast would widen an operator too, which would then keep its carry."""
        if node.op != "cat" or len(node.args) != 2 or not node.args[1].equals(0):
            return False
        return self._is_name(node.args[0]) or node.args[0].op == "slice"

    def _unary(self, op: str, node: Node) -> str:
        """Yosys would apply it to the width of a cast."""
        bare = self._is_name(node) or not self._is_cast(node)
        return op + self._primary(node) if bare else f"{op}({self.text(node)})"

    def _operand(self, node: Node, like: Variable | None = None) -> str:
        return self.text(node) if node.op == "~" and not self._opposite(node) else self._primary(node, like)

    def _primary(self, node: Node, like: Variable | None = None) -> str:
        closed = self._is_name(node) or node.op in ("const", "read", "slice", "cat", "repeat")
        return self.text(node, like) if closed else f"({self.text(node, like)})"

    def _noun(self, node: Node) -> str:
        """After its first operand that has a name, and what is done to that."""
        waiting = list(node.args[1:] + node.args[:1] if node.op == "mux" else node.args)[::-1]
        while waiting and not self._is_name(waiting[-1]):
            waiting += reversed(waiting.pop().args)
        stem = self.text(waiting[-1]) if waiting else "constant"
        noun = "test" if node.width == 1 else _NOUNS.get(node.op, "bits")
        for each in ("test", "bits", *_NOUNS.values()):
            stem = stem.partition(f"_{each}_")[0].removesuffix(f"_{each}")
        return f"{stem}_{noun}"
