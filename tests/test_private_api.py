"""What the product may not lean on."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for package in ("p4", "rtl", "hostsw", "testbench")
    for path in (ROOT / package).rglob("*.py")
}


def reaches_into_amaranth(text):
    """By a module's name, or by a private attribute of anything but `self` where Amaranth is imported."""
    if re.search(r"\bamaranth(\.\w+)*\._[a-z]|\bModuleEmitter\b", text):
        return True
    if not re.search(r"(from|import) amaranth\b", text):
        return False
    names = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("amaranth"):
            names += [each.name for each in node.names]
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") not in ("self", "cls"):
            names.append(node.attr)
    return any(re.match("_[A-Za-z]", name) and name != "_asdict" for name in names)


def test_one_module_uses_amaranths_private_api():
    users = {name for name, text in SOURCES.items() if "amaranth" in text and reaches_into_amaranth(text)}
    assert users == {"rtl/mrc_rtl/amaranth_private.py"}


def test_nothing_is_mocked():
    assert [name for name, text in SOURCES.items() if "unittest" in text] == []
