"""As much of protobuf's encoding as Chakra takes.

The release of protobuf that P4Runtime needs is pure Python, and would decode every field of every node.
"""

from collections.abc import Iterator
from pathlib import Path

from mrclab.scenario.traces.files import blocks

_LONGEST_MESSAGE = 64 << 20
_VARINT, _BYTES = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}

DAMAGE = (IndexError, KeyError, OverflowError, TypeError, AttributeError, EOFError)
"""What reading other bytes than a message raises."""


def messages(path: Path) -> Iterator[bytes]:
    """Each follows its length."""
    rest = b""
    for block in blocks(path):
        data, at = rest + block, 0
        while at < len(data):
            try:
                size, first = _varint(data, at)
            except IndexError:
                break
            if size > _LONGEST_MESSAGE:
                raise OverflowError
            if first + size > len(data):
                break
            at = first + size
            yield data[first:at]
        rest = data[at:]
    if rest:
        raise EOFError


def fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    at, end = 0, len(data)
    while at < end:
        # Most keys, lengths and numbers have one byte, and a call would double the time.
        key, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
        if (kind := key & 7) in (_VARINT, _BYTES):
            number, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
            if kind == _VARINT:
                yield key >> 3, number
                continue
        else:
            number = _FIXED_BYTES[kind]
        yield key >> 3, data[at : at + number]
        at += number
    if at > end:
        raise EOFError


def numbers(value: int | bytes) -> Iterator[int]:
    """Those of a repeated field, packed or not."""
    if isinstance(value, int):
        yield value
        return
    at = 0
    while at < len(value):
        number, at = _varint(value, at)
        yield number


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while (byte := data[at]) & 0x80:
        number |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if shift > 63:
            raise OverflowError
    return number | byte << shift, at + 1
