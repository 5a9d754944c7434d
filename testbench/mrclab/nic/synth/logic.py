"""Boolean functions of a few nets, as ordered decision diagrams. Equal functions compare equal."""

from collections.abc import Sequence
from typing import NamedTuple

Bit = int | str
"""A net's number, or a constant as Yosys writes it."""


class Decision(NamedTuple):
    net: int
    low: "Function"
    high: "Function"


Function = bool | Decision


def of_bit(bit: Bit) -> Function:
    return Decision(bit, False, True) if isinstance(bit, int) else bit == "1"


def choose(condition: Function, high: Function, low: Function) -> Function:
    if isinstance(condition, bool):
        return high if condition else low
    if high == low:
        return low
    operands = condition, high, low
    net = min(each.net for each in operands if isinstance(each, Decision))
    low, high = (choose(*(given(each, net, value) for each in operands)) for value in (False, True))
    return _decision(net, low, high)


def xor(a: Function, b: Function) -> Function:
    return choose(a, choose(b, False, True), b)


def given(function: Function, net: int, value: bool) -> Function:
    """What is left of it when `net` has that value."""
    if isinstance(function, bool) or function.net > net:
        return function
    if function.net == net:
        return function.high if value else function.low
    return _decision(function.net, given(function.low, net, value), given(function.high, net, value))


def substitute(function: Function, net: int, driver: Function) -> Function:
    return choose(driver, given(function, net, True), given(function, net, False))


def support(*functions: Function) -> set[int]:
    """The nets on which they depend."""
    nets: set[int] = set()
    for each in functions:
        if isinstance(each, Decision):
            nets |= {each.net, *support(each.low, each.high)}
    return nets


def of_table(table: str, pins: Sequence[Bit]) -> Function:
    """`table` is a LUT's INIT: its first digit is the output when all pins are high."""
    if not pins:
        return table == "1"
    half = len(table) // 2
    return choose(of_bit(pins[-1]), of_table(table[:half], pins[:-1]), of_table(table[half:], pins[:-1]))


def table_of(function: Function, pins: Sequence[Bit]) -> str:
    """The inverse, for pins that include its support."""
    if not pins:
        assert isinstance(function, bool)
        return "01"[function]
    *others, last = pins
    if isinstance(last, str):
        return 2 * table_of(function, others)
    return table_of(given(function, last, True), others) + table_of(given(function, last, False), others)


def _decision(net: int, low: Function, high: Function) -> Function:
    return low if low == high else Decision(net, low, high)
