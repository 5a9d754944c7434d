"""The keys of an entry under `faults`."""

import re
from enum import StrEnum
from typing import Annotated, Generic

from pydantic import Field

from mrc_rtl.layouts.wire import PSN_BITS, WRITES, Opcode
from mrclab.scenario import forms, units
from mrclab.scenario.fields import Open, Section, choice, derived, integer, read_by, time
from mrclab.scenario.invalid import Invalid, nearest, quoted
from mrclab.scenario.schema.common import Flag, Name, Names, Probability, Rate, Time


class FaultKind(StrEnum):
    DOWN = "down"
    LOSS = "loss"
    CORRUPT = "corrupt"
    DUPLICATE = "duplicate"
    SLOW = "slow"
    DELAY = "delay"
    DROP = "drop"
    TRIM = "trim"
    MARK = "mark"


_CNP = 0x81


def _with_rc(*opcodes: Opcode) -> tuple[int, ...]:
    """RoCEv2 RC has the writes and the ACK too, without MRC's three high bits."""
    return (*opcodes, *(each & 0x1F for each in opcodes if each in (*WRITES, Opcode.ACK)))


OPCODES: dict[str, tuple[int, ...]] = {
    "data": _with_rc(*WRITES),
    "control": (*_with_rc(*(each for each in Opcode if each not in WRITES)), _CNP),
    "cnp": (_CNP,),
    "endpoint": (Opcode.ENDPOINT_REQUEST, Opcode.ENDPOINT_RESPONSE),
    "any": tuple(range(256)),
    **{each.name.lower(): _with_rc(each) for each in Opcode},
}
"""What each name stands for."""
PSNS = 1 << PSN_BITS
_MOST_ITEMS = 1000


def _items(value: object) -> list[object]:
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not 0 < len(items) <= _MOST_ITEMS:
        raise Invalid(f"the list must have 1 to {_MOST_ITEMS:,} items")
    return items


def _one_or_list(items: list[object]) -> object:
    return items if items[1:] else items[0]


def _parse_opcode(value: object) -> str | int:
    name = re.sub(r"[ -]", "_", str(value).strip().lower())
    if name in OPCODES:
        return name
    if not name[:1].isdigit():
        raise Invalid(f"{quoted(value)} is not an opcode; {nearest(name, OPCODES)}")
    if not 0 <= (number := units.parse_integer(value)) <= 0xFF:
        raise Invalid(f"an opcode is from 0 to 0xFF, not {quoted(value)}")
    return number


def _ranges(low: int, high: int) -> object:
    """An annotation for a number, a range such as `3-5` or `3..5`, or a list of those."""

    def parse(value: object) -> range:
        ends = (
            re.fullmatch(r"\s*(-?\w+)\s*(?:\.\.|-)\s*(-?\w+)\s*", value) if isinstance(value, str) else None
        )
        first, last = map(units.parse_integer, ends.groups() if ends else (value, value))
        if min(first, last) < low or max(first, last) > high:
            raise Invalid(f"must be from {low} to {high}, not {quoted(value)}")
        if last < first:
            raise Invalid(f"the range {quoted(value)} ends before it starts")
        return range(first, last + 1)

    return read_by(
        lambda value: tuple(map(parse, _items(value))),
        lambda ranges: _one_or_list([format_range(each) if len(each) > 1 else each.start for each in ranges]),
        forms.one_or_list(forms.WORD),
    )


def format_range(numbers: range) -> str:
    return f"{numbers.start}..{numbers[-1]}" if len(numbers) > 1 else str(numbers.start)


_OPCODE_LIST = read_by(
    lambda value: tuple(map(_parse_opcode, _items(value))),
    lambda names: _one_or_list(list(names)),
    forms.one_or_list(forms.WORD),
)


def _parse_plane(value: object) -> int:
    return units.parse_integer(value.lower().removeprefix("p") if isinstance(value, str) else value)


Plane = Annotated[int, read_by(_parse_plane, form=forms.WORD)]


class FaultEntry(Section, Generic[Open]):
    """One fault. Its target is a `link`, `host`, `switch` or `plane`. The keys from `opcode` on make it a
    directed fault, which hits only packets that match all of them, and needs no target. `down` and `slow`
    cannot be directed.
    """

    id: Name[Open] = derived()
    """Its name in the results. Default: the kind, with the entry's position if it is not the only one."""
    kind: Annotated[FaultKind, choice(FaultKind)]
    """What happens. `down`: the link carries nothing, and only its two ends can see that. `loss`, `corrupt`,
    `duplicate`: frames are lost, damaged or doubled. `slow`: the link runs at `rate`. `delay`: frames take
    `delay` longer. `drop`: a `loss` that is always directed. `trim`: data packets are cut to their headers as
    by a switch, or on a link to a host as by the last hop. `mark`: ECN-capable packets are marked CE.
    """
    link: Names | None = None
    """The link's two ends, such as `[p0.leaf0, p0.spine1]`. That means all parallel cables between them,
    unless a third item gives one cable's number, from 0.
    """
    host: Name | None = None
    """All the links of this host."""
    switch: Name | None = None
    """All the links of this switch."""
    plane: Plane | None = None
    """All the links of this plane."""
    one_way: Flag | None = None
    """A `link` is hit only from its first end to its second. Default: false."""
    at_ps: Time = Field(0, alias="at")
    """When the fault begins."""
    until_ps: Time | None = Field(None, alias="until")
    """When it ends. Default: never."""
    every_ps: Annotated[int, time(100 * units.NS)] | None = Field(None, alias="every")
    """The fault repeats at this interval. It needs `until`, and must be longer than the time from `at` to
    `until`.
    """
    probability: Probability | None = None
    """The chance that a frame is hit. Default: 100%, but an undirected `loss`, `corrupt` or `duplicate` must
    give it.
    """
    rate_bps: Rate | None = Field(None, alias="rate")
    """The rate of a `slow` link."""
    delay_ps: Annotated[int, time(1)] | None = Field(None, alias="delay")
    """The time that a `delay` adds."""
    opcode: Annotated[tuple[str | int, ...], _OPCODE_LIST] | None = None
    """Matches one or a list of: the classes `data`, `control`, `endpoint` and `any`; `sack`, `nack`, `ack`,
    `probe`, `cnp`, `endpoint_request`, `endpoint_response`, `write_first`, `write_middle`, `write_last`,
    `write_only`, `write_last_immediate` and `write_only_immediate`; or numbers. Default: `data`.
    """
    flow: Name | None = None
    """Matches the packets of the flow with this id, in both directions. Flows on one QP share their feedback.
    Default: all.
    """
    qp: Annotated[int, integer(0, PSNS - 1)] | None = None
    """Matches the BTH's destination QP, in place of `flow`. Each host numbers its own QPs. Default: all."""
    psn: Annotated[tuple[range, ...], _ranges(-PSNS, PSNS - 1)] | None = None
    """Matches the BTH's PSN, which in a SACK or an ACK is the cumulative one: a number, a range (`3..5` or
    `3-5`) or a list of those. With `flow`, 0 is its first packet and -1 its last. Default: all.
    """
    resend: Flag | None = None
    """Matches only packets with `rtx` if true, and only those without it if false. Default: both."""
    nth: Annotated[tuple[range, ...], _ranges(1, 10**15)] | None = None
    """Hits only these of the matching packets, written as for `psn`. They are counted from 1, starting at
    `at`, and with `every` anew in each period. Default: all.
    """
