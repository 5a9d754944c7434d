"""What a module of layouts says about its definitions, so that generated files need no words of their own."""

import ast
import inspect
import io
import tokenize
from collections.abc import Iterator
from itertools import pairwise
from types import ModuleType


class Remarks:
    """The docstring of each top-level name, and the comments beside and above each member or field."""

    def __init__(self, module: ModuleType) -> None:
        source = inspect.getsource(module)
        self._beside: dict[int, str] = {}
        self._alone: dict[int, str] = {}
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.type == tokenize.COMMENT:
                comments = self._alone if token.line.lstrip().startswith("#") else self._beside
                comments[token.start[0]] = token.string.lstrip("# ")

        self.names: dict[str, str] = {}
        """Each name that the module itself defines, in order."""
        self.members: dict[tuple[str, str], str] = {}
        statements = ast.parse(source).body
        for statement, following in pairwise([*statements, ast.Pass()]):
            match statement:
                case ast.ClassDef(name=name):
                    docstring = ast.get_docstring(statement) or ""
                case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                    docstring = _text(following)
                case _:
                    continue
            self.names[name] = " ".join(docstring.split())
            for member, first, last in _members(statement):
                self.members[name, member] = self._comment(first, last)

    def _comment(self, first: int, last: int) -> str:
        lines = [self._beside[line] for line in range(first, last + 1) if line in self._beside]
        while (first := first - 1) in self._alone:
            lines.insert(0, self._alone[first])
        return " ".join(lines)


def _text(statement: ast.stmt) -> str:
    match statement:
        case ast.Expr(value=ast.Constant(value=str(text))):
            return text
    return ""


def _members(statement: ast.stmt) -> Iterator[tuple[str, int, int]]:
    """Of an enumeration or a structure, with their first and last lines."""
    for node in ast.walk(statement):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]) if node is not statement:
                yield name, node.lineno, node.end_lineno or node.lineno
            case ast.Dict(keys=keys, values=values):
                for key, value in zip(keys, values, strict=True):
                    if isinstance(key, ast.Constant) and isinstance(key.value, str):
                        yield key.value, key.lineno, value.end_lineno or key.lineno
