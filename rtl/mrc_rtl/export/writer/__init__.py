"""Writes an Amaranth design as SystemVerilog that follows its source, with a module for each submodule.

It reads statements and not Amaranth's netlist, which has lost the signals' names and the order of the source.

    reader.py         the hierarchy, with its RAMs and instances, as the `Unit`s of model.py
    signals.py        a variable for each field of a signal
    lowering.py       values and statements, with every width spelled out as in expressions.py
    source_names.py   what the Python source calls an expression
    combinational.py  which variables get an `assign`, and which share an `always_comb`
    ports.py          the ports that carry each variable to its readers
    module.py         a module's text, with its expressions from printer.py and its names from names.py
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ...amaranth_private import refuse_loops
from .. import Source
from .combinational import arrange
from .module import module_text
from .names import Names
from .ports import route
from .reader import read

_RECURSION_LIMIT = 20_000
"""A few calls for each level of logic."""


@contextmanager
def deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def write(component: Any, name: str, taken: Iterable[str]) -> list[Source]:
    with deep_recursion():
        design = read(component)
        if arrange(design):
            refuse_loops(design.fragment)
        route(design)
        units = [unit for unit in design.units.values() if not unit.path or not unit.is_empty]
        names = Names([name, *taken, *(each.module for unit in units for each in unit.instances)])
        for unit in units:
            unit.name = names.new("_".join([name.removesuffix("_nic"), *unit.path])) if unit.path else name
        # A parent needs the names that its children have given their ports.
        texts = {unit.path: module_text(unit, design) for unit in reversed(units)}
        return [Source(".".join(unit.path), unit.name, texts[unit.path]) for unit in units]
