"""Writes an Amaranth design so that logic is evaluated only when its result is used.

Verilator evaluates every assignment in every cycle, and in any one cycle most of a NIC is waiting. This is
the same netlist with each expression moved under the conditions that read it, so every register and output
has the same value in every cycle. It knows nothing about the NIC.

    netlist.py    Amaranth's cells as a `Circuit` of word-wide expressions, simplified in a `Graph`
    placement.py  under which conditions each expression is evaluated
    procedure.py  those as nested `if` statements, in one of the `dialects`
    cpp.py        a C++ class, which also passes over the blocks without `activity`
    wakes.py      what ends a block's sleep there
    module.py     a Verilog module, for a design that holds instances of other Verilog
"""

import hashlib
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

_PLAIN = "// Not in the lazy form, because of "
_RECURSION_LIMIT = 20_000
"""A few calls for each level of logic."""


def convert(design: Callable[[], Any], name: str) -> str:
    """With the ports of `export.convert`, whose plain form a design gets if it has more than is covered here.

    `design` makes the component.
    """
    # Imported here, because a run whose build is cached needs none of it.
    from mrc_rtl import export

    from . import module, netlist

    try:
        with _deep():
            return module.verilog(netlist.read(design()), name)
    except netlist.UnsupportedError as construct:
        return f"{_PLAIN}{construct}\n{export.convert(design(), name)}"


def compile_to_cpp(design: Callable[[], Any], directory: Path, parts: int) -> list[Path]:
    """Writes core.h, and returns the sources. There are none if the design needs `convert` and Verilator."""
    from . import cpp, netlist

    with _deep():
        try:
            circuit = netlist.read(design(), for_cpp=True)
        except netlist.UnsupportedError:
            return []
        files = {} if circuit.instances else cpp.sources(circuit, parts)
    for name, text in files.items():
        (directory / name).write_text(text)
    shutil.copy(Path(__file__).with_name("words.h"), directory)
    return [directory / name for name in files if name != cpp.HEADER]


@contextmanager
def _deep() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def obstacle(verilog: Path) -> str | None:
    """The construct for which `convert` wrote that file in the plain form, if it did."""
    with verilog.open() as file:
        first = file.readline()
    return first.removeprefix(_PLAIN).strip() if first.startswith(_PLAIN) else None


@cache
def source_digest() -> str:
    sources = sorted(path for path in Path(__file__).parent.iterdir() if path.suffix in (".py", ".h"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sources)).hexdigest()
