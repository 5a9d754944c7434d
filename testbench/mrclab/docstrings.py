"""The docstrings of a class's fields. Python discards them, so they are read from the source on demand."""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise


def field_docs(owner: type) -> dict[str, str]:
    """Each as one line, by the field's name."""
    docs = {}
    for statement, following in pairwise(_classes(owner.__module__).get(owner.__name__, [])):
        match statement, following:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                docs[name] = " ".join(text.split())
    return docs


@cache
def _classes(module: str) -> dict[str, list[ast.stmt]]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node.body for node in tree.body if isinstance(node, ast.ClassDef)}
