"""Headers whose place in a frame depends on the frame's form.

Forms often differ by whole beats. Then they share their wiring, and differ only in when it is used.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from amaranth import Cat, Module, Signal, Value


def extract(m: Module, target: Value, beat: Value, index: Value, form: Value, at: Mapping[Any, int]) -> None:
    """Copy to `target` what beat number `index` holds of it, if it starts at byte `at[form]` of the frame."""
    width = len(beat)
    if len(target) > 2 * width:
        # Turning the beat once costs less than a choice of lanes before each of the target's bits.
        turned = Signal(width)
        m.d.comb += turned.eq(beat.rotate_right(8 * min(at.values())))  # a default of zero would cost a gate
        with m.Switch(form):
            for each, offset in at.items():
                with m.Case(each):
                    m.d.comb += turned.eq(beat.rotate_right(8 * offset))
        beat = turned.replicate(-(-len(target) // width))
    cases = defaultdict(list)
    for each, offset in at.items():
        for number in range(8 * offset // width, -(-(8 * offset + len(target)) // width)):
            cases[number * width - 8 * offset].append(number << len(form) | each)
    with m.Switch(Cat(form, index)):
        for start, patterns in cases.items():
            place = slice(max(start, 0), start + width)
            with m.Case(*patterns):
                m.d.sync += target[place].eq(beat[place] if len(beat) > width else beat[max(-start, 0) :])


def assemble(
    m: Module, width: int, index: Value, form: Value, forms: Mapping[int, Sequence[Value]]
) -> Signal:
    """Beat number `index` of the headers `forms[form]`, one after another; then zeros."""
    cases = defaultdict(list)
    contents = {}
    for each, headers in forms.items():
        for number in range(-(-len(Cat(headers)) // width)):
            start, pieces = number * width, []
            for header in headers:
                if -width < start < len(header):
                    pieces.append((header, max(start, 0), min(start + width, len(header))))
                start -= len(header)
            key = tuple((id(header), low, high) for header, low, high in pieces)
            contents[key] = Cat(header[low:high] for header, low, high in pieces)
            cases[key].append(number << len(form) | each)
    beat = Signal(width)
    with m.Switch(Cat(form, index)):
        for key, patterns in cases.items():
            with m.Case(*patterns):
                m.d.comb += beat.eq(contents[key])
    return beat
