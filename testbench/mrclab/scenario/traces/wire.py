"""As much of protobuf's encoding as Chakra takes.

The release of protobuf that P4Runtime needs is pure Python, and would decode every field of every node.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mrclab.scenario.traces.files import blocks

_LONGEST_MESSAGE = 64 << 20
_FIXED_BYTES = {1: 8, 5: 4}

DAMAGE = (IndexError, KeyError, OverflowError, TypeError, AttributeError, EOFError)
"""What reading other bytes than a message raises."""


def messages(path: Path) -> Iterator[bytes]:
    """Each follows its length."""
    rest = b""
    for block in blocks(path):
        data, at = rest + block, 0
        with suppress(IndexError):  # a length goes on in the next block
            while True:
                if (size := data[at]) < 0x80:
                    first = at + 1
                elif (high := data[at + 1]) < 0x80:
                    size, first = size + (high - 1 << 7), at + 2
                else:
                    size, first = _varint(data, at)
                if size > _LONGEST_MESSAGE:
                    raise OverflowError
                if first + size > len(data):
                    break
                yield data[first : (at := first + size)]
        rest = data[at:]
    if rest:
        raise EOFError


def fields(data: bytes) -> list[tuple[int, Any]]:
    """Each number with an integer or with bytes. It is the inner loop, so short varints take no call."""
    found: list[tuple[int, Any]] = []
    at, end = 0, len(data)
    while at < end:
        key = data[at]
        at += 1
        if key > 0x7F:
            key, at = _varint(data, at - 1)
        if key & 5:  # neither a varint nor a length
            number = _FIXED_BYTES[key & 7]
        elif (number := data[at]) < 0x80:
            at += 1
        elif (high := data[at + 1]) < 0x80:
            number += high - 1 << 7
            at += 2
        else:
            number, at = _varint(data, at)
        if key & 7:
            found.append((key >> 3, data[at : (at := at + number)]))
        else:
            found.append((key >> 3, number))
    if at > end:
        raise EOFError
    return found


def numbers(value: int | bytes) -> list[int]:
    """Those of a repeated field, packed or not."""
    if isinstance(value, int):
        return [value]
    found, number, shift = [], 0, 0
    for byte in value:
        if byte < 0x80:
            found.append(number | byte << shift)
            number = shift = 0
        elif shift < 63:
            number |= byte - 0x80 << shift
            shift += 7
        else:
            raise OverflowError
    return found


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while (byte := data[at]) & 0x80:
        number |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if shift > 63:
            raise OverflowError
    return number | byte << shift, at + 1
