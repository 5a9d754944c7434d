"""Writes an Amaranth design as Verilog in which logic is evaluated only when its result is used.

Verilator evaluates every assignment in every cycle, and in any one cycle most of a NIC is waiting. This is
the same netlist with each expression moved under the conditions that read it, so every register and output
has the same value in every cycle. It knows nothing about the NIC.

    netlist.py    Amaranth's cells as a `Circuit` of word-wide expressions, simplified in a `Graph`
    placement.py  under which conditions each expression is evaluated
    procedure.py  those as nested `if` statements
    module.py     the Verilog module
"""

import hashlib
import sys
from collections.abc import Callable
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

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        return module.verilog(netlist.read(design()), name)
    except netlist.UnsupportedError as construct:
        return f"{_PLAIN}{construct}\n{export.convert(design(), name)}"
    finally:
        sys.setrecursionlimit(limit)


def obstacle(verilog: Path) -> str | None:
    """The construct for which `convert` wrote that file in the plain form, if it did."""
    with verilog.open() as file:
        first = file.readline()
    return first.removeprefix(_PLAIN).strip() if first.startswith(_PLAIN) else None


@cache
def source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sources)).hexdigest()
