"""Combinational idioms."""

from collections.abc import Mapping
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value


def index_bits(count: int) -> int:
    """Bits in an index of `count` things; at least one."""
    return max(1, (count - 1).bit_length())


def derived(m: Module, name: str, value: Value) -> Signal:
    """A named value."""
    signal = Signal(value.shape(), name=name)
    m.d.comb += signal.eq(value)
    return signal


def latched(m: Module, name: str, value: Value) -> Signal:
    """A pipeline register. It takes `value` in the state, or under the condition, in which it is made."""
    signal = Signal(value.shape(), name=name, reset_less=True)
    m.d.sync += signal.eq(value)
    return signal


def assign(target: Any, /, **fields: Any) -> list[Any]:
    """Statements that set the named fields of a structure."""
    return [target[name].eq(value) for name, value in fields.items()]


def forward(target: Any, source: Any) -> list[Any]:
    """Statements that set every field which `source` has too."""
    return copy(target, source, *(name for name in target.shape().members if name in source.shape().members))


def copy(target: Any, source: Any, *names: str) -> list[Any]:
    """Statements that set the named fields from those of the same name in `source`."""
    return [target[name].eq(source[name]) for name in names]


def ones_below(count: Value, width: int, unit: int = 1) -> Value:
    """A mask of the lowest `count` groups of `unit` bits, of which there are `width`; or of all of them."""
    digits = (width - 1).bit_length()
    low = Cat(count, Const(0, digits))[:digits]
    # To shift right keeps the value narrow, and to shift by the complement needs no adder.
    all_but_one = Const((1 << unit * ((1 << digits) - 1)) - 1)
    some = Cat(all_but_one >> Cat(Const(0, (unit - 1).bit_length()), ~low), Const(0, unit))[: unit * width]
    return Mux(count[digits:].any(), (1 << unit * width) - 1, some) if len(count) > digits else some


def bytes_below(count: Value, lanes: int) -> Value:
    return ones_below(count, lanes, 8)


def lowest_one(bits: Value) -> Value:
    """Only the lowest set bit."""
    return bits & (-bits)[: len(bits)]


def position(one_hot: Value) -> Value:
    """The index of the one set bit; 0 if there is none."""
    lanes = range(len(one_hot))
    return Cat(
        (one_hot & sum(1 << lane for lane in lanes if lane >> digit & 1)).any()
        for digit in range(index_bits(len(one_hot)))
    )


def count_ones(bits: Value) -> Value:
    if len(bits) == 1:
        return bits
    half = len(bits) // 2
    return count_ones(bits[:half]) + count_ones(bits[half:])


def first_one(bits: Value) -> Value:
    """The index of the lowest set bit, by a tree and not a carry chain; any index if there is none."""
    if len(bits) <= 2:
        return ~bits[0]
    half = 1 << index_bits(len(bits)) - 1
    low = bits[:half].any()
    return Cat(Mux(low, first_one(bits[:half]), first_one(Cat(bits[half:], Const(0, half))[:half])), ~low)


def next_one(bits: Value, start: Value) -> Value:
    """The index of the first set bit at or after `start`, going round; 0 if there is none."""
    later = bits & ~ones_below(start, len(bits))
    return Mux(bits.any(), first_one(Mux(later.any(), later, bits)), 0)


def xor_map(columns: list[int], bits: Value, width: int) -> Value:
    """A linear map over GF(2): the XOR of `columns[i]` for each set bit i."""
    # Synthesis sees the same XOR trees however they are grouped; a simulator is fastest with machine words.
    chunks = [(start, bits[start : start + 64]) for start in range(0, len(bits), 64)]
    outputs = []
    for row in range(width):
        taps = sum((column >> row & 1) << index for index, column in enumerate(columns))
        terms = [chunk & (taps >> start & (1 << len(chunk)) - 1) for start, chunk in chunks]
        folded = terms[0]
        for term in terms[1:]:
            folded = folded ^ term
        outputs.append(folded.xor())
    return Cat(outputs)


def look_up(key: Value, table: Mapping[Any, int]) -> Value:
    """The constant that goes with `key`; 0 if there is none."""
    bits = max(table.values()).bit_length()
    return Cat(key.matches(*(each for each in table if table[each] >> bit & 1)) for bit in range(bits))


def saturate(value: Value, bits: int) -> Value:
    """An unsigned value in fewer bits: all ones if it does not fit."""
    return value[:bits] | value[bits:].any().replicate(bits)


def minus(a: Value, b: Value) -> Value:
    """a - b, but not below 0."""
    difference = a - b
    return Mux(difference[-1], 0, difference[: len(a)])


def smaller(a: Value, b: Value | int) -> Value:
    return Mux(a < b, a, b)
