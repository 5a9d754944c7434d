"""From a user's file to text, for every format that a scenario can come from."""

import io
from pathlib import Path
from typing import BinaryIO, cast

import chardet

from mrclab.errors import InputError

_ENCODINGS = ["utf-8", "utf-8-sig", "cp1252"] + [
    f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")
]
"""One code page only: a `µ` is too little to tell it from another."""


def read_text(path: Path, what: str, most_bytes: int) -> str:
    """Lines end in a line feed. `what` names the kind of file in messages."""
    try:
        with path.open("rb") as file:
            raw = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the {what}: {error.strerror}") from None
    if len(raw) > most_bytes:
        raise InputError(f"{path}: a {what} can be at most {most_bytes >> 20} MiB")
    # All of it, since the only `µ` may be on the last line. It names no encoding for what looks binary.
    encoding = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=most_bytes)["encoding"]
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), encoding or "utf-8").read()
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not Unicode or Windows-1252; save it as UTF-8") from None
    # No-break spaces come with text pasted from a web page, and YAML would take them for letters.
    return text.replace("\N{NO-BREAK SPACE}", " ")


def text_of(file: io.BufferedIOBase) -> io.TextIOWrapper:
    """For a file that may be too large to hold. Only its comments can be other than ASCII."""
    encoding = chardet.detect(file.read(4096), include_encodings=_ENCODINGS)["encoding"]
    file.seek(0)
    return io.TextIOWrapper(cast(BinaryIO, file), encoding or "utf-8", errors="replace")
