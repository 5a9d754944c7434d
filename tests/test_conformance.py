"""The tests that docs/conformance.md names exist, and each requirement has one or is marked."""

import ast
import re
from functools import cache
from pathlib import Path

TESTS = Path(__file__).parent
PAGE = (TESTS.parent / "docs/conformance.md").read_text()


@cache
def defined_in(where):
    """The test functions of a file, or the cases of a subject of the benches."""
    path = TESTS / (where if where.endswith(".py") else f"rtl/benches/test_{where}.py")
    body = ast.parse(path.read_text()).body if path.is_file() else []
    return {
        node.name
        for node in body
        if (isinstance(node, ast.FunctionDef) and node.name.startswith("test_"))
        or (isinstance(node, ast.AsyncFunctionDef) and node.decorator_list)
    }


def test_every_test_that_the_page_names_exists():
    named = re.findall(r"`([\w/.]+)::(\w+)`", PAGE)
    assert len(named) == PAGE.count("::") > 0
    assert [f"{where}::{name}" for where, name in named if name not in defined_in(where)] == []


def test_every_requirement_names_a_test_or_is_marked():
    tables = re.findall(r"\| Held by \|\n\|[-|]+\n((?:\|.*\n)+)", PAGE)
    evidence = [row.split("|")[-2] for table in tables for row in table.splitlines()]
    assert evidence
    assert [cell for cell in evidence if not re.search(r"::|every case|\*\*", cell)] == []
